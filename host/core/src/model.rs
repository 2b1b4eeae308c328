//! What passes between the loop and a model, in a form that belongs to no one API.

use std::ops::AddAssign;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Json, ToolName};

#[async_trait]
pub trait Model: Send + Sync {
    /// Sends one request. `on_text` gets each piece of the reply's text as it arrives.
    async fn complete(
        &self,
        request: &Request<'_>,
        on_text: &mut OnText<'_>,
    ) -> Result<Draft, ModelError>;

    /// How many tokens the server takes in one request, if it tells.
    async fn window(&self) -> Option<u64>;
}

pub type OnText<'a> = dyn FnMut(&str) + Send + 'a;

/// A tool as a model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Offer {
    pub name: String,
    pub description: String,
    pub parameters: Json,
}

impl Offer {
    /// About how many bytes of a request it takes.
    pub fn size(&self) -> usize {
        const WRAPPING: usize = 70;

        WRAPPING + self.name.len() + self.description.len() + self.parameters.as_str().len()
    }
}

pub struct Request<'a> {
    pub instructions: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [Offer],
    /// A cap on the reply's length, in tokens.
    pub max_output: Option<u32>,
}

impl Request<'_> {
    /// About how large it is.
    pub fn bytes(&self) -> usize {
        self.instructions.len()
            + self
                .tools
                .iter()
                .map(Offer::size)
                .chain(self.messages.iter().map(Message::size))
                .sum::<usize>()
    }
}

impl Message {
    /// About what an API adds to each message and each call.
    pub const WRAPPING: usize = 60;

    /// About how many bytes of a request it takes.
    pub fn size(&self) -> usize {
        let Self::Assistant(reply) = self else {
            return Self::WRAPPING + self.text().len();
        };
        let calls = reply
            .calls
            .iter()
            .map(|call| Self::WRAPPING + call.tool.as_str().len() + call.arguments.as_str().len());
        let reasoning = if reply.echo.is_some() { reply.reasoning.len() } else { 0 };
        Self::WRAPPING + reply.text.len() + reasoning + calls.sum::<usize>()
    }

    pub fn text(&self) -> &str {
        match self {
            Self::User(text)
            | Self::ToolResult { content: text, .. }
            | Self::Assistant(Reply { text, .. }) => text,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User(String),
    Assistant(Reply),
    ToolResult { call_id: String, content: String },
}

/// A reply as the server sent it, before anything in it is believed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Draft {
    pub text: String,
    pub reasoning: String,
    /// See [`Reply::echo`].
    pub echo: Option<Json>,
    pub calls: Vec<DraftCall>,
    pub finish: Finish,
    pub usage: Usage,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DraftCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Finish {
    #[default]
    Complete,
    /// The token limit ended the reply.
    CutOff,
}

/// A reply that can be acted on: each call names an offered tool and fits its schema.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// What the API that sent this reply wants back with it. Only that API's client reads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub echo: Option<Json>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub tool: ToolName,
    pub arguments: Json,
}

/// The bytes of one request, by what they were spent on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shares {
    pub instructions: usize,
    pub tools: usize,
    pub conversation: usize,
    pub results: usize,
}

impl Shares {
    pub fn total(&self) -> usize {
        self.instructions + self.tools + self.conversation + self.results
    }
}

/// The hardest work that a model is fit for, and how hard a piece of work is.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Easy,
    Medium,
    Hard,
}

/// For a million tokens, in any one currency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// Default: a tenth of `input`.
    pub cached: Option<f64>,
}

impl Price {
    pub fn of(&self, usage: Usage) -> f64 {
        let fresh = usage.input_tokens.saturating_sub(usage.cached_tokens) as f64 * self.input;
        let cached = usage.cached_tokens as f64 * self.cached.unwrap_or(self.input / 10.0);
        (fresh + cached + usage.output_tokens as f64 * self.output) / 1e6
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The part of `input_tokens` that the server read from its prompt cache.
    pub cached_tokens: u64,
    /// At the prices that held then.
    #[serde(default, skip_serializing_if = "is_free")]
    pub cost: f64,
}

fn is_free(cost: &f64) -> bool {
    *cost == 0.0
}

impl Usage {
    /// A rough count of the tokens in this much text, for where no server has counted.
    pub fn estimate(bytes: usize) -> u64 {
        bytes.div_ceil(4) as u64
    }

    /// What has been added since it was `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cached_tokens: self.cached_tokens.saturating_sub(earlier.cached_tokens),
            cost: self.cost - earlier.cost,
        }
    }

    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cost += other.cost;
    }
}

/// Why a request came to nothing, after its retries and fallbacks.
#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    #[error("it was cancelled")]
    Cancelled,
    #[error("it took too long")]
    OutOfTime,
    #[error("the user's tokens for today are spent")]
    OutOfTokens,
    #[error(transparent)]
    Model(ModelError),
}

/// Why a request brought no reply, sorted by what can be done about it.
#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelError {
    /// The same request may work later.
    #[error("{message}")]
    Unavailable { message: String, retry_after: Option<Duration> },
    /// The server is up, and its model will be.
    #[error("{0}")]
    Loading(String),
    /// The request does not fit the model's window.
    #[error("the conversation does not fit the model's context window: {0}")]
    Overflow(String),
    /// The server could not read what its own model wrote.
    #[error("{0}")]
    Garbled(String),
    /// The server will refuse this request every time.
    #[error("{message}")]
    Refused { message: String, status: Option<u16> },
}

impl ModelError {
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::Unavailable { message: message.into(), retry_after: None }
    }

    pub fn refused(message: impl ToString) -> Self {
        Self::Refused { message: message.to_string(), status: None }
    }
}
