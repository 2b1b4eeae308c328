//! OpenTelemetry traces by the GenAI conventions, as OTLP's JSON.

use std::time::Duration;

use host_core::{Fault, SessionId};
use host_harness::Config;
use host_net::{Address, Route};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Kind, Operation, log};

const TIMEOUT: Duration = Duration::from_secs(5);

// OTLP's numbers for a span's kind, and for its status.
const INTERNAL: u8 = 1;
const CLIENT: u8 = 3;
const ERROR: u8 = 2;

pub(super) struct Exporter {
    client: reqwest::Client,
    url: reqwest::Url,
}

impl Exporter {
    pub(super) fn new(address: &Address, config: &Config) -> Result<Self, Fault> {
        let route = Route::new(&config.settings.network, None, None, &config.source)?;
        let url = if address.url().path().ends_with("/v1/traces") {
            address.url().clone()
        } else {
            address.join("v1/traces")
        };
        Ok(Self {
            client: host_net::build(route.client([address].into_iter()).timeout(TIMEOUT))?,
            url,
        })
    }

    /// A collector that is away costs the trace, and nothing else.
    pub(super) fn send(
        &self,
        session: &SessionId,
        run: &Operation,
        inner: &[Operation],
    ) -> impl Future<Output = ()> + use<> {
        let (trace, span_id) = (Uuid::new_v4().simple().to_string(), || {
            format!("{:016x}", Uuid::new_v4().as_u64_pair().1)
        });
        let root = span_id();
        let inner =
            inner.iter().map(|operation| span(operation, session, &trace, &span_id(), &root));
        let spans: Vec<_> =
            [span(run, session, &trace, &root, "")].into_iter().chain(inner).collect();
        let resource = json!({"attributes": [attribute("service.name", "agent-host".into())]});
        let body = json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "agent-host"}, "spans": spans}]}]});
        let sending = self.client.post(self.url.clone()).json(&body).send();
        async move {
            if let Err(error) = sending.await.and_then(reqwest::Response::error_for_status) {
                log(
                    "warning",
                    "a trace could not be sent",
                    json!({"cause": host_net::explain(error)}),
                );
            }
        }
    }
}

fn span(operation: &Operation, session: &SessionId, trace: &str, id: &str, parent: &str) -> Value {
    let Operation { kind, ref name, began, ended, ref outcome, has_failed, usage } = *operation;
    let (action, key, span_kind) = match kind {
        Kind::Run => ("invoke_agent", "gen_ai.agent.name", INTERNAL),
        Kind::Model => ("chat", "gen_ai.request.model", CLIENT),
        Kind::Tool => ("execute_tool", "gen_ai.tool.name", INTERNAL),
    };

    let mut attributes = vec![
        ("gen_ai.operation.name", json!(action)),
        (key, json!(name)),
        ("gen_ai.conversation.id", json!(session)),
    ];
    if kind == Kind::Model {
        attributes.extend([
            ("gen_ai.usage.input_tokens", json!(usage.input_tokens)),
            ("gen_ai.usage.output_tokens", json!(usage.output_tokens)),
        ]);
    }
    attributes.extend(has_failed.then(|| ("error.type", json!(outcome))));
    json!({
        "traceId": trace, "spanId": id, "parentSpanId": parent, "name": format!("{action} {name}"), "kind": span_kind,
        "startTimeUnixNano": began.as_nanosecond().to_string(), "endTimeUnixNano": ended.as_nanosecond().to_string(),
        "attributes": attributes.into_iter().map(|(key, value)| attribute(key, value)).collect::<Vec<_>>(),
        "status": {"code": if has_failed { ERROR } else { 0 }},
    })
}

fn attribute(key: &str, value: Value) -> Value {
    json!({"key": key, "value": if value.is_number() { json!({"intValue": value.to_string()}) } else { json!({"stringValue": value}) }})
}
