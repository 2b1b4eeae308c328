//! Asks the person behind a client, by elicitation.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use host_core::{Execution, SessionId};
use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ElicitRequest, ElicitRequestParams, ElicitResult,
    ElicitationAction, ElicitationSchema, InputRequest, InputRequiredResult, ProtocolVersion,
};
use rmcp::service::RequestContext;

use crate::wire;

/// Older questions lapse.
const MOST_OPEN: usize = 64;
const QUESTION: &str = "approval";

/// The questions that a client has been sent away with, each under a name that it must bring back.
#[derive(Default)]
pub(crate) struct Approvals(Mutex<VecDeque<(String, Execution)>>);

impl Approvals {
    /// The execution that a person has agreed to, or the response to send in place of a result.
    pub(crate) async fn obtain(
        &self,
        execution: Execution,
        request: &CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<Execution, Box<CallToolResponse>> {
        let denied = |why: &str| Box::new(wire::failure(&format!("denied: {why}")).into());
        let elicitation =
            context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        if !elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()) {
            let tool = &execution.tool;
            return Err(denied(&format!(
                "`{tool}` needs approval, and this client cannot ask for it; the operator can add \"{tool}\" to the agent's `auto_approve`"
            )));
        }
        let answer: Option<ElicitResult> = if context
            .protocol_version()
            .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
        {
            if !self.take(request.request_state.as_deref(), &execution) {
                return Err(Box::new(self.send_away(execution)));
            }
            request
                .input_responses
                .as_ref()
                .and_then(|answers| serde_json::from_value(answers.get(QUESTION)?.clone()).ok())
        } else {
            context
                .ct
                .run_until_cancelled(context.peer.create_elicitation(question(&execution)))
                .await
                .and_then(Result::ok)
        };
        match answer.map(|answer| answer.action) {
            Some(ElicitationAction::Accept) => Ok(execution),
            _ => Err(denied("a person did not approve this call")),
        }
    }

    /// From protocol 2026-07-28, a server cannot ask: the client asks, and calls again.
    fn send_away(&self, execution: Execution) -> CallToolResponse {
        let requests = [(
            QUESTION.to_owned(),
            InputRequest::Elicitation(ElicitRequest::new(question(&execution))),
        )];
        let (name, mut open) = (
            SessionId::random().to_string(),
            self.0.lock().unwrap_or_else(PoisonError::into_inner),
        );
        open.push_front((name.clone(), execution));
        open.truncate(MOST_OPEN);
        CallToolResponse::InputRequired(InputRequiredResult::new(Some(requests.into()), Some(name)))
    }

    /// Each question is good for one execution, and only for the one that it showed.
    fn take(&self, name: Option<&str>, execution: &Execution) -> bool {
        let mut open = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let position = open.iter().position(|(found, _)| Some(found.as_str()) == name);
        position
            .and_then(|position| open.remove(position))
            .is_some_and(|(_, shown)| shown == *execution)
    }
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
