//! Refusals that say how the request would pass. It is then sent once more.

use std::sync::OnceLock;

use async_trait::async_trait;
use host_core::{Draft, Message, Model, ModelError, OnText, Reply, Request};

use crate::{Client, Survey};

/// Claude takes its reasoning back only while all before it is unchanged, and Groq takes none.
const REASONING_REFUSED: [&str; 2] =
    ["bound to a different conversation", "'reasoning' is unsupported"];
/// Bedrock's words, before the number.
const LOWER_CAP: &str = "exceeds the model limit of ";

pub(crate) struct Amending<C> {
    client: C,
    /// The longest reply that the server has said it gives.
    limit: OnceLock<u32>,
}

impl<C> Amending<C> {
    pub(crate) fn new(client: C) -> Self {
        Self { client, limit: OnceLock::new() }
    }
}

#[async_trait]
impl<C: Client> Model for Amending<C> {
    async fn complete(
        &self,
        request: &Request<'_>,
        on_text: &mut OnText<'_>,
    ) -> Result<Draft, ModelError> {
        let max_output = request.max_output.into_iter().chain(self.limit.get().copied()).min();
        let request = &Request { max_output, ..*request };
        let replied = self.client.complete(request, on_text).await;
        let Err(ModelError::Refused { message, .. }) = &replied else { return replied };
        let limit = message
            .split_once(LOWER_CAP)
            .and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
        if let Some(limit) = limit {
            let max_output = Some(*self.limit.get_or_init(|| limit));
            return self.client.complete(&Request { max_output, ..*request }, on_text).await;
        }
        if !REASONING_REFUSED.iter().any(|words| message.contains(words)) {
            return replied;
        }
        let plain = |message: &Message| match message {
            Message::Assistant(reply) => Message::Assistant(Reply { echo: None, ..reply.clone() }),
            other => other.clone(),
        };
        let messages: Vec<_> = request.messages.iter().map(plain).collect();
        self.client.complete(&Request { messages: &messages, ..*request }, on_text).await
    }

    async fn window(&self) -> Option<u64> {
        self.client.window().await
    }
}

#[async_trait]
impl<C: Client> Client for Amending<C> {
    async fn served_models(&self) -> Result<Vec<String>, ModelError> {
        self.client.served_models().await
    }

    async fn survey(&self) -> Survey {
        self.client.survey().await
    }
}
