//! Tokens, of which only the hashes are kept.

use std::sync::Arc;

use host_core::{Act, AuditRecord, Digest, Fault, Size, Store, StoreError, UserName, text};
use host_harness::Error;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Role;

/// The number is the version of its entries' format.
const SPACE: &str = r#"["tokens",1]"#;
const ROOM: Size = Size::mebibytes(64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    /// Also the name of its user.
    pub name: UserName,
    pub role: Role,
    pub groups: Vec<String>,
    /// It may say on whose behalf it comes.
    pub proxy: bool,
    pub created: Timestamp,
}

pub struct Tokens(pub Arc<dyn Store>);

impl Tokens {
    /// Gives the secret, which nothing can give again.
    pub async fn create(&self, token: Token, by: &UserName) -> Result<String, Error> {
        let name = token.name.clone();
        if self.entries().await?.iter().any(|(_, other)| other.name == name) {
            return Err(Fault::new(
                format!("there is a token `{name}` already"),
                "revoke it first, or choose another name",
            )
            .into());
        }
        let secret = format!("host_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let act = Act::TokenCreated { name, role: token.role.to_string() };
        self.write(&Digest::of(&secret).to_string(), Some(&token), by, act).await?;
        Ok(secret)
    }

    pub async fn revoke(&self, name: &UserName, by: &UserName) -> Result<(), Error> {
        let entries = self.entries().await?;
        if entries.iter().all(|(_, token)| token.name != *name) {
            let advice =
                text::suggest(name.as_str(), entries.iter().map(|(_, token)| token.name.as_str()));
            return Err(Fault::new(format!("there is no token `{name}`"), advice).into());
        }
        for (hash, _) in entries.iter().filter(|(_, token)| token.name == *name) {
            self.write(hash, None, by, Act::TokenRevoked { name: name.clone() }).await?;
        }
        if let Some(cluster) = self.0.cluster() {
            cluster.tell(host_core::Notice::TokenRevoked).await?;
        }
        Ok(())
    }

    pub async fn list(&self) -> Result<Vec<Token>, StoreError> {
        let mut tokens: Vec<_> =
            self.entries().await?.into_iter().map(|(_, token)| token).collect();
        tokens.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tokens)
    }

    /// It is read from the store each time, so a revoked token fails at once.
    pub(crate) async fn find(&self, hash: Digest) -> Result<Option<Token>, StoreError> {
        self.0.get(SPACE, &hash.to_string()).await?.as_deref().map(read).transpose()
    }

    async fn entries(&self) -> Result<Vec<(String, Token)>, StoreError> {
        self.0
            .entries(SPACE)
            .await?
            .into_iter()
            .map(|(hash, token)| Ok((hash, read(&token)?)))
            .collect()
    }

    async fn write(
        &self,
        hash: &str,
        token: Option<&Token>,
        by: &UserName,
        act: Act,
    ) -> Result<(), StoreError> {
        self.0
            .put_audited(
                SPACE,
                hash,
                token.map(|token| serde_json::json!(token)),
                ROOM,
                AuditRecord::now(by.clone(), act),
            )
            .await
    }
}

fn read(stored: &[u8]) -> Result<Token, StoreError> {
    serde_json::from_slice(stored).map_err(|error| StoreError::backend("read a token", error))
}
