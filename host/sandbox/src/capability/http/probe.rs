//! Doctor's look at each granted server.

use std::time::Duration;

use futures::future::join_all;
use host_core::{Fault, Finding, SlotName};
use host_net::{Address, certificates};

use super::policy::is_wildcard;
use super::{Endpoint, Http};
use crate::capability::Contact;
use crate::capability::secrets::Carrier;

const PATIENCE: Duration = Duration::from_secs(10);

impl Http {
    pub(in crate::capability) async fn probe(&self, contact: Contact) -> Vec<(SlotName, Finding)> {
        let probed =
            join_all(self.endpoints.iter().map(|endpoint| self.probe_endpoint(endpoint, contact)))
                .await;
        let named = self.endpoints.iter().zip(probed);
        named
            .flat_map(|(endpoint, findings)| {
                findings.into_iter().map(|finding| (endpoint.name.clone(), finding))
            })
            .collect()
    }

    async fn probe_endpoint(&self, endpoint: &Endpoint, contact: Contact) -> Vec<Finding> {
        let client = match endpoint.client() {
            Ok(client) => client,
            Err(fault) => return vec![Finding::Fault(fault)],
        };
        let addresses = endpoint
            .policy
            .addresses()
            .iter()
            .map(|address| probe_address(client, address, contact));
        let mut findings = join_all(addresses).await.concat();
        for credential in &endpoint.credentials {
            match &credential.carrier {
                Carrier::ClientCertificate(_) => {
                    let chain = certificates::in_pem(credential.secret.expose().as_bytes());
                    findings.extend(
                        chain
                            .first()
                            .map(|own| certificates::expiry("the client certificate", own)),
                    );
                }
                Carrier::OAuth(oauth) if contact == Contact::Offline => {
                    findings.push(Finding::offline(&oauth.settings.token_url))
                }
                Carrier::OAuth(oauth) => {
                    let exchanged = tokio::time::timeout(
                        PATIENCE,
                        oauth.authorization(client, &self.scrubber, None),
                    )
                    .await;
                    let url = &oauth.settings.token_url;
                    findings.push(
                        match exchanged.unwrap_or_else(|_| Err(format!("{url} does not answer"))) {
                            Ok(_) => Finding::Passed(format!("{url} gives a token")),
                            Err(why) => Finding::Fault(Fault::new(
                                why,
                                "check `token_url`, `client_id`, `scope` and the secret",
                            )),
                        },
                    );
                }
                Carrier::Header(..) | Carrier::Query(_) => {}
            }
        }
        findings
    }
}

/// Sends a HEAD with no secret. Any status shows that the server is there.
async fn probe_address(
    client: &reqwest::Client,
    address: &Address,
    contact: Contact,
) -> Vec<Finding> {
    if is_wildcard(address.url()) {
        return vec![Finding::Skipped(format!("{address} names no one server to try"))];
    }
    if contact == Contact::Offline {
        return vec![Finding::offline(address)];
    }
    match client.head(address.url().clone()).timeout(PATIENCE).send().await {
        Ok(response) => {
            let expiry = certificates::expiry_of_server(&address.to_string(), &response);
            [Finding::Passed(format!("{address} answers"))].into_iter().chain(expiry).collect()
        }
        Err(error) => {
            let why = host_net::explain(error);
            let fix = certificates::advice(&why)
                .unwrap_or("start the server, or correct the address or the proxy");
            vec![Finding::Fault(Fault::new(format!("cannot reach {address}: {why}"), fix))]
        }
    }
}
