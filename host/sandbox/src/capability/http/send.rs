//! One request, from the guest to a server and back.
//!
//! Both bodies are held whole: a response must be searched for secrets before the guest sees any of it.

use std::sync::Arc;

use bytes::Bytes;
use host_core::{Access, CannedReply, ErrorKind, StandIn, ToolError, UserName};
use http::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, HOST, IF_RANGE, RANGE,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use http_body_util::{BodyExt, Full};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use url::Url;
use wasmtime_wasi_http::{
    DEFAULT_FORBIDDEN_HEADERS, Error, ForbiddenHeaderFilter, RequestOptions, WasiBody,
    WasiHttpHooks,
};

use super::Endpoint;
use super::policy::{Miss, Target};
use crate::capability::Prepared;
use crate::capability::prepared::{Log, READ_TOOL};
use crate::capability::secrets::Carrier;
use crate::{Capabilities, Limits};

/// With these, a request can pass for one to another origin or path, or by another method.
const DISGUISES: [&str; 8] = [
    "forwarded",
    "x-forwarded-host",
    "x-host",
    "x-original-url",
    "x-rewrite-url",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
];

const ESCAPED_IN_A_NAME: &AsciiSet = &CONTROLS.add(b'%');

type Transfer = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for Prepared {
    /// `Host` gets as far as [`Exchange::admit`], which can say why it is refused.
    fn forbidden_header_filter(&mut self) -> ForbiddenHeaderFilter {
        Arc::new(|name| name != HOST && DEFAULT_FORBIDDEN_HEADERS.contains(name))
    }

    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Transfer,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Transfer), Error>> + Send> {
        let exchange = self.exchange();
        Box::new(async move {
            let response =
                exchange.run(request, options.unwrap_or_default()).await.map_err(|error| {
                    let code = match error.kind {
                        ErrorKind::Denied => Error::HttpRequestDenied,
                        ErrorKind::Timeout => Error::HttpResponseTimeout,
                        ErrorKind::Unavailable => Error::DestinationUnavailable,
                        _ => Error::InternalError(Some(error.message.clone())),
                    };
                    exchange.log.untold(error);
                    code
                })?;
            let response = response.map(|body| Full::new(body).map_err(Error::from).boxed_unsync());
            Ok((response, Box::new(async { Ok(()) }) as Transfer))
        })
    }
}

impl Prepared {
    fn exchange(&self) -> Exchange {
        Exchange {
            capabilities: Arc::clone(&self.capabilities),
            ceiling: self.ceiling,
            limits: self.limits,
            log: self.log.clone(),
            stand_in: self.stand_in(),
            user: self.services.as_ref().map(|services| services.user().clone()),
        }
    }

    /// The contract's `send`.
    pub(super) async fn send_whole(
        &mut self,
        method: &str,
        url: &str,
        headers: &[(String, String)],
        body: Vec<u8>,
    ) -> Result<http::Response<Bytes>, ToolError> {
        let is_forbidden = self.forbidden_header_filter();
        let headers = headers.iter().filter(|(name, _)| {
            !name
                .parse()
                .is_ok_and(|name: HeaderName| is_forbidden(&name) || name == CONTENT_LENGTH)
        });
        let request = headers
            .fold(http::Request::builder().method(method).uri(url), |request, (name, value)| {
                request.header(name, value)
            });
        let request =
            request.body(Full::new(Bytes::from(body)).map_err(Error::from).boxed_unsync());
        let request = request.map_err(|error| {
            ToolError::new(ErrorKind::InvalidInput, format!("not a valid request: {error}"))
        })?;
        self.exchange().run(request, RequestOptions::default()).await
    }
}

struct Exchange {
    capabilities: Arc<Capabilities>,
    ceiling: Access,
    limits: Limits,
    log: Log,
    user: Option<UserName>,
    stand_in: Option<Arc<dyn StandIn>>,
}

