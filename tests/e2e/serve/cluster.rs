//! Several nodes on one PostgreSQL. All that one node does there is tested by running the other tests on it: see `scripts/test`.

use std::time::Duration;

use host_testkit::{
    Authority, Client, Effects, MockModel, Postgres, Reply, Served, Site, eventually,
};
use serde_json::{Value, json};

use super::{id, obedient_model};
use crate::{probe_site, site};

fn nodes<const COUNT: usize>(site: &Site) -> [Served; COUNT] {
    std::thread::scope(|threads| {
        [(); COUNT]
            .map(|()| threads.spawn(|| Served::start(site)))
            .map(|starting| starting.join().unwrap())
    })
}

fn shared_company(config: &str) -> (Site, MockModel) {
    let (site, model) = (probe_site("").on(Postgres::start(None)), obedient_model());
    site.configure(&format!("{}{config}", model.config()));
    (site, model)
}

/// So many sessions on each, with their names.
fn load(clients: &[Client], round: &str, each: usize) -> Vec<(String, String)> {
    let names = (0..each * clients.len()).map(|number| format!("{round}{number}"));
    names.zip(clients.iter().cycle()).map(|(name, client)| (client.start(&name), name)).collect()
}

fn journal(site: &Site, session: &str) -> Vec<Value> {
    serde_json::from_value(site.host(["trace", session, "--json"]).exits(0).json()).unwrap()
}

#[test]
fn with_one_node_killed_and_one_frozen_every_session_ends_with_no_effect_twice_and_no_event_missed()
{
    let site = site().on(Postgres::start(None));
    let effects = Effects::set_up(&site, 20, Duration::from_millis(40));
    let [killed, frozen, sound] = nodes(&site);
    let token = site.token("ann --role admin");
    let clients = [&killed, &frozen, &sound].map(|node| node.client(&token));
    let (accepted, survivor) = (load(&clients, "s", 20), &clients[2]);
    let watched = clients[0].start("watched");

    let mut seen = std::thread::scope(|threads| {
        let following = threads.spawn(|| clients[0].events(&watched));
        eventually("a step", || Effects::of(&site, "watched").lines().count() > 1);
        frozen.running.freeze();
        killed.running.kill();
        following.join().unwrap()
    });
    let is_at_rest =
        |status: &str| survivor.get(&format!("/v1/sessions?status={status}")).json() == json!([]);
    assert!(!is_at_rest("running"), "no session was cut short");
    eventually("every session to end or wait", || is_at_rest("running") && is_at_rest("queued"));
    let length = || site.postgres().admin("SELECT count(*) FROM agent_host.events");
    let before = length();
    let mut thawed = frozen;
    thawed.running.thaw();
    thawed.running.wait_for("has passed to another owner");
    eventually("the thawed node to give up", || {
        clients[1].get("/metrics").text.contains("host_running_sessions 0")
    });
    assert_eq!(length(), before);

    let all =
        accepted.iter().map(|(session, name)| (session, &name[..])).chain([(&watched, "watched")]);
    let causes: Vec<_> = all
        .flat_map(|(session, name)| effects.see_through(&site, &clients[1], session, name))
        .collect();
    assert!(causes.iter().all(|cause| cause.contains("may still run")), "{causes:?}");
    seen.extend(
        survivor
            .with("last-event-id", &seen.last().unwrap()["sequence"].to_string())
            .events(&watched),
    );
    let gist = |events: &[Value]| {
        json!(events.iter().map(|event| [&event["sequence"], &event["kind"]]).collect::<Vec<_>>())
    };
    assert_eq!(gist(&seen), gist(&journal(&site, &watched)));
}

