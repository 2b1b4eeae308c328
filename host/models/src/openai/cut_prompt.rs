//! Ollama cuts a prompt that is too long, and the only sign is that it counts too few tokens.

use host_core::{Message, ModelError, Request};

/// No window is smaller, so a lower count is a server's way of not counting.
const SMALLEST_WINDOW: u64 = 1000;

pub(super) fn check(
    request: &Request<'_>,
    bytes_sent: usize,
    counted: u64,
) -> Result<(), ModelError> {
    if counted < SMALLEST_WINDOW || bytes_sent as u64 / 5 < counted {
        return Ok(());
    }
    let texts = request.messages.iter().map(Message::text);
    let fewest: u64 = texts.chain([request.instructions]).map(fewest_tokens).sum();
    if counted.saturating_mul(5) < fewest * 4 {
        return Err(ModelError::Overflow(format!(
            "the server read {counted} tokens of at least {fewest}, and dropped the rest"
        )));
    }
    Ok(())
}

/// No tokenizer joins two words, or more than a few characters of a script with no spaces.
fn fewest_tokens(text: &str) -> u64 {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    (words.count() + text.chars().filter(|c| c.is_alphabetic() && c.len_utf8() > 2).count() / 3)
        as u64
}
