//! One visit to a node: its job, what it writes, and the edge that it takes.

use cel::context::VariableResolver;
use host_core::{
    Context, ErrorKind, EventKind, Json, Next, Outcome, StoreError, Transition, Worked, text,
};
use serde_json::{Map, Value, json};

use super::{Graph, Line};
use crate::definition::{ERROR, Node, RESULT, Target};
use crate::file::Trouble;
use crate::state::{Over, State};

/// JSON that is nested much deeper is not read back.
const DEEPEST_VALUE: usize = 100;

impl Graph {
    /// The transition out of the node, or why the graph stops in it.
    pub(super) async fn visit(
        &self,
        node: &Node,
        line: &Line,
        here: &Context,
    ) -> Result<Result<EventKind, Worked>, StoreError> {
        let visits = line.visits.get(&node.name).copied().unwrap_or(0);
        let worked = match node.max_visits.filter(|most| visits >= most.get()) {
            Some(most) => line.partial(format!(
                "its limit of {} is reached",
                text::count(most.get() as usize, "visit")
            )),
            None => self.job(node, &line.state, &here.at(here.path.scope(&node.name))).await?,
        };
        let succeed =
            |result| succeed(node, &line.state, result).map_err(|why| (Trouble::Failed, why));
        let left = match &worked {
            Worked::Waiting | Worked::Cancelled | Worked::Blocked(_) => return Ok(Err(worked)),
            Worked::Finished(Outcome::Value(value)) => {
                value.parse().map_err(|why| (Trouble::Failed, why.to_string())).and_then(succeed)
            }
            Worked::Finished(Outcome::NoMatch(_)) if node.way_out(Trouble::NoMatch).is_none() => {
                succeed(Value::Null)
            }
            Worked::Finished(Outcome::NoMatch(what)) => Err((Trouble::NoMatch, what.clone())),
            Worked::Finished(Outcome::Error(error)) => {
                Err((Trouble::of(error.kind), error.message.clone()))
            }
            Worked::Partial { reason, .. } => Err((Trouble::Limit, reason.clone())),
        };
        let transition = |error, writes: Value, next| {
            EventKind::Transition(Transition {
                node: node.name.clone(),
                error,
                writes: writes.into(),
                next,
            })
        };
        let (trouble, mut message) = match left {
            Ok((writes, next)) => return Ok(Ok(transition(None, writes.into(), next))),
            Err(failure) => failure,
        };
        if let Some(target) = node.way_out(trouble) {
            let error = json!({"kind": trouble, "message": message, "node": node.name});
            match next(
                target,
                &Over(&State::from_iter([(ERROR.to_owned(), error.clone())]), &line.state),
                &error,
            ) {
                Ok(next) => {
                    return Ok(Ok(transition(Some(trouble.name()), json!({ERROR: error}), next)));
                }
                Err(why) => message += &format!(", and then its error edge failed: {why}"),
            }
        }
        here.stage(transition(Some(trouble.name()), json!({}), Next::Nowhere))?;
        let reason = format!("node `{}` of `{}`: {message}", node.name, self.definition.name);
        Ok(Err(match worked {
            Worked::Partial { answer, .. } => Worked::Partial { answer, reason },
            _ => Worked::error(trouble.error_kind().unwrap_or(ErrorKind::Failed), reason),
        }))
    }
}

/// Every `set` reads the fields as they were before the node, and every condition as they are after it.
fn succeed(
    node: &Node,
    state: &State,
    result: Value,
) -> Result<(Map<String, Value>, Next), String> {
    let mut writes: Map<_, _> =
        node.into.iter().map(|field| (field.clone(), result.clone())).collect();
    let mut local = State::from_iter([(RESULT.to_owned(), result)]);
    for (field, value) in &node.set {
        writes.insert(field.clone(), value.evaluate(&Over(&local, state))?);
    }
    if let Some((field, _)) = writes.iter().find(|(_, value)| !is_within(DEEPEST_VALUE, value)) {
        return Err(format!("the value of `{field}` is nested over {DEEPEST_VALUE} deep"));
    }
    if !node.edges.is_empty() || matches!(node.next, Target::Answer(_)) {
        local.write(writes.clone());
    }
    let (after, mut taken) = (Over(&local, state), &node.next);
    for (when, target) in &node.edges {
        let holds = when
            .evaluate(&after)?
            .as_bool()
            .ok_or_else(|| format!("the condition `{}` is neither true nor false", when.text()))?;
        if holds {
            taken = target;
            break;
        }
    }
    Ok((writes, next(taken, &after, local.get(RESULT).unwrap_or(&Value::Null))?))
}

fn next(target: &Target, fields: &dyn VariableResolver, result: &Value) -> Result<Next, String> {
    Ok(match target {
        Target::Node(name) => Next::Node(name.clone()),
        Target::Branches { starts, join } => {
            Next::Branches { starts: starts.clone(), join: join.clone() }
        }
        Target::End => Next::End(Json::from(result)),
        Target::Answer(answer) => Next::Answer(answer.fill(fields)?.into()),
    })
}

fn is_within(depth: usize, value: &Value) -> bool {
    let mut parts = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(Map::values));
    parts.all(|part| depth > 0 && is_within(depth - 1, part))
}
