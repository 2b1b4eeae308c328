//! What ships beside the binary, and its other name.

use agent_host::core::Schema;
use host_testkit::{Site, repository};
use serde_json::{Value, json};

use crate::HOST;

#[test]
fn hints_and_help_use_the_name_that_it_was_called_by() {
    let site = Site::empty(HOST);
    site.shell("ln -s \"$HOST\" agent-host && ./agent-host trace none")
        .says("`agent-host sessions`");
    site.shell("./agent-host run hi").says("agent-host init --base-url");
    site.shell("./agent-host run --help").says("Usage: agent-host run");
    site.shell("./agent-host generate man . && cat agent-host-plugin-add.1")
        .says("agent\\-host plugin add");
    let complete = "./agent-host generate completions . && bash -c '. ./agent-host.bash; complete -p agent-host'";
    site.shell(complete).exits(0);
}

#[test]
fn each_schema_takes_the_repositorys_files_and_refuses_a_misspelt_key() {
    let site = Site::empty(HOST);
    site.host(["generate", "schemas", "."]).exits(0);
    let files = [
        ("host", "examples/*/host.toml"),
        ("plugin", "manifests/*.toml examples/*/plugin/plugin.toml"),
        ("plugin-tests", "tests/fixtures/helpers/tests.toml"),
        ("graph", "examples/*/graph.toml examples/*/ask.toml"),
        ("cases", "examples/*/cases.toml"),
    ];
    for (name, pattern) in files {
        let schema = serde_json::from_str(&site.read(&format!("{name}.schema.json"))).unwrap();
        let schema = Schema::new(schema).unwrap();
        let listed =
            site.shell(&format!("cd '{}' && ls {pattern}", repository().display())).exits(0);
        for file in listed.stdout.lines() {
            let text = std::fs::read_to_string(repository().join(file)).unwrap();
            let mut content: Value = toml::from_str(&text).unwrap();
            assert_eq!(schema.check(&content).err(), None, "{file}");
            content["misspelt"] = json!(1);
            assert!(schema.check(&content).is_err(), "{file}");
        }
    }
}
