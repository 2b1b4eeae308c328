//! Statements on a granted database. `$1`, `$2` and so on stand for parameters, on either engine.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::bindings::agent_host::plugin::sql::Statement;
pub use crate::bindings::agent_host::plugin::sql::{Database, Engine};
use crate::{Error, Result, imports};

/// What one statement gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rows {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    /// Whether the grant's caps left rows out.
    pub truncated: bool,
    pub changed: u64,
}

impl Rows {
    /// Each row as a `T`, whose fields are named after the columns.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let named = |row: &Vec<Value>| {
            self.columns.iter().cloned().zip(row.iter().cloned()).collect::<Map<_, _>>()
        };
        self.rows.iter().map(|row| Ok(serde_json::from_value(named(row).into())?)).collect()
    }
}

/// The databases that the operator has granted.
pub fn granted() -> Vec<Database> {
    imports::sql::granted()
}

/// Runs one statement. `$1`, `$2` and so on stand for the parameters.
pub fn query(slot: &str, statement: &str, parameters: &[Value]) -> Result<Rows> {
    transaction(slot, &[(statement, parameters)])?
        .pop()
        .ok_or_else(|| Error::failed("the statement gave no result"))
}

/// Runs all of the statements or none. A `read` tool cannot.
pub fn transaction(slot: &str, statements: &[(&str, &[Value])]) -> Result<Vec<Rows>> {
    let statement = |(text, parameters): &(&str, &[Value])| Statement {
        text: (*text).to_owned(),
        parameters: Value::from(*parameters).to_string(),
    };
    let results = imports::sql::run(slot, &statements.iter().map(statement).collect::<Vec<_>>())
        .map_err(Error::from_wit)?;
    Ok(serde_json::from_str(&results)?)
}
