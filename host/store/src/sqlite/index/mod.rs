//! An index is a database of its own, so that a search never holds up the journal. All of it can be
//! made again from the documents.

mod terms;

use async_trait::async_trait;
use host_core::{Durability, Hit, Index, Indexed, Passage, StoreError};
use rusqlite::{Connection, params};

use super::database::Database;
use crate::{Failure, vectors};

pub(crate) const MIGRATIONS: &[&str] = &["
    CREATE TABLE documents (
        key INTEGER PRIMARY KEY,
        path TEXT NOT NULL UNIQUE,
        stamp TEXT NOT NULL,
        embedder TEXT NOT NULL,
        skipped TEXT
    ) STRICT;

    -- A passage's key is its document's, shifted left by 32 bits, plus its number.
    CREATE TABLE passages (key INTEGER PRIMARY KEY, place TEXT NOT NULL, text TEXT NOT NULL) STRICT;
    CREATE VIRTUAL TABLE terms USING fts5(
        words, content = '', contentless_delete = 1, tokenize = 'porter unicode61 remove_diacritics 2'
    );

    -- All of a document's vectors, one after another.
    CREATE TABLE vectors (document INTEGER PRIMARY KEY, dimensions INTEGER NOT NULL, packed BLOB NOT NULL) STRICT;
"];

pub(crate) struct SqliteIndex(pub(crate) Database);

#[async_trait]
impl Index for SqliteIndex {
    async fn documents(&self) -> Result<Vec<Indexed>, StoreError> {
        let list = |connection: &Connection| {
            let mut query = connection
                .prepare_cached("SELECT path, stamp, embedder, skipped FROM documents")?;
            let documents = query.query_map([], |row| {
                row.try_into().map(|(path, stamp, embedder, skipped)| Indexed {
                    path,
                    stamp,
                    embedder,
                    skipped,
                })
            })?;
            Ok(documents.collect::<Result<_, _>>()?)
        };
        self.0.run("read the index", None, list).await
    }

    async fn put(&self, document: Indexed, passages: Vec<Passage>) -> Result<(), StoreError> {
        self.0
            .run("write the index", Some(Durability::Written), move |connection| {
                put(connection, &document, &passages)
            })
            .await
    }

    async fn remove(&self, path: &str) -> Result<(), StoreError> {
        let path = path.to_owned();
        self.0
            .run("write the index", Some(Durability::Written), move |connection| {
                remove(connection, &path)
            })
            .await
    }

    async fn by_terms(&self, terms: Vec<String>, count: usize) -> Result<Vec<Hit>, StoreError> {
        self.0
            .run("search the index", None, move |connection| {
                hits(connection, &terms::best(connection, &terms, count)?)
            })
            .await
    }

    async fn by_vector(
        &self,
        embedder: &str,
        vector: Vec<f32>,
        count: usize,
    ) -> Result<Vec<Hit>, StoreError> {
        let embedder = embedder.to_owned();
        let search = move |connection: &Connection| {
            let mut query = connection.prepare_cached("SELECT document, packed FROM vectors CROSS JOIN documents ON key = document WHERE embedder = ? AND dimensions = ?")?;
            let (mut rows, mut scan) = (
                query.query(params![embedder, i64::try_from(vector.len())?])?,
                vectors::Scan::new(&vector),
            );
            while let Some(row) = rows.next()? {
                scan.add(row.get(0)?, row.get_ref(1)?.as_blob()?);
            }
            hits(connection, &scan.nearest(count))
        };
        self.0.run("search the index", None, search).await
    }
}

fn put(connection: &Connection, document: &Indexed, passages: &[Passage]) -> Result<(), Failure> {
    let Indexed { path, stamp, embedder, skipped } = document;
    remove(connection, path)?;
    let key = connection
        .prepare_cached("INSERT INTO documents VALUES (NULL, ?, ?, ?, ?)")?
        .insert(params![path, stamp, embedder, skipped])?;
    for (key, passage) in (key << 32..).zip(passages) {
        connection.prepare_cached("INSERT INTO passages VALUES (?, ?, ?)")?.execute(params![
            key,
            passage.place,
            passage.text
        ])?;
        connection
            .prepare_cached("INSERT INTO terms (rowid, words) VALUES (?, ?)")?
            .execute(params![key, passage.terms])?;
    }
    if let Some((dimensions, packed)) = vectors::of_document(passages) {
        connection
            .prepare_cached("INSERT INTO vectors VALUES (?, ?, ?)")?
            .execute(params![key, dimensions, packed])?;
    }
    Ok(())
}

fn remove(connection: &Connection, path: &str) -> Result<(), Failure> {
    let mut delete =
        connection.prepare_cached("DELETE FROM documents WHERE path = ? RETURNING key")?;
    for key in
        delete.query_map([path], |row| row.get::<_, i64>(0))?.collect::<Result<Vec<_>, _>>()?
    {
        for statement in [
            "DELETE FROM terms WHERE rowid IN (SELECT key FROM passages WHERE key >= ?1 << 32 AND key < (?1 + 1) << 32)",
            "DELETE FROM passages WHERE key >= ?1 << 32 AND key < (?1 + 1) << 32",
            "DELETE FROM vectors WHERE document = ?1",
        ] {
            connection.prepare_cached(statement)?.execute([key])?;
        }
    }
    Ok(())
}

fn hits(connection: &Connection, keys: &[i64]) -> Result<Vec<Hit>, Failure> {
    let mut query = connection
        .prepare_cached("SELECT path, stamp, place, text FROM passages, documents WHERE passages.key = ?1 AND documents.key = ?1 >> 32")?;
    let hit = |key| {
        query.query_one([key], |row| {
            row.try_into().map(|(path, stamp, place, text)| Hit { path, stamp, place, text })
        })
    };
    Ok(keys.iter().map(hit).collect::<Result<_, _>>()?)
}
