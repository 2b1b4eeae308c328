//! What a plugin can and cannot do. Each refusal has a twin that succeeds.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};

use host_testkit::{Reply, Site, component};
use serde_json::json;

use crate::{probe_site, site, with_model};

const SHORT_TIMEOUT: &str = "[limits]\ntimeout = \"2s\"\nmemory = \"96 MiB\"";

fn site_with_a_secret() -> Site {
    let site = probe_site("");
    site.write("secret.txt", "top secret");
    site.write("data/sub/open.txt", "open");
    site
}

#[test]
fn a_plugin_that_goes_wrong_costs_one_failed_call() {
    let cases = [
        ("spin", "Timed out: it did not answer within 2s"),
        ("sleep", "Timed out: it did not answer within 2s"),
        ("eat", "Failed: it used more than its 96 MiB of memory"),
        ("panic", "the probe gave up"),
        ("recurse", "Failed: it crashed (wasm trap: call stack exhausted)"),
        ("exit", "Failed: it exited with status 1"),
        ("print", "Failed: it printed more than 1 MiB"),
        ("answer", "Failed: the tool ran, but its answer is over the limit of 16 MiB"),
        ("handles", "Failed: "),
    ];
    let calls = cases.map(|(how, _)| ("probe_misbehave", json!({"how": how})));
    let replies =
        [Reply::calls(calls), Reply::call("probe_count", json!({})), Reply::text("survived")];
    let (site, model) = with_model(probe_site(SHORT_TIMEOUT), replies);

    assert_eq!(site.host(["run", "go"]).exits(0).stdout, "survived\n");

    let messages = model.requests()[1]["messages"].as_array().unwrap().clone();
    assert_eq!(messages.len(), 3 + cases.len());
    for (message, (how, expected)) in messages[3..].iter().zip(cases) {
        assert!(message["content"].as_str().unwrap().contains(expected), "{how}: {message}");
    }
    assert_eq!(model.last_told(), "1");
}

#[test]
fn a_fifo_is_refused_at_once() {
    let site = site_with_a_secret();
    site.shell("mkfifo data/pipe").exits(0);

    let refusal = site.error("denied", "probe_read_text", json!({"path": "/data/pipe"}));
    assert_eq!(refusal, "plugin `probe` may not open pipe: it is not a regular file or a folder");
    site.error("denied", "probe_write_text", json!({"path": "/data/pipe", "text": "x"}));
    assert_eq!(site.value("probe_read_text", json!({"path": "/data/sub/open.txt"})), "open");
}

#[test]
fn dot_dot_stays_inside_the_grant() {
    let site = site_with_a_secret();

    let refusal = site.error("denied", "probe_read_raw", json!({"path": "../secret.txt"}));
    assert!(
        refusal.starts_with(
            "plugin `probe` may not open ../secret.txt: it leads outside the granted folder"
        ),
        "{refusal}"
    );
    site.call("probe_read_text", json!({"path": "/data/sub/../../secret.txt"}))
        .exits(1)
        .never_says("top secret");
    site.call("probe_write_text", json!({"path": "/data/../new.txt", "text": "x"})).exits(1);
    assert!(!site.path("new.txt").exists());
    assert_eq!(site.value("probe_read_raw", json!({"path": "sub/../sub/open.txt"})), "open");
}

#[test]
fn a_symbolic_link_stays_inside_the_grant() {
    let site = site_with_a_secret();
    symlink("../secret.txt", site.path("data/relative")).unwrap();
    symlink(site.path("secret.txt"), site.path("data/absolute")).unwrap();
    symlink("..", site.path("data/up")).unwrap();
    symlink("sub/open.txt", site.path("data/inside")).unwrap();

    for path in ["/data/relative", "/data/absolute", "/data/up/secret.txt"] {
        site.error("denied", "probe_read_text", json!({"path": path}));
        site.error("denied", "probe_write_text", json!({"path": path, "text": "x"}));
    }
    assert_eq!(site.read("secret.txt"), "top secret");
    assert_eq!(site.value("probe_read_text", json!({"path": "/data/inside"})), "open");
}

#[test]
fn an_absolute_path_means_nothing_outside_the_grant() {
    let site = site_with_a_secret();

    site.error("not_found", "probe_read_text", json!({"path": site.path("secret.txt")}));
    site.error("denied", "probe_read_raw", json!({"path": site.path("secret.txt")}));
    assert_eq!(site.value("probe_read_text", json!({"path": "/data/sub/open.txt"})), "open");
}