#[test]
fn a_crash_of_the_database_under_load_loses_nothing_and_meanwhile_nothing_begins() {
    let site = site().on(Postgres::start(None));
    let effects = Effects::set_up(&site, 10, Duration::from_millis(40));
    let (nodes, token) = (nodes::<3>(&site), site.token("ann"));
    let clients = nodes.each_ref().map(|node| node.client(&token));
    let mut accepted = load(&clients, "before", 15);
    effects.await_steps(20);
    accepted.extend(load(&clients, "last", 2));

    site.postgres().crash();
    for client in &clients {
        eventually("it to say so", || client.get("/readyz").status == 503);
        client.post("/v1/sessions", json!({"input": "refused"})).is(503);
        client.get("/healthz").is(200);
    }
    // The calls that had begun end first.
    let written =
        || accepted.iter().map(|(_, name)| Effects::of(&site, name).lines().count()).sum::<usize>();
    std::thread::sleep(Duration::from_secs(2));
    let before = written();
    std::thread::sleep(Duration::from_secs(4));
    assert!(written() == before && before < accepted.len() * effects.steps);
    site.postgres().restart();

    clients
        .iter()
        .for_each(|client| eventually("it to be ready", || client.get("/readyz").status == 200));
    accepted.extend(load(&clients, "after", 2));
    for (session, name) in &accepted {
        effects.see_through(&site, &clients[0], session, name);
    }
}

#[test]
fn requests_that_race_on_three_nodes_do_not_overspend_a_day() {
    let site = site().on(Postgres::start(None));
    // Each reply is as long as it may be, up to 12,000 tokens.
    let usage = |request: &Value| {
        let cap = request["max_tokens"].as_u64().unwrap_or(u64::MAX);
        [request.to_string().len() as u64 / 4, cap.min(12_000)]
    };
    let model = MockModel::scripted(move |_, request| {
        let ([prompt, completion], message) = (usage(request), json!({"content": "done"}));
        let usage = json!({"prompt_tokens": prompt, "completion_tokens": completion});
        let reply =
            json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage});
        Reply::raw(200, "application/json", reply.to_string()).after(Duration::from_millis(300))
    });
    site.configure(&format!("{}[budgets]\ndaily_tokens = 60000", model.config()));
    let (nodes, token, message) = (
        nodes::<3>(&site),
        site.token("ann"),
        json!({"input": "word ".repeat(4000), "wait": true}),
    );

    for _ in 0..3 {
        std::thread::scope(|threads| {
            for client in nodes.iter().cycle().take(30).map(|node| node.client(&token)) {
                let message = &message;
                threads.spawn(move || {
                    assert!(
                        [200, 429].contains(&client.post("/v1/sessions", message.clone()).status)
                    )
                });
            }
        });
    }

    let spent: u64 = model.requests().iter().flat_map(usage).sum();
    assert!((45_000..=60_000).contains(&spent), "{spent}");
    assert_eq!(
        site.postgres().admin("SELECT sum(tokens) FROM agent_host.spending"),
        spent.to_string()
    );
}

#[test]
fn a_reply_that_ends_during_an_outage_longer_than_a_lease_is_kept_and_charged_once() {
    let site = site().on(Postgres::start(None));
    let model = MockModel::scripted(|_, _| Reply::text("done").after(Duration::from_secs(2)));
    site.configure(&format!("{}[budgets]\ndaily_tokens = 60000", model.config()));
    let (nodes, token) = (nodes::<2>(&site), site.token("ann"));
    let client = nodes[0].client(&token);
    let session = client.start("hi");
    eventually("the request", || model.count() == 1);

    site.postgres().crash();
    std::thread::sleep(Duration::from_secs(6));
    site.postgres().restart();

    eventually("its end", || {
        client.get(&format!("/v1/sessions/{session}")).text.contains("\"done\"")
    });
    let charged = site.postgres().admin("SELECT sum(tokens) FROM agent_host.spending");
    assert_eq!((model.count(), &charged[..]), (1, "110"));
}

