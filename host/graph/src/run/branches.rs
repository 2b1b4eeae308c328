//! Lines of work that run side by side, each on its own slice of the state.

use futures::future::join_all;
use host_core::{Context, ErrorKind, EventKind, StoreError, Worked};
use serde_json::{Map, Value};

use super::job::foremost;
use super::{Graph, Line, Stop};
use crate::definition::ERROR;
use crate::state::Rule;

impl Graph {
    /// The join of the branches, or why the graph stops in one.
    pub(super) async fn branch(
        &self,
        starts: &[String],
        join: Option<&str>,
        line: &Line,
        here: &Context,
    ) -> Result<Result<EventKind, Worked>, StoreError> {
        let mut branches: Vec<_> =
            starts.iter().map(|start| self.slice(line, start, join)).collect();
        let contexts: Vec<_> =
            (0..starts.len()).map(|index| here.at(here.path.branch(index))).collect();
        let following: Vec<_> = branches
            .iter_mut()
            .zip(&contexts)
            .map(|(branch, context)| self.follow(branch, join, context))
            .collect();
        let stops = join_all(following).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        let halted = stops.into_iter().filter_map(|stop| match stop {
            Stop::Halted(worked) => Some(worked),
            Stop::Ended(_) => None,
        });
        Ok(match foremost(halted.collect(), here) {
            Some(worked) => Err(worked),
            None => self
                .merge(line, &branches)
                .map(|writes| EventKind::Joined { writes: Value::from(writes).into() }),
        })
    }

    fn slice(&self, line: &Line, start: &str, join: Option<&str>) -> Line {
        let mut branch = Line::new(line.state.clone(), start);
        let blank =
            |field: &str| Some((field.to_owned(), self.definition.rules.get(field)?.blank()?));
        let blanks: Map<_, _> =
            self.definition.written_by(start, join).into_iter().filter_map(blank).collect();
        branch.written.extend(blanks.keys().cloned());
        branch.state.write(blanks);
        branch
    }

    fn merge(&self, line: &Line, branches: &[Line]) -> Result<Map<String, Value>, Worked> {
        let mut merged = Map::new();
        for branch in branches {
            for field in branch.written.iter().filter(|field| *field != ERROR) {
                let rule = self.definition.rules.get(field).copied().unwrap_or(Rule::Last);
                let before = || line.state.get(field).filter(|_| rule.blank().is_some()).cloned();
                let later = branch.state.get(field).cloned().unwrap_or_default();
                let value = match merged.get_mut(field).map(Value::take).or_else(before) {
                    Some(earlier) => rule.merge(earlier, later).map_err(|why| {
                        Worked::error(
                            ErrorKind::Failed,
                            format!(
                                "the branches after `{}` cannot merge `{field}`: {why}",
                                line.last
                            ),
                        )
                    })?,
                    None => later,
                };
                merged.insert(field.clone(), value);
            }
        }
        Ok(merged)
    }
}
