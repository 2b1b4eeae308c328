use host_testkit::{McpClient, MockModel, Reply, Served, Site, eventually};
use serde_json::{Value, json};

use super::{asked, result};
use crate::probe_site;

/// Answers with its instructions, which are `EDITION A B`. It fails `case N` for N below A, and `live N` for a seeded B in ten.
fn model() -> MockModel {
    MockModel::scripted(|_, request| {
        let instructions = request["messages"][0]["content"].as_str().unwrap();
        let numbers: Vec<u64> =
            instructions.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        match asked(request).split_once(' ').unwrap_or((asked(request), "")) {
            _ if let Some(result) = result(request) => Reply::text(result),
            ("case", number) if number.parse::<u64>().unwrap() < numbers[0] => {
                Reply::error(400, "no")
            }
            ("live", number)
                if fastrand::Rng::with_seed(number.parse().unwrap()).u64(..10) < numbers[1] =>
            {
                Reply::error(400, "no")
            }
            ("append", _) => Reply::call("probe_append", json!({"path": "/data/out", "text": "a"})),
            ("load", name) => Reply::call("load", json!({"names": [name]})),
            _ => Reply::text(instructions),
        }
    })
}

/// With `r1` live, whose instructions are `first 0 1`.
fn released(config: &str) -> (Site, MockModel) {
    let (site, model) = (probe_site(""), model());
    site.configure(&format!("{}[releases]\nevals = [\"cases.toml\"]\n[agents.default]\ninstructions = \"first 0 1\"\n{config}", model.config()));
    site.write(
        "cases.toml",
        (0..50)
            .map(|n| format!("[[case]]\nname = \"c{n}\"\ninput = \"case {n}\"\n"))
            .collect::<String>(),
    );
    site.write("skills/tea/SKILL.md", "---\ndescription: Tea.\n---\nFirst brew.");
    site.write("graphs/g.toml", "start = \"a\"\n[nodes.a]\ngraph = \"inner.toml\"");
    site.write("graphs/inner.toml", "start = \"a\"\n[nodes.a]\nvalue = \"'first graph'\"");
    site.configure("[graphs.g]");
    site.host(["release", "create"]).exits(0).says("Created r1");
    site.host(["release", "promote", "r1"]).exits(0).says("r1 is live");
    (site, model)
}

fn revise(site: &Site, instructions: &str, exit: i32) -> host_testkit::Output {
    let config = site.read("host.toml");
    site.edit(
        "host.toml",
        config.lines().find(|line| line.starts_with("instructions")).unwrap(),
        &format!("instructions = \"{instructions}\""),
    );
    site.host(["release", "create"]).exits(exit)
}

fn edition(report: &Value) -> &str {
    report["answer"].as_str().unwrap().split(' ').next().unwrap()
}

#[test]
fn a_worse_release_is_stopped_by_the_first_gate_or_needs_a_reason_at_the_second() {
    let (site, _model) = released("");

    revise(&site, "bad 6 1", 1).says("completes 88.0%, and must complete 90%");
    site.host(["release", "promote", "r2", "--accept-drop", "We are in a hurry."])
        .exits(1)
        .says("fails the first gate");

    revise(&site, "worse 5 1", 1)
        .says("task completion falls by 10.0 points")
        .says("c4: task completion 100.0% → 0.0%");
    site.host(["release", "promote", "r3", "--all"]).exits(1).says("fails the second gate");
    site.host(["release", "promote", "r3", "--all", "--accept-drop", "It is cheaper."]).exits(0);
    site.host(["release", "list"]).says("live; a drop was accepted: It is cheaper.");
    site.host(["audit", "--text", "cheaper"]).says("tester");

    site.edit("cases.toml", "case 49", "case 48");
    revise(&site, "dodging 5 1", 1).says("gone or rewritten, after passing: c49");
    site.write("hint", "hard");
    site.write("cases.toml", site.read("cases.toml") + "files.\"/data/hint\".from = \"hint\"");
    site.host(["release", "create"]).exits(1);
    site.host(["release", "promote", "r5", "--all", "--accept-drop", "A new case."]).exits(0);
    site.write("hint", "easy");
    site.host(["release", "create"]).exits(1).says("gone or rewritten, after passing: c49");
    site.host(["release", "create", "r1"]).exits(2).says("never changes");
}

