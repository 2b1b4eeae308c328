//! The commands capability, and the `command` plugin.

use host_testkit::eventually;
use serde_json::{Value, json};

use crate::{reach_site, with_each_build};

fn run(slot: &str, blanks: Value) -> Value {
    json!({"action": {"command": [slot, blanks]}})
}

#[test]
fn a_plugin_fills_only_typed_blanks() {
    let site = reach_site(
        r#"commands.say = { program = "printf", args = ["<%s>", "{text}", "--n={count}", "{file}"], cwd = "data", blanks = { text = {}, count = { type = "integer", optional = true }, file = { type = "path", optional = true } } }"#,
    );
    site.shell("ln -s .. data/up").exits(0);

    let refusal = site.error("denied", "reach_act", run("say", json!({"text": "--exec=x"})));
    let why = "a value that starts with `-`, `+` or `@` would pass for an option; only the `args` of `commands.say` in [grants.reach] can say that";
    assert_eq!(
        refusal,
        format!("plugin `reach` may not run `commands.say` with \"--exec=x\": {why}")
    );
    for blanks in [
        json!({"text": "a\nb"}),
        json!({"text": "a", "file": "../host.toml"}),
        json!({"text": "a", "file": "up/host.toml"}),
    ] {
        site.error("denied", "reach_act", run("say", blanks));
    }
    for blanks in
        [json!({}), json!({"text": "a", "count": "1 2"}), json!({"text": "a", "other": "b"})]
    {
        site.error("invalid_input", "reach_act", run("say", blanks));
    }
    assert!(
        site.error("denied", "reach_act", run("rm", json!({})))
            .contains("`commands.rm` in its needs and in [grants.reach]")
    );
    assert!(
        site.error("denied", "reach_look", run("say", json!({"text": "a"})))
            .contains("a `read` tool changes nothing")
    );

    assert_eq!(
        site.value("reach_act", run("say", json!({"text": "$(id); {count} *"}))),
        json!([0, "<$(id); {count} *>"])
    );
    assert_eq!(
        site.value("reach_act", run("say", json!({"text": "a", "count": 3, "file": "x/y"}))),
        json!([0, "<a><--n=3><x/y>"])
    );
}

#[test]
fn a_command_gets_a_clean_environment() {
    let site = reach_site(r#"commands.env = { program = "env", env = { MODE = "test" } }"#)
        .with_variable("TOKEN", "hunter2");

    assert_eq!(
        site.value("reach_act", run("env", json!({}))),
        json!([0, "MODE=test\nPATH=/usr/local/bin:/usr/bin:/bin\n"])
    );
}

#[test]
fn the_whole_process_group_ends_at_the_deadline() {
    let site = reach_site(
        "commands.hang = { program = \"sh\", args = [\"-c\", \"sleep 600 & echo $! >child; wait\"], cwd = \"data\" }\nlimits.timeout = \"2s\"",
    );

    assert!(
        site.error("timeout", "reach_act", run("hang", json!({})))
            .contains("may or may not have happened")
    );

    let status = format!("/proc/{}/status", site.read("data/child").trim());
    eventually("the grandchild to end", || {
        std::fs::read_to_string(&status).ok().is_none_or(|status| status.contains("zombie"))
    });
}

#[test]
fn trust_says_that_commands_run_outside_the_sandbox() {
    let site = crate::site();
    site.place("echo", &host_testkit::component("echo"), "needs.commands.test = {}");

    site.host(["plugin", "trust", "echo", "--yes"]).exits(0).says("runs OUTSIDE the sandbox");
}

#[test]
fn the_command_plugin_shows_the_failure_and_not_the_whole_output() {
    let script = "seq -f 'test error_%g ... ok' 500; printf '\\\\033[31mFAILED\\\\033[0m adds\\\\n  left: 3\\\\n' >&2; seq 500; exit 101";
    let grant = format!(
        "commands.test = {{ program = \"sh\", args = [\"-c\", \"{script}\"], description = \"Runs the tests.\" }}"
    );
    with_each_build("command", &grant, |site, tool| {
        assert_eq!(
            site.value(&tool("list"), json!({})),
            json!([{"name": "test", "description": "Runs the tests."}])
        );
        let end: String = (491..=500).map(|number| format!("{number}\n")).collect();
        let output = format!(
            "[499 lines left out]\ntest error_500 ... ok\nFAILED adds\n  left: 3\n1\n2\n3\n4\n[486 lines left out]\n{end}"
        );
        assert_eq!(
            site.value(&tool("run"), json!({"name": "test"})),
            json!({"status": 101, "output": output})
        );
    });
}

#[test]
fn a_command_gives_a_plugin_no_secret() {
    let site = reach_site(
        "http.api.url = \"http://127.0.0.1\"\nsecrets.token = { file = \"token\", http = \"api\" }\n\
         commands.show = { program = \"cat\", args = [\"{file}\"], blanks.file.type = \"path\" }",
    );
    site.write("token", "hunter2-hunter2");
    site.write("data/log", "sent hunter2-hunter2");

    site.error("denied", "reach_act", run("show", json!({"file": "token"})));
    assert_eq!(
        site.value("reach_act", run("show", json!({"file": "data/log"}))),
        json!([0, "sent [secret]"])
    );
}

#[test]
fn free_text_never_stands_in_a_script() {
    let grant = |program, args| {
        reach_site(&format!(
            "commands.x = {{ program = \"{program}\", args = {args}, blanks.w = {{}} }}"
        ))
    };
    for (program, args) in [
        ("env", r#"["A=1", "sh", "-c", "echo {w}"]"#),
        ("bash", r#"["-c", "-x", "echo {w}"]"#),
        ("bash", r#"["-eu", "-o", "nounset", "-c", "echo {w}"]"#),
        ("perl", r#"["-E", "say {w}"]"#),
    ] {
        grant(program, args).host(["doctor"]).exits(1).says("stands in a script");
    }
    grant("node", r#"["--run", "build", "{w}"]"#).host(["doctor"]).exits(0);
    let site = grant("sh", r#"["-ec", "echo \"$1\"", "sh", "{w}"]"#);
    assert_eq!(site.value("reach_act", run("x", json!({"w": "a; id"}))), json!([0, "a; id\n"]));
}

#[test]
fn no_write_grant_reaches_a_script_however_it_is_named() {
    let grants = [
        ("sh", r#"["data/run.sh"]"#),
        ("sh", r#"["-e", "data/run.sh"]"#),
        ("sh", r#"["run.sh"], cwd = "data""#),
        ("timeout", r#"["5", "sh", "data/run.sh"]"#),
    ];
    for (program, rest) in grants {
        let site =
            reach_site(&format!("commands.x = {{ program = \"{program}\", args = {rest} }}"));
        site.write("data/run.sh", "");
        site.configure("[grants.files]\ndirs.workspace = { path = \"data\", access = \"write\" }");

        site.host(["doctor"]).exits(1).says("a granted program");
    }
}
