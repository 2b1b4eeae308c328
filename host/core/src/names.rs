//! Names, each checked once where it enters.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A name that breaks the rule of its kind.
#[derive(Debug, thiserror::Error)]
#[error("{name:?} is not a valid {kind}: {rule}")]
pub struct NameError {
    name: String,
    kind: &'static str,
    rule: &'static str,
}

macro_rules! name {
    ($(#[$doc:meta])* $type:ident, $kind:literal, $rule:literal, $is_valid:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $type(Arc<str>);

        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = NameError;

            fn from_str(name: &str) -> Result<Self, NameError> {
                let is_valid: fn(&str) -> bool = $is_valid;
                if is_valid(name) {
                    return Ok(Self(name.into()));
                }
                Err(NameError { name: crate::text::clip(name, 80).into(), kind: $kind, rule: $rule })
            }
        }

        impl TryFrom<String> for $type {
            type Error = NameError;

            fn try_from(name: String) -> Result<Self, NameError> {
                name.parse()
            }
        }

        impl Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }
    };
}

fn is_made_of(name: &str, longest: usize, allowed: impl Fn(char) -> bool) -> bool {
    !name.starts_with(['-', '.'])
        && (1..=longest).contains(&name.chars().count())
        && name.chars().all(allowed)
}

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

name!(
    /// A plugin's name. It holds no underscore, so the names of two plugins' tools cannot collide.
    PluginName,
    "plugin name",
    "use up to 32 lower-case letters, digits and hyphens, and no underscore",
    |name| is_made_of(name, 32, |c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
);

name!(
    /// The name by which a model calls a tool, in the form that every model API accepts.
    ToolName,
    "tool name",
    "use up to 64 letters, digits, underscores and hyphens",
    |name| is_made_of(name, 64, is_word_character)
);

name!(
    /// The name of a need, and of the grant that fills it. The need `*` takes grants of any name.
    SlotName,
    "name",
    "use up to 64 letters, digits, underscores and hyphens",
    |name| name == "*" || is_made_of(name, 64, is_word_character)
);

name!(
    /// Names a session.
    SessionId,
    "session id",
    "use up to 128 letters, digits, dots, underscores and hyphens",
    |name| is_made_of(name, 128, |c| c.is_alphanumeric() || matches!(c, '.' | '_' | '-'))
);

name!(
    /// Names a release. [`ReleaseName::draft`] stands for the files as they are.
    ReleaseName,
    "release name",
    "use up to 64 letters, digits, dots, underscores and hyphens",
    |name| is_made_of(name, 64, |c| c.is_alphanumeric() || matches!(c, '.' | '_' | '-'))
);

impl ReleaseName {
    pub fn draft() -> Self {
        Self("draft".into())
    }
}

name!(
    /// The person on whose behalf something is done.
    UserName,
    "user name",
    "use up to 128 printable characters",
    |name| is_made_of(name, 128, |c| !c.is_control())
);

impl ToolName {
    /// The plugin and the name within it, for a tool that a plugin provides.
    pub fn split(&self) -> Option<(&str, &str)> {
        self.0.split_once('_')
    }
}

impl SessionId {
    /// A new id, short enough to type.
    pub fn random() -> Self {
        Self(hex::encode(&uuid::Uuid::new_v4().as_bytes()[..6]).into())
    }

    /// A new id, for where many users' sessions must never meet.
    pub fn unguessable() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string().into())
    }

    /// The same id for the same digest.
    pub fn of(digest: crate::Digest) -> Self {
        Self(digest.key().into())
    }
}

impl UserName {
    /// For what the host does unasked.
    pub fn host() -> Self {
        Self("(host)".into())
    }

    /// One that nothing is known of.
    pub fn stranger() -> Self {
        Self(format!("user-{}", SessionId::random()).into())
    }

    /// The account that runs this process.
    pub fn local() -> Self {
        ["USER", "LOGNAME", "USERNAME"]
            .into_iter()
            .find_map(|variable| std::env::var(variable).ok()?.parse().ok())
            .unwrap_or_else(|| Self("operator".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_name_holds_no_underscore() {
        assert!("my-tickets".parse::<PluginName>().is_ok());
        assert!("my_tickets".parse::<PluginName>().is_err());
    }

    #[test]
    fn a_session_id_takes_any_script_but_is_never_a_path_or_a_flag() {
        assert!("退款-1".parse::<SessionId>().is_ok());
        for bad in ["", "../x", "a/b", "-x", "a b", "a\u{1b}"] {
            assert!(bad.parse::<SessionId>().is_err(), "{bad:?}");
        }
    }
}
