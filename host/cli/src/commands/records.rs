//! Reading the journal: `sessions` and `trace`.

use host_core::SessionId;
use host_harness::{Error, Harness};

use crate::arguments::Global;
use crate::exit::Exit;
use crate::{terminal, views};

pub(super) async fn sessions(
    harness: &Harness,
    global: &Global,
    limit: u32,
) -> Result<Exit, Error> {
    let mut sessions = harness.store().await?.sessions(limit.saturating_add(1)).await?;
    let has_more = sessions.len() > limit as usize;
    sessions.truncate(limit as usize);
    if global.json {
        terminal::print_json(&sessions);
    } else if sessions.is_empty() && !has_more {
        terminal::say("There are no sessions yet.");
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
) -> Result<Exit, Error> {
    let events = harness.events(id).await?;
    Ok(global.report(&events, views::records::trace(id, &events)))
}
