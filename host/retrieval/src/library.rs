//! Keeps an index in step with its folder.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use host_core::{Embedder, Index, Indexed, ModelError, Passage, StoreError};
use serde::Serialize;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use crate::{Stamps, extract, folder, passages};

/// Texts in one request for vectors.
const BATCH: usize = 32;

pub struct Library {
    pub(crate) folder: PathBuf,
    pub(crate) stamps: Arc<Stamps>,
    pub(crate) index: Arc<dyn Index>,
    pub(crate) embedder: Option<Arc<dyn Embedder>>,
    /// Held during a refresh. Until this time, a search does not look through the folder again.
    pub(crate) fresh_until: Mutex<Instant>,
    /// The stamps of the files that the embedding model has refused. They are not sent again as they are.
    refused: Mutex<BTreeMap<String, String>>,
}

#[derive(Debug, Default, Serialize)]
pub struct Refreshed {
    /// The files that can be searched.
    pub files: usize,
    /// Those that were read anew, and those that are gone.
    pub updated: usize,
    pub removed: usize,
    pub skipped: Vec<Skipped>,
    /// Why some files have no vectors yet.
    pub unembedded: Option<String>,
    /// The embedding model is away, so no more files are sent to it in this refresh.
    #[serde(skip)]
    is_embedder_away: bool,
}

#[derive(Debug, Serialize)]
pub struct Skipped {
    pub path: String,
    pub why: String,
}

impl Library {
    pub fn new(
        folder: PathBuf,
        stamps: Stamps,
        index: Arc<dyn Index>,
        embedder: Option<Arc<dyn Embedder>>,
    ) -> Self {
        Self {
            folder,
            stamps: stamps.into(),
            index,
            embedder,
            fresh_until: Instant::now().into(),
            refused: Mutex::default(),
        }
    }

    pub fn embedder(&self) -> Option<&dyn Embedder> {
        self.embedder.as_deref()
    }

    /// How many files the index holds, and how many it would read or drop in a refresh.
    pub async fn backlog(&self) -> Result<(usize, usize), StoreError> {
        let (held, listing) = (self.index.documents().await?, self.scan().await?);
        let current = held.iter().filter(|document| {
            listing.files.get(&document.path) == Some(&document.stamp)
                && !self.lacks_vectors(document)
        });
        let gone = held.iter().filter(|document| listing.is_gone(&document.path));
        Ok((
            held.iter().filter(|document| document.skipped.is_none()).count(),
            listing.files.len() - current.count() + gone.count(),
        ))
    }

    /// Each file is stored on its own, so one that is dropped half way keeps what it has done.
    pub async fn refresh(&self) -> Result<Refreshed, StoreError> {
        let (held, scanned) = tokio::join!(self.index.documents(), self.scan());
        let mut held: BTreeMap<_, _> =
            held?.into_iter().map(|document| (document.path.clone(), document)).collect();
        let (listing, mut refreshed) = (scanned?, Refreshed::default());
        for path in held.keys().filter(|path| listing.is_gone(path)) {
            self.index.remove(path).await?;
            refreshed.removed += 1;
        }
        refreshed.skipped = listing.skipped;
        for (path, stamp) in listing.files {
            let is_refused = self.refused.lock().await.get(&path) == Some(&stamp);
            let is_current = |document: &Indexed| {
                document.stamp == stamp
                    && (!self.lacks_vectors(document) || refreshed.is_embedder_away || is_refused)
            };
            let document = match held.remove(&path).filter(is_current) {
                Some(document) => document,
                None => self.update(path, stamp, &mut refreshed).await?,
            };
            match document.skipped {
                Some(why) => refreshed.skipped.push(Skipped { path: document.path, why }),
                None => refreshed.files += 1,
            }
        }
        refreshed.skipped.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(refreshed)
    }

    async fn scan(&self) -> Result<folder::Listing, StoreError> {
        let (folder, stamps) = (self.folder.clone(), Arc::clone(&self.stamps));
        spawn_blocking(move || folder::scan(&folder, &stamps))
            .await
            .map_err(|crash| StoreError::backend("list the documents", crash))
    }

    fn lacks_vectors(&self, document: &Indexed) -> bool {
        document.skipped.is_none()
            && self.embedder().is_some_and(|embedder| embedder.name() != document.embedder)
    }

    async fn update(
        &self,
        path: String,
        stamp: String,
        refreshed: &mut Refreshed,
    ) -> Result<Indexed, StoreError> {
        let file = self.folder.join(&path);
        let read = spawn_blocking(move || {
            Ok(extract::parts(&file)?.iter().flat_map(passages::cut).collect::<Vec<_>>())
        })
        .await;
        let (mut passages, skipped) =
            match read.unwrap_or_else(|_| Err("its reader crashed on it".to_owned())) {
                Ok(passages) if passages.is_empty() => {
                    (passages, Some("it holds no text; a scan needs OCR first".to_owned()))
                }
                Ok(passages) => (passages, None),
                Err(why) => (Vec::new(), Some(why)),
            };
        let mut document = Indexed { path, stamp, embedder: String::new(), skipped };
        if let Some(embedder) = self.embedder().filter(|_| !refreshed.is_embedder_away) {
            match embed(embedder, &mut passages).await {
                Ok(()) => embedder.name().clone_into(&mut document.embedder),
                Err(error) => {
                    // Only these are about the text that was sent.
                    refreshed.is_embedder_away = !matches!(
                        error,
                        ModelError::Overflow(_)
                            | ModelError::Refused { status: Some(400 | 422), .. }
                    );
                    if !refreshed.is_embedder_away {
                        self.refused
                            .lock()
                            .await
                            .insert(document.path.clone(), document.stamp.clone());
                    }
                    refreshed.unembedded = Some(format!("{}: {error}", document.path));
                }
            }
        }
        refreshed.updated += 1;
        self.index.put(document.clone(), passages).await.map(|()| document)
    }
}

/// Gives all of the passages their vectors, or none of them.
async fn embed(embedder: &dyn Embedder, passages: &mut [Passage]) -> Result<(), ModelError> {
    let mut vectors = Vec::new();
    for batch in passages.chunks(BATCH) {
        vectors.extend(
            embedder
                .embed(&batch.iter().map(|passage| passage.text.as_str()).collect::<Vec<_>>())
                .await?,
        );
    }
    passages.iter_mut().zip(vectors).for_each(|(passage, vector)| passage.vector = vector);
    Ok(())
}
