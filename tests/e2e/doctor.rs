//! Each kind of broken set-up, beside the exact words that doctor has for it.

use host_testkit::{Authority, Clients, MockModel, Reply, Server, Site, component};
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

fn grant(site: &Site, grants: &str) {
    site.install("reach", crate::REACH_NEEDS);
    site.configure(&format!("[grants.reach]\n{grants}"));
}

/// Grants a server that lives as long as the test process, with `rest` in the grant.
fn grant_server(site: &Site, authority_until: i32, server_until: i32, rest: &str) {
    let authority = Authority::valid_until(authority_until);
    let server = Box::leak(Box::new(authority.serve(
        &authority.issue(server_until),
        Clients::Anyone,
        axum::Router::new(),
    )));
    site.write("ca.pem", authority.pem());
    site.write("old.pem", authority.issue(2020));
    site.write("token", "hunter2");
    grant(
        site,
        &format!(
            "http.api.url = \"https://{}\"\n{}",
            server.address,
            rest.replace("SERVER", &server.address.to_string())
        ),
    );
}

fn depend(site: &Site, name: &str, on: &str, version: &str) {
    site.configure(&format!("[grants.{name}]\nplugins.{on} = {{}}"));
    site.install_as(name, "echo", &format!("needs.plugins.{on}.version = \"{version}\""));
}

broken! {
    server_that_is_down: |site| grant(site, &format!("http.api.url = \"http://{}\"", Server::closed_address()));
    server_of_an_unknown_authority: |site| grant_server(site, 2100, 2100, "");
    server_certificate_expired: |site| grant_server(site, 2100, 2020, "http.api.ca_file = \"ca.pem\"");
    authority_expired: |site| grant_server(site, 2020, 2100, "http.api.ca_file = \"ca.pem\"");
    client_certificate_expired: |site| grant_server(site, 2100, 2100, "http.api.ca_file = \"ca.pem\"\nsecrets.token = { file = \"old.pem\", http = \"api\", client_certificate = true }");
    oauth_refused: |site| grant_server(site, 2100, 2100, "http.api.ca_file = \"ca.pem\"\nsecrets.token = { file = \"token\", http = \"api\", oauth = { token_url = \"https://SERVER/token\", client_id = \"a\" } }");
    secret_not_set: |site| grant_server(site, 2100, 2100, "http.api.ca_file = \"ca.pem\"\nsecrets.token = { env = \"TOKEN\", http = \"api\" }");
    secret_for_no_slot: |site| grant(site, "secrets.token = { env = \"TOKEN\", http = \"api\" }");
    secret_given_as_a_variable: |site| grant(site, "env.KEY.from = \"DB\"\nsql.db = { path = \"x\", password_env = \"DB\" }");
    secret_file_inside_a_grant: |site| site.configure("[grants.files]\ndirs.workspace.path = \"data\"\n[grants.sql]\nsql.a = { url = \"postgres://a@127.0.0.1/a\", password_file = \"data/pw\" }");
    address_with_a_password: |site| grant(site, "http.api.url = \"https://me:hunter2@127.0.0.1\"");
    method_that_cannot_be_granted: |site| grant(site, "http.api = { url = \"http://127.0.0.1\", methods = [\"TRACE\"] }");
    database_missing: |site| grant(site, "sql.db.path = \"app.db\"");
    database_not_sqlite: |site| grant(site, "sql.db.path = \"host.lock\"");
    database_that_is_down: |site| grant(site, &format!("sql.db.url = \"postgres://app@{}/app\"", Server::closed_address()));
    database_url_with_a_password: |site| grant(site, "sql.db.url = \"postgres://app:hunter2@127.0.0.1/app\"");
    variable_not_set: |site| { site.configure("[grants.echo]\nenv.REGION = {}"); site.install("echo", "needs.env.REGION = {}") };
    program_missing: |site| grant(site, "commands.a.program = \"no-such-program\"\ncommands.b.program = \"./host.lock\"");
    program_inside_a_write_grant: |site| { site.shell("cp /bin/true data"); grant(site, "commands.a.program = \"data/true\"\n[grants.files]\ndirs.workspace = { path = \"data\", access = \"write\" }") };
    blank_in_a_script: |site| grant(site, "commands.a = { program = \"sh\", args = [\"-c\", \"ls {x}\"], blanks.x = {} }");
    settings_that_do_not_fit: |site| grant(site, "settings.pagesize = 1\n[grants.echo]\nsettings.a = 1");
    resource_missing: |site| site.place("echo", &component("echo"), "resources = [\"words.txt\"]");
    resource_outside_the_plugin: |site| site.place("echo", &component("echo"), "resources = [\"../host.toml\"]");
    dependency_missing: |site| depend(site, "a", "b", "1");
    dependency_of_another_version: |site| depend(site, "a", "echo", "^2");
    dependency_that_is_off: |site| depend(site, "a", "files", "^1");
    dependency_cycle: |site| { depend(site, "a", "b", "1"); depend(site, "b", "a", "1") };
    dependencies_too_deep: |site| ["echo", "a", "b", "c", "d", "e"].windows(2).for_each(|pair| depend(site, pair[1], pair[0], "1"));
    signature_required: |site| site.configure("require_signature = true");
    signer_key_malformed: |site| site.configure("[signers.acme]\nkey = \"acme.pub\"");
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

#[test]
fn offline_contacts_nothing_and_says_what_it_did_not_check() {
    let model = MockModel::replying([Reply::text("")]);
    let site = crate::reach_site(&format!(
        "http.api.url = \"{}\"\nsql.db.url = \"postgres://app@{}/app\"",
        model.url(),
        Server::closed_address()
    ));
    site.configure(&model.config());

    site.host(["doctor", "--offline"])
        .exits(0)
        .says("http.api: not checked")
        .says("sql.db: not checked")
        .says("not contacted (--offline)");
    assert!(model.requests().is_empty());
}

#[test]
fn the_window_that_is_really_served_is_compared_with_the_config() {
    let (site, model) = with_model(site(), [Reply::call("ping", json!({}))]);
    model.serve_models(
        json!([{"id": "other", "max_model_len": 1}, {"id": "mock", "max_model_len": 4096}]),
    );

    site.host(["doctor"]).exits(0).says("with a window of 4096 tokens");
    site.configure("context_window = 32768");
    assert_faults("window_smaller_than_set", &site);
}
