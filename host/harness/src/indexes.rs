//! The config's folders of documents, each with a tool that searches it.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError};

use host_core::{Access, Effect, Embedder, Fault, NameError, ToolName, ToolSpec, disk, text};
use host_models::{EmbeddingSettings, Embeddings};
use host_retrieval::{Library, Stamps};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::nested::Nested;
use crate::{Error, Harness};

const TOOL_PREFIX: &str = "search-";

/// The config's `[indexes.NAME]`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IndexSettings {
    pub path: PathBuf,
    /// What a model is told that it holds.
    pub description: Option<String>,
    pub embeddings: Option<EmbeddingSettings>,
}

impl Harness {
    pub fn index_settings(&self, name: &str) -> Result<&IndexSettings, Fault> {
        let indexes = &self.config.settings.indexes;
        indexes.get(name).ok_or_else(|| {
            let advice = text::suggest(name, indexes.keys().map(String::as_str));
            Fault::new(
                format!("there is no index `{name}`"),
                format!("add [indexes.{name}] with its `path`: {advice}"),
            )
        })
    }

    /// One for all that search it, so that they do not each index the folder.
    pub async fn library(&self, name: &str) -> Result<Arc<Library>, Error> {
        let opened = Arc::new(self.open_library(name).await?);
        let mut libraries = self.libraries.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(Arc::clone(libraries.entry(name.to_owned()).or_insert(opened)))
    }

    async fn open_library(&self, name: &str) -> Result<Library, Error> {
        let (settings, source) = (self.index_settings(name)?, &self.config.source);
        let at = |key| move |fault: Fault| fault.at(source.place(&["indexes", name, key]));
        let folder =
            disk::folder("the folder", &source.resolve(&settings.path)).map_err(at("path"))?;
        self.config.protected()?.check(&folder, Access::Read).map_err(at("path"))?;
        let embeddings = settings
            .embeddings
            .as_ref()
            .map(|model| Embeddings::new(model, &self.config.settings.network, source));
        let embedder = embeddings
            .transpose()
            .map_err(at("embeddings"))?
            .map(|model| Arc::new(model) as Arc<dyn Embedder>);
        let index = self.store().await?.index(&format!("{name} {}", folder.display())).await?;
        let stamps = if self.config.is_shared() {
            Stamps::Shared(Default::default())
        } else {
            Stamps::Local
        };
        Ok(Library::new(folder, stamps, index, embedder))
    }

    /// The name of the index that this tool searches, if it is such a tool.
    pub(crate) fn index_of<'a>(&self, tool: &'a ToolName) -> Option<&'a str> {
        tool.as_str()
            .strip_prefix(TOOL_PREFIX)
            .filter(|name| self.config.settings.indexes.contains_key(*name))
    }

    pub fn search_spec(&self, name: &str) -> Result<ToolSpec, Fault> {
        let tool: ToolName =
            format!("{TOOL_PREFIX}{name}").parse().map_err(|error: NameError| {
                Fault::new(error.to_string(), "rename the index")
                    .at(self.config.source.place(&["indexes", name]))
            })?;
        let holds = self.index_settings(name)?.description.as_deref().unwrap_or_default();
        let description =
            format!("Searches documents, and gives passages with the source to cite. {holds}");
        Ok(ToolSpec::native(
            tool.as_str(),
            description.trim_end(),
            Effect::Read,
            json!({"query": {"type": "string"}}),
            &["query"],
        ))
    }

    pub(crate) async fn search_tool(&self, name: &str) -> Result<Nested, Error> {
        Ok(Nested {
            spec: Arc::new(self.search_spec(name)?),
            worker: self.library(name).await?,
            argument: None,
            reads_outside: true,
        })
    }
}
