//! Asks the person behind a client, by elicitation.

use std::time::Duration;

use host_core::{Digest, Execution, SessionId, Size, Store, StoreError, UserName, text};
use jiff::Timestamp;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientCapabilities, ElicitRequest,
    ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema, InputRequest,
    InputRequiredResult,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::wire;

/// Then a question lapses.
const PATIENCE: Duration = Duration::from_secs(60 * 60);
/// For one user's open questions, which is about a thousand.
const ROOM: Size = Size(128 << 10);
const FORMAT_VERSION: u32 = 1;
const QUESTION: &str = "approval";

pub(crate) enum Asked {
    /// Under a name, the call is made only once, however many requests bring the answer.
    Approved { under: Option<SessionId> },
    /// To be sent in place of a result.
    Respond(Box<CallToolResponse>),
}

/// Questions that a client has been sent away with are in the store, so that any node takes the answer.
pub(crate) struct Approvals<'a> {
    pub(crate) store: &'a dyn Store,
    pub(crate) user: &'a UserName,
}

#[derive(Serialize, Deserialize)]
struct Open {
    lapses: Timestamp,
    shown: Digest,
}

impl Approvals<'_> {
    pub(crate) async fn obtain(
        &self,
        execution: &Execution,
        request: &CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<Asked, ErrorData> {
        let elicitation =
            context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        let can_ask = elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
        let cannot_ask = || {
            let tool = &execution.tool;
            format!(
                "`{tool}` needs approval, and this client cannot ask for it; the operator can add \"{tool}\" to the agent's `auto_approve`"
            )
        };
        match (wire::is_stateless(context), can_ask) {
            (true, true) => self.ask_by_return(execution, request).await,
            (false, true) => Ok(ask_and_wait(execution, context).await),
            (true, false) => {
                let lacking = ClientCapabilities::builder().enable_elicitation().build();
                let mut error = ErrorData::missing_required_client_capability(lacking);
                error.message = cannot_ask().into();
                Err(error)
            }
            (false, false) => Ok(denied(&cannot_ask())),
        }
    }

    /// From protocol 2026-07-28, a server cannot ask: the client asks, and calls again.
    async fn ask_by_return(
        &self,
        execution: &Execution,
        request: &CallToolRequestParams,
    ) -> Result<Asked, ErrorData> {
        let away = |error: StoreError| ErrorData::internal_error(text::with_causes(&error), None);
        let answer = request.input_responses.as_ref().and_then(|answers| answers.get(QUESTION));
        if let Some((name, answer)) = request.request_state.as_deref().zip(answer) {
            let answer = ElicitResult::deserialize(answer).map_err(|error| {
                ErrorData::invalid_params(format!("the answer is malformed: {error}"), None)
            })?;
            if self.take(name, execution).await.map_err(away)? {
                return Ok(verdict(&answer, name.parse().ok()));
            }
        }
        let Some(name) = self.open(execution).await.map_err(away)? else {
            return Ok(denied("too many of this user's questions are open"));
        };
        let asking = InputRequest::Elicitation(ElicitRequest::new(question(execution)));
        let required =
            InputRequiredResult::new(Some([(QUESTION.to_owned(), asking)].into()), Some(name));
        Ok(Asked::Respond(CallToolResponse::InputRequired(required).into()))
    }

    /// The name that the answer must come with. `None` if there is no room.
    async fn open(&self, execution: &Execution) -> Result<Option<String>, StoreError> {
        let space = self.space();
        for (name, stored) in self.store.entries(&space).await? {
            if Open::read(&stored).is_none() {
                self.store.put(&space, &name, None, ROOM).await?;
            }
        }
        let name = SessionId::unguessable().to_string();
        let open = json!(Open { lapses: Timestamp::now() + PATIENCE, shown: meaning(execution) });
        let is_kept = self.store.put(&space, &name, Some(open.to_string().into()), ROOM).await?;
        Ok(is_kept.then_some(name))
    }

    /// Each question is good for one execution, and only for the one that it showed.
    async fn take(&self, name: &str, execution: &Execution) -> Result<bool, StoreError> {
        let space = self.space();
        let Some(stored) = self.store.get(&space, name).await? else { return Ok(false) };
        self.store.put(&space, name, None, ROOM).await?;
        Ok(Open::read(&stored).is_some_and(|open| open.shown == meaning(execution)))
    }

    fn space(&self) -> String {
        json!(["mcp-questions", FORMAT_VERSION, self.user]).to_string()
    }
}

impl Open {
    /// `None` once it has lapsed.
    fn read(stored: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(stored).ok().filter(|open| Timestamp::now() < open.lapses)
    }
}

/// The same however a client spells the arguments when it sends them again.
fn meaning(execution: &Execution) -> Digest {
    let arguments: Value =
        execution.arguments.parse().unwrap_or_else(|_| execution.arguments.as_str().into());
    Digest::of_json(json!([execution.tool, arguments, execution.pin, execution.grants]))
}

async fn ask_and_wait(execution: &Execution, context: &RequestContext<RoleServer>) -> Asked {
    let asking = context.peer.create_elicitation(question(execution));
    match context.ct.run_until_cancelled(tokio::time::timeout(PATIENCE, asking)).await {
        Some(Ok(Ok(answer))) => verdict(&answer, None),
        Some(Ok(Err(error))) => denied(&format!("the client could not ask for approval: {error}")),
        Some(Err(_)) | None => denied("nobody answered"),
    }
}

fn verdict(answer: &ElicitResult, under: Option<SessionId>) -> Asked {
    match answer.action {
        ElicitationAction::Accept => Asked::Approved { under },
        _ => denied("a person did not approve this call"),
    }
}

fn denied(why: &str) -> Asked {
    Asked::Respond(Box::new(wire::failure(&format!("denied: {why}")).into()))
}

fn question(Execution { tool, effect, arguments, grants, .. }: &Execution) -> ElicitRequestParams {
    let message = format!(
        "Allow {tool} [{effect}] with {arguments}?\nIts plugin can reach:\n{}",
        grants.join("\n")
    );
    ElicitRequestParams::FormElicitationParams {
        meta: None,
        message,
        requested_schema: ElicitationSchema::new(Default::default()),
    }
}
