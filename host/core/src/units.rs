//! Sizes, lengths of time and rates as people write them: `"64 MiB"`, `"10s"`, `"60/m"`.

use std::fmt;
use std::num::NonZeroU32;
use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Longer than any real limit, and short enough that adding it to a clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// A number of bytes above zero.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct Size(pub usize);

impl Size {
    pub const fn kibibytes(count: usize) -> Self {
        Self(count << 10)
    }

    pub const fn mebibytes(count: usize) -> Self {
        Self(count << 20)
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let bytes = text.parse::<ByteSize>().ok().and_then(|size| size.0.try_into().ok());
        match bytes {
            Some(bytes @ 1..) => Ok(Self(bytes)),
            Some(0) | None => Err(format!("{text:?} is not a size above zero, such as \"64 MiB\"")),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&ByteSize(self.0 as u64).to_string().replace(".0 ", " "))
    }
}

impl From<Size> for String {
    fn from(size: Size) -> Self {
        format!("{} B", size.0)
    }
}

/// A length of time above zero.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl Span {
    /// For where there is no limit.
    pub const LONGEST: Self = Self(LONGEST);

    pub const fn seconds(count: u64) -> Self {
        Self(Duration::from_secs(count))
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match humantime::parse_duration(&text) {
            // humantime reads `M` as months, which nobody means by a timeout.
            Ok(_) if text.trim_end().ends_with('M') => {
                Err(format!("{text:?} could be minutes or months; write minutes as \"m\""))
            }
            Ok(duration) if !duration.is_zero() && duration <= LONGEST => Ok(Self(duration)),
            Ok(_) => Err(format!("{text:?} must be above zero and at most ten years")),
            Err(_) => Err(format!("{text:?} is not a length of time, such as \"10s\" or \"5m\"")),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&humantime::format_duration(self.0).to_string())
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

/// So many in a length of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Rate {
    pub count: NonZeroU32,
    pub per: Duration,
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let read = |(count, per): (&str, &str)| {
            let one = if per.trim().starts_with(char::is_alphabetic) { "1" } else { "" };
            let per = Span::try_from(format!("{one}{}", per.trim())).ok()?.0;
            Some(Self { count: count.trim().parse().ok()?, per })
        };
        let rate = text.split_once('/').and_then(read);
        rate.ok_or_else(|| format!("{text:?} is not a rate, such as \"10/s\" or \"100/5m\""))
    }
}
