//! `host serve`.

mod access;
mod approvals;
mod clients;
mod cluster;
mod load;
mod mcp;
mod operating;
mod sessions;

use host_testkit::{MockModel, Reply, Site};
use serde_json::{Value, json};

use crate::probe_site;

/// Does what its last message says: `append X`, `nap`, `stall` or `fail`. It says anything else back.
fn obedient_model() -> MockModel {
    MockModel::scripted(|_, request| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        let text = last["content"].as_str().unwrap();
        match text.split_once(' ').unwrap_or((text, "")) {
            _ if last["role"] == "tool" => Reply::text(&format!("the tool gave {text}")),
            ("append", text) => {
                Reply::call("probe_append", json!({"path": "/data/out", "text": text}))
            }
            ("nap", _) => Reply::call("probe_misbehave", json!({"how": "nap"})),
            ("stall", _) => Reply::stall(),
            ("fail", _) => Reply::error(400, "no"),
            _ => Reply::text(&format!("you said {text}")),
        }
    })
}

fn company(config: &str) -> (Site, MockModel) {
    let (site, model) = (probe_site(""), obedient_model());
    site.configure(&format!("{}{config}", model.config()));
    (site, model)
}

fn id(report: &Value) -> &str {
    report["session"].as_str().unwrap()
}

fn chat(text: &str) -> Value {
    json!({"model": "default", "messages": [{"role": "user", "content": text}]})
}
