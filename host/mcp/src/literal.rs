//! Carries a tool's text through rmcp as the JSON string that the plugin wrote. Unescaping a long
//! one only to escape it again would cost a sixth of the call.

use host_core::Json;
use rmcp::model::{ContentBlock, JsonRpcResponse, ServerJsonRpcMessage, ServerResult, TextContent};

const EMPTY_TEXT: &[u8] = br#""text":"""#;

/// Only [`write`] can send this block. Its empty metadata, which no other of ours has, marks it.
pub(crate) fn block(string: &Json) -> ContentBlock {
    let mut content = TextContent::new(string.as_str());
    content.meta = Some(Default::default());
    ContentBlock::Text(content)
}

/// Adds the message to `line`.
pub(crate) fn write(
    mut message: ServerJsonRpcMessage,
    line: &mut Vec<u8>,
) -> serde_json::Result<()> {
    let literal = take(&mut message);
    serde_json::to_writer(&mut *line, &message)?;
    // Inside any string of the message, these quotes would be escaped.
    if let Some(literal) = literal
        && let Some(place) = line.windows(EMPTY_TEXT.len()).position(|bytes| bytes == EMPTY_TEXT)
    {
        let rest = line.split_off(place + EMPTY_TEXT.len());
        line.truncate(line.len() - r#""""#.len());
        line.extend_from_slice(literal.as_bytes());
        line.extend(rest);
    }
    Ok(())
}

fn take(message: &mut ServerJsonRpcMessage) -> Option<String> {
    let ServerJsonRpcMessage::Response(JsonRpcResponse {
        result: ServerResult::CallToolResult(result),
        ..
    }) = message
    else {
        return None;
    };
    let ContentBlock::Text(content) = result.content.first_mut()? else {
        return None;
    };
    content.meta.take().map(|_| std::mem::take(&mut content.text))
}
