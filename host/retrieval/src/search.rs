//! Finds passages by their words and by their meaning, and joins the two.

use async_trait::async_trait;

use host_core::{Context, Digest, ErrorKind, HOST, Hit, Outcome, StoreError, Worked, Worker, text};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::{Library, passages};

const SHOWN: usize = 5;

/// From each of the two rankings.
const CANDIDATES: usize = 30;

/// In reciprocal rank fusion, how little the first place counts for more than the next.
const DAMPING: f64 = 60.0;

const LONGEST_QUERY: usize = 500;

#[derive(Debug, Serialize)]
pub struct Found {
    pub passages: Vec<Cited>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Cited {
    /// The file, a colon, and the lines.
    pub source: String,
    pub text: String,
}

impl Library {
    pub async fn search(&self, query: &str) -> Result<Found, StoreError> {
        let query = text::clip(query.trim(), LONGEST_QUERY);
        self.refresh_if(|fresh_until| fresh_until <= Instant::now()).await?;
        let (mut hits, mut note) = self.rank(&query).await?;
        if !hits.iter().all(|hit| self.is_current(hit)) {
            self.refresh_if(|_| true).await?;
            (hits, note) = self.rank(&query).await?;
            hits.retain(|hit| self.is_current(hit));
        }
        let cite =
            |hit: Hit| Cited { source: format!("{}:{}", hit.path, hit.place), text: hit.text };
        Ok(Found { passages: hits.into_iter().map(cite).collect(), note })
    }

    /// Looking through the folder takes at most a tenth of the time. What is served is checked each time.
    async fn refresh_if(&self, is_due: impl FnOnce(Instant) -> bool) -> Result<(), StoreError> {
        let mut fresh_until = self.fresh_until.lock().await;
        if is_due(*fresh_until) {
            let began = Instant::now();
            let has_only_looked = self.refresh().await?.updated == 0;
            *fresh_until = began + began.elapsed() * if has_only_looked { 10 } else { 1 };
        }
        Ok(())
    }

    fn is_current(&self, hit: &Hit) -> bool {
        self.stamps.of(&self.folder.join(&hit.path)) == hit.stamp
    }

    async fn rank(&self, query: &str) -> Result<(Vec<Hit>, Option<String>), StoreError> {
        let by_meaning = async {
            let Some(embedder) = self.embedder() else { return Ok((Vec::new(), None)) };
            match embedder.embed(&[query]).await {
                Ok(vectors) => self
                    .index
                    .by_vector(embedder.name(), vectors.concat(), CANDIDATES)
                    .await
                    .map(|hits| (hits, None)),
                Err(error) => Ok((
                    Vec::new(),
                    Some(format!(
                        "Only the words were searched for, since the embedding model failed: {error}"
                    )),
                )),
            }
        };
        let (by_words, (by_meaning, note)) =
            tokio::try_join!(self.index.by_terms(passages::wanted(query), CANDIDATES), by_meaning)?;
        Ok((fuse([by_words, by_meaning]), note))
    }
}

/// The same words in two places count once, at the better of their ranks.
fn fuse(rankings: [Vec<Hit>; 2]) -> Vec<Hit> {
    let mut scored: Vec<([f64; 2], Hit)> = Vec::new();
    for (which, ranking) in rankings.into_iter().enumerate() {
        for (rank, hit) in ranking.into_iter().enumerate() {
            let same = scored.iter().position(|(_, other)| {
                other.text.split_whitespace().eq(hit.text.split_whitespace())
            });
            let position = same.unwrap_or(scored.len());
            scored.extend(same.is_none().then_some(([0.0; 2], hit)));
            let score = &mut scored[position].0[which];
            *score = score.max(1.0 / (DAMPING + rank as f64));
        }
    }
    scored.sort_by(|(a, _), (b, _)| (b[0] + b[1]).total_cmp(&(a[0] + a[1])));
    scored.into_iter().map(|(_, hit)| hit).take(SHOWN).collect()
}

/// As a tool, which takes `query`.
#[async_trait]
impl Worker for Library {
    async fn work(&self, input: Value, context: &Context) -> Result<Worked, StoreError> {
        let Some(query) = input["query"].as_str() else {
            return Ok(Worked::error(ErrorKind::InvalidInput, "`query` must be text"));
        };
        let searching =
            context.cancel.run_until_cancelled(timeout_at(context.deadline, self.search(query)));
        Ok(match context.recorder.flushing(searching).await? {
            None => Worked::Cancelled,
            Some(Err(_)) => Worked::error(
                ErrorKind::Timeout,
                format!("the index is still being built; `{HOST} index` builds it ahead of time"),
            ),
            Some(Ok(Err(error))) => {
                Worked::error(ErrorKind::Unavailable, text::with_causes(&error))
            }
            Some(Ok(Ok(Found { passages, note }))) if passages.is_empty() => {
                Worked::Finished(Outcome::NoMatch(format!(
                    "no passage holds {query:?}. {}",
                    note.unwrap_or_default()
                )))
            }
            Some(Ok(Ok(found))) => Worked::value(json!(found)),
        })
    }

    fn fingerprint(&self) -> Digest {
        Digest::of(format!(
            "{}\n{}",
            self.folder.display(),
            self.embedder().map_or("", |embedder| embedder.name())
        ))
    }
}
