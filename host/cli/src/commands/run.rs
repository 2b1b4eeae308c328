//! The commands that run or continue a session.

use std::sync::Arc;

use host_core::{Decision, Fault, Question, SessionId, Status, Wait};
use host_harness::{Error, Harness, Report, Run, Watch};

use crate::arguments::{self, Global, Waiting};
use crate::exit::Exit;
use crate::signals::Interrupt;
use crate::terminal::{self, Prompt};
use crate::views::{self, live::Live};

pub(super) async fn run(
    harness: &Harness,
    global: &Global,
    arguments: arguments::Run,
) -> Result<Exit, Error> {
    let workspace = arguments.mount.workspace(harness)?;
    let mut run = Run {
        input: String::new(),
        session: arguments.session,
        agent: arguments.agent,
        graph: arguments.graph,
        workspace,
        earlier: Vec::new(),
        release: arguments.release,
    };
    let agent = harness.prepare(&run).await?;
    views::faults("warning", &agent.warnings);
    if agent.tools == 0 && run.graph.is_none() {
        terminal::say("note: the agent has no tools; `--dir FOLDER` lets it read a folder");
    }
    run.input = match arguments.input {
        None if run.graph.is_some() => String::new(),
        None if terminal::is_interactive() => return chat(harness, global, run).await,
        Some(input) if input != "-" => input,
        Some(_) | None => terminal::read_stdin()?,
    };
    Ok(follow(harness, global, async |watch| harness.run(run, watch).await).await?.status.into())
}

pub(super) async fn decide(
    global: &Global,
    waiting: Waiting,
    decision: Decision,
) -> Result<Exit, Error> {
    let command = async |harness: &Harness| {
        let decide = async |watch| harness.decide(&waiting.id, waiting.wait, decision, watch).await;
        Ok(follow(harness, global, decide).await?.status.into())
    };
    global.with(command).await
}

pub(super) async fn answer(
    harness: &Harness,
    global: &Global,
    waiting: Waiting,
    typed: &str,
) -> Result<Exit, Error> {
    let answer = async |watch| harness.answer(&waiting.id, waiting.wait, typed, watch).await;
    Ok(follow(harness, global, answer).await?.status.into())
}

pub(super) async fn resume(
    harness: &Harness,
    global: &Global,
    id: &SessionId,
) -> Result<Exit, Error> {
    Ok(follow(harness, global, async |watch| harness.resume(id, watch).await).await?.status.into())
}

async fn chat(harness: &Harness, global: &Global, mut run: Run) -> Result<Exit, Error> {
    let session = run.session.get_or_insert_with(SessionId::random);
    terminal::say(format_args!(
        "Session {session}. Ctrl-C stops an answer, and Ctrl-D ends the chat."
    ));
    let mut prompt = Prompt::new()?;
    while let Some(input) = prompt.ask("> ")? {
        if input.is_empty() {
            continue;
        }
        // A chat can outlast a change of plugins or grants.
        let (run, harness) = (Run { input, ..run.clone() }, &harness.reread()?);
        if follow(harness, global, async |watch| harness.run(run, watch).await).await?.status
            == Status::Waiting
        {
            return Ok(Exit::Waiting);
        }
    }
    Ok(Exit::Done)
}

/// Shows a run as it goes, and puts its questions to the person at the terminal, if there is one.
async fn follow(
    harness: &Harness,
    global: &Global,
    start: impl AsyncFnOnce(Watch) -> Result<Report, Error>,
) -> Result<Report, Error> {
    let live = Arc::new(Live::new(global));
    let interrupt = Interrupt::listen();
    let watch = Watch { observer: live.clone(), cancel: interrupt.token.clone() };
    let mut report = start(watch.clone()).await?;
    while report.status == Status::Waiting {
        report.waits.iter().for_each(|wait| terminal::say(views::live::question(wait)));
        let Some(wait) = report
            .waits
            .first()
            .filter(|_| terminal::is_interactive() && !watch.cancel.is_cancelled())
        else {
            break;
        };
        let Some(decision) = interrupt.suspended(|| ask(wait))? else {
            break;
        };
        report = harness
            .reread()?
            .decide(&report.session, Some(wait.id), decision, watch.clone())
            .await?;
    }
    live.finish(&report);
    Ok(report)
}

/// `None` leaves the question open.
fn ask(wait: &Wait) -> Result<Option<Decision>, Fault> {
    let mut prompt = Prompt::new()?;
    if let Question::Approval { .. } = wait.question {
        return Ok(prompt.ask("Allow it? [y/N, or a reason to refuse] ")?.map(|answer| {
            let is_bare = ["", "n", "no"].contains(&answer.to_lowercase().as_str());
            match terminal::is_yes(&answer) {
                true => Decision::Approved,
                false => Decision::Denied { reason: (!is_bare).then_some(answer) },
            }
        }));
    }
    let is_of_a_call = matches!(wait.question, Question::UnknownOutcome { .. });
    while let Some(answer) = prompt.ask(if is_of_a_call {
        "What became of it? [happened, not-happened, again] "
    } else {
        "Answer: "
    })? {
        match wait.question.read_answer(&answer) {
            Ok(decision) => return Ok(Some(decision)),
            Err(why) => terminal::say(why),
        }
    }
    Ok(None)
}
