//! Served sessions whose every step has an effect that must happen exactly once.

use std::time::Duration;

use serde_json::json;

use crate::{Client, MockModel, Reply, Site, eventually};

/// Each session appends the numbers of its steps to the file that its first message names.
pub struct Effects {
    pub model: MockModel,
    pub steps: usize,
}

impl Effects {
    pub fn set_up(site: &Site, steps: usize, pause: Duration) -> Self {
        let model = MockModel::scripted(move |_, request| {
            let messages = request["messages"].as_array().unwrap();
            let path = format!("/data/{}", messages[1]["content"].as_str().unwrap());
            match messages.iter().filter(|message| message["role"] == "assistant").count() {
                step if step == steps => Reply::text("done"),
                step => {
                    Reply::call("probe_append", json!({"path": path, "text": step.to_string()}))
                        .after(pause)
                }
            }
        });
        site.install("probe", "needs.dirs.data.access = \"write\"");
        site.configure(&model.config());
        site.configure("[grants.probe]\ndirs.data = { path = \"data\", access = \"write\" }\n[agents.default]\nauto_approve = [\"*\"]");
        Self { model, steps }
    }

    pub fn of(site: &Site, name: &str) -> String {
        std::fs::read_to_string(site.path(format!("data/{name}"))).unwrap_or_default()
    }

    /// Waits for so many more requests.
    pub fn await_steps(&self, count: usize) {
        let before = self.model.count();
        eventually("some steps", || self.model.count() > before + count);
    }

    /// Settles each unknown outcome by looking, as an operator would, and gives the cause of each.
    pub fn settle(site: &Site, client: &Client, session: &str, name: &str) -> Vec<String> {
        let mut causes = Vec::new();
        eventually("the session to end", || {
            let report = client.report(session);
            assert_ne!(report["status"], "failed", "{report}");
            if report["status"] == "waiting" {
                let question = &report["waits"][0]["question"]["unknown_outcome"];
                let has_happened = Self::of(site, name)
                    .lines()
                    .any(|written| question["execution"]["arguments"]["text"] == written);
                causes.push(question["cause"]["message"].as_str().unwrap().to_owned());
                client
                    .act(
                        session,
                        "answer",
                        json!({"value": if has_happened { "happened" } else { "again" }}),
                    )
                    .is(202);
            }
            report["status"] == "done"
        });
        causes
    }

    /// The same, and panics unless each effect has then happened once.
    pub fn see_through(
        &self,
        site: &Site,
        client: &Client,
        session: &str,
        name: &str,
    ) -> Vec<String> {
        let causes = Self::settle(site, client, session, name);
        assert_eq!(
            Self::of(site, name),
            (0..self.steps).map(|step| format!("{step}\n")).collect::<String>(),
            "{name}"
        );
        causes
    }
}
