//! The name under which hints spell commands, since `host` is a DNS tool's name too.

use std::fmt;
use std::sync::OnceLock;

static NAME: OnceLock<String> = OnceLock::new();

/// Shows as `host`, or as what the program was called by.
pub const HOST: ProgramName = ProgramName;

#[derive(Clone, Copy)]
pub struct ProgramName;

impl ProgramName {
    /// Only the first call counts.
    pub fn set(self, name: String) {
        NAME.get_or_init(|| name);
    }
}

impl fmt::Display for ProgramName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(NAME.get().map_or("host", String::as_str))
    }
}
