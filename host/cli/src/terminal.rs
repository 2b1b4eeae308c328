//! All reading from and writing to the standard streams.
//!
//! Results go to standard output and all else to standard error. Models and plugins write much of
//! what is shown, so nothing reaches a terminal that it would take for a command.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use host_core::{Fault, Size};
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};
use serde::Serialize;

use crate::arguments::Consent;

const LARGEST_INPUT: Size = Size::mebibytes(32);

static OUTPUT_LOST: AtomicBool = AtomicBool::new(false);

/// Writes a line of the result.
pub(crate) fn print(line: impl Display) {
    write_result(&format!("{line}\n"));
}

pub(crate) fn print_json(value: &impl Serialize) {
    match serde_json::to_string(value) {
        Ok(json) => print(json),
        Err(error) => lose_output(&error),
    }
}

/// A pipe or a file gets the text exactly.
pub(crate) fn write_result(text: &str) {
    let mut stdout = io::stdout().lock();
    let text = if stdout.is_terminal() { inert(text) } else { text.into() };
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        // The reader has had enough, as `head` does.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => lose_output(&error),
        Ok(()) | Err(_) => {}
    }
}

/// Writes a line that is not part of the result.
pub(crate) fn say(line: impl Display) {
    write_aside(&format!("{line}\n"));
}

pub(crate) fn write_aside(text: &str) {
    // With standard error gone, there is nowhere left to say so.
    drop(io::stderr().write_all(inert(text).as_bytes()));
}

fn lose_output(error: &dyn Display) {
    if !OUTPUT_LOST.swap(true, Ordering::Relaxed) {
        say(format_args!("error: cannot write the result: {error}"));
    }
}

pub(crate) fn output_was_lost() -> bool {
    OUTPUT_LOST.load(Ordering::Relaxed)
}

/// Spells out control characters and those that reorder text, in a way that keeps JSON valid.
fn inert(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_active) {
        return text.into();
    }
    let mut inert = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match is_active(character) {
            true => drop(write!(inert, "\\u{:04x}", u32::from(character))),
            false => inert.push(character),
        }
    }
    inert.into()
}

/// Whether both streams show in one place, so that text written to each would be seen twice.
pub(crate) fn streams_are_joined() -> bool {
    #[cfg(unix)]
    if let (Ok(out), Ok(err)) = (rustix::fs::fstat(io::stdout()), rustix::fs::fstat(io::stderr())) {
        return (out.st_dev, out.st_ino) == (err.st_dev, err.st_ino);
    }
    false
}

pub(crate) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub(crate) fn read_stdin() -> Result<String, Fault> {
    let mut text = String::new();
    match io::stdin().take(LARGEST_INPUT.0 as u64 + 1).read_to_string(&mut text) {
        Ok(length) if length <= LARGEST_INPUT.0 => {
            Ok(text.trim_start_matches('\u{feff}').to_owned())
        }
        Ok(_) => Err(Fault::new(
            format!("standard input is over the limit of {LARGEST_INPUT}"),
            "put it in a file, and pass --dir",
        )),
        Err(error) => {
            Err(Fault::new(format!("cannot read standard input: {error}"), "give UTF-8 text"))
        }
    }
}

/// Reads lines that a person types, with editing and history.
pub(crate) struct Prompt(DefaultEditor);

impl Prompt {
    pub(crate) fn new() -> Result<Self, Fault> {
        let config =
            Config::builder().behavior(Behavior::PreferTerm).auto_add_history(true).build();
        DefaultEditor::with_config(config).map(Self).map_err(unreadable)
    }

    /// `None` at Ctrl-C or Ctrl-D.
    pub(crate) fn ask(&mut self, prompt: &str) -> Result<Option<String>, Fault> {
        match self.0.readline(prompt) {
            Ok(line) => Ok(Some(line.trim().to_owned())),
            Err(ReadlineError::Eof | ReadlineError::Interrupted) => Ok(None),
            Err(error) => Err(unreadable(error)),
        }
    }
}

fn unreadable(error: ReadlineError) -> Fault {
    Fault::new(
        format!("cannot read from the terminal: {error}"),
        "give the answer on the command line",
    )
}

pub(crate) fn is_yes(answer: &str) -> bool {
    answer.eq_ignore_ascii_case("y") || answer.eq_ignore_ascii_case("yes")
}

impl Consent {
    /// Whether the person agrees. With nobody to ask and no `--yes`, that is an error.
    pub(crate) fn to(self, question: &str) -> Result<bool, Fault> {
        if self.yes {
            return Ok(true);
        }
        if !is_interactive() {
            return Err(Fault::new(
                format!("there is no terminal at which to ask: {question}"),
                "pass --yes to agree",
            ));
        }
        Ok(Prompt::new()?.ask(&format!("{question} [y/N] "))?.is_some_and(|answer| is_yes(&answer)))
    }
}