#[test]
fn a_change_reaches_users_only_through_a_release_and_a_session_stays_on_its_own() {
    let (site, _model) = released("");
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann"));
    let (early, mut mcp) = (ann.run("hi"), McpClient::start(&mut site.command(["mcp"])));
    let seen = || {
        let graph = ann.post("/v1/sessions", json!({"agent": "g", "input": "", "wait": true})).text;
        let all = [
            ann.run("hi").to_string(),
            ann.run("load tea").to_string(),
            graph,
            ann.get("/v1/tools").text,
            site.host(["run", "hi"]).stdout,
        ];
        all.map(|text| text.to_lowercase().contains("second"))
    };

    site.edit("skills/tea/SKILL.md", "First", "Second");
    site.edit("graphs/inner.toml", "first", "second");
    site.install(
        "probe",
        "[needs]\ndirs.data.access = \"write\"\n[tools.count]\ndescription = \"Second count.\"",
    );
    revise(&site, "second 0 1", 0);
    assert_eq!(seen(), [false; 5]);
    assert!(!mcp.request("tools/list", json!({})).to_string().contains("Second"));
    site.host(["run", "--release", "draft", "hi"]).says("second");
    let difference = site.host(["release", "diff", "r2"]).exits(0);
    difference
        .says("+instructions = \"second 0 1\"")
        .says("+Second brew.")
        .says("'second graph'")
        .says("r2: tool probe_count");

    site.host(["release", "promote", "r2", "--all"]).exits(0);
    eventually("the new tools", || ann.get("/v1/tools").text.contains("Second"));
    eventually("the new tools", || {
        mcp.request("tools/list", json!({})).to_string().contains("Second")
    });
    assert_eq!(seen(), [true; 5]);
    assert_eq!(
        edition(
            &ann.act(
                early["session"].as_str().unwrap(),
                "messages",
                json!({"input": "hi", "wait": true})
            )
            .json()
        ),
        "first"
    );

    site.host(["release", "rollback"]).exits(0).says("r1 is live");
    eventually("the old tools", || !ann.get("/v1/tools").text.contains("Second"));
    assert_eq!(seen(), [false; 5]);
    site.host(["release", "rollback"]).exits(2).says("no earlier release");
    site.host(["release", "promote", "r2", "--all"]).exits(1).says("r2 was rolled back");
}

#[test]
fn a_rollback_brings_back_no_approval_access_grant_or_pin_that_was_revoked() {
    let (site, _model) = released("auto_approve = [\"probe_append\"]");
    site.host(["run", "append"]).exits(0);
    site.edit("plugins/probe.toml", "1.0.0", "2.0.0");
    site.host(["plugin", "trust", "probe", "--yes"]).exits(0);
    site.edit("host.toml", "auto_approve = [\"probe_append\"]", "allow.users = [\"bob\"]");
    site.edit("host.toml", "[graphs.g]", "");
    for _ in ["r2", "r3"] {
        site.host(["release", "create"]).exits(0);
    }
    site.host(["release", "promote", "r2", "--all"]).exits(0);

    site.host(["release", "rollback"]).exits(0);
    site.host(["run", "append"]).exits(3);
    assert_eq!(
        Served::start(&site).client(&site.token("ann")).get("/v1/me").json()["agents"],
        json!([])
    );
    site.edit("host.toml", "access = \"write\"", "access = \"read\"");
    site.host(["run", "append"]).exits(0);
    assert_eq!(site.read("data/out"), "a\n");

    site.host(["release", "promote", "r3", "--all"]).exits(0);
    site.host(["plugin", "revoke", "probe", "1.0.0"]).exits(0);
    site.host(["release", "rollback"])
        .exits(1)
        .says("`probe` 1.0.0, which this site does not trust");
    site.host(["doctor", "--offline"]).exits(0).says("release r3 is live");
    site.host(["plugin", "remove", "probe"]).exits(0);
    site.host(["doctor", "--offline"])
        .exits(1)
        .says("`probe` 2.0.0, which this site does not trust");
}

#[test]
fn an_earlier_pin_holds_only_for_a_release() {
    let (site, _model) = released("");
    site.edit("plugins/probe.toml", "1.0.0", "2.0.0");
    site.host(["plugin", "trust", "probe", "--yes"]).exits(0);

    site.edit("plugins/probe.toml", "2.0.0", "1.0.0");

    site.call("probe_count", json!({})).exits(1).says("has changed since it was trusted");
    site.host(["release", "create"]).exits(2).says("has changed since it was trusted");
    site.host(["run", "append"]).exits(3);
}

