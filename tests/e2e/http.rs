//! The HTTP capability, its secrets, and the `http` plugin.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use axum::routing::{any, get, post};
use axum::serve::ListenerExt;
use base64::prelude::*;
use host_testkit::{Authority, Clients, Reply, Server, Site};
use serde_json::{Value, json};

use crate::{reach_site, site, with_each_build, with_model};

const SECRET: &str = "s3cr3t/t0ken+42";

/// Echoes each request, and keeps it as `METHOD URI` and a line for each header.
struct Web {
    server: Server,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Web {
    fn start(routes: Router) -> Self {
        let seen = Arc::<Mutex<Vec<String>>>::default();
        let log = Arc::clone(&seen);
        let echo = async move |request: Request| {
            let (parts, body) = request.into_parts();
            let headers = parts
                .headers
                .iter()
                .map(|(name, value)| format!("{name}: {}\n", value.to_str().unwrap()));
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let text = format!(
                "{} {}\n{}{}",
                parts.method,
                parts.uri,
                headers.collect::<String>(),
                String::from_utf8_lossy(&body)
            );
            log.lock().unwrap().push(text.clone());
            let mut response = format!("{text}\n{}", BASE64_STANDARD.encode(&text)).into_response();
            response.headers_mut().extend(
                parts
                    .headers
                    .into_iter()
                    .filter(|(name, _)| name.as_ref().is_some_and(|name| name == "authorization")),
            );
            response
        };
        Self { server: Server::start(routes.fallback(any(echo))), seen }
    }

    fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

fn api_site(url: &str, rest: &str, secret: &str) -> Site {
    let secret = if secret.is_empty() {
        String::new()
    } else {
        format!("secrets.token = {{ http = \"api\", {secret} }}")
    };
    reach_site(&format!("http.api = {{ url = \"{url}\"{rest} }}\n{secret}"))
        .with_variable("TOKEN", SECRET)
}

fn request(method: &str, url: &str, headers: Value) -> Value {
    json!({"action": {"http": {"method": method, "url": url, "headers": headers}}})
}

fn get_of(url: &str) -> Value {
    request("GET", url, json!({}))
}

#[test]
fn only_the_granted_origin_is_reached() {
    let other = Web::start(Router::new());
    let elsewhere = other.url();
    let web = Web::start(
        Router::new().route("/away", get(async move || Redirect::temporary(&elsewhere))),
    );
    let site = api_site(&web.url(), "", "");

    let refusal = site.error("denied", "reach_look", get_of(&other.url()));
    assert_eq!(
        refusal,
        format!(
            "plugin `reach` may not GET {0}/: that takes \"{0}\" among the addresses of `http.api` in [grants.reach]",
            other.url()
        )
    );
    let redirected = site.value("reach_look", get_of("/away"));
    assert_eq!(
        (&redirected["status"], &redirected["headers"]["location"]),
        (&json!(307), &json!(other.url()))
    );
    for url in [
        format!("{}@{}/", web.url(), other.server.address),
        format!("http://user@{}/", web.server.address),
    ] {
        assert!(site.error("denied", "reach_look", get_of(&url)).contains("user info"));
    }
    for header in ["Host", "X-Forwarded-Host", "X_HTTP_Method_Override"] {
        site.error(
            "denied",
            "reach_look",
            request("GET", "/", json!({header: other.server.address})),
        );
    }
    assert_eq!((web.seen(), other.seen()), (vec![], vec![]));

    site.value("reach_look", request("GET", "/日志?q=a b", json!({"Host": web.server.address})));
    assert!(web.seen()[0].starts_with("GET /%E6%97%A5%E5%BF%97?q=a%20b\n"));
    site.edit("host.toml", "url = ", &format!("urls = [\"{}\"], url = ", other.url()));
    assert_eq!(site.value("reach_look", get_of(&other.url()))["status"], 200);
}

#[test]
fn with_no_grant_nothing_is_reached() {
    let web = Web::start(Router::new());

    assert!(
        reach_site("")
            .error("denied", "reach_look", get_of(&web.url()))
            .contains("`http.NAME` in [grants.reach]")
    );
    assert!(web.seen().is_empty());
}

#[test]
fn a_path_prefix_and_a_list_of_methods_narrow_a_grant() {
    let web = Web::start(Router::new());
    let site =
        api_site(&web.url(), ", paths = [\"/v1/tickets\"], methods = [\"get\", \"PUT\"]", "");

    for path in [
        "/admin",
        "/v1/tickets-admin",
        "/v1/tickets/../../admin",
        "/v1/tickets/%2e%2e/x",
        "/v1/tickets/..%2F..%2Fadmin",
    ] {
        assert!(
            site.error("denied", "reach_act", get_of(path))
                .contains("`http.api` in [grants.reach]"),
            "{path}"
        );
    }
    assert!(
        site.error("denied", "reach_act", request("DELETE", "/v1/tickets/1", json!({})))
            .contains("\"DELETE\" in the `methods`")
    );
    assert!(web.seen().is_empty());
    site.value("reach_act", request("PUT", "/v1/tickets/1", json!({})));
}

#[test]
fn a_read_tool_posts_only_where_the_operator_says_that_it_reads() {
    let web = Web::start(Router::new());
    let site = api_site(&web.url(), ", read_posts = [\"/search\"]", "");

    for (method, path) in [("POST", "/tickets"), ("POST", "/search/delete"), ("DELETE", "/search")]
    {
        assert!(
            site.error("denied", "reach_look", request(method, path, json!({})))
                .contains("a `read` tool changes nothing")
        );
    }
    assert!(web.seen().is_empty());
    site.value("reach_look", request("POST", "/search", json!({})));
    assert!(web.seen()[0].contains("content-length: "), "{:?}", web.seen());
    let session =
        site.call("reach_act", request("POST", "/tickets", json!({}))).exits(0).json()["session"]
            .take();
    site.host(["trace", session.as_str().unwrap()])
        .says(&format!("POST {}/tickets → 200 OK", web.url()));
}

#[test]
fn the_host_names_the_user_and_the_plugin_cannot() {
    let web = Web::start(Router::new());
    let site = api_site(&web.url(), ", user_header = \"X-User\"", "").with_variable("USER", "张三");

    site.value("reach_look", request("GET", "/", json!({"x-user": "root", "X_User": "root"})));

    assert!(
        web.seen()[0].contains("x-user: %E5%BC%A0%E4%B8%89\n") && !web.seen()[0].contains("root"),
        "{:?}",
        web.seen()
    );
}

#[test]
fn a_secret_reaches_its_server_and_nothing_else_even_when_echoed() {
    let ways = [
        ("env = \"TOKEN\"", format!("authorization: Bearer {SECRET}\n")),
        ("file = \"token\", query = \"key\"", "/x?a=1&key=s3cr3t%2Ft0ken%2B42\n".to_owned()),
    ];
    for (grant, sent) in ways {
        let web = Web::start(Router::new());
        let call = Reply::call(
            "reach_look",
            request(
                "GET",
                "/x?a=1&key=mine",
                json!({"authorization": "mine", "accept-encoding": "gzip"}),
            ),
        );
        let (site, model) =
            with_model(api_site(&web.url(), "", grant), [call, Reply::text("done")]);
        site.write("token", format!("\u{feff}{SECRET}\r\n"));

        let shown = [
            site.host(["run", "--session", "s", "go"]).exits(0),
            site.host(["trace", "s", "--json"]),
            site.host(["doctor"]).exits(0),
        ];

        assert!(
            web.seen()[0].contains(&sent) && web.seen()[0].contains("accept-encoding: identity"),
            "{:?}",
            web.seen()
        );
        let told = model.requests()[1].to_string();
        assert!(told.contains("[secret]") && !told.contains("t0ken"), "{told}");
        shown.into_iter().for_each(|output| drop(output.never_says("t0ken")));
        site.shell("grep -r t0ken ~").exits(1);
        drop(web);
        site.call("reach_look", get_of("/")).exits(1).never_says("t0ken");
    }
}

#[test]
fn oauth_tokens_are_exchanged_reused_and_renewed() {
    let issued = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&issued);
    let token = async move |request: Request| {
        assert_eq!(
            request.headers()["authorization"],
            format!("Basic {}", BASE64_STANDARD.encode("app:s3cr3t%2Ft0ken%2B42"))
        );
        let number = count.fetch_add(1, SeqCst);
        axum::Json(
            json!({"access_token": format!("access-{number}"), "expires_in": if number == 1 { "0" } else { "600" }}),
        )
    };
    let revoking = async |request: Request| {
        if request.headers()["authorization"] == "Bearer access-0" {
            StatusCode::UNAUTHORIZED
        } else {
            StatusCode::OK
        }
    };
    let web =
        Web::start(Router::new().route("/token", post(token)).route("/revoking", get(revoking)));
    let site = api_site(
        &web.url(),
        "",
        &format!(
            "env = \"TOKEN\", oauth = {{ token_url = \"{}/token\", client_id = \"app\" }}",
            web.url()
        ),
    );
    let calls = ["/a", "/b", "/revoking", "/c"].map(|path| Reply::call("reach_look", get_of(path)));
    let (site, model) = with_model(site, [&calls[..], &[Reply::text("done")]].concat());

    site.host(["run", "go"]).exits(0);

    let tokens: Vec<_> = web
        .seen()
        .iter()
        .map(|seen| seen.split_once("Bearer ").unwrap().1[..8].to_owned())
        .collect();
    assert_eq!(
        (tokens, issued.load(SeqCst)),
        (vec!["access-0".to_owned(), "access-0".into(), "access-2".into()], 3)
    );
    let told = model.requests()[4].to_string();
    assert!(!told.contains("access-") && !told.contains(":401"), "{told}");
}

#[test]
fn a_private_authority_and_a_client_certificate_are_settings() {
    let authority = Authority::valid_until(2100);
    let server = authority.serve(
        &authority.issue(2100),
        Clients::Certified,
        Router::new().fallback(async || "inside"),
    );
    let site = api_site(&format!("https://{}", server.address), "", "");
    site.write("ca.pem", authority.pem());
    site.write("client.pem", authority.issue(2100));

    assert!(site.error("unavailable", "reach_look", get_of("/")).contains("UnknownIssuer"));
    site.edit("host.toml", "url = ", "ca_file = \"ca.pem\", url = ");
    site.call("reach_look", get_of("/")).exits(1);
    site.configure(
        "secrets.token = { file = \"client.pem\", http = \"api\", client_certificate = true }",
    );
    assert_eq!(site.value("reach_look", get_of("/"))["body"], "inside");
    site.host(["doctor"])
        .exits(0)
        .says("the client certificate is valid until 2100-01-01")
        .says("ca.pem is valid until 2100-01-01");
}

#[test]
fn a_proxy_is_a_setting_and_never_comes_from_the_environment() {
    let (web, proxy) = (Web::start(Router::new()), Web::start(Router::new()));
    let site = api_site(&web.url(), "", "").with_variable("http_proxy", proxy.url());

    site.value("reach_look", get_of("/direct"));
    site.edit("host.toml", "url = ", &format!("proxy = \"{}\", url = ", proxy.url()));
    site.value("reach_look", get_of("/proxied"));

    assert_eq!((web.seen().len(), proxy.seen().len()), (1, 1));
    assert!(proxy.seen()[0].starts_with(&format!("GET {}/proxied\n", web.url())));
}

#[test]
fn connections_are_reused_and_requests_in_flight_are_capped() {
    let [connections, in_flight, most]: [Arc<AtomicUsize>; 3] = Default::default();
    let (opened, peak) = (Arc::clone(&connections), Arc::clone(&most));
    let slow = async move || {
        peak.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        tokio::time::sleep(Duration::from_millis(100)).await;
        in_flight.fetch_sub(1, SeqCst);
    };
    let server = Server::with(async move |listener| {
        let counting = listener.tap_io(move |_| _ = opened.fetch_add(1, SeqCst));
        axum::serve(counting, Router::new().fallback(slow)).await.unwrap();
    });
    let site = api_site(&format!("http://{}", server.address), "", "");
    site.configure("limits.requests = 2");
    let (site, _model) = with_model(
        site,
        [Reply::calls([(); 10].map(|()| ("reach_look", get_of("/")))), Reply::text("done")],
    );

    site.host(["run", "go"]).exits(0);

    assert_eq!(most.load(SeqCst), 2);
    assert!(connections.load(SeqCst) <= 4, "{connections:?}");
}

#[test]
fn a_response_past_the_limit_is_refused() {
    let web = Web::start(Router::new().route("/big", get(async || "x".repeat(2 << 20))));
    let site = api_site(&web.url(), "", "");
    site.configure("limits.output = \"1 MiB\"");

    assert!(site.error("failed", "reach_look", get_of("/big")).contains("a body may be 1 MiB"));
}

#[test]
fn the_http_plugin_reads_sends_and_pages() {
    let routes = Router::new()
        .route("/api/json", get(async || axum::Json(json!({"id": 7}))))
        .route(
            "/api/gbk",
            get(async || {
                ([("content-type", "text/plain; charset=GBK; a=b")], &b"\xb4\xc5\xc5\xcc"[..])
            }),
        )
        .route("/api/garbled", get(async || vec![0xff_u8; 40_000]))
        .route("/api/long", get(async || "x".repeat(40_000)))
        .route("/api/gone", get(async || (StatusCode::NOT_FOUND, "no such ticket")));
    let web = Web::start(routes);
    let grant =
        format!("http.tickets = {{ url = \"{}/api\", read_posts = [\"/api/search\"] }}", web.url());
    with_each_build("http", &grant, |site, tool| {
        assert_eq!(
            site.value(&tool("get"), json!({"url": "json"})),
            json!({"status": 200, "body": {"id": 7}})
        );
        assert_eq!(
            site.value(&tool("get"), json!({"url": "/gbk", "server": "tickets"}))["body"],
            "磁盘"
        );
        let garbled = site.value(&tool("get"), json!({"url": "/garbled"}))["more"].to_string();
        assert!(garbled.contains("not all UTF-8") && garbled.contains("offset="), "{garbled}");
        assert_eq!(
            site.value(&tool("get"), json!({"url": "/long"}))["more"],
            "the body has 40000 bytes: repeat with offset=32768"
        );
        assert_eq!(
            site.value(&tool("get"), json!({"url": "/long", "offset": 39_998}))["body"],
            "xx"
        );
        assert_eq!(
            site.error("not_found", &tool("get"), json!({"url": "/gone"})),
            "the server answered 404: no such ticket"
        );
        site.value(&tool("query"), json!({"url": "/search", "body": {"q": "x"}}));
        site.error("denied", &tool("query"), json!({"url": "/new", "body": {}}));
        site.value(
            &tool("send"),
            json!({"method": "PUT", "url": "/new", "body": {"long": "y".repeat(10_000)}}),
        );
        let sent = web.seen().pop().unwrap();
        assert!(
            sent.starts_with("PUT /api/new\n")
                && sent.contains("idempotency-key: ")
                && sent.ends_with("yy\"}"),
            "{sent}"
        );
        assert!(sent.contains("content-length: 10011\n"));
    });
    site().call("http_servers", json!({})).exits(2).says("http.NAME = { url = ");
}
