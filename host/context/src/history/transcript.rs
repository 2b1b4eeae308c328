//! A conversation as plain text: to be summarised, or to be searched.

use host_core::{Message, text};

use super::{Content, History};

impl History {
    /// What a summary through this step would replace, as it is sent now.
    pub fn transcript(&self, through: u32) -> String {
        let summary = self.summary.iter().map(|summary| format!("{}\n", self.opening(summary)));
        let entries = self.sized().take_while(|(entry, _)| entry.step <= through);
        summary.chain(entries.map(|(entry, _)| written(&self.message(entry)))).collect()
    }

    /// What stands for those steps when no model can summarise them.
    pub fn plain_summary(&self) -> String {
        let earlier = self.summary.as_ref().map(|summary| summary.text.as_str());
        let first = self.entries.iter().find_map(|entry| match self.message(entry) {
            Message::User(text) => Some(format!("It began with: {}", text::clip(&text, 400))),
            _ => None,
        });
        const LEFT_OUT: &str = "\nLater steps are left out.";
        format!(
            "{}{LEFT_OUT}",
            earlier.or(first.as_deref()).unwrap_or_default().trim_end_matches(LEFT_OUT)
        )
    }

    /// With every result in full.
    pub(super) fn whole_transcript(&self) -> String {
        let entries = self.entries.iter().map(|entry| match &entry.content {
            Content::Value { handle, value, .. } => {
                format!("{handle}:\n{}\n", entry.flagged(crate::View::of(value).into_text()))
            }
            Content::Input { text, .. } => written(&Message::User(entry.flagged(text.clone()))),
            _ => written(&self.message(entry)),
        });
        entries.collect()
    }
}

fn written(message: &Message) -> String {
    match message {
        Message::User(text) => format!("User: {text}\n"),
        Message::ToolResult { content, .. } => format!("Result: {content}\n"),
        Message::Assistant(reply) => {
            let said = (!reply.text.is_empty()).then(|| format!("Assistant: {}\n", reply.text));
            let calls =
                reply.calls.iter().map(|call| format!("Call: {} {}\n", call.tool, call.arguments));
            said.into_iter().chain(calls).collect()
        }
    }
}
