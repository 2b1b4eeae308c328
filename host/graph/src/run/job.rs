//! A node's job: once, or for each item of a list.

use cel::context::VariableResolver;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use host_core::{Context, ErrorKind, Json, Outcome, Question, StoreError, Wait, Worked};
use serde_json::Value;

use super::Graph;
use crate::definition::{ITEM, Node};
use crate::state::{Over, State};

impl Graph {
    pub(super) async fn job(
        &self,
        node: &Node,
        state: &State,
        context: &Context,
    ) -> Result<Worked, StoreError> {
        let Some((list, concurrency)) = &node.map else {
            return self.once(node, state, context).await;
        };
        match list.evaluate(state) {
            Ok(Value::Array(items)) => self.each(node, items, *concurrency, state, context).await,
            Ok(_) => {
                Ok(Worked::error(ErrorKind::Failed, format!("`{}` is not a list", list.text())))
            }
            Err(why) => Ok(Worked::error(ErrorKind::Failed, why)),
        }
    }

    async fn once(
        &self,
        node: &Node,
        fields: &dyn VariableResolver,
        context: &Context,
    ) -> Result<Worked, StoreError> {
        let key = node
            .cache
            .as_ref()
            .and_then(|cache| cache.key.as_ref())
            .map_or(Ok(Value::Null), |key| key.fill(fields));
        let (input, key) = match node.input.fill(fields).and_then(|input| Ok((input, key?))) {
            Ok(filled) => filled,
            Err(why) => return Ok(Worked::error(ErrorKind::Failed, why)),
        };
        match (self.workers.get(&node.name), node.cache.as_ref().zip(self.cache.as_ref())) {
            (Some(worker), Some((caching, cache))) => {
                cache.work(&**worker, input, key, caching.max_age, context).await
            }
            (Some(worker), None) => worker.work(input, context).await,
            (None, _) => Ok(Worked::value(input)),
        }
    }

    /// No item begins after one has stopped short, and none is dropped while it runs.
    async fn each(
        &self,
        node: &Node,
        items: Vec<Value>,
        concurrency: usize,
        state: &State,
        context: &Context,
    ) -> Result<Worked, StoreError> {
        let do_item = async |index: usize, item: Value| {
            let (item, context) = (
                State::from_iter([(ITEM.to_owned(), item)]),
                context.at(context.path.branch(index)),
            );
            let worked = match context.is_out_of_time() {
                Err(error) => Err(error),
                Ok(_) if context.is_interrupted() => Ok(Worked::Cancelled),
                Ok(true) => Ok(Worked::error(ErrorKind::Timeout, "the limit on time is reached")),
                Ok(false) => self.once(node, &Over(&item, state), &context).await,
            };
            context.recorder.forget(&context.path);
            (index, worked)
        };
        let (mut results, mut stopped) = (vec![Json::null(); items.len()], Vec::new());
        let (mut waiting, mut running) = (items.into_iter().enumerate(), FuturesUnordered::new());
        loop {
            while stopped.is_empty()
                && running.len() < concurrency
                && let Some((index, item)) = waiting.next()
            {
                running.push(do_item(index, item));
            }
            match running.next().await {
                Some((index, Ok(Worked::Finished(Outcome::Value(value))))) => {
                    results[index] = value
                }
                Some((_, Ok(Worked::Finished(Outcome::NoMatch(_))))) => {}
                Some((index, worked)) => stopped.push((index, worked)),
                None => break,
            }
        }
        stopped.sort_by_key(|(index, _)| *index);
        let stopped = stopped.into_iter().map(|(index, worked)| {
            worked.map(|worked| match worked {
                Worked::Finished(Outcome::Error(error)) => {
                    Worked::error(error.kind, format!("item {index}: {}", error.message))
                }
                other => other,
            })
        });
        let all = || {
            Json::from_serialize(&results)
                .map_or_else(|why| Worked::error(ErrorKind::Failed, why.to_string()), Worked::value)
        };
        Ok(foremost(stopped.collect::<Result<_, _>>()?, context).unwrap_or_else(all))
    }
}

/// Of several that stopped side by side, the one that counts, whichever was quickest. Nobody is asked
/// to approve more of what has failed, but a call whose outcome is unknown is always settled first.
pub(super) fn foremost(stopped: Vec<Worked>, context: &Context) -> Option<Worked> {
    let is_unknown = |wait: &Wait| {
        matches!(wait.question, Question::UnknownOutcome { .. })
            && wait.path.depth_in(&context.path).is_some()
    };
    let is_in_doubt = context.recorder.state().waits.iter().any(is_unknown);
    stopped.into_iter().min_by_key(|worked| match worked {
        Worked::Waiting if is_in_doubt => 0,
        Worked::Cancelled | Worked::Blocked(_) => 1,
        Worked::Finished(Outcome::Error(_)) => 2,
        Worked::Waiting => 3,
        Worked::Partial { .. } => 4,
        Worked::Finished(_) => 5,
    })
}
