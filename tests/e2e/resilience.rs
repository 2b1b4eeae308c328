//! Retries, breakers, fallbacks and limits on rate and time.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::Path;
use axum::http::StatusCode;
use host_testkit::{MockModel, Reply, Server, Site};
use serde_json::{Value, json};

use crate::{events, probe_site, site, with_model};

type Arrivals = Arc<Mutex<Vec<Instant>>>;

/// `/STATUS/N` answers with that status until the server has had N requests, and then with 200.
fn flaky_site() -> (Site, Server, Arrivals) {
    let arrivals = Arrivals::default();
    let seen = Arc::clone(&arrivals);
    let answer = async move |Path((status, failures)): Path<(u16, usize)>| {
        seen.lock().unwrap().push(Instant::now());
        let status = if seen.lock().unwrap().len() > failures { 200 } else { status };
        (
            StatusCode::from_u16(status).unwrap(),
            [("retry-after", if status == 429 { "1" } else { "0" })],
            "body",
        )
    };
    let server = Server::start(
        axum::Router::new().route("/{status}/{failures}", axum::routing::any(answer)),
    );
    let site = site();
    site.configure(&format!(
        "[grants.http]\nhttp.api.url = \"http://{}\"\nhttp.api.methods = [\"GET\", \"POST\"]",
        server.address
    ));
    (site, server, arrivals)
}

fn get(url: &str) -> Reply {
    Reply::call("http_get", json!({"url": url}))
}

fn busy() -> Reply {
    Reply::error(503, "busy").with_header("retry-after", "0")
}

fn incidents(site: &Site, kind: &str) -> usize {
    events(site, "s", "incident").iter().filter(|incident| incident.get(kind).is_some()).count()
}

#[test]
fn a_tool_is_tried_again_only_where_that_can_help_and_is_safe() {
    let post = Reply::call("http_send", json!({"method": "POST", "url": "/503/9"}));
    let cases = [
        (get("/503/2"), 3, "{"),
        (get("/500/9"), 3, "Failed"),
        (get("/403/9"), 1, "Denied"),
        (get("/400/9"), 1, "Invalid"),
        (post, 1, "Unavailable"),
    ];
    for (call, attempts, told) in cases {
        let (site, _server, arrivals) = flaky_site();
        let (site, model) = with_model(site, [call, Reply::text("done")]);
        site.configure("[agents.default]\nauto_approve = [\"*\"]");

        site.host(["run", "go"]).exits(0);

        assert_eq!(arrivals.lock().unwrap().len(), attempts);
        assert!(model.last_told().starts_with(told), "{}", model.last_told());
    }
}

#[test]
fn retry_after_and_a_rate_limit_are_kept() {
    let (site, _server, arrivals) = flaky_site();
    let (site, _model) = with_model(
        site,
        [
            get("/429/1"),
            Reply::calls(["/200/0", "/200/1"].map(|url| ("http_get", json!({"url": url})))),
            Reply::text("done"),
        ],
    );
    site.configure("[tools.http_get]\nrate_limit = \"1/500ms\"");

    site.host(["run", "go"]).exits(0);

    let arrivals = arrivals.lock().unwrap();
    assert!(arrivals[1] - arrivals[0] >= Duration::from_secs(1));
    assert!(arrivals[3] - arrivals[0] >= Duration::from_secs(2));
}

#[test]
fn a_tool_that_keeps_failing_opens_its_breaker_and_its_fallback_stands_in() {
    for (settings, told) in [
        ("", "its breaker is open"),
        ("[tools.http_get]\nfallback = \"spare_get\"", "\"status\":200"),
    ] {
        let (site, _server, arrivals) = flaky_site();
        let spare = Server::start(axum::Router::new().fallback(async || "spare"));
        site.install_as("spare", "http", "needs.http.api = {}");
        let (site, model) =
            with_model(site, [get("/503/97"), get("/503/98"), get("/503/99"), Reply::text("done")]);
        site.configure(&format!("[grants.spare]\nhttp.api.url = \"http://{}\"\n[agents.default]\ntools = [\"http_get\"]\n{settings}", spare.address));

        site.host(["run", "--session", "s", "go"]).exits(0);

        assert_eq!((arrivals.lock().unwrap().len(), incidents(&site, "breaker_opened")), (6, 1));
        assert!(model.last_told().contains(told), "{}", model.last_told());
    }
}

#[test]
fn settings_that_could_not_be_kept_are_refused() {
    let cases = [
        ("probe_append]\nretries = 1", "is never tried again"),
        ("probe_count]\nfallback = \"probe_append\"", "cannot stand in for"),
        ("probe_count]\nfallback = \"probe_cuont\"", "did you mean `probe_count`"),
        ("probe_count]\nrate_limit = \"often\"", "is not a rate"),
    ];
    for (settings, fault) in cases {
        let (site, _model) = with_model(probe_site(""), [Reply::text("done")]);
        site.configure(&format!("[tools.{settings}"));
        site.host(["doctor", "--offline"]).exits(1).says(fault);
        site.host(["run", "go"]).exits(2).says(fault);
    }
}

