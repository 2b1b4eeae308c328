//! The tables, and the steps that bring an older store up to them.

use rusqlite::{Connection, TransactionBehavior};

/// The store's format version is the number of these that it has had. Released steps never change.
pub(crate) const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE sessions (
        key INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        owner TEXT,
        -- The rest is a fold of the session's events, kept so that listing need not read them.
        length INTEGER NOT NULL DEFAULT 0,
        status TEXT,
        user TEXT,
        subject TEXT,
        title TEXT,
        tokens INTEGER NOT NULL DEFAULT 0,
        started INTEGER,
        updated INTEGER
    ) STRICT;
    CREATE INDEX sessions_by_update ON sessions (updated);

    CREATE TABLE events (
        session INTEGER NOT NULL REFERENCES sessions,
        sequence INTEGER NOT NULL,
        version INTEGER NOT NULL,
        time INTEGER NOT NULL,
        path TEXT NOT NULL,
        kind TEXT NOT NULL,
        -- A JSON list of [position, digest]: the large values that `kind` holds as null.
        blobs TEXT,
        PRIMARY KEY (session, sequence)
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE blobs (digest TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;

    -- Plugins' key-value data, and how much of its quota each space has used.
    CREATE TABLE entries (
        space TEXT NOT NULL,
        key TEXT NOT NULL,
        bytes INTEGER NOT NULL,
        value BLOB NOT NULL,
        PRIMARY KEY (space, key)
    ) STRICT;
    CREATE TABLE spaces (space TEXT PRIMARY KEY, bytes INTEGER NOT NULL) STRICT;

    CREATE TABLE audit (
        version INTEGER NOT NULL,
        time INTEGER NOT NULL,
        user TEXT NOT NULL,
        act TEXT NOT NULL
    ) STRICT;
",
    "
    -- The server that is to run the session, if its latest input came through one.
    ALTER TABLE sessions ADD COLUMN queue TEXT;
    ALTER TABLE sessions ADD COLUMN release TEXT;
    CREATE INDEX sessions_by_release ON sessions (release, updated) WHERE release IS NOT NULL;
    CREATE INDEX sessions_by_user ON sessions (user, updated);
    CREATE INDEX sessions_by_queue ON sessions (queue, status, updated) WHERE queue IS NOT NULL;
    CREATE INDEX audit_by_time ON audit (time);

    CREATE TABLE spending (
        user TEXT NOT NULL,
        day INTEGER NOT NULL,
        tokens INTEGER NOT NULL,
        PRIMARY KEY (user, day)
    ) STRICT, WITHOUT ROWID;
",
];

pub(crate) fn migrate(
    connection: &mut Connection,
    migrations: &[&str],
) -> Result<(), crate::Failure> {
    let known = migrations.len() as u32;
    if version(connection)? == known {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Read again under the lock, since another process may have been migrating.
    crate::steps_left(migrations, version(&transaction)?)?
        .iter()
        .try_for_each(|step| transaction.execute_batch(step))?;
    transaction.pragma_update(None, "user_version", known)?;
    Ok(transaction.commit()?)
}

fn version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}
