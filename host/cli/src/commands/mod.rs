//! One module for each command, or family of commands.

mod author;
mod bundle;
mod call;
mod doctor;
mod evals;
mod generate;
mod graph;
mod index;
mod init;
mod memory;
mod operating;
mod plugin;
mod records;
mod release;
mod run;
mod trust;

use host_core::{Access, Decision, Faults, Workspace};
use host_harness::{Config, Error, Found, Harness, UserDirs};

use crate::arguments::{Arguments, Command, Global, Mount};
use crate::exit::Exit;
use crate::terminal;

pub(crate) async fn dispatch(Arguments { global, command }: Arguments) -> Result<Exit, Error> {
    let global = &global;
    match command {
        Command::Init(init) => init::init(global, init).await,
        Command::Doctor(reach) => {
            Ok(doctor::examine(global, global.find_config(), reach.contact()).await)
        }
        Command::Plugin(command) => plugin::dispatch(global, command).await,
        Command::Bundle(command) => bundle::dispatch(global, command).await,
        Command::Generate { what, folder } => generate::generate(global, what, &folder),
        Command::Tools(tools) => {
            global.with(async |harness| call::tools(harness, global, tools).await).await
        }
        Command::Call(mut call) => {
            let config = match call.plugin.as_deref().map(author::built).transpose()? {
                Some(project) => {
                    call.tool = project.tool(&call.tool);
                    project.config(UserDirs::find()?)?
                }
                None => global.find_config()?.accept()?,
            };
            with_harness(config, async |harness| call::call(harness, global, call).await).await
        }
        Command::Mcp(tools) => global.with(async |harness| call::mcp(harness, tools).await).await,
        Command::Run(run) => {
            global.with(async |harness| run::run(harness, global, run).await).await
        }
        Command::Approve(waiting) => run::decide(global, waiting, Decision::Approved).await,
        Command::Deny { waiting, reason } => {
            run::decide(global, waiting, Decision::Denied { reason }).await
        }
        Command::Answer { waiting, value } => {
            global.with(async |harness| run::answer(harness, global, waiting, &value).await).await
        }
        Command::Graph(command) => {
            global.with(async |harness| graph::dispatch(harness, global, command).await).await
        }
        Command::Stats { limit } => {
            let stats = async |harness: &Harness| {
                let stats = host_ops::stats::gather(harness, limit).await?;
                Ok(global.report(&stats, crate::views::stats::tables(&stats)))
            };
            global.with(stats).await
        }
        Command::Resume { id } => {
            global.with(async |harness| run::resume(harness, global, &id).await).await
        }
        Command::Cancel { id } => {
            let cancel = async |harness: &Harness| {
                Ok(global.report(
                    &harness.cancel(&id, host_harness::Watch::default()).await?,
                    format_args!("Session {id} is cancelled."),
                ))
            };
            global.with(cancel).await
        }
        Command::Index(arguments) => {
            global.with(async |harness| index::index(harness, global, arguments).await).await
        }
        Command::Memory(arguments) => {
            global.with(async |harness| memory::memory(harness, global, arguments).await).await
        }
        Command::Sessions { limit, user, status, incidents: None, .. } => {
            global
                .with(async |harness| records::sessions(harness, global, user, status, limit).await)
                .await
        }
        Command::Sessions { limit, user, incidents: incident, text, .. } => {
            let query = host_ops::audit::Query {
                user,
                incident,
                text,
                limit: limit as usize,
                ..Default::default()
            };
            global.with(async |harness| records::audit(harness, global, &query).await).await
        }
        Command::Audit(audit) => {
            global.with(async |harness| records::audit(harness, global, &audit.into()).await).await
        }
        Command::Trace { id, request } => {
            global
                .with(async |harness| {
                    records::trace(harness, global, &id, request.as_deref()).await
                })
                .await
        }
        Command::Replay(arguments) => {
            global.with(async |harness| evals::replay(harness, global, arguments).await).await
        }
        Command::Eval(arguments) => {
            global.with(async |harness| evals::eval(harness, global, arguments).await).await
        }
        Command::Cases { sessions, replace } => {
            global
                .with(async |harness| evals::cases(harness, global, sessions, &replace).await)
                .await
        }
        Command::Release(command) => {
            global.with(async |harness| release::dispatch(harness, global, command).await).await
        }
        Command::Serve { listen } => {
            global.with(async |harness| operating::serve(harness, listen).await).await
        }
        Command::Token(command) => {
            global.with(async |harness| operating::token(harness, global, command).await).await
        }
        Command::Brake(command) => {
            global.with(async |harness| operating::brake(harness, global, command).await).await
        }
        Command::Store(crate::arguments::operating::Store::Move) => {
            global.with(async |harness| operating::move_store(harness, global).await).await
        }
        Command::Backup { file } => {
            global.with(async |harness| operating::backup(harness, global, &file).await).await
        }
    }
}

impl Global {
    /// Prints a command's result, as JSON or in words.
    fn report(&self, result: &impl serde::Serialize, words: impl std::fmt::Display) -> Exit {
        match self.json {
            true => terminal::print_json(result),
            false => terminal::print(words),
        }
        Exit::Done
    }

    fn find_config(&self) -> Result<Found, Faults> {
        Config::find(self.config.as_deref(), UserDirs::find()?)
    }

    async fn with(
        &self,
        command: impl AsyncFnOnce(&Harness) -> Result<Exit, Error>,
    ) -> Result<Exit, Error> {
        with_harness(self.find_config()?.accept()?, command).await
    }
}

/// Runs a command against the config's harness, and closes that whatever comes of it.
async fn with_harness(
    config: Config,
    command: impl AsyncFnOnce(&Harness) -> Result<Exit, Error>,
) -> Result<Exit, Error> {
    let harness = Harness::new(config);
    let (exit, closed) = (command(&harness).await, harness.close().await);
    exit.and_then(|exit| Ok(closed.map(|()| exit)?))
}

impl Mount {
    fn workspace(&self, harness: &Harness) -> Result<Option<Workspace>, Faults> {
        let access = if self.write { Access::Write } else { Access::Read };
        self.dir.as_ref().map(|path| harness.workspace(path, access)).transpose()
    }
}
