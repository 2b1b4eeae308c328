//! A reply while it arrives, whatever the API.

use host_core::{Draft, Finish, ModelError, OnText, Usage};

/// Far more than any model makes in one reply.
const MOST_CALLS: usize = 1000;

pub(crate) struct Gathering<'a> {
    pub(crate) draft: Draft,
    /// The server has said that the reply is over.
    pub(crate) has_ended: bool,
    bytes_sent: usize,
    on_text: &'a mut OnText<'a>,
}

impl<'a> Gathering<'a> {
    pub(crate) fn new(bytes_sent: usize, on_text: &'a mut OnText<'a>) -> Self {
        Self { draft: Draft::default(), has_ended: false, bytes_sent, on_text }
    }

    pub(crate) fn text(&mut self, piece: &str) {
        if !piece.is_empty() {
            (self.on_text)(piece);
            self.draft.text += piece;
        }
    }

    pub(crate) fn check_room(&self) -> Result<(), ModelError> {
        match self.draft.calls.len() > MOST_CALLS {
            true => Err(ModelError::Garbled(format!("the reply makes over {MOST_CALLS} calls"))),
            false => Ok(()),
        }
    }

    /// Takes the server's reason for stopping, in the words of any of the APIs.
    pub(crate) fn stop(&mut self, reason: &str) -> Result<(), ModelError> {
        match reason {
            "" => return Ok(()),
            "length" | "max_tokens" | "model_length" | "pause_turn" => {
                self.draft.finish = Finish::CutOff
            }
            "model_context_window_exceeded" => {
                return Err(ModelError::Overflow("it filled up during the reply".to_owned()));
            }
            "error" | "abort" | "insufficient_system_resource" => {
                return Err(ModelError::unavailable(format!(
                    "the server gave up the reply ({reason})"
                )));
            }
            "malformed_model_output" | "malformed_tool_use" | "schema_enforcement_failed" => {
                return Err(ModelError::Garbled(format!(
                    "the server could not read the reply ({reason})"
                )));
            }
            "content_filter" | "content_filtered" | "guardrail_intervened" | "refusal" => {
                return Err(ModelError::refused(format!(
                    "the server's content filter stopped the reply ({reason})"
                )));
            }
            _ => {}
        }
        self.has_ended = true;
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Draft, ModelError> {
        if !self.has_ended {
            return Err(ModelError::unavailable("the reply broke off before its end"));
        }
        // A server that reports no usage must not escape the limit on tokens.
        if self.draft.usage.total() == 0 {
            let Draft { text, reasoning, calls, .. } = &self.draft;
            let arguments: usize = calls.iter().map(|call| call.arguments.len()).sum();
            self.draft.usage.output_tokens =
                Usage::estimate(text.len() + reasoning.len() + arguments);
            self.draft.usage.input_tokens = Usage::estimate(self.bytes_sent);
        }
        Ok(self.draft)
    }
}
