//! SQL, for SQLite and PostgreSQL. The host holds the connection and the password.

mod postgres;
mod sqlite;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use host_core::{Access, ErrorKind, Fault, Finding, SlotName, Span, ToolError, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::postgres::Postgres;
use self::sqlite::Sqlite;
use super::secrets::SecretSource;
use super::site::{Asked, Filled, Need, Site};
use super::{Contact, Prepared};
use crate::bindings::imports::sql;
use crate::bindings::imports::types::Error;
use crate::instance::State;

const MAX_ROWS: usize = 1000;
const TIMEOUT: Span = Span::seconds(10);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlNeed {
    #[serde(default)]
    pub access: Access,
    pub why: Option<String>,
    #[serde(default)]
    pub optional: bool,
}

/// `path` for SQLite, or `url` for PostgreSQL.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlGrant {
    pub path: Option<PathBuf>,
    pub url: Option<String>,
    pub password_env: Option<String>,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    #[serde(default)]
    pub access: Access,
    pub max_rows: Option<NonZeroUsize>,
    pub timeout: Option<Span>,
}

impl SqlGrant {
    /// Refuses a `url` that holds a password, or that cannot be read and so may.
    pub fn check_url(&self) -> Result<(), Fault> {
        self.url.as_deref().map(host_net::postgres::parse_url).transpose().map(drop)
    }

    pub(super) fn password_sources(&self) -> impl Iterator<Item = SecretSource<'_>> {
        SecretSource::among(&self.password_env, &self.password_file)
    }
}

pub(super) struct Database {
    pub(super) name: SlotName,
    engine: Engine,
    access: Access,
    max_rows: usize,
    timeout: Span,
}

enum Engine {
    Sqlite(Sqlite),
    Postgres(Arc<Postgres>),
}

/// Statements to run in one transaction, and the terms on which they run.
struct Batch {
    statements: Vec<Statement>,
    access: Access,
    max_rows: usize,
    max_bytes: usize,
    timeout: Span,
}

struct Statement {
    text: String,
    /// For `$1`, `$2` and so on.
    parameters: Vec<Value>,
}

/// What one statement gave.
#[derive(Default, Serialize)]
struct Rows {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
    /// Whether the caps left rows out.
    truncated: bool,
    changed: u64,
}

/// Why an engine ran nothing, or undid what it ran.
enum Failure {
    /// It would change something, in a transaction that may not.
    Writes,
    /// No grant allows it.
    Forbidden(&'static str),
    TimedOut,
    Other(ErrorKind, String),
}

const ONE_DATABASE: &str =
    "no grant lets a statement reach another file or database, or change the connection";

impl Need for SqlNeed {
    const KIND: &'static str = "sql";
    type Grant = SqlGrant;
    type Capability = Database;

    fn asked(&self) -> Asked<'_> {
        let example = format!(
            "{{ url = \"postgres://USER@HOST/DATABASE\", password_env = \"VARIABLE\", access = \"{}\" }}",
            self.access
        );
        Asked {
            words: format!("{} a database", self.access),
            why: &self.why,
            optional: self.optional,
            example,
        }
    }

    fn fill(
        &self,
        name: &SlotName,
        grant: &SqlGrant,
        site: &Site<'_>,
    ) -> Result<Filled<Database>, Fault> {
        let access = self.access.min(grant.access);
        let is_remote = grant.password_sources().next().is_some() || grant.ca_file.is_some();
        let (engine, place) = match (&grant.path, &grant.url) {
            (Some(path), None) if !is_remote => {
                let sqlite = Sqlite::new(&site.config.resolve(path), access, site.protected)?;
                let place = sqlite.path.display().to_string();
                (Engine::Sqlite(sqlite), place)
            }
            (None, Some(url)) => {
                (Engine::Postgres(Postgres::new(url, grant, site)?.into()), url.clone())
            }
            _ => {
                return Err(Fault::new(
                    "the grant does not name one database",
                    "give `path` alone for SQLite, or `url` for PostgreSQL",
                ));
            }
        };
        let (max_rows, timeout) =
            (grant.max_rows.map_or(MAX_ROWS, NonZeroUsize::get), grant.timeout.unwrap_or(TIMEOUT));
        let words = format!("{access} {place}, up to {max_rows} rows and {timeout}");
        Ok(Filled {
            capability: Database { name: name.clone(), engine, access, max_rows, timeout },
            words,
            access,
        })
    }
}

