use async_trait::async_trait;
use host_core::{Hit, Index, Indexed, Passage, StoreError};
use tokio_postgres::Row;

use super::database::Database;
use crate::{Failure, vectors};

/// PostgreSQL's own ranking knows nothing of how rare a term is, so that is weighed here. A term that is in more passages
/// than the limit tells them apart too little to matter. A single character of a script without spaces stands at the start of its pairs.
const BY_TERMS: &str = "
    WITH found AS (
        SELECT key, weight, count(*) OVER (PARTITION BY query) AS passages
        FROM (SELECT DISTINCT to_tsquery('english', quote_literal(term) || CASE WHEN length(term) = 1 AND ascii(term) > 127 THEN ':*' ELSE '' END) AS query
                FROM unnest($2::text[]) AS term) AS queries,
            LATERAL (SELECT key, ts_rank(terms, query, 1) AS weight FROM passages WHERE library = $1 AND terms @@ query LIMIT 6000) AS matching
    )
    SELECT key FROM found GROUP BY key ORDER BY sum(ln(1 + 6000.0 / passages) * (1 + 10 * weight)) DESC, key LIMIT $3";

const HITS: &str = "
    SELECT path, stamp, place, text FROM unnest($1::bigint[]) WITH ORDINALITY AS wanted (key, rank)
        JOIN passages USING (key) JOIN documents ON documents.key = document ORDER BY rank";

pub(super) struct PostgresIndex {
    pub(super) database: Database,
    pub(super) library: String,
}

impl PostgresIndex {
    async fn hits(&self, keys: &[i64]) -> Result<Vec<Hit>, StoreError> {
        let hit = |row: &Row| {
            Ok(Hit {
                path: row.try_get(0)?,
                stamp: row.try_get(1)?,
                place: row.try_get(2)?,
                text: row.try_get(3)?,
            })
        };
        self.database.run("search the index", HITS, &[&keys], hit).await
    }
}

#[async_trait]
impl Index for PostgresIndex {
    async fn documents(&self) -> Result<Vec<Indexed>, StoreError> {
        let document = |row: &Row| {
            Ok(Indexed {
                path: row.try_get(0)?,
                stamp: row.try_get(1)?,
                embedder: row.try_get(2)?,
                skipped: row.try_get(3)?,
            })
        };
        self.database
            .run(
                "read the index",
                "SELECT path, stamp, embedder, skipped FROM documents WHERE library = $1",
                &[&self.library],
                document,
            )
            .await
    }

    async fn put(
        &self,
        Indexed { path, stamp, embedder, skipped }: Indexed,
        passages: Vec<Passage>,
    ) -> Result<(), StoreError> {
        let ((dimensions, packed), storable) =
            (vectors::of_document(&passages).unzip(), |text: &str| text.replace('\0', " "));
        let (places, texts, terms): (Vec<_>, Vec<_>, Vec<_>) = passages
            .iter()
            .map(|passage| (&passage.place, storable(&passage.text), &passage.terms))
            .collect();
        let (put, skipped) = (
            "SELECT put_document($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
            skipped.as_deref().map(storable),
        );
        self.database
            .execute(
                "write the index",
                put,
                &[
                    &self.library,
                    &path,
                    &stamp,
                    &embedder,
                    &skipped,
                    &dimensions,
                    &packed,
                    &places,
                    &texts,
                    &terms,
                ],
            )
            .await
    }

    async fn remove(&self, path: &str) -> Result<(), StoreError> {
        self.database
            .execute(
                "write the index",
                "DELETE FROM documents WHERE library = $1 AND path = $2",
                &[&self.library, &path],
            )
            .await
    }

    async fn by_terms(&self, terms: Vec<String>, count: usize) -> Result<Vec<Hit>, StoreError> {
        self.hits(
            &self
                .database
                .run(
                    "search the index",
                    BY_TERMS,
                    &[&self.library, &terms, &(count as i64)],
                    |row| Ok(row.try_get(0)?),
                )
                .await?,
        )
        .await
    }

    async fn by_vector(
        &self,
        embedder: &str,
        vector: Vec<f32>,
        count: usize,
    ) -> Result<Vec<Hit>, StoreError> {
        let (mut scan, all) = (
            vectors::Scan::new(&vector),
            "SELECT key, packed FROM documents WHERE library = $1 AND embedder = $2 AND dimensions = $3",
        );
        let add = |row: &Row| -> Result<_, Failure> {
            scan.add(row.try_get(0)?, row.try_get(1)?);
            Ok(())
        };
        self.database
            .run("search the index", all, &[&self.library, &embedder, &(vector.len() as i64)], add)
            .await?;
        self.hits(&scan.nearest(count)).await
    }
}
