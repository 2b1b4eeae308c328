//! Commands: the operator fixes a program and its arguments, and the plugin fills only typed blanks.
//! They run outside the sandbox, as the host's user.

#![cfg_attr(not(unix), expect(dead_code, reason = "commands run only on Unix"))]

mod blanks;
mod interpreter;
mod process;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use host_core::{Access, ErrorKind, Fault, SlotName, Source, Span, ToolError, disk, text};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::blanks::Blank;
use self::blanks::{Misfit, Template};
use self::interpreter::Code;
use super::secrets::Scrubber;
use super::site::{Asked, Filled, Need, Site, plain_need};
use super::{Prepared, Protected};
use crate::bindings::imports::commands;
use crate::bindings::imports::types::Error;
use crate::instance::State;

/// The whole environment of a command whose grant gives none.
const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

plain_need!(CommandNeed);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandGrant {
    /// A path, or a name to find on the host's `PATH`.
    pub program: PathBuf,
    /// `{NAME}` stands for a blank.
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub blanks: BTreeMap<SlotName, Blank>,
    /// Default: the config's folder.
    pub cwd: Option<PathBuf>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// For the model.
    #[serde(default)]
    pub description: String,
    /// Default: that of the call.
    pub timeout: Option<Span>,
}

impl CommandGrant {
    /// The program as a path written in the config, unless it is a bare name.
    pub fn program_file(&self) -> Option<&Path> {
        (self.program.components().count() > 1).then_some(&self.program)
    }

    /// The program's file, and the script that an interpreter is given, from the config's folder.
    pub fn code_files(&self, config: &Source) -> impl Iterator<Item = PathBuf> + use<> {
        let in_cwd = |word: &str| self.cwd.clone().unwrap_or_default().join(word);
        // An interpreter's first argument is its script even before that exists.
        let is_sure = |word: &str| Code::find(&self.program, &self.args[..1]).files == [word];
        let mut words = Code::find(&self.program, &self.args)
            .files
            .into_iter()
            .filter(|word| !word.contains('{'));
        let script =
            words.find(|word| is_sure(word) || config.resolve(&in_cwd(word)).is_file()).map(in_cwd);
        self.program_file().map(Path::to_owned).into_iter().chain(script)
    }

    /// Links are left as they are, since some programs act by the name that they are called by.
    pub(super) fn locate(&self, config: &Source) -> Result<PathBuf, Fault> {
        let Some(path) = self.program_file().map(|path| config.resolve(path)) else {
            // A relative entry would let the working directory choose the program.
            let path = std::env::var_os("PATH").unwrap_or_default();
            let path = std::env::join_paths(
                std::env::split_paths(&path).filter(|folder| folder.is_absolute()),
            )
            .ok();
            return which::which_in(&self.program, path, "/").map_err(|_| {
                Fault::new(
                    format!("the program {} is not on PATH", self.program.display()),
                    "install it, or give its path",
                )
            });
        };
        path.metadata().map_err(|error| disk::unreachable_path("the program", &path, &error))?;
        which::which(&path).map_err(|_| {
            Fault::new(
                format!("{} cannot be run", path.display()),
                "make it executable, with `chmod +x`",
            )
        })
    }
}

pub(super) struct Command {
    name: SlotName,
    program: PathBuf,
    template: Template,
    cwd: PathBuf,
    env: BTreeMap<String, String>,
    description: String,
    timeout: Option<Span>,
    /// A command runs as the host's user, so it can read what the host hides.
    protected: Protected,
    scrubber: Scrubber,
}

impl Need for CommandNeed {
    const KIND: &'static str = "commands";
    type Grant = CommandGrant;
    type Capability = Command;

