//! Results that a node has asked to keep, apart for each user.

use std::sync::Arc;

use host_core::{
    Context, Digest, EventKind, Incident, Json, KeyValue, Outcome, Size, Span, StoreError, Worked,
    Worker,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// For each user. When it is full, the older half goes.
const ROOM: Size = Size::mebibytes(64);

const FORMAT_VERSION: u32 = 1;

pub(crate) struct Cache(pub(crate) Arc<dyn KeyValue>);

/// The time in milliseconds, and the value.
#[derive(Serialize, Deserialize)]
struct Entry(i64, Json);

impl Cache {
    /// Does the work, unless it has been done for the same `key` within `max_age`.
    pub(crate) async fn work(
        &self,
        worker: &dyn Worker,
        input: Value,
        key: Value,
        max_age: Option<Span>,
        context: &Context,
    ) -> Result<Worked, StoreError> {
        let space = json!(["cache", context.user]).to_string();
        let key =
            Digest::of_json(json!([FORMAT_VERSION, worker.fingerprint(), input, key])).to_string();
        let earlier =
            context.recorder.state().within(&context.path).first().map(|event| event.kind.clone());
        match earlier {
            Some(EventKind::Cached(value)) => return Ok(Worked::value(value)),
            // Work that is resumed may be days old, so it is neither replaced nor kept as fresh.
            Some(_) => return worker.work(input, context).await,
            None => {}
        }
        if let Some(tape) = context.recorder.tape() {
            return match tape.next(&context.path) {
                Some(EventKind::Cached(value)) => {
                    context.stage(EventKind::Cached(value.clone())).map(|()| Worked::value(value))
                }
                _ => worker.work(input, context).await,
            };
        }
        let now = Timestamp::now().as_millisecond();
        let is_fresh = |Entry(written, _): &Entry| {
            max_age.is_none_or(|most| (0..most.0.as_millis() as i64).contains(&(now - written)))
        };
        if !worker.is_held_back()
            && let Some(Entry(_, value)) =
                self.0.get(&space, &key).await?.as_deref().and_then(read).filter(is_fresh)
        {
            return context.stage(EventKind::Cached(value.clone())).map(|()| Worked::value(value));
        }
        let worked = worker.work(input, context).await?;
        // What stood in for it is not what the key names.
        let fell_back = context
            .recorder
            .state()
            .within(&context.path)
            .iter()
            .any(|event| matches!(event.kind, EventKind::Incident(Incident::Fallback { .. })));
        if !fell_back && let Worked::Finished(Outcome::Value(value)) = &worked {
            self.keep(&space, &key, format!("[{now},{value}]").into()).await?;
        }
        Ok(worked)
    }

    async fn keep(&self, space: &str, key: &str, entry: Vec<u8>) -> Result<(), StoreError> {
        if self.0.put(space, key, Some(entry.clone()), ROOM).await? {
            return Ok(());
        }
        let mut entries = self.0.entries(space).await?;
        entries.sort_by_cached_key(|(_, entry)| read(entry).map(|Entry(written, _)| written));
        for (key, _) in &entries[..entries.len().div_ceil(2)] {
            self.0.put(space, key, None, ROOM).await?;
        }
        self.0.put(space, key, Some(entry), ROOM).await.map(drop)
    }
}

fn read(entry: &[u8]) -> Option<Entry> {
    serde_json::from_slice(entry).ok()
}