impl Exchange {
    async fn run(
        &self,
        request: http::Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<http::Response<Bytes>, ToolError> {
        let (parts, body) = request.into_parts();
        let (endpoint, url) = self.admit(&parts)?;
        let shown = format!("{} {url}", parts.method);
        let mut request = reqwest::Request::new(parts.method, url);
        *request.headers_mut() = parts.headers;
        let body = self.collect(body, |error| error.to_string()).await?;
        // Some servers answer 411 without it, and hyper adds none for an empty body.
        if body.is_empty() && matches!(request.method().as_str(), "POST" | "PUT" | "PATCH") {
            request.headers_mut().insert(http::header::CONTENT_LENGTH, 0.into());
        }
        *request.body_mut() = (!body.is_empty()).then(|| body.into());
        *request.timeout_mut() = options.first_byte_timeout;
        if let Some(stand_in) = &self.stand_in {
            return canned(&stand_in.http(request.method().as_str(), request.url().as_str()));
        }
        self.add_identity(endpoint, &mut request);

        let _turn = self.capabilities.http.in_flight.acquire().await;
        let note_result = self.log.sending("http", &endpoint.name, &shown);
        let response = match self.send(endpoint, request).await {
            Ok(response) => self.receive(endpoint, response).await,
            Err(error) => Err(error),
        };
        note_result(
            &response.as_ref().map_or_else(
                |error| error.message.clone(),
                |response| response.status().to_string(),
            ),
        );
        if let Ok(response) = &response {
            self.log.asked_to_wait(host_net::retry_after(response.headers()));
        }
        response.map_err(|error| ToolError::new(error.kind, format!("{shown}: {}", error.message)))
    }

    /// The grant that covers the request, and the address as it will be sent.
    fn admit(&self, request: &Parts) -> Result<(&Endpoint, Url), ToolError> {
        let refuse = |why: &str| {
            self.capabilities.denied(&format!("{} {}", request.method, request.uri), why)
        };
        let authority = request.uri.authority().map_or("", |authority| authority.as_str());
        let url = Url::parse(&request.uri.to_string()).ok().filter(|_| !authority.contains('@'));
        let url = url.ok_or_else(|| {
            refuse("no grant covers an address that is malformed or holds user info")
        })?;
        if request.headers.get_all(HOST).iter().any(|host| host != authority) {
            return Err(refuse("no grant covers a `Host` header that names another origin"));
        }
        if let Some(name) =
            DISGUISES.iter().find(|name| request.headers.keys().any(|sent| reads_as(sent, name)))
        {
            return Err(refuse(&format!(
                "no grant covers the header `{name}`, which would disguise the request"
            )));
        }
        let target =
            Target { method: &request.method, url: &url, written_path: request.uri.path() };
        let endpoints = &self.capabilities.http.endpoints;
        let checked = endpoints
            .iter()
            .map(|endpoint| (endpoint, endpoint.policy.check(&target, self.ceiling)));
        match checked.max_by_key(|(_, verdict)| (verdict.ok(), verdict.err())) {
            Some((endpoint, Ok(_))) => Ok((endpoint, url)),
            Some((endpoint, Err(miss))) => {
                let refusal = refuse(&self.explain(miss, Some(endpoint), &target));
                Err(if miss == Miss::ReadTool { self.log.overreach(refusal) } else { refusal })
            }
            None => Err(refuse(&self.explain(Miss::Origin, None, &target))),
        }
    }

    /// The grant that would allow it.
    fn explain(&self, miss: Miss, nearest: Option<&Endpoint>, target: &Target<'_>) -> String {
        let slot = nearest.map_or("NAME", |endpoint| endpoint.name.as_str());
        let grant = format!("`http.{slot}` in [grants.{}]", self.capabilities.plugin);
        match miss {
            Miss::Origin => format!(
                "that takes \"{}\" among the addresses of {grant}",
                target.url.origin().ascii_serialization()
            ),
            Miss::Path => format!(
                "that takes a prefix of {} in the address or the `paths` of {grant}",
                target.url.path()
            ),
            Miss::AmbiguousPath => {
                format!("a path with `..` or an encoded slash takes {grant} with no path prefix")
            }
            Miss::Method => format!("that takes \"{}\" in the `methods` of {grant}", target.method),
            Miss::ReadTool => format!(
                "{READ_TOOL}; a POST that only reads takes its path in the `read_posts` of {grant}"
            ),
        }
    }

    /// Puts on what only the host may say: the user's name and the secrets.
    fn add_identity(&self, endpoint: &Endpoint, request: &mut reqwest::Request) {
        let headers = request.headers_mut();
        headers.remove(HOST);
        if let Some(name) = &endpoint.user_header {
            let user = self
                .user
                .as_ref()
                .map(|user| utf8_percent_encode(user.as_str(), ESCAPED_IN_A_NAME).to_string());
            set(headers, name, user.and_then(|user| user.parse().ok()));
        }
        if !endpoint.credentials.is_empty() {
            // A secret could not be found in an echo that is compressed, or cut into ranges.
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            [RANGE, IF_RANGE].iter().for_each(|name| set(headers, name, None));
        }
        for credential in &endpoint.credentials {
            match &credential.carrier {
                Carrier::Header(name, value) => {
                    set(request.headers_mut(), name, Some(value.clone()))
                }
                Carrier::Query(name) => {
                    let url = request.url_mut();
                    let is_ours = |pair: &&str| {
                        url::form_urlencoded::parse(pair.as_bytes()).any(|(key, _)| key == **name)
                    };
                    let others: Vec<_> = url
                        .query()
                        .into_iter()
                        .flat_map(|query| query.split('&'))
                        .filter(|pair| !is_ours(pair))
                        .collect();
                    url.set_query(Some(&others.join("&")));
                    url.query_pairs_mut().append_pair(name, credential.secret.expose());
                }
                Carrier::ClientCertificate(_) | Carrier::OAuth(_) => {}
            }
        }
    }

    async fn send(
        &self,
        endpoint: &Endpoint,
        mut request: reqwest::Request,
    ) -> Result<reqwest::Response, ToolError> {
        let client =
            endpoint.client().map_err(|fault| ToolError::new(ErrorKind::Failed, fault.message))?;
        let may_change = !request.method().is_safe();
        let failed = |error: reqwest::Error| {
            // A change that was sent and not answered may have happened, as after a timeout.
            let is_in_doubt = !error.is_connect() && (may_change || error.is_timeout());
            let kind = if is_in_doubt { ErrorKind::Timeout } else { ErrorKind::Unavailable };
            ToolError::new(kind, self.capabilities.http.scrubber.text(&host_net::explain(error)))
        };
        let Some(oauth) = endpoint.oauth() else {
            return client.execute(request).await.map_err(failed);
        };
        let token = async |refused| {
            let token =
                oauth.authorization(client, &self.capabilities.http.scrubber, refused).await;
            token.map_err(|why| ToolError::new(ErrorKind::Unavailable, why))
        };
        let first = token(None).await?;
        set(request.headers_mut(), &AUTHORIZATION, Some(first.clone()));
        let again = request.try_clone();
        let response = client.execute(request).await.map_err(failed)?;
        // A token can be revoked before it expires. The server has done nothing, so this is safe.
        let Some(mut again) = again.filter(|_| response.status() == StatusCode::UNAUTHORIZED)
        else {
            return Ok(response);
        };
        set(again.headers_mut(), &AUTHORIZATION, Some(token(Some(&first)).await?));
        client.execute(again).await.map_err(failed)
    }

    async fn receive(
        &self,
        endpoint: &Endpoint,
        response: reqwest::Response,
    ) -> Result<http::Response<Bytes>, ToolError> {
        let scrubber = &self.capabilities.http.scrubber;
        let (parts, body) = http::Response::from(response).into_parts();
        if !endpoint.credentials.is_empty()
            && parts.headers.get_all(CONTENT_ENCODING).iter().any(|coding| coding != "identity")
        {
            let message = "the response is compressed although the host asked for it plain, so it cannot be checked for secrets";
            return Err(ToolError::new(ErrorKind::Failed, message));
        }
        let received = self.collect(body, host_net::explain).await?;
        let scrubbed = scrubber.scrub(&received);
        let length = scrubbed.as_ref().map(Vec::len);
        let mut response = http::Response::new(Bytes::from(scrubbed.unwrap_or(received)));
        *response.status_mut() = parts.status;
        for (name, value) in
            parts.headers.iter().filter(|(name, _)| scrubber.scrub(name.as_ref()).is_none())
        {
            if let Ok(value) =
                scrubber.scrub(value.as_bytes()).map_or(Ok(value.clone()), HeaderValue::try_from)
            {
                response.headers_mut().append(name, value);
            }
        }
        if let Some(length) = length {
            response.headers_mut().insert(CONTENT_LENGTH, length.into());
        }
        Ok(response)
    }

    /// Reads a body, up to the cap on one and the cap on all of a call's together.
    async fn collect<B>(
        &self,
        mut body: B,
        explain: fn(B::Error) -> String,
    ) -> Result<Vec<u8>, ToolError>
    where
        B: BodyExt<Data = Bytes> + Unpin,
    {
        let (mut bytes, Limits { output, memory, .. }) = (Vec::new(), self.limits);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| {
                ToolError::new(
                    ErrorKind::Timeout,
                    format!("the body broke off: {}", explain(error)),
                )
            })?;
            let data = frame.into_data().unwrap_or_default();
            if bytes.len() + data.len() > output.0 || self.log.hold(data.len()) > memory.0 {
                let message = format!(
                    "a body may be {output} (`limits.output`), and all of a call's {memory} (`limits.memory`)"
                );
                return Err(ToolError::new(ErrorKind::Failed, message));
            }
            bytes.extend_from_slice(&data);
        }
        Ok(bytes)
    }
}

fn canned(reply: &CannedReply) -> Result<http::Response<Bytes>, ToolError> {
    let response = reply
        .headers
        .iter()
        .fold(http::Response::builder(), |response, (name, value)| response.header(name, value));
    let response = response.status(reply.status()).body(reply.body().into());
    response.map_err(|error| {
        ToolError::new(ErrorKind::Failed, format!("the canned reply is wrong: {error}"))
    })
}

/// CGI and its heirs read `X_User` as `X-User`.
fn reads_as(sent: &HeaderName, name: &str) -> bool {
    let plain = |name: &str| name.replace(['_', '.'], "-");
    sent.as_str().len() == name.len() && plain(sent.as_str()) == plain(name)
}

/// Replaces whatever the guest put under this name.
fn set(headers: &mut HeaderMap, name: &HeaderName, value: Option<HeaderValue>) {
    let twins: Vec<_> =
        headers.keys().filter(|sent| reads_as(sent, name.as_str())).cloned().collect();
    twins.iter().for_each(|twin| drop(headers.remove(twin)));
    headers.extend(value.map(|value| (name.clone(), value)));
}