    fn asked(&self) -> Asked<'_> {
        let example = r#"{ program = "PROGRAM", args = [], cwd = "FOLDER" }"#.to_owned();
        Asked {
            words: "a command, which runs OUTSIDE the sandbox".to_owned(),
            why: &self.why,
            optional: self.optional,
            example,
        }
    }

    fn fill(
        &self,
        name: &SlotName,
        grant: &CommandGrant,
        site: &Site<'_>,
    ) -> Result<Filled<Command>, Fault> {
        if grant.timeout.is_some_and(|timeout| timeout > site.limits.timeout) {
            let fix = format!("raise `limits.timeout` in [grants.{}]", site.plugin);
            return Err(Fault::new(
                format!(
                    "the command's `timeout` is longer than the {} that a call gets",
                    site.limits.timeout
                ),
                fix,
            ));
        }
        let program = grant.locate(site.config)?;
        for file in grant.code_files(site.config).map(|file| site.config.resolve(&file)) {
            file.metadata().map_err(|error| disk::unreachable_path("the script", &file, &error))?;
        }
        let template = Template::new(&program, &grant.args, &grant.blanks)?;
        let cwd = disk::folder(
            "the command's folder",
            &site.config.resolve(grant.cwd.as_deref().unwrap_or(Path::new("."))),
        )?;
        let variables: String =
            grant.env.iter().map(|(name, value)| format!("{name}={value:?} ")).collect();
        let words = format!("{variables}{}{template}, in {}", program.display(), cwd.display());
        let env =
            [("PATH".to_owned(), PATH.to_owned())].into_iter().chain(grant.env.clone()).collect();
        let command = Command {
            name: name.clone(),
            program,
            template,
            cwd,
            env,
            description: grant.description.clone(),
            timeout: grant.timeout,
            protected: site.protected.clone(),
            scrubber: Scrubber::new(site.protected.secrets()),
        };
        Ok(Filled { capability: command, words, access: Access::Write })
    }
}

impl Prepared {
    async fn run_command(
        &mut self,
        slot: &str,
        blanks: &str,
    ) -> Result<commands::Output, ToolError> {
        let capabilities = Arc::clone(&self.capabilities);
        let command = capabilities.commands.iter().find(|command| command.name.as_str() == slot);
        let command = command.ok_or_else(|| self.ungranted("commands", slot))?;
        let tried = format!("run `commands.{slot}`");
        self.require_write(&tried, "commands", &command.name, Access::Write)?;
        let arguments =
            command.template.fill(blanks, &command.cwd, &command.protected).map_err(|misfit| {
                match misfit {
                    Misfit::Invalid(problem) => ToolError::new(
                        ErrorKind::InvalidInput,
                        format!("the blanks of `{slot}`: {problem}"),
                    ),
                    Misfit::Unsafe { value, why } => {
                        let fix = format!(
                            "only the `args` of `commands.{slot}` in [grants.{}] can say that",
                            capabilities.plugin
                        );
                        capabilities.denied(
                            &format!("{tried} with {:?}", text::clip(&value, 100)),
                            &format!("{why}; {fix}"),
                        )
                    }
                }
            })?;
        if let Some(stand_in) = self.stand_in() {
            let unmet = || {
                ToolError::new(
                    ErrorKind::Failed,
                    format!("no command runs here, and `{slot}` has no canned result"),
                )
            };
            return stand_in
                .command(slot)
                .map(|(status, output)| commands::Output { status, output })
                .ok_or_else(unmet);
        }
        let note_result = self.log.sending(
            "commands",
            &command.name,
            &format!("{} {arguments:?}", command.program.display()),
        );
        let running = process::run(command, &arguments);
        let ran = match command.timeout {
            Some(timeout) => tokio::time::timeout(timeout.0, running).await.map_err(|_| {
                ToolError::new(
                    ErrorKind::Timeout,
                    format!("`{slot}` ran for over {timeout}, and was ended"),
                )
            })?,
            None => running.await,
        };
        let output = ran.map_err(|error| {
            ToolError::new(
                ErrorKind::Failed,
                format!("cannot run {}: {error}", command.program.display()),
            )
        })?;
        note_result(&format!("exit status {}", output.status));
        Ok(commands::Output { output: command.scrubber.text(&output.output), ..output })
    }
}

impl commands::Host for State {
    async fn granted(&mut self) -> Vec<commands::Command> {
        let describe = |command: &Command| commands::Command {
            slot: command.name.to_string(),
            description: command.description.clone(),
            blanks_schema: command.template.schema.value().to_string(),
        };
        self.granted.capabilities.commands.iter().map(describe).collect()
    }

    async fn run(&mut self, slot: String, blanks: String) -> Result<commands::Output, Error> {
        Ok(self.granted.run_command(&slot, &blanks).await?)
    }
}
