//! Runs a graph's `[[tests]]` on the results that they give, with no tool, model or store.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use host_core::{
    Context, Digest, Durability, ErrorKind, Event, EventKind, Journal, Outcome, Recorder,
    SessionId, Status, StoreError, Unobserved, UserName, Worked, Worker, text,
};
use serde::Serialize;
use serde_json::Value;

use crate::definition::{Definition, Job};
use crate::file::{Case, Given, Trouble};
use crate::run::Graph;

#[derive(Serialize)]
pub struct CaseReport {
    pub name: String,
    /// Empty if it passed.
    pub problems: Vec<String>,
}

pub async fn run_cases(graph: &Arc<Definition>) -> Result<Vec<CaseReport>, StoreError> {
    let mut reports = Vec::new();
    for case in &graph.cases {
        reports
            .push(CaseReport { name: case.name.clone(), problems: run_case(graph, case).await? });
    }
    Ok(reports)
}

async fn run_case(graph: &Arc<Definition>, case: &Case) -> Result<Vec<String>, StoreError> {
    let canned = |name: &String| {
        let results = case.results.iter().filter(|given| given.node == *name).cloned().collect();
        (name.clone(), Arc::new(Canned { results, used: AtomicUsize::new(0) }))
    };
    let working = graph.nodes().filter(|node| !matches!(node.job, Job::Expression));
    let canned: HashMap<_, _> = working.map(|node| canned(&node.name)).collect();
    let workers = canned
        .iter()
        .map(|(name, worker)| (name.clone(), Arc::clone(worker) as Arc<dyn Worker>))
        .collect();
    let input = case.input.clone().unwrap_or_else(|| "".into());
    let (worked, path) = rehearse(&Graph::new(Arc::clone(graph), workers, None), input).await?;

    let uses =
        |node: &String| canned.get(node).map_or(0, |worker| worker.used.load(Ordering::Relaxed));
    let unused = case
        .results
        .iter()
        .filter(|given| {
            uses(&given.node) < case.results.iter().filter(|other| other.node == given.node).count()
        })
        .map(|given| format!("a result for `{}` was never used", given.node));
    let lacking =
        canned.iter().filter(|(name, worker)| uses(name) > 0 && worker.results.is_empty());
    let mut problems: Vec<_> =
        unused.chain(lacking.map(|(name, _)| format!("no result is given for `{name}`"))).collect();
    problems.dedup();
    if path != case.path {
        problems.push(format!(
            "the path was {}, and not {}",
            text::list(&path),
            text::list(&case.path)
        ));
    }
    let answer = if let Worked::Finished(Outcome::Value(answer)) = &worked {
        answer.parse().unwrap_or_default()
    } else {
        Value::Null
    };
    if let Some(expected) = case.answer.as_ref().filter(|expected| **expected != answer) {
        problems.push(format!("the answer was {answer}, and not {expected}"));
    }
    let (ending, expected) =
        (worked.into_ending("it answered"), case.status.unwrap_or(Status::Done));
    if ending.status != expected {
        problems.push(format!("it ended {}, and not {expected}: {}", ending.status, ending.reason));
    }
    Ok(problems)
}

/// Runs a graph with nothing stored, and gives the nodes that it left. Branches count in the order of the file.
pub(crate) async fn rehearse(
    graph: &Graph,
    input: Value,
) -> Result<(Worked, Vec<String>), StoreError> {
    let tape = MemoryJournal::default();
    let recorder = Recorder::new(
        SessionId::random(),
        Box::new(tape.clone()),
        Vec::new(),
        Arc::new(Unobserved),
    );
    let context = Context::unlimited(Arc::new(recorder), UserName::local(), Default::default());
    let worked = graph.work(input, &context).await?;
    context.recorder.flush().await?;
    let mut events = std::mem::take(&mut *tape.0.lock().unwrap_or_else(PoisonError::into_inner));
    events.sort_by_cached_key(|event| {
        event
            .path
            .as_str()
            .split([':', '/'])
            .filter_map(|part| part.parse().ok())
            .collect::<Vec<u32>>()
    });
    let left = |event: Event| {
        if let EventKind::Transition(transition) = event.kind {
            Some(transition.node)
        } else {
            None
        }
    };
    Ok((worked, events.into_iter().filter_map(left).collect()))
}

