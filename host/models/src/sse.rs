//! Server-sent events. General parsers drop the `error:` field, in which llama.cpp reports failures.

use host_core::ModelError;

use crate::endpoint::Body;

/// Puts a reply together from events.
pub(crate) trait Sink: Send {
    fn event(&mut self, event: Event<'_>) -> Result<(), ModelError>;

    /// Whether the last event has come.
    fn is_done(&self) -> bool;
}

pub(crate) async fn read(body: &mut Body, sink: &mut impl Sink) -> Result<(), ModelError> {
    let (mut parser, mut heard) = (Parser::default(), std::time::Instant::now());
    while let Some(piece) = body.next().await? {
        parser.feed(&piece, &mut |event| {
            heard = std::time::Instant::now();
            sink.event(event)
        })?;
        // A gateway's comments keep the connection open, and say nothing of the model behind it.
        if heard.elapsed() > body.timeout.0 {
            return Err(ModelError::unavailable(crate::endpoint::silence(body.timeout)));
        }
        if sink.is_done() {
            body.drain().await;
            return Ok(());
        }
    }
    parser.finish(&mut |event| sink.event(event))
}

#[derive(Debug, PartialEq)]
pub(crate) enum Event<'a> {
    Data(&'a str),
    Error(&'a str),
}

#[derive(Default)]
struct Parser {
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    data: String,
    /// A carriage return ended the last line, so a line feed next belongs to it.
    after_return: bool,
}

type OnEvent<'a> = dyn FnMut(Event<'_>) -> Result<(), ModelError> + Send + 'a;

impl Parser {
    fn feed(&mut self, mut bytes: &[u8], on_event: &mut OnEvent<'_>) -> Result<(), ModelError> {
        while !bytes.is_empty() {
            if std::mem::take(&mut self.after_return) {
                bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else {
                break;
            };
            self.line.extend_from_slice(&bytes[..end]);
            self.after_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
            self.end_line(on_event)?;
        }
        self.line.extend_from_slice(bytes);
        Ok(())
    }

    /// Takes a last event that no blank line followed.
    fn finish(mut self, on_event: &mut OnEvent<'_>) -> Result<(), ModelError> {
        self.end_line(on_event)?;
        self.end_line(on_event)
    }

    fn end_line(&mut self, on_event: &mut OnEvent<'_>) -> Result<(), ModelError> {
        let line = String::from_utf8_lossy(&self.line);
        match line.trim_start_matches('\u{feff}').split_once(':') {
            Some(("data", data)) => self.data.extend([data, "\n"]),
            Some(("error", error)) => on_event(Event::Error(error.trim()))?,
            None if line.is_empty() => {
                if !self.data.trim().is_empty() {
                    on_event(Event::Data(self.data.trim()))?;
                }
                self.data.clear();
            }
            Some(_) | None => {}
        }
        self.line.clear();
        Ok(())
    }
}