#[test]
fn any_node_streams_approves_cancels_and_minds_a_brake_or_a_revoked_token() {
    let (site, model) = shared_company("");
    let ([first, second], token) = (nodes(&site), site.token("ann --role admin"));
    let (here, there) = (first.client(&token), second.client(&token));

    let waiting = here.run("append a");
    there.act(id(&waiting), "approve", json!({})).is(202);
    assert!(here.events(id(&waiting)).last().unwrap()["kind"]["stopped"]["status"] == "done");
    here.with("idempotency-key", "k").run("append b");
    assert_eq!(there.with("idempotency-key", "k").run("append b")["status"], "waiting");
    assert_eq!(there.get("/v1/approvals").json().as_array().unwrap().len(), 1);

    let asked = model.count();
    let stalled = here.start("stall");
    eventually("the request", || model.count() > asked);
    std::thread::scope(|threads| {
        let other = second.client(&site.token("bob --role admin"));
        let stalled = &stalled;
        let following = threads.spawn(move || other.events(stalled));
        eventually("the stream", || {
            site.postgres().admin("SELECT count(*) FROM agent_host.sessions WHERE is_followed")
                == "1"
        });
        site.host(["token", "revoke", "bob"]).exits(0);
        assert!(
            following.join().unwrap().iter().all(|event| event["kind"].get("stopped").is_none())
        );
    });
    // Any role can send a notice, so one alone cancels nothing.
    site.postgres().admin(&format!("NOTIFY agent_host, '{}'", json!({"cancel": stalled})));
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(there.report(&stalled)["status"], "running");
    assert_eq!(there.act(&stalled, "cancel", json!({})).is(200).json()["status"], "cancelled");

    here.post("/v1/brakes", json!({"message": "Back soon."})).is(200);
    eventually("the brake", || {
        there.post("/v1/sessions", json!({"input": "hi"})).text.contains("Back soon.")
    });
}

#[test]
fn a_node_leaves_a_session_whose_pin_or_grant_it_lacks_and_takes_one_of_an_earlier_pin() {
    let (site, _model) = shared_company("");
    let token = site.token("ann");
    let orphan = || {
        let node = Served::start(&site);
        site.host(["brake", "on", "--tool", "probe_misbehave"]).exits(0);
        let session = node
            .client(&token)
            .post("/v1/sessions", json!({"input": "nap", "wait": true}))
            .is(202)
            .json();
        node.running.terminate().exits(0);
        site.host(["brake", "off", "--tool", "probe_misbehave"]).exits(0);
        session
    };
    let (session, config, lock) = (orphan(), site.read("host.toml"), site.read("host.lock"));
    let leaves = |what: &str| {
        let mut node = Served::start(&site);
        node.running.wait_for("is left for a node");
        node.running.wait_for(what);
        assert_eq!(node.client(&token).report(id(&session))["status"], "queued");
        node.running.terminate().exits(0);
    };

    site.edit("host.toml", "access = \"write\"", "access = \"read\"");
    leaves("probe: dirs.data: write");
    site.write("host.toml", config);
    site.write("host.lock", "version = 2");
    site.edit("plugins/probe.toml", "1.0.0", "2.0.0");
    site.host(["plugin", "trust", "probe", "--yes"]).exits(0);
    leaves("probe: pin");

    site.write("host.lock", lock);
    site.host(["plugin", "trust", "probe", "--yes"]).exits(0);
    Served::start(&site).client(&token).until(id(&session), "done");
}

