//! Results as files for people and for CI.

mod html;
mod junit;

pub use html::html;
pub use junit::junit;

/// With one decimal.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}
