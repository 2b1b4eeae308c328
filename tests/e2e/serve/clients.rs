//! Other people's programs, against the server.

use std::ffi::OsStr;
use std::fs::File;

use host_testkit::{Output, Running, Served, Site, repository, target_dir, tool_path};

use super::company;

fn client(site: &Site, interpreter: impl AsRef<OsStr>, script: &str, arguments: &[&str]) -> Output {
    let script = repository().join("tests/clients").join(script);
    Running::start(site.program(interpreter).arg(script).args(arguments)).finish()
}

#[test]
fn the_official_openai_and_mcp_clients_work() {
    let (site, _model) = company("");
    let served = Served::start(&site);

    client(&site, tool_path("python"), "served.py", &[&served.url, &site.token("ann")])
        .exits(0)
        .says("all checked");

    assert_eq!(site.read("data/out"), "approved\n");
}

#[test]
fn promtool_accepts_the_metrics_and_the_rules() {
    let (site, _model) = company("");
    let served = Served::start(&site);
    let ann = served.client(&site.token("ann --role admin"));
    ann.run("nap");
    ann.run("fail");
    let rules = repository().join("examples/alerts.yml");

    let metrics =
        ann.get("/metrics").is(200).says(r#"host_runs_total{agent="default",outcome="failed"} 1"#);
    site.write(
        "metrics",
        &metrics.says(r#"host_tool_calls_total{outcome="ok",tool="probe_misbehave"} 1"#).text,
    );

    let mut check = site.program("promtool");
    check.args(["check", "metrics"]).stdin(File::open(site.path("metrics")).unwrap());
    Running::start(&mut check).finish().exits(0);
    Running::start(site.program("promtool").args(["check", "rules"]).arg(rules))
        .finish()
        .exits(0)
        .says("6 rules");
}

#[test]
fn schemathesis_finds_no_server_error() {
    let (site, _model) = company("");
    let (served, token) = (Served::start(&site), site.token("ann --role admin"));
    let waiting = served.client(&token).run("append a");
    let known = format!(
        "[dictionaries.ids]\nvalues = [{}]\n[parameters]\n\"path.id\" = {{ dictionary = \"ids\", probability = 0.5 }}",
        waiting["session"]
    );
    site.write("schemathesis.toml", known);
    let fuzz = |paths: &str| {
        let mut command = site.program(tool_path("schemathesis"));
        command.args([
            "run",
            &format!("{}/openapi.json", served.url),
            "--checks",
            "not_a_server_error",
        ]);
        command.args([
            "--seed",
            "1",
            "--max-examples",
            "20",
            "--phases",
            "coverage,fuzzing",
            paths,
            "brakes",
        ]);
        Running::start(command.args(["--header", &format!("Authorization: Bearer {token}")]))
            .finish()
    };

    // A brake makes the other routes answer 503, as it should, so its own come last.
    fuzz("--exclude-path-regex").exits(0).says("passed");
    fuzz("--include-path-regex").exits(0).says("passed");
}

/// Leaves its screenshots in `target/screenshots`.
#[test]
fn the_console_works_in_chromium() {
    let (site, _model) = company("[graphs.triage]\nfile = \"triage.toml\"");
    site.write("triage.toml", include_str!("../../fixtures/triage.toml"));
    let (served, shots) = (Served::start(&site), target_dir().join("screenshots"));

    let arguments = [&*served.url, &site.token("ann --role admin"), shots.to_str().unwrap()];
    client(&site, "node", "console.js", &arguments).exits(0).says("all checked");

    assert!(site.read("data/out").starts_with("<img"));
}
