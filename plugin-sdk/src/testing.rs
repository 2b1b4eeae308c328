//! A stand-in for the host, so that tools can be tested with `cargo test` and no wasm build.
//!
//! ```
//! use host_sdk::testing::Fake;
//!
//! Fake::default().http("GET /tickets/7", 200, r#"{"state": "open"}"#).install();
//! assert_eq!(host_sdk::http::get("api", "/tickets/7").send().unwrap().status, 200);
//! assert_eq!(host_sdk::testing::asked(), ["GET /tickets/7"]);
//! ```

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::bindings::agent_host::plugin::commands::Output;
use crate::bindings::agent_host::plugin::types::Error as WitError;
use crate::http::Response;
use crate::sql::Rows;
use crate::{Error, Result};

const ADDRESS: &str = "http://fake";

thread_local! {
    static FAKE: RefCell<Fake> = RefCell::default();
}

/// Answers what it is given, and refuses the rest. Key-value stores work with no set-up.
#[derive(Default)]
#[must_use = "a fake does nothing until it is installed"]
pub struct Fake {
    responses: BTreeMap<String, Response>,
    rows: BTreeMap<String, Rows>,
    outputs: BTreeMap<String, Output>,
    values: BTreeMap<String, Value>,
    settings: Option<Value>,
    stored: BTreeMap<(String, String), Vec<u8>>,
    asked: Vec<String>,
}

impl Fake {
    /// `request` is a method, a space, and a path with any query.
    pub fn http(mut self, request: &str, status: u16, body: impl Into<Vec<u8>>) -> Self {
        self.responses.insert(
            request.to_owned(),
            Response { status, headers: Vec::new(), body: body.into() },
        );
        self
    }

    /// Answers exactly this statement with these rows.
    pub fn rows(mut self, statement: &str, columns: &[&str], rows: Vec<Vec<Value>>) -> Self {
        let columns = columns.iter().map(ToString::to_string).collect();
        self.rows.insert(statement.to_owned(), Rows { columns, rows, ..Rows::default() });
        self
    }

    /// Answers this command, whatever its blanks.
    pub fn command(mut self, slot: &str, status: i32, output: &str) -> Self {
        self.outputs.insert(slot.to_owned(), Output { status, output: output.to_owned() });
        self
    }

    /// Answers a call to another plugin's tool.
    pub fn tool(mut self, name: &str, value: Value) -> Self {
        self.values.insert(name.to_owned(), value);
        self
    }

    /// Stands for the operator's settings.
    pub fn settings(self, settings: Value) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Makes it the host of this thread, which is to say of this test.
    pub fn install(self) {
        FAKE.set(self);
    }
}

/// Each request, statement, command and call so far.
pub fn asked() -> Vec<String> {
    FAKE.with_borrow(|fake| fake.asked.clone())
}

fn answer<T: Clone>(question: &str, answers: fn(&Fake) -> &BTreeMap<String, T>) -> Result<T> {
    FAKE.with_borrow_mut(|fake| {
        fake.asked.push(question.to_owned());
        answers(fake)
            .get(question)
            .cloned()
            .ok_or_else(|| Error::denied(format_args!("the fake has no answer to {question}")))
    })
}

/// The functions of the contract's imports, under the names that `real` gives them.
pub(crate) mod imports {
    use super::*;

    pub(crate) fn address(_: &str) -> Option<String> {
        Some(ADDRESS.to_owned())
    }

    pub(crate) fn send(
        method: &str,
        url: &str,
        _: &[(String, String)],
        _: &[u8],
    ) -> Result<Response> {
        let request = format!("{method} {}", url.trim_start_matches(ADDRESS));
        answer(&request, |fake| &fake.responses).or_else(|refusal| {
            let without_query = request.split('?').next().unwrap_or_default();
            FAKE.with_borrow(|fake| fake.responses.get(without_query).cloned()).ok_or(refusal)
        })
    }

    pub(crate) mod http_grants {
        pub(crate) fn granted() -> Vec<crate::http::Server> {
            vec![crate::http::Server {
                slot: "fake".into(),
                addresses: vec![super::ADDRESS.into()],
                description: String::new(),
            }]
        }
    }

    pub(crate) mod sql {
        use super::*;
        use crate::bindings::agent_host::plugin::sql::{Database, Engine, Statement};

        pub(crate) fn granted() -> Vec<Database> {
            vec![Database { slot: "fake".into(), engine: Engine::Sqlite }]
        }

        pub(crate) fn run(_: &str, statements: &[Statement]) -> Result<String, WitError> {
            let results =
                statements.iter().map(|statement| answer(&statement.text, |fake| &fake.rows));
            Ok(json!(results.collect::<Result<Vec<_>>>().map_err(Error::into_wit)?).to_string())
        }
    }

    pub(crate) mod key_value {
        use super::*;

        pub(crate) fn get(slot: &str, key: &str) -> Result<Option<Vec<u8>>, WitError> {
            Ok(FAKE.with_borrow(|fake| fake.stored.get(&(slot.into(), key.into())).cloned()))
        }

        pub(crate) fn set(slot: &str, key: &str, value: &[u8]) -> Result<(), WitError> {
            FAKE.with_borrow_mut(|fake| {
                fake.stored.insert((slot.into(), key.into()), value.into())
            });
            Ok(())
        }

        pub(crate) fn delete(slot: &str, key: &str) -> Result<(), WitError> {
            FAKE.with_borrow_mut(|fake| fake.stored.remove(&(slot.into(), key.into())));
            Ok(())
        }

        pub(crate) fn keys(slot: &str, prefix: &str) -> Result<Vec<String>, WitError> {
            let wanted = |(found, key): &(String, String)| {
                (found == slot && key.starts_with(prefix)).then(|| key.clone())
            };
            Ok(FAKE.with_borrow(|fake| fake.stored.keys().filter_map(wanted).collect()))
        }
    }

    pub(crate) mod commands {
        use super::*;
        use crate::commands::Command;

        pub(crate) fn granted() -> Vec<Command> {
            let command = |slot: &String| Command {
                slot: slot.clone(),
                description: String::new(),
                blanks_schema: "{}".into(),
            };
            FAKE.with_borrow(|fake| fake.outputs.keys().map(command).collect())
        }

        pub(crate) fn run(slot: &str, _: &str) -> Result<Output, WitError> {
            answer(slot, |fake| &fake.outputs).map_err(Error::into_wit)
        }
    }

    pub(crate) mod plugins {
        use super::*;
        use crate::bindings::agent_host::plugin::types::Answer;

        pub(crate) fn call(tool: &str, _: &str) -> Result<Answer, WitError> {
            answer(tool, |fake| &fake.values)
                .map(|value| Answer::Value(value.to_string()))
                .map_err(Error::into_wit)
        }
    }

    pub(crate) mod settings {
        pub(crate) fn get() -> String {
            super::FAKE.with_borrow(|fake| {
                fake.settings.as_ref().map_or("{}".to_owned(), ToString::to_string)
            })
        }
    }

    pub(crate) mod progress {
        /// Nobody waits on a unit test.
        pub(crate) fn report(_: f64, _: Option<f64>, _: Option<&str>) {}
    }
}