#[test]
fn a_model_is_asked_five_times_more_and_for_as_long_as_it_loads() {
    let (site, model) = with_model(site(), [busy()]);
    site.host(["run", "--session", "s", "go"])
        .exits(1)
        .says("step:1: asking model default: the server answered 503: busy");
    assert_eq!((model.requests().len(), incidents(&site, "retry")), (6, 5));

    let loading = Reply::error(503, "Loading model");
    let (site, _model) = with_model(crate::site(), [loading.clone(), loading, Reply::text("up")]);
    site.configure("retries = 0");
    assert_eq!(site.host(["run", "go"]).exits(0).stdout, "up\n");
}

#[test]
fn a_stream_that_stalls_is_given_up_and_asked_for_again() {
    let (site, _model) = with_model(site(), [Reply::stall(), Reply::text("second")]);
    site.configure("timeout = \"1s\"");
    assert_eq!(site.host(["run", "go"]).exits(0).says("it sent nothing for 1s").stdout, "second\n");
}

#[test]
fn a_model_whose_breaker_is_open_is_passed_over_for_its_fallback() {
    let spare = MockModel::replying([Reply::call("probe_count", json!({})), Reply::text("spare")]);
    let (site, first) = with_model(probe_site(""), [busy()]);
    site.configure(&format!(
        "fallback = \"spare\"\n{}",
        spare.config().replace("default", "spare")
    ));

    assert_eq!(site.host(["run", "--session", "s", "go"]).exits(0).stdout, "spare\n");
    assert_eq!((first.requests().len(), incidents(&site, "fallback")), (5, 2));
}

/// The paths of the intents and results, in the order of the journal.
fn order(site: &Site) -> String {
    let events = site.host(["trace", "s", "--json"]).json();
    let mark = |event: &Value| {
        let edge = event["kind"]
            .get("intent")
            .map(|_| "<")
            .or(event["kind"].get("finished").map(|_| ">"))?;
        Some(format!("{edge}{}", event["path"].as_str()?.rsplit(':').next()?))
    };
    events.as_array().unwrap().iter().filter_map(mark).collect()
}

#[test]
fn reads_run_side_by_side_up_to_their_cap_and_the_rest_in_order() {
    let (nap, write) = (
        ("probe_misbehave", json!({"how": "nap"})),
        ("probe_write_text", json!({"path": "/data/a", "text": ""})),
    );
    for (settings, start) in
        [("", "<0<1>"), ("[tools.probe_misbehave]\nmax_concurrent = 1", "<0>0<1>1")]
    {
        let calls = Reply::calls([nap.clone(), nap.clone(), write.clone(), nap.clone()]);
        let (site, _model) = with_model(probe_site(""), [calls, Reply::text("done")]);
        site.configure(&format!("[agents.default]\nauto_approve = [\"*\"]\n{settings}"));

        site.host(["run", "--session", "s", "go"]).exits(0);

        let order = order(&site);
        assert!(order.starts_with(start) && order.ends_with("<2>2<3>3"), "{order}");
    }
}

#[test]
fn a_calls_deadline_fits_inside_its_steps_and_nothing_begins_after_that() {
    let calls = Reply::calls([
        ("probe_misbehave", json!({"how": "sleep"})),
        ("probe_append", json!({"path": "/data/a", "text": "x"})),
    ]);
    let (site, model) = with_model(probe_site(""), [calls, Reply::stall(), Reply::text("so far")]);
    site.configure("[agents.default]\nauto_approve = [\"*\"]\nstep_timeout = \"2s\"");

    assert_eq!(
        site.host(["run", "go"]).exits(4).says("a step took over its limit of 2s").stdout,
        "so far\n"
    );
    assert!(model.requests()[1].to_string().contains("it was not begun"));
    assert!(!site.path("data/a").exists());
}

#[test]
fn going_round_between_two_calls_is_stopped_too() {
    let site = probe_site("");
    let model = MockModel::scripted(|number, _| {
        Reply::call(["probe_count", "probe_streams"][number % 2], json!({}))
    });
    site.configure(&model.config());

    site.host(["run", "go"]).exits(4).says("4 times in a row");
    assert_eq!(model.requests().len(), 9);
}

#[test]
fn an_output_schema_makes_the_answer_checked_json() {
    let replies =
        ["Three.", "{\"count\": \"many\"}", "```json\n{\"count\": \"3\",}\n```"].map(Reply::text);
    let (site, model) = with_model(site(), replies);
    site.configure("[agents.default]\noutput_schema = { type = \"object\", required = [\"count\"], properties.count.type = \"integer\" }");

    assert_eq!(site.host(["run", "go"]).exits(0).stdout, "{\"count\":3}\n");
    assert!(model.last_told().contains("count: \"many\" is not of type \"integer\""));
}
