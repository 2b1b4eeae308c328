//! Statements on PostgreSQL.

mod connect;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use host_core::{Access, ErrorKind, text};
use postgres_protocol::escape::escape_literal;
use serde_json::Value;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, SimpleQueryMessage};

pub(super) use self::connect::Postgres;
use super::{Batch, Failure, ONE_DATABASE, Rows, Statement};

/// How long past its own timeout the server has to say so.
const GRACE: Duration = Duration::from_millis(500);

/// How a statement may begin. The rest end or leave the transaction, or reach files.
const READING: [&str; 6] = ["select", "with", "values", "table", "explain", "show"];
const WRITING: [&str; 13] = [
    "insert", "update", "delete", "merge", "create", "alter", "drop", "truncate", "comment",
    "call", "refresh", "analyze", "lock",
];

impl Postgres {
    pub(super) async fn run(self: &Arc<Self>, batch: Batch) -> Result<Vec<Rows>, Failure> {
        for statement in &batch.statements {
            match first_word(&statement.text) {
                word if READING.contains(&word.as_str()) => {}
                word if WRITING.contains(&word.as_str()) && batch.access == Access::Write => {}
                word if WRITING.contains(&word.as_str()) => return Err(Failure::Writes),
                _ => return Err(Failure::Forbidden(ONE_DATABASE)),
            }
        }
        let mut lease = self.lease().await.map_err(|fault| {
            Failure::Other(ErrorKind::Unavailable, format!("{}; {}", fault.message, fault.fix))
        })?;
        let ran = tokio::time::timeout(batch.timeout.0 + GRACE, transact(lease.client(), &batch))
            .await
            .map_err(|_| Failure::TimedOut)?;
        let is_mid_stream =
            batch.access == Access::Read && ran.iter().flatten().any(|rows| rows.truncated);
        if batch.access == Access::Write && ran.is_ok() {
            lease.client().batch_execute("COMMIT").await.map_err(|error| {
                match Failure::from(error) {
                    Failure::Other(ErrorKind::Unavailable, why) => Failure::Other(
                        ErrorKind::Timeout,
                        format!("the commit was not answered: {why}"),
                    ),
                    other => other,
                }
            })?;
        }
        if !is_mid_stream {
            lease.give_back();
        }
        ran
    }
}

/// Leaves the transaction open. One that is not committed is rolled back with its lease.
async fn transact(client: &Client, batch: &Batch) -> Result<Vec<Rows>, Failure> {
    let mode = if batch.access == Access::Read { "READ ONLY" } else { "READ WRITE" };
    let milliseconds = batch.timeout.0.as_millis().clamp(1, i32::MAX as u128);
    // After its first query, a transaction can no longer be made writable.
    client
        .batch_execute(&format!(
            "BEGIN {mode}; SET LOCAL statement_timeout = {milliseconds}; SELECT"
        ))
        .await?;
    let (mut results, mut bytes) = (Vec::new(), 0);
    for (index, statement) in batch.statements.iter().enumerate() {
        results.push(run_one(client, statement, index, batch, &mut bytes).await?);
    }
    Ok(results)
}

/// Runs by the simple protocol, in which a value of any type comes as text. Preparing first gives
/// the types, and proves that the text is a single statement.
async fn run_one(
    client: &Client,
    statement: &Statement,
    index: usize,
    batch: &Batch,
    bytes: &mut usize,
) -> Result<Rows, Failure> {
    let prepared = client.prepare(&statement.text).await?;
    statement.check_count(prepared.params().len())?;
    let query = if statement.parameters.is_empty() {
        statement.text.clone()
    } else {
        client
            .execute_typed(&format!("PREPARE statement_{index} AS {}", statement.text), &[])
            .await?;
        let literals = statement
            .parameters
            .iter()
            .zip(prepared.params())
            .map(|(value, kind)| literal(value, kind));
        format!("EXECUTE statement_{index}({})", text::list(literals))
    };
    let mut rows = Rows {
        columns: prepared.columns().iter().map(|column| column.name().to_owned()).collect(),
        ..Rows::default()
    };
    let mut messages = pin!(client.simple_query_raw(&query).await?);
    while let Some(message) = messages.try_next().await? {
        match message {
            SimpleQueryMessage::Row(row) => {
                let values = prepared
                    .columns()
                    .iter()
                    .enumerate()
                    .map(|(index, column)| Ok(to_json(row.try_get(index)?, column.type_())));
                batch.admit(&mut rows, bytes, values.collect::<Result<_, Failure>>()?);
            }
            // `WITH … UPDATE` begins as a query does, but gives no columns.
            SimpleQueryMessage::CommandComplete(count)
                if rows.columns.is_empty()
                    || !READING.contains(&first_word(&statement.text).as_str()) =>
            {
                rows.changed = count
            }
            _ => {}
        }
        if rows.truncated && batch.access == Access::Read {
            break;
        }
    }
    Ok(rows)
}

