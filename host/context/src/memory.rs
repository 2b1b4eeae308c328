//! Long-term facts about each user.

use std::sync::Arc;
use std::time::Duration;

use host_core::{Facts, KeyValue, Size, StoreError, UserName};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// The tool through which a model writes a fact or a note.
pub const REMEMBER: &str = "remember";

const FORMAT_VERSION: u32 = 1;

#[derive(Clone)]
pub struct Memory {
    pub store: Arc<dyn KeyValue>,
    /// For each user. Every fact is sent with every request.
    pub budget: Size,
    /// From when a fact was last written.
    pub lifetime: Duration,
}

#[derive(Debug, Serialize)]
pub struct Fact {
    pub key: String,
    pub value: String,
    pub written: Timestamp,
}

/// The version, the time in seconds, and the value.
#[derive(Serialize, Deserialize)]
struct Stored(u32, i64, String);

impl Memory {
    /// `Plan` and `plan` are one key, or a new value would stand beside the old.
    pub fn key(written: &str) -> String {
        written
            .to_lowercase()
            .split([' ', '_', '-'])
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("_")
    }

    /// In the order of their keys. Those that have outlived their time are deleted.
    pub async fn list(&self, user: &UserName) -> Result<Vec<Fact>, StoreError> {
        let mut facts = Vec::new();
        for (key, stored) in self.store.entries(&space(user)).await? {
            let unreadable =
                |cause: String| StoreError::backend(format!("read the fact `{key}`"), cause);
            let Stored(version, seconds, value) =
                serde_json::from_slice(&stored).map_err(|error| unreadable(error.to_string()))?;
            if version > FORMAT_VERSION {
                return Err(StoreError::TooNew {
                    what: format!("the fact `{key}`"),
                    found: version,
                    known: FORMAT_VERSION,
                });
            }
            let written =
                Timestamp::from_second(seconds).map_err(|error| unreadable(error.to_string()))?;
            match Timestamp::now().duration_since(written).as_secs_f64()
                > self.lifetime.as_secs_f64()
            {
                true => drop(self.set(user, &key, None).await?),
                false => facts.push(Fact { key, value, written }),
            }
        }
        Ok(facts)
    }

    pub async fn facts(&self, user: &UserName) -> Result<Facts, StoreError> {
        Ok(self.list(user).await?.into_iter().map(|fact| (fact.key, fact.value)).collect())
    }

    /// Replaces a fact, or with `None` deletes it. False, with nothing changed, if it would not fit.
    pub async fn set(
        &self,
        user: &UserName,
        key: &str,
        value: Option<&str>,
    ) -> Result<bool, StoreError> {
        let stored = value.map(|value| {
            json!(Stored(FORMAT_VERSION, Timestamp::now().as_second(), value.to_owned()))
        });
        self.store
            .put(
                &space(user),
                &Self::key(key),
                stored.map(|stored| stored.to_string().into()),
                self.budget,
            )
            .await
    }
}

/// A plugin's space is a list of three, so none can be this.
fn space(user: &UserName) -> String {
    json!(["memory", user]).to_string()
}