#[test]
fn a_canary_sticks_to_its_users_and_one_that_is_worse_only_in_traffic_is_rolled_back_with_no_session_lost()
 {
    let (site, _model) = released("");
    revise(&site, "second 0 3", 0);
    let served = Served::start(&site);
    let (proxy, admin) = (
        served.client(&site.token("gateway --proxy")),
        served.client(&site.token("root --role admin")),
    );
    let user = |number: usize| proxy.with("x-forwarded-user", &format!("u{}", number % 20));
    let on_canary = || {
        (0..20).filter(|&number| edition(&user(number).run("hi")) == "second").collect::<Vec<_>>()
    };
    (1000..1200).for_each(|number| drop(user(number).run(&format!("live {number}"))));

    site.host(["release", "promote", "r2", "--users", "u7"]).exits(0);
    assert_eq!(on_canary(), [7]);
    site.host(["stats"]).says("canary r2, for u7:  1 of 1 session");
    assert_eq!(
        admin.get("/v1/stats").json()["canary"]["of_canary"],
        json!({"done": 1, "ended": 1})
    );
    site.host(["release", "promote", "r2", "--percent", "50%"])
        .exits(0)
        .says("for u7, 50% of users");
    let (half, waiting) =
        (on_canary(), (0..20).map(|number| user(number).run("append")).collect::<Vec<_>>());
    assert!((6..15).contains(&half.len()) && half == on_canary(), "{half:?}");

    let sessions = (1..=200).find(|&number| {
        user(number).run(&format!("live {number}"));
        number % 10 == 0 && admin.get("/v1/stats").json()["canary"].is_null()
    });

    println!("rolled back within {} sessions", sessions.unwrap());
    site.host(["release", "list"]).says("rolled back: as a canary it had");
    assert_eq!(on_canary(), [0; 0]);
    for (number, report) in waiting.iter().enumerate() {
        user(number).act(report["session"].as_str().unwrap(), "approve", json!({})).is(202);
        user(number).until(report["session"].as_str().unwrap(), "done");
    }
}

#[test]
fn a_bundle_carries_releases_with_their_own_plugins() {
    let (origin, _model) = released("");
    origin.edit("plugins/probe.toml", "1.0.0", "2.0.0");
    origin.host(["plugin", "trust", "probe", "--yes"]).exits(0);
    origin.edit("host.toml", "first 0 1", "second 0 1");
    origin.host(["plugin", "keygen", "ops"]).exits(0);
    origin.host(["bundle", "create", "b.tar", "--key", "ops.key"]).exits(0).says("r1");
    let site = Site::empty(crate::HOST);
    site.write("data/in", "");
    let (bundle, key) = (origin.path("b.tar"), origin.path("ops.pub"));
    let install = || {
        site.host([
            "bundle",
            "install",
            bundle.to_str().unwrap(),
            "../work",
            "--key",
            key.to_str().unwrap(),
            "--yes",
            "--offline",
        ])
    };

    install().exits(0);
    site.host(["release", "promote", "r1"]).exits(0);

    site.host(["run", "hi"]).exits(0).says("first");
    site.host(["run", "append"]).exits(3);
    site.host(["plugin", "revoke", "probe", "1.0.0"]).exits(0);
    origin.edit("plugins/probe.toml", "2.0.0", "1.0.0");
    origin.host(["plugin", "trust", "probe", "--yes"]).exits(0);
    origin.host(["release", "create"]).exits(0);
    origin.host(["bundle", "create", "b.tar", "--key", "ops.key", "--release", "r2"]).exits(0);
    install().exits(1).says("which this site has revoked");
    origin.edit("plugins/probe.toml", "1.0.0", "2.0.0");
    origin.host(["plugin", "trust", "probe", "--yes"]).exits(0);
    origin.host(["bundle", "create", "b.tar", "--key", "ops.key", "--release", "r2"]).exits(0);
    install().exits(1).says("r1 cannot run");
    site.host(["release", "promote", "r2"]).exits(1).says("does not trust");
}

#[test]
fn releases_follow_their_folder_and_a_rollback_passes_over_one_that_cannot_run() {
    let (site, _model) = released("");
    for version in ["2", "3"] {
        site.write(
            "plugins/probe.toml",
            site.read("plugins/probe.toml")
                .replace("1.0.0", "2.0.0")
                .replace("2.0.0", &format!("{version}.0.0")),
        );
        site.host(["plugin", "trust", "probe", "--yes"]).exits(0);
        revise(&site, &format!("v{version} 0 1"), 0);
        site.host(["release", "promote", &format!("r{version}"), "--all"]).exits(0);
    }
    site.host(["plugin", "revoke", "probe", "2.0.0"]).exits(0);
    site.host(["release", "rollback"]).exits(0).says("r1 is live");

    site.shell("mkdir moved && mv host.* plugins data graphs moved").exits(0);

    site.host(["run", "--config", "moved/host.toml", "hi"]).exits(0).says("first");
}

#[test]
fn a_canary_is_judged_only_on_the_sessions_of_its_config() {
    let (site, _model) = released("");
    revise(&site, "second 0 0", 0);
    site.host(["release", "promote", "r2", "--users", "tester"]).exits(0);
    site.shell("mkdir other && cp -r host.* cases.toml plugins data graphs skills other").exits(0);
    let other =
        |line: &str| site.host(line.split(' ').chain(["--config", "other/host.toml"])).exits(0);
    other("release create r2");
    other("release promote r2");

    // Each config would be asked to replay the other's.
    ["theirs", "ours"].into_iter().for_each(|session| site.forgo_replay(session));
    other("run --session theirs hi");
    site.host(["run", "--session", "ours", "hi"]).exits(0);

    site.host(["stats"]).says("1 of 1 session done");
}
