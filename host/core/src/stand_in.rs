//! What answers in place of the world, where nothing may reach it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Json, Outcome, ToolName};

pub trait StandIn: Send + Sync {
    /// With `None`, the tool runs.
    fn tool(&self, tool: &ToolName, arguments: &Json) -> Option<Outcome>;

    /// Answers every request that a grant allows. None is sent.
    fn http(&self, method: &str, url: &str) -> CannedReply;

    /// The exit status and the output. No command runs, so with `None` the call fails.
    fn command(&self, name: &str) -> Option<(i32, String)>;
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CannedReply {
    status: Option<u16>,
    body: Value,
    pub headers: BTreeMap<String, String>,
}

impl CannedReply {
    /// `replies` go by `"GET /path?query"`, where the query is optional, and so is an origin before the path.
    pub fn among(replies: &BTreeMap<String, Self>, method: &str, url: &str) -> Option<Self> {
        let path = url
            .split_once("://")
            .and_then(|(_, rest)| Some(&rest[rest.find('/')?..]))
            .unwrap_or(url);
        let mut forms =
            [url, path].into_iter().flat_map(|form| [form, form.split('?').next().unwrap_or(form)]);
        forms.find_map(|form| replies.get(&format!("{method} {form}")).cloned())
    }

    /// For a request that has no reply.
    pub fn missing() -> Self {
        Self { status: Some(501), ..Self::default() }
    }

    pub fn status(&self) -> u16 {
        self.status.unwrap_or(200)
    }

    /// A string as it is, and anything else as JSON.
    pub fn body(&self) -> String {
        if self.body.is_null() { String::new() } else { crate::text::plain(self.body.clone()) }
    }
}
