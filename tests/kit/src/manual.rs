//! Doing what a page of the docs says.

use crate::{Output, Site};

/// The blocks of a Markdown text that are in this language.
pub fn code_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let blocks = page.split("```").skip(1).step_by(2);
    blocks.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

impl Site {
    /// Runs commands that must all succeed, with the binary as `host`, and ends what they leave running.
    #[track_caller]
    pub fn follow(&self, commands: &str) -> Output {
        let start =
            "set -e; PATH=$(dirname \"$HOST\"):$PATH; trap 'jobs -p | xargs -r kill; wait' EXIT";
        // In a list, only the last command's failure would end the script.
        self.shell(&format!("{start}\n{}", commands.replace(" && ", "; "))).exits(0)
    }
}
