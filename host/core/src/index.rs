//! Where the passages of one folder of documents are kept and looked up.

use async_trait::async_trait;

use crate::{ModelError, StoreError};

#[async_trait]
pub trait Index: Send + Sync {
    async fn documents(&self) -> Result<Vec<Indexed>, StoreError>;

    /// Replaces all that is held of the document.
    async fn put(&self, document: Indexed, passages: Vec<Passage>) -> Result<(), StoreError>;

    async fn remove(&self, path: &str) -> Result<(), StoreError>;

    /// The passages that best match the terms, from the best.
    async fn by_terms(&self, terms: Vec<String>, count: usize) -> Result<Vec<Hit>, StoreError>;

    /// The passages nearest to `vector`, from the nearest, among those that `embedder` made.
    async fn by_vector(
        &self,
        embedder: &str,
        vector: Vec<f32>,
        count: usize,
    ) -> Result<Vec<Hit>, StoreError>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Indexed {
    /// From the folder.
    pub path: String,
    /// Of the file as it was read.
    pub stamp: String,
    /// Names the model that made its vectors. Empty if it has none.
    pub embedder: String,
    /// Why it has no passages.
    pub skipped: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Passage {
    /// Where in its document, such as `12-18`.
    pub place: String,
    pub text: String,
    /// What it is found by, with a space between terms.
    pub terms: String,
    pub vector: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hit {
    pub path: String,
    pub stamp: String,
    pub place: String,
    pub text: String,
}

#[async_trait]
pub trait Embedder: Send + Sync {
    /// Differs between any two whose vectors cannot be compared.
    fn name(&self) -> &str;

    /// One vector for each text, all of one length.
    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, ModelError>;
}
