//! Reads whichever databases the operator grants.

use host_sdk::sql::{self, Database, Engine, Rows};
use host_sdk::{Error, Found, Result, tool};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

host_sdk::plugin!(tables, columns, query);

/// The most JSON in one answer, in bytes.
const SHOWN: usize = 32 << 10;

const SQLITE_TABLES: &str = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_' ORDER BY name";
const POSTGRES_TABLES: &str = "
    SELECT oid::regclass::text FROM pg_class
    WHERE relkind IN ('r', 'v', 'm', 'p', 'f') AND NOT relispartition AND has_any_column_privilege(oid, 'SELECT')
        AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
    ORDER BY 1";

const SQLITE_COLUMNS: &str = "
    SELECT name, type, concat_ws(', ', iif(pk, 'primary key', NULL), iif(\"notnull\", 'not null', NULL),
        (SELECT 'references ' || \"table\" FROM pragma_foreign_key_list($1) WHERE \"from\" = name)) AS notes
    FROM pragma_table_xinfo($1)";
const POSTGRES_COLUMNS: &str = "
    SELECT attname AS name, format_type(atttypid, atttypmod) AS type, concat_ws(', ',
        (SELECT string_agg(CASE contype WHEN 'p' THEN 'primary key' ELSE 'references ' || confrelid::regclass::text END, ', ')
            FROM pg_constraint WHERE conrelid = attrelid AND attnum = ANY (conkey) AND contype IN ('p', 'f')),
        CASE WHEN attnotnull THEN 'not null' END, col_description(attrelid, attnum)) AS notes
    FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

#[derive(Serialize, JsonSchema)]
struct Tables {
    database: String,
    engine: &'static str,
    tables: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Table {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<String>,
}

/// Lists the databases and their tables.
#[tool(read)]
fn tables(database: Option<String>) -> Result<Vec<Tables>> {
    let list = |database: Database| {
        let (engine, statement) = match database.engine {
            Engine::Sqlite => ("SQLite", SQLITE_TABLES),
            Engine::Postgres => ("PostgreSQL", POSTGRES_TABLES),
        };
        let Table { rows, more, .. } = bounded(sql::query(&database.slot, statement, &[])?);
        let more = more.map(|_| "more tables follow: query the database's own catalog".to_owned());
        Ok(Tables { database: database.slot, engine, tables: rows.concat(), more })
    };
    match database {
        Some(_) => Ok(vec![list(choose(database)?)?]),
        None => sql::granted().into_iter().map(list).collect(),
    }
}

/// Lists a table's columns.
#[tool(read)]
fn columns(table: String, database: Option<String>) -> Result<Table> {
    let database = choose(database)?;
    let statement =
        if database.engine == Engine::Sqlite { SQLITE_COLUMNS } else { POSTGRES_COLUMNS };
    let found = sql::query(&database.slot, statement, &[table.as_str().into()])?;
    if found.rows.is_empty() {
        Err(Error::not_found(format_args!("there is no table {table}")))
    } else {
        Ok(bounded(found))
    }
}

/// Runs one statement that only reads.
#[tool(read)]
fn query(
    sql: String,
    /// The values of $1, $2 and so on.
    parameters: Option<Vec<Value>>,
    /// Needed where there are several.
    database: Option<String>,
) -> Result<Found<Table>> {
    let found = sql::query(&choose(database)?.slot, &sql, &parameters.unwrap_or_default())?;
    Ok(if found.rows.is_empty() && !found.truncated {
        Found::Nothing("the query gave no rows".to_owned())
    } else {
        Found::Match(bounded(found))
    })
}

fn choose(named: Option<String>) -> Result<Database> {
    host_sdk::choose(sql::granted(), |database| &database.slot, named.as_deref())
}

fn bounded(Rows { columns, mut rows, truncated, .. }: Rows) -> Table {
    let mut bytes = 0;
    let fitting = rows.iter().take_while(|row| {
        bytes += row.iter().map(|value| value.to_string().len() + 1).sum::<usize>();
        bytes <= SHOWN
    });
    let fitting = fitting.count();
    let more = (truncated || fitting < rows.len())
        .then(|| format!("only the first {fitting} rows fit: aggregate, select less, or page with LIMIT and OFFSET"));
    rows.truncate(fitting);
    Table { columns, rows, more }
}
