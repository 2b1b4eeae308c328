//! What agents remember of a user.

use host_core::{Fault, text};
use host_harness::{Error, Harness, Memory};

use crate::arguments::{self, Global, MemoryAction};
use crate::exit::Exit;
use crate::{terminal, views};

pub(super) async fn memory(
    harness: &Harness,
    global: &Global,
    arguments: arguments::Memory,
) -> Result<Exit, Error> {
    let (memory, user) =
        (harness.memory().await?, arguments.user.as_ref().unwrap_or(harness.user()));
    let mut facts = memory.list(user).await?;
    let Some(MemoryAction::Delete { keys, all }) = arguments.action else {
        if facts.is_empty() && !global.json {
            terminal::say(format_args!("Nothing is remembered of {user}."));
            return Ok(Exit::Done);
        }
        return Ok(global.report(&facts, views::records::facts(&facts)));
    };
    let keys: Vec<_> = keys.iter().map(|key| Memory::key(key)).collect();
    if let Some(unknown) = keys.iter().find(|&key| facts.iter().all(|fact| fact.key != *key)) {
        let advice = text::suggest(unknown, facts.iter().map(|fact| fact.key.as_str()));
        return Err(Fault::new(format!("there is no fact `{unknown}` about {user}"), advice).into());
    }
    facts.retain(|fact| all || keys.contains(&fact.key));
    for fact in &facts {
        memory.set(user, &fact.key, None).await?;
    }
    Ok(global.report(&facts, format_args!("Deleted {}.", text::count(facts.len(), "fact"))))
}