#[test]
fn a_plugin_cannot_make_or_move_a_symbolic_link() {
    let site = site_with_a_secret();
    symlink("../secret.txt", site.path("data/sub/link")).unwrap();

    site.error("denied", "probe_symlink", json!({"target": "../secret.txt", "path": "new"}));
    site.error("denied", "probe_rename", json!({"from": "/data/sub/link", "to": "/data/new"}));
    assert!(!site.path("data/new").is_symlink());
    site.value("probe_rename", json!({"from": "/data/sub/open.txt", "to": "/data/new"}));
}

#[test]
fn a_read_tool_cannot_write_whatever_its_plugin_was_granted() {
    let site = probe_site("");

    let refusal = site.error("denied", "probe_write_while_reading", json!({"path": "/data/a"}));
    assert_eq!(
        refusal,
        "plugin `probe` may not write a: a `read` tool changes nothing, whatever its plugin was granted"
    );
    assert!(!site.path("data/a").exists());
    site.value("probe_write_text", json!({"path": "/data/a", "text": "x"}));
    assert_eq!(site.read("data/a"), "x");
}

#[test]
fn a_plugin_gets_the_lesser_of_its_need_and_its_grant() {
    for (need, grant) in [("read", "write"), ("write", "read")] {
        let site = site();
        site.configure(&format!(
            "[grants.probe]\ndirs.data = {{ path = \"data\", access = \"{grant}\" }}"
        ));
        site.install("probe", &format!("[needs]\ndirs.data = {{ access = \"{need}\" }}"));

        let refusal =
            site.error("denied", "probe_write_text", json!({"path": "/data/a", "text": "x"}));
        assert!(refusal.contains("`access = \"write\"` on `dirs.data`"), "{refusal}");
        site.host(["tools"]).exits(0).says("probe_append(path, text, then?)  [read]");
    }
}

#[test]
fn a_plugin_sees_no_variable_socket_or_stream_of_the_hosts() {
    let site = probe_site("").with_variable("TOKEN", "hunter2");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();

    assert_eq!(site.value("probe_environment", json!({})), json!([]));
    site.error("denied", "probe_connect", json!({"address": listener.local_addr().unwrap()}));
    assert!(listener.accept().is_err());

    let called = site.shell("echo typed | \"$HOST\" call probe_streams --json").exits(0);
    assert_eq!(called.stdout, "{\"status\":\"ok\",\"value\":\"\"}\n");
    assert!(!called.stderr.lines().any(|line| line.starts_with("guest-")), "{called:?}");
}

#[test]
fn the_operators_limits_are_the_ceiling() {
    let site = probe_site("[limits]\ntimeout = \"1h\"\nmemory = \"2 GiB\"");
    site.configure("limits.memory = \"8 MiB\"\n[limits]\ntimeout = \"100ms\"");

    assert_eq!(
        site.error("timeout", "probe_misbehave", json!({"how": "nap"})),
        "it did not answer within 100ms"
    );
    site.edit("host.toml", "100ms", "20s");
    assert_eq!(site.value("probe_misbehave", json!({"how": "nap"})), "rested");
    assert_eq!(
        site.error("failed", "probe_misbehave", json!({"how": "eat"})),
        "it used more than its 8 MiB of memory"
    );
}

#[test]
fn calls_work_where_address_space_is_limited() {
    let site = probe_site("");

    let called = site.shell("ulimit -v 2000000 && \"$HOST\" call probe_count").exits(0);
    assert_eq!(called.stdout, "1\n");
}

#[test]
fn compiled_code_that_others_can_write_is_never_loaded() {
    let site = site();
    let cache = site.path("cache");
    let site = site.with_variable("XDG_CACHE_HOME", &cache);
    let compiled = |fixture| {
        site.install(fixture, "");
        let digest = host_core::Digest::of(component(fixture)).to_string();
        let mut files =
            fs::read_dir(cache.join("agent-host/code")).unwrap().map(|entry| entry.unwrap().path());
        files.find(|path| path.to_str().unwrap().contains(&digest)).unwrap()
    };
    let (echo, plain) = (compiled("echo"), compiled("plain"));
    let plant = |file_mode, folder_mode| {
        fs::copy(&plain, &echo).unwrap();
        fs::set_permissions(&echo, PermissionsExt::from_mode(file_mode)).unwrap();
        fs::set_permissions(echo.parent().unwrap(), PermissionsExt::from_mode(folder_mode))
            .unwrap();
        site.host(["tools"]).exits(0)
    };

    plant(0o600, 0o700).says("echo_greet");
    plant(0o666, 0o700).says("echo_echo").never_says("echo_greet");
    plant(0o600, 0o777).says("echo_echo").never_says("echo_greet");
    fs::set_permissions(echo.parent().unwrap(), PermissionsExt::from_mode(0o700)).unwrap();
    fs::write(&echo, "cut short").unwrap();
    assert_eq!(site.value("echo_echo", json!({"text": "hi"})), "hi");
}
