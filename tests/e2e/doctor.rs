//! Each kind of broken set-up, beside the exact words that doctor has for it.

use host_testkit::{MockModel, Reply, Server, Site, component};
use serde_json::json;

use crate::{assert_shows, probe_site, site, with_model};

/// Doctor must fail, and its faults must read as in the snapshot.
#[track_caller]
pub(crate) fn assert_faults(name: &str, site: &Site) {
    let report = site.host(["doctor"]).exits(1).stdout;
    assert_shows(
        &format!("doctor-{name}"),
        site,
        report[report.find("\nfault: ").unwrap_or(0)..].trim_start(),
    );
}

/// One test for each case, which breaks a sound set-up that has the plugin `echo`.
macro_rules! broken {
    ($($name:ident: $break_it:expr;)+) => {$(
        #[test]
        fn $name() {
            let site = $crate::site();
            site.install("echo", "");
            let break_it: fn(&Site) = $break_it;
            break_it(&site);
            $crate::doctor::assert_faults(stringify!($name), &site);
        }
    )+};
}

fn place_wat(site: &Site, text: &str) {
    site.place("odd", &wat::parse_str(text).unwrap(), "");
}

fn model_at(site: &Site, settings: &str) {
    site.configure(&format!(
        "[models.default]\nmodel = \"m\"\nbase_url = \"http://{}/v1\"\n{settings}",
        Server::closed_address()
    ));
}

