use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Instant;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use host_core::{Access, ErrorKind, Fault, disk};
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::{self, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags};
use serde_json::Value;

use super::{Batch, Failure, ONE_DATABASE, Rows, Statement};
use crate::capability::Protected;

/// The pragmas that only describe the schema, and one that full-text search reads.
const PRAGMAS: [&str; 8] = [
    "table_info",
    "table_xinfo",
    "table_list",
    "index_list",
    "index_info",
    "index_xinfo",
    "foreign_key_list",
    "data_version",
];

/// Bounds the memory of one row, with the cap on one value.
const MOST_COLUMNS: i32 = 500;

/// How many of SQLite's instructions run between looks at the clock.
const CLOCK_INTERVAL: i32 = 1000;

pub(super) struct Sqlite {
    /// Has no link in it.
    pub(super) path: PathBuf,
}

impl Sqlite {
    pub(super) fn new(path: &Path, access: Access, protected: &Protected) -> Result<Self, Fault> {
        let real = std::fs::canonicalize(path)
            .map_err(|error| disk::unreachable_path("the database", path, &error))?;
        if !real.is_file() {
            return Err(Fault::new(
                format!("the database {} is not a regular file", path.display()),
                "name a file",
            ));
        }
        protected.check(&real, access)?;
        Ok(Self { path: real })
    }

    pub(super) fn probe(&self) -> Result<String, Fault> {
        let count = "SELECT count(*) FROM sqlite_schema WHERE type = 'table'";
        let tables = open(&self.path, Access::Read)
            .and_then(|connection| connection.query_one(count, [], |row| row.get::<_, u32>(0)));
        tables
            .map(|tables| format!("SQLite, {}", host_core::text::count(tables as usize, "table")))
            .map_err(|error| {
                Fault::new(
                    format!("cannot read the database {}: {error}", self.path.display()),
                    "name a SQLite file that this user can read",
                )
            })
    }

    /// A connection is cheap, and a new one carries nothing over from another call.
    pub(super) async fn run(&self, batch: Batch) -> Result<Vec<Rows>, Failure> {
        let (path, caller) = (self.path.clone(), Arc::new(()));
        let waiting = Arc::downgrade(&caller);
        let ran = tokio::task::spawn_blocking(move || run(&path, &batch, waiting)).await;
        ran.map_err(|error| Failure::Other(ErrorKind::Failed, error.to_string()))?
    }
}

fn open(path: &Path, access: Access) -> rusqlite::Result<Connection> {
    let mode = if access == Access::Read {
        OpenFlags::SQLITE_OPEN_READ_ONLY
    } else {
        OpenFlags::SQLITE_OPEN_READ_WRITE
    };
    Connection::open_with_flags(
        path,
        mode | OpenFlags::SQLITE_OPEN_NOFOLLOW | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )
}

/// Stops at the timeout, or as soon as nobody is `waiting`.
fn run(path: &Path, batch: &Batch, waiting: Weak<()>) -> Result<Vec<Rows>, Failure> {
    let mut connection = open(path, batch.access)?;
    let deadline = Instant::now() + batch.timeout.0;
    let is_over = move || Instant::now() > deadline || waiting.strong_count() == 0;
    connection.busy_timeout(batch.timeout.0.min(std::time::Duration::from_secs(3600)))?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    // This loads the schema, before the limits that are meant for statements.
    let parents = referred_to(&connection, batch.access)?;
    // Or a misspelt "column" would be taken for a string.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.set_limit(Limit::SQLITE_LIMIT_COLUMN, MOST_COLUMNS)?;
    connection
        .set_limit(Limit::SQLITE_LIMIT_LENGTH, batch.max_bytes.try_into().unwrap_or(i32::MAX))?;
    connection.execute_batch(if batch.access == Access::Read {
        "BEGIN"
    } else {
        "BEGIN IMMEDIATE"
    })?;
    connection.progress_handler(CLOCK_INTERVAL, Some(is_over.clone()))?;
    let drops_parent = Arc::new(AtomicBool::new(false));
    let noted = Arc::clone(&drops_parent);
    connection.authorizer(Some(move |context: AuthContext<'_>| match context.action {
        AuthAction::DropTable { table_name }
            if parents.iter().any(|parent| parent.eq_ignore_ascii_case(table_name)) =>
        {
            noted.store(true, Ordering::Relaxed);
            Authorization::Deny
        }
        _ => authorise(context),
    }))?;

    let mut bytes = 0;
    let results = batch
        .statements
        .iter()
        .map(|statement| run_one(&connection, statement, batch, &mut bytes))
        .collect::<Result<_, _>>();
    if drops_parent.load(Ordering::Relaxed) {
        return Err(Failure::Forbidden(
            "another table refers to it, and would lose rows; drop that one first, in a call of its own",
        ));
    }
    let results = results?;
    if is_over() {
        return Err(Failure::TimedOut);
    }
    connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
    connection.execute_batch("COMMIT")?;
    Ok(results)
}

