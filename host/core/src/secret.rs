use std::fmt;
use std::path::Path;

use crate::{Fault, Source};

/// What stands where a secret was taken out.
pub const REDACTED: &str = "[secret]";

/// Text that must not be shown, stored or handed to a plugin.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: &str) -> Self {
        Self(text.trim().to_owned())
    }

    /// `key` is the setting that names the variable.
    pub fn from_variable(key: &str, variable: &str) -> Result<Self, Fault> {
        let is_a_name =
            variable.len() <= 64 && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_a_name {
            let fix = "put the secret in a variable, and give that variable's name";
            return Err(Fault::new(
                format!("`{key}` is not the name of an environment variable"),
                fix,
            ));
        }
        let found = std::env::var(variable).ok().map(|text| Self::new(&text));
        found.filter(|secret| !secret.0.is_empty()).ok_or_else(|| {
            Fault::new(
                format!("the variable {variable}, which should hold a secret, is not set"),
                format!("export {variable}=…"),
            )
        })
    }

    pub fn from_file(path: &Path) -> Result<Self, Fault> {
        let secret = Self::new(Source::read("the secret file", path)?.text());
        if secret.0.is_empty() {
            return Err(Fault::new(
                format!("the secret file {} is empty", path.display()),
                "put the secret in it",
            ));
        }
        Ok(secret)
    }

    /// Whether it is too long to occur in other text by chance.
    pub fn is_distinctive(&self) -> bool {
        self.0.len() >= 8
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(REDACTED)
    }
}
