//! The host's functions, as the rest of the SDK calls them.

use std::io::Read;

use wasip2::http::outgoing_handler;
use wasip2::http::types::{ErrorCode, Fields, Method, OutgoingBody, OutgoingRequest, Scheme};

pub(crate) use crate::bindings::agent_host::plugin::{
    commands, http_grants, key_value, plugins, progress, settings, sql,
};
use crate::http::Response;
use crate::{Error, ErrorKind, Result};

/// The most that one blocking write may carry.
const WRITE_BYTES: usize = 4096;

pub(crate) fn address(slot: &str) -> Option<String> {
    http_grants::granted()
        .into_iter()
        .find(|server| server.slot == slot)?
        .addresses
        .into_iter()
        .next()
}

pub(crate) fn send(
    method: &str,
    url: &str,
    headers: &[(String, String)],
    body: &[u8],
) -> Result<Response> {
    let invalid = |()| Error::invalid_input(format_args!("{method} {url} is not a valid request"));
    let (scheme, rest) = url.split_once("://").ok_or(()).map_err(invalid)?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let fields: Vec<_> =
        headers.iter().map(|(name, value)| (name.clone(), value.clone().into_bytes())).collect();
    let fields = Fields::from_list(&fields)
        .map_err(|error| Error::invalid_input(format_args!("a header is refused: {error}")))?;
    let request = OutgoingRequest::new(fields);
    request.set_method(&Method::Other(method.to_owned())).map_err(invalid)?;
    request
        .set_scheme(Some(&if scheme == "http" { Scheme::Http } else { Scheme::Https }))
        .map_err(invalid)?;
    request.set_authority(Some(authority)).map_err(invalid)?;
    request
        .set_path_with_query(Some(&format!("/{}", path.strip_prefix('/').unwrap_or(path))))
        .map_err(invalid)?;

    let outgoing = (!body.is_empty()).then(|| request.body()).transpose().map_err(invalid)?;
    let pending = outgoing_handler::handle(request, None).map_err(failure)?;
    // A refused request stops reading its body, and the response then says why.
    let sent = outgoing.map_or(Ok(()), |outgoing| write_body(outgoing, body));
    pending.subscribe().block();
    let response = pending.get().ok_or(()).flatten().map_err(invalid)?.map_err(failure)?;
    sent?;

    let headers = response.headers().entries().into_iter();
    let headers =
        headers.map(|(name, value)| (name, String::from_utf8_lossy(&value).into_owned())).collect();
    let (incoming, mut body) = (response.consume().map_err(invalid)?, Vec::new());
    incoming.stream().map_err(invalid)?.read_to_end(&mut body)?;
    Ok(Response { status: response.status(), headers, body })
}

fn write_body(outgoing: OutgoingBody, body: &[u8]) -> Result<()> {
    let stream = outgoing.write().map_err(|()| Error::failed("the body is taken"))?;
    body.chunks(WRITE_BYTES).try_for_each(|chunk| stream.blocking_write_and_flush(chunk))?;
    drop(stream);
    OutgoingBody::finish(outgoing, None).map_err(failure)
}

/// The host puts its own words in place of these, where the kinds agree.
fn failure(code: ErrorCode) -> Error {
    let kind = match code {
        ErrorCode::HttpRequestDenied => ErrorKind::Denied,
        ErrorCode::HttpResponseTimeout => ErrorKind::Timeout,
        ErrorCode::DestinationUnavailable => ErrorKind::Unavailable,
        _ => ErrorKind::Failed,
    };
    Error::new(kind, code)
}