/// The tables that another's foreign key names, if the batch could drop one.
fn referred_to(connection: &Connection, access: Access) -> rusqlite::Result<Vec<String>> {
    let parents = "SELECT keys.\"table\" FROM sqlite_schema AS child, pragma_foreign_key_list(child.name) AS keys
        WHERE ? AND child.type = 'table' AND child.name <> keys.\"table\" COLLATE NOCASE";
    connection.prepare(parents)?.query_map([access == Access::Write], |row| row.get(0))?.collect()
}

fn authorise(context: AuthContext<'_>) -> Authorization {
    match context.action {
        AuthAction::Pragma { pragma_name, .. }
            if PRAGMAS.iter().any(|name| name.eq_ignore_ascii_case(pragma_name)) =>
        {
            Authorization::Allow
        }
        AuthAction::Attach { .. }
        | AuthAction::Detach { .. }
        | AuthAction::Pragma { .. }
        | AuthAction::Transaction { .. }
        | AuthAction::Unknown { .. }
        | AuthAction::Function { function_name: "load_extension" | "fts3_tokenizer" } => {
            Authorization::Deny
        }
        _ => Authorization::Allow,
    }
}

fn run_one(
    connection: &Connection,
    statement: &Statement,
    batch: &Batch,
    bytes: &mut usize,
) -> Result<Rows, Failure> {
    let mut prepared = connection.prepare(&statement.text)?;
    let only_reads = prepared.readonly();
    if !only_reads
        && batch.access == Access::Read
        && !statement.text.trim_start().to_lowercase().starts_with("vacuum")
    {
        return Err(Failure::Writes);
    }
    // SQLite numbers `$2` by where it first stands, and PostgreSQL by its digits.
    let position = |index| match prepared.parameter_name(index) {
        Some(name) if name.starts_with('$') => name[1..].parse().map_err(|_| {
            Failure::Other(
                ErrorKind::InvalidInput,
                format!("`{name}` is no parameter here; write $1, or CAST($1 AS text)"),
            )
        }),
        name => Ok(name.and_then(|name| name[1..].parse().ok()).unwrap_or(index)),
    };
    let positions =
        (1..=prepared.parameter_count()).map(position).collect::<Result<Vec<usize>, _>>()?;
    statement.check_count(positions.iter().copied().max().unwrap_or(0))?;
    for (index, position) in (1..).zip(positions) {
        prepared.raw_bind_parameter(
            index,
            to_sql(statement.parameters.get(position.wrapping_sub(1))),
        )?;
    }
    let mut rows =
        Rows { columns: prepared.column_names().map(str::to_owned).collect(), ..Rows::default() };
    let changes_before = connection.total_changes();
    let mut cursor = prepared.raw_query();
    // A statement that changes rows must run to its end, however many it returns.
    while let Some(row) = if rows.truncated && only_reads { None } else { cursor.next()? } {
        let values = (0..rows.columns.len()).map(|column| row.get_ref(column).map(to_json));
        let values = values.collect::<Result<_, _>>()?;
        batch.admit(&mut rows, bytes, values);
    }
    rows.changed =
        if connection.total_changes() == changes_before { 0 } else { connection.changes() };
    Ok(rows)
}

fn to_sql(value: Option<&Value>) -> types::Value {
    match value {
        None | Some(Value::Null) => types::Value::Null,
        Some(Value::Bool(value)) => (*value).into(),
        Some(Value::Number(number)) => {
            number.as_i64().map_or_else(|| number.as_f64().into(), Into::into)
        }
        Some(Value::String(text)) => text.clone().into(),
        Some(other) => other.to_string().into(),
    }
}

/// Bytes that are not text come as `{"base64": …}`.
fn to_json(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(integer) => integer.into(),
        ValueRef::Real(real) if real.is_finite() => real.into(),
        ValueRef::Real(real) => real.to_string().into(),
        ValueRef::Text(text) if let Ok(text) = str::from_utf8(text) => text.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            serde_json::json!({"base64": BASE64_STANDARD.encode(bytes)})
        }
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        let (code, message) = match &error {
            rusqlite::Error::SqlInputError { error, msg, .. } => (Some(error.code), msg.clone()),
            rusqlite::Error::MultipleStatement => (None, "give one statement at a time".to_owned()),
            other => (other.sqlite_error_code(), other.to_string()),
        };
        let kind = match code {
            Some(ErrorCode::AuthorizationForStatementDenied) => {
                return Self::Forbidden(ONE_DATABASE);
            }
            _ if message.starts_with("not authorized") || message.starts_with("cannot VACUUM") => {
                return Self::Forbidden(ONE_DATABASE);
            }
            Some(ErrorCode::OperationInterrupted) => return Self::TimedOut,
            Some(ErrorCode::ReadOnly) => return Self::Writes,
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::CannotOpen) => {
                ErrorKind::Unavailable
            }
            _ if message.starts_with("no such ") => ErrorKind::NotFound,
            None
            | Some(ErrorCode::Unknown | ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch) => {
                ErrorKind::InvalidInput
            }
            Some(_) => ErrorKind::Failed,
        };
        Self::Other(kind, message)
    }
}
