//! Sends each model one small request, with a tool on offer.

use std::time::Duration;

use futures::future::join_all;
use host_core::{Draft, Fault, Message, Model, ModelError, Offer, Request};
use host_harness::Harness;
use host_models::{Api, ModelSettings};
use serde::Serialize;
use serde_json::json;

use super::{Contact, Findings};

/// A local model can take this long to load.
const PATIENCE: Duration = Duration::from_secs(120);

const PROBE_TOOL: &str = "ping";
const PROBE_OUTPUT_TOKENS: u32 = 512;

#[derive(Clone, Debug, Serialize)]
pub struct ModelReport {
    pub name: String,
    pub model: String,
    pub base_url: String,
    pub status: &'static str,
    /// In tokens, where the server tells.
    pub context_window: Option<u64>,
    /// What was found of the server's certificate.
    pub certificate: Option<String>,
}

pub(super) async fn examine(harness: &Harness, contact: Contact) -> Vec<(ModelReport, Findings)> {
    let models = harness.config().settings.models.iter();
    join_all(models.map(|(name, settings)| examine_one(harness, name, settings, contact))).await
}

async fn examine_one(
    harness: &Harness,
    name: &str,
    settings: &ModelSettings,
    contact: Contact,
) -> (ModelReport, Findings) {
    let (model, base_url) = (
        settings.model.clone(),
        settings.address().map(|address| address.to_string()).unwrap_or_default(),
    );
    let mut report = ModelReport {
        name: name.to_owned(),
        model,
        base_url,
        status: "failed",
        context_window: None,
        certificate: None,
    };
    let mut findings = Findings::default();
    let place = |key| harness.config().source.place(&["models", name, key]);
    findings.faults.keep(harness.fallbacks(name));
    let Some(client) = findings.faults.keep(harness.model(name)) else {
        return (report, findings);
    };
    if contact == Contact::Offline {
        return (ModelReport { status: "not contacted (--offline)", ..report }, findings);
    }
    report.status = match probe(&*client).await {
        Ok(draft) if !draft.calls.is_empty() => "answers, and calls tools",
        Ok(_) => {
            let message =
                format!("model `{name}` answered, but did not call the tool that it was asked to");
            let fix = "if runs make no calls either, use a model trained for tools, and the server's parser for it";
            findings.notes.push(Fault::new(message, fix).at(place("model")));
            "answers"
        }
        Err(error) => {
            let (key, fix) = advice(&error, settings);
            findings
                .faults
                .push(Fault::new(format!("model `{name}`: {error}"), fix).at(place(key)));
            return (report, findings);
        }
    };
    // After the probe, because Ollama knows a model's window only once it has loaded it.
    let survey = client.survey().await;
    report.certificate =
        survey.certificate.and_then(|finding| findings.take(finding, || Some(place("base_url"))));
    report.context_window = survey.context_window;
    if let Some((served, set)) = survey
        .context_window
        .zip(settings.context_window)
        .filter(|(served, set)| *served < set.get())
    {
        let message = format!(
            "model `{name}` is served with a window of {served} tokens, and `context_window` says {set}"
        );
        let fix = format!(
            "set `context_window = {served}`, or serve more (OLLAMA_CONTEXT_LENGTH, --max-model-len, --ctx-size)"
        );
        findings.faults.push(Fault::new(message, fix).at(place("context_window")));
    }
    (report, findings)
}

async fn probe(model: &dyn Model) -> Result<Draft, ModelError> {
    let tool = Offer {
        name: PROBE_TOOL.to_owned(),
        description: "Checks the connection.".to_owned(),
        parameters: json!({"type": "object", "properties": {}}).into(),
    };
    let request = Request {
        instructions: "",
        messages: &[Message::User(format!("Call the {PROBE_TOOL} tool."))],
        tools: &[tool],
        max_output: Some(PROBE_OUTPUT_TOKENS),
    };
    let once_loaded = async {
        loop {
            match model.complete(&request, &mut |_| {}).await {
                Err(ModelError::Loading(_)) => tokio::time::sleep(Duration::from_secs(1)).await,
                replied => return replied,
            }
        }
    };
    match tokio::time::timeout(PATIENCE, once_loaded).await {
        // The server took the request, and the model fumbled the call.
        Ok(Err(ModelError::Garbled(_))) => Ok(Draft::default()),
        Ok(replied) => replied,
        Err(_) => {
            Err(ModelError::unavailable(format!("no reply in {} seconds", PATIENCE.as_secs())))
        }
    }
}

/// The setting to point at, and what to do.
fn advice(error: &ModelError, settings: &ModelSettings) -> (&'static str, &'static str) {
    let said = error.to_string().to_lowercase();
    let status = if let ModelError::Refused { status, .. } = error { *status } else { None };
    match status {
        _ if said.contains("--jinja") => ("base_url", "start llama.cpp's server with --jinja"),
        _ if said.contains("does not support tools") => {
            ("model", "choose a model that supports tools, such as qwen3")
        }
        None if let Some(fix) = host_net::certificates::advice(&said) => ("base_url", fix),
        Some(400 | 404) if settings.api == Api::Bedrock => (
            "model",
            "`aws bedrock list-inference-profiles --region REGION` lists what a region serves",
        ),
        None | Some(401 | 403)
            if settings.api == Api::Bedrock && !matches!(error, ModelError::Unavailable { .. }) =>
        {
            ("api", "give credentials that allow bedrock:InvokeModelWithResponseStream")
        }
        Some(401 | 403) if settings.api_key_env.is_some() => {
            ("api_key_env", "check the key in that variable")
        }
        Some(401 | 403) => {
            ("base_url", "set `api_key_env` to the name of a variable that holds the key")
        }
        Some(404) if said.contains("model") => {
            ("model", "use the name under which the server lists the model")
        }
        Some(300..=308 | 404 | 405) => ("base_url", "check the address: it usually ends in /v1"),
        Some(402 | 429) => ("api_key_env", "add credit to the account, or use another key"),
        Some(_) => (
            "base_url",
            "let the server take tools: vLLM needs --enable-auto-tool-choice and --tool-call-parser, and llama.cpp --jinja",
        ),
        None if matches!(error, ModelError::Overflow(_)) => {
            ("model", "serve the model with a larger context window")
        }
        None => ("base_url", "start the model's server, or correct `base_url`"),
    }
}
