use std::fmt;

/// Names a value that the journal holds, within one conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handle {
    Result {
        step: u32,
        call: usize,
    },
    /// A person's message, by its number.
    Input(u32),
    /// The whole conversation, as text.
    History,
}

impl Handle {
    /// The handle that `text` is, and the JSON pointer after it.
    pub fn parse(text: &str) -> Option<(Self, &str)> {
        let text = text.trim().strip_prefix('@')?;
        let (name, pointer) = text.split_at(text.find('/').unwrap_or(text.len()));
        let handle = match name.split_once(':') {
            Some(("result", place)) => {
                let (step, call) = place.split_once('.').unwrap_or((place, "0"));
                Self::Result { step: step.parse().ok()?, call: call.parse().ok()? }
            }
            Some(("input", number)) => Self::Input(number.parse().ok()?),
            None if text == "history" => Self::History,
            Some(_) | None => return None,
        };
        Some((handle, pointer))
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Result { step, call: 0 } => write!(formatter, "@result:{step}"),
            Self::Result { step, call } => write!(formatter, "@result:{step}.{call}"),
            Self::Input(number) => write!(formatter, "@input:{number}"),
            Self::History => formatter.write_str("@history"),
        }
    }
}
