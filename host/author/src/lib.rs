//! From nothing to a tested plugin: `host plugin new`, `build` and `test`.

mod build;
mod cases;
mod freshness;
mod project;
mod scaffold;

pub use cases::{Checked, cases_schema, test};
pub use project::Project;
pub use scaffold::{Language, create};
