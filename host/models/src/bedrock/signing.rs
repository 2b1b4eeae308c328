//! Signs requests with whatever credentials AWS's own chain finds.

use std::time::{Duration, SystemTime};

use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use host_core::{ModelError, text};
use reqwest::RequestBuilder;
use tokio::sync::Mutex;

/// Credentials are asked for again this long before they expire, or after this long if they never do.
const MARGIN: Duration = Duration::from_secs(5 * 60);

pub(super) struct Signer {
    pub(super) region: String,
    /// With the time until which they are used.
    held: Mutex<Option<(Credentials, SystemTime)>>,
}

impl Signer {
    pub(super) fn new(region: String) -> Self {
        Self { region, held: Mutex::default() }
    }

    pub(super) async fn sign(
        &self,
        request: RequestBuilder,
        url: &str,
        body: &[u8],
    ) -> Result<RequestBuilder, ModelError> {
        let identity = self.credentials().await?.into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name("bedrock")
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()
            .map_err(ModelError::refused)?;
        let signable =
            SignableRequest::new("POST", url, std::iter::empty(), SignableBody::Bytes(body));
        let signed = signable
            .and_then(|signable| sign(signable, &parameters.into()))
            .map_err(ModelError::refused)?;
        Ok(signed
            .output()
            .headers()
            .fold(request, |request, (name, value)| request.header(name, value)))
    }

    async fn credentials(&self) -> Result<Credentials, ModelError> {
        let mut held = self.held.lock().await;
        if let Some((credentials, _)) =
            held.as_ref().filter(|(_, until)| SystemTime::now() < *until)
        {
            return Ok(credentials.clone());
        }
        let chain = DefaultCredentialsChain::builder()
            .region(Region::new(self.region.clone()))
            .build()
            .await;
        let credentials = chain.provide_credentials().await.map_err(|error| {
            let why = text::with_causes(&error);
let why = text::clip(&why, 300);
match error {
    CredentialsError::ProviderTimedOut(_) | CredentialsError::ProviderError(_) => {
        ModelError::unavailable(format!("cannot get AWS credentials: {why}"))
    }
    _ => ModelError::refused(format!(
        "there are no AWS credentials; set AWS_PROFILE, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or `api_key_env` ({why})"
    )),
}
})?;
        let until =
            credentials.expiry().map_or(SystemTime::now() + MARGIN, |expiry| expiry - MARGIN);
        *held = Some((credentials.clone(), until));
        Ok(credentials)
    }
}