/// The first keyword, in lower case, after any comments and brackets. Where comments nest, nothing.
fn first_word(mut text: &str) -> String {
    loop {
        text = text.trim_start_matches(|c: char| c.is_ascii_whitespace() || c == '(');
        text = match (text.strip_prefix("--"), text.strip_prefix("/*")) {
            (Some(comment), _) => comment.split_once(['\n', '\r']).map_or("", |(_, rest)| rest),
            (_, Some(comment)) => match comment.find("*/") {
                Some(end) if !comment[..=end].contains("/*") => &comment[end + 2..],
                Some(_) | None => "",
            },
            (None, None) => {
                return text
                    .chars()
                    .take_while(char::is_ascii_alphabetic)
                    .collect::<String>()
                    .to_lowercase();
            }
        };
    }
}

fn literal(value: &Value, kind: &Type) -> String {
    let is_json = [Type::JSON, Type::JSONB].contains(kind);
    match value {
        Value::Null => "NULL".to_owned(),
        Value::String(text) => escape_literal(text),
        Value::Array(items) if !is_json => {
            let item = |item: &Value| match item {
                Value::String(text) => {
                    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
                }
                other => other.to_string(),
            };
            escape_literal(&format!("{{{}}}", text::list(items.iter().map(item))))
        }
        other => escape_literal(&other.to_string()),
    }
}

/// A number that JSON would round stays text.
fn to_json(text: Option<&str>, kind: &Type) -> Value {
    let Some(text) = text else {
        return Value::Null;
    };
    let parsed = || serde_json::from_str::<Value>(text).ok();
    let is_exact = |_: &Value| text.bytes().filter(u8::is_ascii_digit).count() <= 15;
    match *kind {
        Type::BOOL => Some((text == "t").into()),
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID | Type::FLOAT4 | Type::FLOAT8 => parsed(),
        Type::JSON | Type::JSONB => {
            parsed().filter(|_| !host_core::json_text::has_rounded_number(text))
        }
        Type::NUMERIC => parsed().filter(is_exact),
        _ => None,
    }
    .unwrap_or_else(|| text.into())
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(error) = error.as_db_error() else {
            return Self::Other(ErrorKind::Unavailable, text::with_causes(&error));
        };
        let kind = match (error.code(), &error.code().code()[..2]) {
            (&SqlState::READ_ONLY_SQL_TRANSACTION, _) => return Self::Writes,
            (&SqlState::QUERY_CANCELED, _) => return Self::TimedOut,
            (&SqlState::INSUFFICIENT_PRIVILEGE, _) => ErrorKind::Denied,
            (
                &SqlState::UNDEFINED_TABLE
                | &SqlState::UNDEFINED_COLUMN
                | &SqlState::UNDEFINED_FUNCTION,
                _,
            ) => ErrorKind::NotFound,
            (_, "22" | "23" | "42") => ErrorKind::InvalidInput,
            (_, "08" | "40" | "53" | "57") => ErrorKind::Unavailable,
            _ => ErrorKind::Failed,
        };
        let parts = [Some(error.message()), error.detail(), error.hint()];
        Self::Other(kind, parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}

#[cfg(test)]
mod tests {
    use super::first_word;

    #[test]
    fn a_comment_cannot_hide_the_first_word() {
        assert_eq!(first_word("-- select\r /* select */ ( COMMIT"), "commit");
        assert_eq!(first_word("/* /* */ select */ COMMIT"), "");
        assert_eq!(first_word("/* /*/ select */ */ COMMIT"), "");
    }
}
