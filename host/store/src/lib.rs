//! Keeps sessions in SQLite.

mod database;
mod events;
mod owner;
mod schema;
mod sqlite;

pub use sqlite::SqliteStore;
