//! How long a reply may be.

use host_core::Request;
use serde_json::Value;

use crate::{Api, ModelSettings};

/// Anthropic's API needs a cap, and on Bedrock Claude stops at 4,096 tokens without one.
const FOR_CLAUDE: u32 = 16_384;
const ROOM_TO_ANSWER: u32 = 4096;

impl ModelSettings {
    /// The longest reply that the settings ask for, which a request cannot lower.
    pub fn own_cap(&self) -> Option<u64> {
        self.written_cap().or(self.thinking_budget().map(|_| self.usual_cap().into()))
    }

    /// The cap to add to a request's body. `extra_body` brings its own.
    pub(crate) fn cap_for(&self, request: &Request<'_>) -> Option<u32> {
        if self.written_cap().is_some() {
            return None;
        }
        let is_above_budget = |cap: &u32| self.thinking_budget().is_none_or(|budget| *cap > budget);
        request.max_output.filter(is_above_budget).or(self.is_claude().then(|| self.usual_cap()))
    }

    fn usual_cap(&self) -> u32 {
        FOR_CLAUDE.max(self.thinking_budget().unwrap_or(0).saturating_add(ROOM_TO_ANSWER))
    }

    fn written_cap(&self) -> Option<u64> {
        let extra = &self.extra_body;
        let caps = [
            extra.get("max_tokens"),
            extra.get("max_completion_tokens"),
            extra.get("inferenceConfig").and_then(|config| config.get("maxTokens")),
        ];
        caps.into_iter().flatten().find_map(Value::as_u64)
    }

    fn is_claude(&self) -> bool {
        match self.api {
            Api::OpenAi => false,
            Api::Anthropic => true,
            Api::Bedrock => self.model.contains("claude"),
        }
    }

    /// Claude refuses a cap that is not above it.
    fn thinking_budget(&self) -> Option<u32> {
        let extra = Some(&self.extra_body).filter(|_| self.is_claude())?;
        let on_bedrock = || extra.get("additionalModelRequestFields")?.get("thinking");
        extra.get("thinking").or_else(on_bedrock)?["budget_tokens"].as_u64()?.try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_claudes_thinking_budget_lifts_a_requests_cap() {
        let thinking =
            |budget: u32| json!({"thinking": {"type": "enabled", "budget_tokens": budget}});
        let cases = [
            ("openai", "glm", thinking(2000), (None, Some(500))),
            ("openai", "glm", json!({"max_tokens": 900}), (Some(900), None)),
            ("anthropic", "m", json!({"thinking": {"type": "disabled"}}), (None, Some(500))),
            ("anthropic", "m", thinking(2000), (Some(16_384), Some(16_384))),
            (
                "bedrock",
                "nova",
                json!({"additionalModelRequestFields": {"top_k": 5}}),
                (None, Some(500)),
            ),
            (
                "bedrock",
                "claude",
                json!({"additionalModelRequestFields": thinking(20_000)}),
                (Some(24_096), Some(24_096)),
            ),
        ];
        let request =
            Request { instructions: "", messages: &[], tools: &[], max_output: Some(500) };
        for (api, model, extra_body, caps) in cases {
            let written = json!({"api": api, "model": model, "extra_body": extra_body});
            let settings: ModelSettings = serde_json::from_value(written.clone()).unwrap();
            assert_eq!((settings.own_cap(), settings.cap_for(&request)), caps, "{written}");
        }
    }
}
