//! One set-up's releases, in the store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use host_catalog::archive::{Archive, Files, inner_name};
use host_core::{
    Act, AuditRecord, Digest, Fault, ReleaseName, SessionId, Size, Store, StoreError, UserName,
    disk, text,
};
use serde_json::json;

use super::{Content, Release, Rollout};
use crate::{Error, Harness, patiently};

/// The number in a space's name is the version of its entries' format.
const FILES: &str = r#"["release-files",1]"#;

const ROOM: Size = Size(isize::MAX.unsigned_abs());

/// One set-up's releases in the store.
pub struct Releases {
    pub(super) store: Arc<dyn Store>,
    /// Tells them from those of other configs in the same store.
    pub(super) set_up: String,
}

impl Harness {
    pub async fn releases(&self) -> Result<Releases, StoreError> {
        Ok(Releases { store: Arc::clone(self.store().await?), set_up: self.config.queue() })
    }
}

impl Releases {
    /// From the oldest.
    pub async fn list(&self) -> Result<Vec<Release>, StoreError> {
        let entries = self.store.entries(&self.space()).await?;
        let mut releases = entries
            .iter()
            .map(|(_, stored)| Release::parse(stored))
            .collect::<Result<Vec<_>, _>>()?;
        releases.sort_by_key(|release| release.created);
        Ok(releases)
    }

    pub async fn names(&self) -> Result<Vec<String>, StoreError> {
        self.store.keys(&self.space(), "").await
    }

    pub async fn find(&self, name: &ReleaseName) -> Result<Option<Release>, StoreError> {
        self.store
            .get(&self.space(), name.as_str())
            .await?
            .as_deref()
            .map(Release::parse)
            .transpose()
    }

    /// Like [`Self::find`], where a missing one is an error.
    pub async fn get(&self, name: &ReleaseName) -> Result<Release, Error> {
        let Some(release) = self.find(name).await? else {
            let advice =
                text::suggest(name.as_str(), self.names().await?.iter().map(String::as_str));
            return Err(Fault::new(format!("there is no release `{name}`"), advice).into());
        };
        Ok(release)
    }

    /// Refuses a name that cannot be a new release's.
    pub async fn check_free(&self, name: &ReleaseName) -> Result<(), Error> {
        match *name == ReleaseName::draft() || self.find(name).await?.is_some() {
            true => Err(Fault::new(
                format!("the name `{name}` is taken, and a release never changes"),
                "choose another name",
            )
            .into()),
            false => Ok(()),
        }
    }

    /// Its files must have been kept.
    pub async fn add(&self, release: &Release, by: &UserName) -> Result<(), Error> {
        let _alone = self.lock().await?;
        self.check_free(&release.name).await?;
        let record = AuditRecord::now(by.clone(), Act::ReleaseAdded { name: release.name.clone() });
        Ok(self
            .store
            .put_audited(&self.space(), release.name.as_str(), Some(json!(release)), ROOM, record)
            .await?)
    }

    pub async fn keep_file(&self, bytes: Vec<u8>) -> Result<(), StoreError> {
        self.store.put(FILES, &Digest::of(&bytes).to_string(), Some(bytes), ROOM).await.map(drop)
    }

    pub async fn files(&self, content: &Content) -> Result<Files, StoreError> {
        let mut files = Files::new();
        for (name, digest) in &content.files {
            let bytes = self
                .store
                .get(FILES, &digest.to_string())
                .await?
                .filter(|bytes| Digest::of(bytes) == *digest);
            let damaged = || {
                StoreError::backend(format!("read {name} of a release"), "it is missing or damaged")
            };
            files.extend([inner_name(name.as_ref()).zip(bytes).ok_or_else(damaged)?]);
        }
        Ok(files)
    }

    /// A folder with its plugins and skills. It appears whole, or not at all.
    pub async fn unpacked(&self, content: &Content, state_dir: &Path) -> Result<PathBuf, Error> {
        let parent = state_dir.join("releases");
        let folder = parent.join(Digest::of_json(json!(content.files)).key());
        if folder.exists() {
            return Ok(folder);
        }
        let unwritable = |error| disk::unwritable(&parent, &error);
        disk::create_private_folder(&parent).map_err(unwritable)?;
        let draft = tempfile::tempdir_in(&parent).map_err(unwritable)?;
        std::fs::create_dir(draft.path().join(Content::PLUGINS)).map_err(unwritable)?;
        Archive { files: self.files(content).await?, signature: None }.unpack(draft.path())?;
        match std::fs::rename(draft.path(), &folder) {
            Err(error) if !folder.exists() => Err(unwritable(error).into()),
            _ => Ok(folder),
        }
    }

    pub async fn rollout(&self) -> Result<Rollout, StoreError> {
        let stored = self.store.get(&self.rollout_space(), "").await?;
        stored.map_or_else(
            || Ok(Rollout::default()),
            |stored| {
                serde_json::from_slice(&stored)
                    .map_err(|error| StoreError::backend("read which release is live", error))
            },
        )
    }

    /// No other change comes between what `change` reads and what it writes. It says what it has done, if anything.
    pub async fn change(
        &self,
        by: &UserName,
        change: impl AsyncFnOnce(&mut Rollout) -> Result<Option<Act>, Error>,
    ) -> Result<Rollout, Error> {
        let _alone = self.lock().await?;
        let mut rollout = self.rollout().await?;
        if let Some(act) = change(&mut rollout).await? {
            self.store
                .put_audited(
                    &self.rollout_space(),
                    "",
                    Some(json!(rollout)),
                    ROOM,
                    AuditRecord::now(by.clone(), act),
                )
                .await?;
        }
        Ok(rollout)
    }

    /// A session has one owner at a time, and one with no events leaves nothing behind.
    async fn lock(&self) -> Result<impl Send, Error> {
        let lock = SessionId::of(Digest::of(self.space()));
        patiently(|| async { Ok(self.store.claim(&lock).await?) }).await
    }

    fn rollout_space(&self) -> String {
        json!(["rollout", 1, self.set_up]).to_string()
    }

    fn space(&self) -> String {
        json!(["releases", self.set_up]).to_string()
    }
}