broken! {
    wrong_directory: |site| site.configure("plugin_dir = \"plugin\"");
    directory_in_the_wrong_case: |site| site.configure("plugin_dir = \"Plugins\"");
    component_in_the_wrong_case: |site| drop(site.shell("mv plugins/echo.wasm plugins/Echo.wasm"));
    manifest_in_the_wrong_case: |site| drop(site.shell("mv plugins/echo.toml plugins/echo.TOML"));
    config_in_the_wrong_case: |site| drop(site.shell("mv host.toml Host.toml"));
    missing_component: |site| drop(site.shell("rm plugins/echo.wasm"));
    changed_component: |site| site.write("plugins/echo.wasm", "changed");
    misspelt_key_in_a_manifest: |site| site.edit("plugins/echo.toml", "component =", "componnet =");
    misspelt_keys_in_the_config: |site| site.configure("plugins_dir = \"x\"\n[grants.files]\ndirs.workspace = { pth = \"data\" }");
    bad_values: |site| site.configure("[limits]\nmemory = \"lots\"\ntimeout = 10\n[grants.files]\ndirs.workspace = { path = \"data\", access = \"Write\" }");
    curly_quotes: |site| site.configure("\nplugin_dir = “plugins”");
    windows_path: |site| site.configure("plugin_dir = \"C:\\plugins\"");
    name_with_an_underscore: |site| site.edit("plugins/echo.toml", "\"echo\"", "\"my_echo\"");
    name_unlike_its_file: |site| site.edit("plugins/echo.toml", "\"echo\"", "\"other\"");
    name_used_twice: |site| site.write("plugins/echo/plugin.toml", "");
    name_of_a_built_in_plugin: |site| site.write("plugins/files.toml", "");
    untrusted_plugin: |site| site.place("other", &component("echo"), "");
    lock_from_a_newer_host: |site| site.write("host.lock", "version = 2\nnew = true");
    core_module: |site| place_wat(site, "(module)");
    not_webassembly: |site| site.place("odd", b"<html>", "");
    contract_too_new: |site| place_wat(site, r#"(component (instance $i) (export "agent-host:plugin/tools@1.9.0" (instance $i)))"#);
    wasi_too_new: |site| place_wat(site, r#"(component (import "wasi:cli/stdout@0.3.0" (instance)))"#);
    import_not_offered: |site| place_wat(site, r#"(component (import "acme:gpu/compute@1.0.0" (instance (export "run" (func)))))"#);
    need_with_no_grant: |site| site.install("echo", "[needs]\ndirs.exports = { access = \"write\" }");
    grant_that_nothing_needs: |site| site.configure("[grants.echo]\ndirs.extra.path = \"data\"");
    grant_for_no_plugin: |site| site.configure("[grants.ehco]\ndirs.extra.path = \"data\"");
    granted_folder_missing: |site| site.configure("[grants.files]\ndirs.workspace.path = \"logs\"");
    write_grant_over_the_config: |site| site.configure("[grants.files]\ndirs.workspace = { path = \".\", access = \"write\" }");
    grant_over_the_state: |site| site.configure("[grants.files]\ndirs.workspace.path = \"~\"");
    state_that_cannot_be_written: |site| site.configure("state_dir = \"host.lock/state\"");
    agent_with_unknown_tool_and_model: |site| site.configure("[agents.ops]\nmodel = \"big\"\ntools = [\"echo_ehco\"]");
    model_that_is_down: |site| model_at(site, "");
    model_key_not_set: |site| model_at(site, "api_key_env = \"MODEL_KEY\"");
    model_key_in_the_config: |site| model_at(site, "api_key_env = \"sk-abc123\"");
    model_ca_file_not_pem: |site| model_at(site, "ca_file = \"host.lock\"");
    model_extra_body_sets_ours: |site| model_at(site, "extra_body.stream = false");
}

#[test]
fn a_sound_set_up_shows_each_need_beside_its_grant() {
    let (site, model) = with_model(
        probe_site("dirs.extra = { optional = true }"),
        [Reply::call("ping", json!({}))],
    );

    assert_shows("doctor-sound", &site, &site.host(["doctor"]).exits(0).stdout);
    let requests = model.requests();
    assert_eq!(
        (requests.len(), requests[0]["tools"][0]["function"]["name"].as_str()),
        (1, Some("ping"))
    );
}

#[test]
fn a_server_that_refuses_tools_is_a_fault_with_its_setting() {
    let cases = [
        (
            400,
            "\"auto\" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set",
            "vLLM needs --enable-auto-tool-choice",
        ),
        (500, "tools param requires --jinja flag", "start llama.cpp's server with --jinja"),
        (400, "gemma does not support tools", "choose a model that supports tools"),
        (
            404,
            "The model `mock` does not exist.",
            "the name under which the server lists the model",
        ),
        (401, "Unauthorized", "set `api_key_env`"),
    ];
    for (status, message, fix) in cases {
        let (site, _model) = with_model(site(), [Reply::error(status, message)]);
        let report = site.host(["doctor", "--json"]).exits(1).json();
        assert!(report["faults"][0]["fix"].as_str().unwrap().contains(fix), "{report}");
    }
}

#[test]
fn a_model_that_only_fails_to_call_the_tool_is_a_note() {
    let (site, _model) = with_model(site(), [Reply::text("pong")]);

    site.host(["doctor"])
        .exits(0)
        .says("note: model `default` answered, but did not call")
        .says("No faults.");
}

#[test]
fn all_faults_come_at_once_each_with_file_line_and_fix() {
    let model = MockModel::replying([Reply::error(400, "no")]);
    let site = site();
    site.install("echo", "[needs]\ndirs.a = {}\ndirs.b = {}");
    site.configure(&format!("stat_dir = \"x\"\n{}", model.config()));
    place_wat(&site, "(module)");

    let report = site.host(["doctor", "--json"]).exits(1).json();
    let place = |fault: &serde_json::Value| {
        assert_ne!(fault["fix"].as_str().unwrap(), "");
        format!("{}:{}", site.anonymise(fault["file"].as_str().unwrap()), fault["line"])
    };
    let places: Vec<_> = report["faults"].as_array().unwrap().iter().map(place).collect();
    let expected = [
        "host.toml:1",
        "plugins/echo.toml:7",
        "plugins/echo.toml:8",
        "plugins/odd.toml:4",
        "host.toml:3",
    ];
    assert_eq!(places, expected.map(|place| format!("[work]/{place}")));
}