#[derive(Clone, Default)]
struct MemoryJournal(Arc<Mutex<Vec<Event>>>);

#[async_trait]
impl Journal for MemoryJournal {
    async fn append(&self, events: Arc<[Event]>, _: Durability) -> Result<(), StoreError> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).extend_from_slice(&events);
        Ok(())
    }
}

/// Gives its results in order, and the last from then on.
struct Canned {
    results: Vec<Given>,
    used: AtomicUsize,
}

#[async_trait]
impl Worker for Canned {
    async fn work(&self, _: Value, _: &Context) -> Result<Worked, StoreError> {
        let Some(given) =
            self.results.get(self.used.fetch_add(1, Ordering::Relaxed)).or(self.results.last())
        else {
            return Ok(Worked::error(ErrorKind::Failed, "the test gives no result"));
        };
        let message = given.value.as_str().unwrap_or("as the test says").to_owned();
        Ok(match given.error {
            None => Worked::value(&given.value),
            Some(Trouble::NoMatch) => Worked::Finished(Outcome::NoMatch(message)),
            Some(Trouble::Limit) => Worked::Partial { answer: String::new(), reason: message },
            Some(trouble) => {
                Worked::error(trouble.error_kind().unwrap_or(ErrorKind::Failed), message)
            }
        })
    }

    fn fingerprint(&self) -> Digest {
        Digest::of("")
    }
}

#[cfg(test)]
mod tests {
    use host_core::Source;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    /// Gives its input back, after letting others run this many times.
    struct Slow(usize);

    #[async_trait]
    impl Worker for Slow {
        async fn work(&self, input: Value, _: &Context) -> Result<Worked, StoreError> {
            for _ in 0..self.0 {
                tokio::task::yield_now().await;
            }
            Ok(Worked::value(input))
        }

        fn fingerprint(&self) -> Digest {
            Digest::of("")
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_final_state_is_the_same_in_every_order_of_branches(delays in Just(vec![0, 1, 2, 3, 4]).prop_shuffle()) {
            let mut file = r#"start = "fork"
                state = { all = [9], total = 100 }
                merge = { all = "append", total = "sum", named = "union", low = "min", high = "max", head = "first", tail = "last" }
                nodes.fork = { next = ["b0", "b1", "inner"], join = "join" }
                nodes.inner = { next = ["b2", "b3", "b4"], join = "rest" }
                nodes.rest = { set.total = "total * 2", next = "join" }
                nodes.join.answer = "${[all, total, named, low, high, head, tail]}"
            "#.to_owned();
            for n in 0..5 {
                let set = format!("all = 'all + [result]', total = 'total + result', named = '{{\"k\": result, \"n{n}\": 1}}', low = 'result', high = 'result', head = 'result', tail = 'result'");
                let next = if n < 2 { "join" } else { "rest" };
                file += &format!("nodes.b{n} = {{ agent = 'a', input = {}, set = {{ {set} }}, next = '{next}' }}\n", [3, 1, 5, 4, 2][n]);
            }
            let definition = Definition::parse(Source::new("g.toml", &file)).unwrap();
            let workers = (0..).zip(delays).map(|(n, delay)| (format!("b{n}"), Arc::new(Slow(delay)) as Arc<dyn Worker>));
            let graph = Graph::new(Arc::new(definition), workers.collect(), None);

            let (worked, path) = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(rehearse(&graph, "".into())).unwrap();

            let named = json!({"k": 2, "n0": 1, "n1": 1, "n2": 1, "n3": 1, "n4": 1});
            prop_assert_eq!(worked, Worked::value(json!([[9, 3, 1, 5, 4, 2], 126, named, 1, 5, 3, 2])));
            prop_assert_eq!(path, ["fork", "b0", "b1", "inner", "b2", "b3", "b4", "rest", "join"]);
        }
    }
}
