//! The commands. They parse, call the library and print, and decide nothing themselves.

mod arguments;
mod commands;
mod exit;
mod signals;
mod terminal;
mod views;

use std::process::ExitCode;

use clap::Parser;
use host_core::{HOST, text};

use crate::arguments::Arguments;
use crate::exit::Exit;

pub fn main() -> ExitCode {
    let called_by = std::env::args_os().next().unwrap_or_default();
    if let Some(name) = std::path::Path::new(&called_by).file_stem() {
        HOST.set(name.to_string_lossy().into_owned());
    }
    let arguments = Arguments::parse();
    // One thread starts sooner, and is all that a single session needs.
    let mut runtime = match arguments.command {
        arguments::Command::Serve { .. } => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = match runtime.enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => {
            terminal::say(format_args!("error: cannot start: {}", text::with_causes(&error)));
            return Exit::Failed.into();
        }
    };
    let exit = runtime.block_on(commands::dispatch(arguments)).unwrap_or_else(|error| {
        views::error(&error);
        Exit::from(&error)
    });
    // A call that is stuck in the kernel must not keep the process alive.
    runtime.shutdown_background();
    match exit {
        Exit::Done if terminal::output_was_lost() => Exit::Failed.into(),
        exit => exit.into(),
    }
}
