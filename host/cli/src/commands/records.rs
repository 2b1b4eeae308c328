//! Reading the journal: `sessions`, `trace` and `audit`.

use host_core::{Fault, HOST, SessionFilter, SessionId, UserName};
use host_harness::{Error, Harness};
use host_ops::audit;

use crate::arguments::Global;
use crate::exit::Exit;
use crate::{terminal, views};

pub(super) async fn sessions(
    harness: &Harness,
    global: &Global,
    user: Option<UserName>,
    status: Option<host_core::Status>,
    limit: u32,
) -> Result<Exit, Error> {
    let mut sessions = harness
        .store()
        .await?
        .sessions(SessionFilter { user, status, ..SessionFilter::latest(limit.saturating_add(1)) })
        .await?;
    let has_more = sessions.len() > limit as usize;
    sessions.truncate(limit as usize);
    if global.json {
        terminal::print_json(&sessions);
    } else if sessions.is_empty() && !has_more {
        terminal::say(if status.is_some() {
            "There are no such sessions."
        } else {
            "There are no sessions yet."
        });
    } else {
        terminal::print(views::records::sessions(&sessions));
    }
    if has_more {
        terminal::say("There are older sessions: raise --limit to see them.");
    }
    Ok(Exit::Done)
}

pub(super) async fn trace(
    harness: &Harness,
    global: &Global,
    id: &SessionId,
    request: Option<&str>,
) -> Result<Exit, Error> {
    let events = harness.events(id).await?;
    if let Some(path) = request {
        let missing = || {
            Fault::new(
                format!("session {id} has no request at {path}"),
                format!("`{HOST} trace {id}` shows the path of each reply"),
            )
        };
        let sent = host_harness::sent(&events, &path.into()).ok_or_else(missing)?;
        return Ok(global.report(&sent, format_args!("{:#}", serde_json::json!(sent))));
    }
    Ok(global.report(&events, views::records::trace(id, &events)))
}

pub(super) async fn audit(
    harness: &Harness,
    global: &Global,
    query: &audit::Query,
) -> Result<Exit, Error> {
    let records = audit::find(harness, query).await?;
    if records.len() == query.limit {
        terminal::say("There may be older records: raise --limit to see them.");
    }
    Ok(global.report(&records, views::records::audit(&records)))
}
