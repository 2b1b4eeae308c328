//! Errors as JSON, in the form that OpenAI's clients read.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use host_service::Refusal;
use serde_json::{Value, json};

pub(crate) struct Failure {
    status: StatusCode,
    message: String,
    retry_after: Option<u64>,
}

pub(crate) type Reply<T = Response> = Result<T, Failure>;

impl Failure {
    pub(crate) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), retry_after: None }
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn body(&self) -> Value {
        let kind =
            self.status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
        json!({"error": {"message": self.message, "type": kind}})
    }
}

impl<Cause: Into<Refusal>> From<Cause> for Failure {
    fn from(cause: Cause) -> Self {
        const A_WHILE: Option<u64> = Some(30);

        let refusal = cause.into();
        let (status, retry_after) = match refusal {
            Refusal::Invalid(_) => (StatusCode::BAD_REQUEST, None),
            Refusal::Unknown => (StatusCode::UNAUTHORIZED, None),
            Refusal::Forbidden(_) => (StatusCode::FORBIDDEN, None),
            Refusal::NotFound(_) => (StatusCode::NOT_FOUND, None),
            Refusal::Conflict(_) => (StatusCode::CONFLICT, None),
            Refusal::Busy { seconds, .. } => (StatusCode::TOO_MANY_REQUESTS, Some(seconds)),
            Refusal::Braked(_) | Refusal::Unavailable(_) => {
                (StatusCode::SERVICE_UNAVAILABLE, A_WHILE)
            }
        };
        Self { status, message: refusal.to_string(), retry_after }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let wait = self.retry_after.map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]);
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, wait, challenge, Json(self.body())).into_response()
    }
}
