//! Keeps sessions in SQLite.

mod database;
mod events;
mod index;
mod key_value;
mod owner;
mod schema;
mod sessions;
mod spending;
mod sqlite;

pub use sqlite::SqliteStore;