impl Database {
    pub(super) async fn probe(&self, contact: Contact) -> Finding {
        let probed = match &self.engine {
            Engine::Sqlite(sqlite) => sqlite.probe(),
            Engine::Postgres(_) if contact == Contact::Offline => {
                return Finding::offline("the database");
            }
            Engine::Postgres(postgres) => postgres.probe().await,
        };
        probed.map_or_else(Finding::Fault, Finding::Passed)
    }
}

impl Batch {
    /// Adds a row, unless a cap is reached. `bytes` counts for the whole batch.
    fn admit(&self, rows: &mut Rows, bytes: &mut usize, row: Vec<Value>) {
        let size =
            |value: &Value| 8 + value.as_str().map_or_else(|| value.to_string().len(), str::len);
        *bytes += row.iter().map(size).sum::<usize>();
        rows.truncated |= rows.rows.len() == self.max_rows || *bytes > self.max_bytes;
        if !rows.truncated {
            rows.rows.push(row);
        }
    }
}

impl Prepared {
    async fn run_sql(
        &mut self,
        slot: &str,
        statements: Vec<sql::Statement>,
    ) -> Result<Vec<Rows>, ToolError> {
        let capabilities = Arc::clone(&self.capabilities);
        let database =
            capabilities.databases.iter().find(|database| database.name.as_str() == slot);
        let Database { name, engine, access, max_rows, timeout } =
            database.ok_or_else(|| self.ungranted("sql", slot))?;
        let shown = statements
            .iter()
            .map(|statement| text::clip(&statement.text, 500))
            .collect::<Vec<_>>()
            .join("; ");
        let tried = format!("run `{}`", text::clip(&shown, 200));
        if statements.len() > 1 {
            self.require_write(&tried, "sql", name, *access)?;
        }
        let batch = Batch {
            statements: statements.into_iter().map(Statement::read).collect::<Result<_, _>>()?,
            access: self.ceiling.min(*access),
            max_rows: *max_rows,
            max_bytes: self.limits.output.0 / 2,
            timeout: *timeout,
        };
        let note_result = self.log.sending("sql", name, &shown);
        let ran = match engine {
            Engine::Sqlite(sqlite) => sqlite.run(batch).await,
            Engine::Postgres(postgres) => postgres.run(batch).await,
        };
        let ran = ran.map_err(|failure| match failure {
            Failure::Writes => self
                .require_write(&tried, "sql", name, *access)
                .err()
                .unwrap_or_else(|| ToolError::new(ErrorKind::Denied, "the database is read-only")),
            Failure::Forbidden(why) => capabilities.denied(&tried, why),
            Failure::TimedOut => ToolError::new(
                ErrorKind::Timeout,
                format!("the statement ran for over {timeout}, and was undone"),
            ),
            Failure::Other(kind, message) => ToolError::new(kind, message),
        });
        note_result(ran.as_ref().map_or_else(|error| error.kind.label(), |_| "ok"));
        ran
    }
}

impl Statement {
    fn read(statement: sql::Statement) -> Result<Self, ToolError> {
        let parameters = serde_json::from_str(&statement.parameters)
            .ok()
            .filter(|_| !statement.text.contains('\0'));
        let invalid = || {
            ToolError::new(
                ErrorKind::InvalidInput,
                "a statement holds no NUL, and its parameters are a JSON list",
            )
        };
        Ok(Self { parameters: parameters.ok_or_else(invalid)?, text: statement.text })
    }

    fn check_count(&self, expected: usize) -> Result<(), Failure> {
        if expected == self.parameters.len() {
            return Ok(());
        }
        let message = format!(
            "the statement takes {}, and {} are given",
            text::count(expected, "parameter"),
            self.parameters.len()
        );
        Err(Failure::Other(ErrorKind::InvalidInput, message))
    }
}

impl sql::Host for State {
    async fn granted(&mut self) -> Vec<sql::Database> {
        let describe = |database: &Database| sql::Database {
            slot: database.name.to_string(),
            engine: match database.engine {
                Engine::Sqlite(_) => sql::Engine::Sqlite,
                Engine::Postgres(_) => sql::Engine::Postgres,
            },
        };
        self.granted.capabilities.databases.iter().map(describe).collect()
    }

    async fn run(
        &mut self,
        slot: String,
        statements: Vec<sql::Statement>,
    ) -> Result<String, Error> {
        Ok(serde_json::json!(self.granted.run_sql(&slot, statements).await?).to_string())
    }
}
