//! The window that a server says it runs a model with.

use std::sync::PoisonError;
use std::time::Duration;

use host_core::{Halt, Model, ModelError};
use tokio::sync::Mutex;
use tokio::time::Instant;

/// Ollama tells only while it has the model loaded, which is sure only this soon after a reply.
const STILL_LOADED: Duration = Duration::from_secs(60);
/// Any server may be down for a moment.
const SILENCE_HOLDS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct ServedWindow {
    told: Mutex<Told>,
    replied: std::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
enum Told {
    #[default]
    NotYet,
    Nothing(Instant),
    Tokens(u64),
}

impl ServedWindow {
    pub(crate) async fn of(&self, model: &dyn Model) -> Option<u64> {
        let mut told = self.told.lock().await;
        match *told {
            Told::Tokens(tokens) => return Some(tokens),
            Told::Nothing(asked) if asked.elapsed() < SILENCE_HOLDS => return None,
            Told::Nothing(_) | Told::NotYet => {}
        }
        let replied = *self.replied.lock().unwrap_or_else(PoisonError::into_inner);
        let is_loaded = replied.is_some_and(|then| then.elapsed() < STILL_LOADED);
        let window = model.window().await;
        *told = match window {
            Some(tokens) => Told::Tokens(tokens),
            None if is_loaded => Told::Nothing(Instant::now()),
            None => Told::NotYet,
        };
        window
    }

    pub(crate) fn note_reply(&self) {
        *self.replied.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }
}

/// Some servers cut a prompt that is too long, and say nothing.
pub(crate) fn require_fit(tokens: u64, window: Option<u64>) -> Result<(), Halt> {
    window.filter(|&window| tokens > window).map_or(Ok(()), |window| {
        Err(Halt::Model(ModelError::Overflow(format!("about {tokens} tokens, of {window}"))))
    })
}

#[cfg(test)]
mod tests {
    use host_core::{Draft, OnText, Request};

    use super::*;

    /// Gives these answers in turn, and panics if it is asked for more.
    struct Telling(std::sync::Mutex<Vec<Option<u64>>>);

    #[async_trait::async_trait]
    impl Model for Telling {
        async fn complete(&self, _: &Request<'_>, _: &mut OnText<'_>) -> Result<Draft, ModelError> {
            Err(ModelError::refused("it only tells its window"))
        }

        async fn window(&self) -> Option<u64> {
            self.0.lock().unwrap().remove(0)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn silence_is_believed_only_soon_after_a_reply_and_only_for_a_while() {
        let (model, window) =
            (Telling(vec![None, None, Some(4096)].into()), ServedWindow::default());

        window.note_reply();
        tokio::time::advance(STILL_LOADED).await;
        let when_idle = window.of(&model).await;
        window.note_reply();
        let after = [window.of(&model).await, window.of(&model).await];
        tokio::time::advance(SILENCE_HOLDS).await;
        let later = [window.of(&model).await, window.of(&model).await];

        assert_eq!((when_idle, after, later), (None, [None; 2], [Some(4096); 2]));
    }
}