#[test]
fn one_command_moves_a_store_whole() {
    let (site, model) = (probe_site(""), obedient_model());
    site.configure(&format!(
        "{}[indexes.docs]\npath = \"docs\"\n[budgets]\ndaily_tokens = 999999",
        model.config()
    ));
    site.write("docs/a.md", "申请退款需要三天");
    site.write("cases.toml", "[[case]]\nname = \"hi\"\ninput = \"hi\"");
    site.host(["release", "create", "--eval", "cases.toml"]).exits(0);
    site.host(["release", "promote", "r1"]).exits(0);
    site.host(["brake", "on", "--tool", "probe_count"]).exits(0);
    let (token, served) = (site.token("ann"), Served::start(&site));
    let (waiting, done) =
        (served.client(&token).run("append a"), served.client(&token).run(&"日志\0".repeat(999)));
    served.running.terminate().exits(0);
    let seen = || {
        [
            &["sessions"][..],
            &["trace", id(&done), "--json"],
            &["audit"],
            &["release", "list"],
            &["token", "list"],
            &["brake", "list"],
            &["index", "--search", "退款"],
        ]
        .map(|command| site.host(command.iter().copied()).exits(0).stdout)
    };
    let before = seen();

    site.host(["store", "move"]).exits(2).says("names no store");
    let postgres = Postgres::start(None);
    site.write(
        "host.toml",
        format!(
            "store = {{ url = \"{}\", password_file = \"password\" }}\n{}",
            postgres.url("admin"),
            site.read("host.toml")
        ),
    );
    site.write("password", Postgres::PASSWORD);
    site.host(["store", "move"])
        .exits(0)
        .says("2 of sessions")
        .says("1 of spending")
        .says("Indexed 1 file");
    site.host(["store", "move"]).exits(1).says("only an empty store");
    site.shell("rm -r ~/.local/state/agent-host/{host.db*,releases,indexes}").exits(0);

    assert_eq!(seen(), before);
    let served = Served::start(&site);
    served.client(&token).get("/v1/approvals").says(id(&waiting));
    served.client(&token).act(id(&waiting), "approve", json!({})).is(202);
    served.client(&token).until(id(&waiting), "done");
    assert_eq!(served.client(&token).run("hi")["status"], "done");
    // Its sessions are replayed while the database is still there.
    drop((served, site));
}

#[test]
fn doctor_checks_the_connection_its_tls_and_the_format_and_no_plugin_reaches_the_store() {
    let authority = Authority::valid_until(2099);
    let site = site().on(Postgres::start(Some(&authority.issue(2099))));
    let (url, doctor) = (site.postgres().url("admin"), || site.host(["doctor", "--offline"]));
    site.write("ca.pem", authority.pem());
    doctor().exits(0).says("no TLS, format 1").says("`fsync` off");

    for (store, exit, said) in [
        (format!("{{ url = \"{url}\", ca_file = \"ca.pem\" }}"), 0, "TLSv1."),
        (format!("\"{url}?sslmode=require\""), 1, "set `ca_file`"),
        (
            format!("{{ url = \"{url}\", password_env = \"USER\" }}"),
            1,
            "password authentication failed",
        ),
        (format!("{{ url = \"{url}\", password_env = \"UNSET\" }}"), 1, "UNSET"),
        (format!("\"{}\"", url.replace("admin", "admin:hunter2")), 1, "holds a password"),
        (
            format!("\"postgres://admin@{}/x\"", host_testkit::Server::closed_address()),
            1,
            "start the server",
        ),
    ] {
        site.write("host.toml", format!("store = {store}"));
        doctor().exits(exit).says(said).never_says("hunter2");
    }

    site.postgres().admin(&format!("CREATE ROLE reader LOGIN PASSWORD '{}'", Postgres::PASSWORD));
    site.write("host.toml", format!("store = \"{url}\"\n[grants.sql]\nsql.own = {{ url = \"{}\", password_env = \"PGPASSWORD\" }}", site.postgres().url("reader")));
    site.value("sql_query", json!({"sql": "SELECT 1"}));
    site.postgres().admin("GRANT USAGE ON SCHEMA agent_host TO reader");
    site.call("sql_query", json!({"sql": "SELECT 1"})).exits(1).says("the host's own store");
    site.postgres().admin("UPDATE agent_host.format SET version = 99");
    doctor().exits(1).says("has format 99");
}
