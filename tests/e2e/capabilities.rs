//! Variables, settings, resources, key-value stores, and calls between plugins.

use host_testkit::{Reply, Site, component};
use serde_json::{Value, json};

use crate::{REACH_NEEDS, probe_site, reach_site, with_model};

fn action(action: Value) -> Value {
    json!({"action": action})
}

/// `reach` may call the probe, which may write `data`.
fn calling_site(grant: &str) -> Site {
    let site = probe_site("");
    site.configure(&format!("[grants.reach]\nplugins.probe = {grant}"));
    site.install("reach", "needs.plugins.probe.version = \"^1\"");
    site
}

#[test]
fn only_granted_variables_are_seen() {
    let site = reach_site("env.LANG = {}\nenv.REGION = { from = \"SITE_REGION\" }")
        .with_variable("LANG", "zh_CN")
        .with_variable("SITE_REGION", "north");
    let variable = |name| site.value("reach_look", action(json!({"variable": name})));

    assert_eq!(
        ["LANG", "REGION", "SITE_REGION", "HOME"].map(variable),
        [json!("zh_CN"), json!("north"), Value::Null, Value::Null]
    );
}

#[test]
fn settings_are_checked_against_the_plugins_own_schema() {
    let site = reach_site("settings.page_size = 20");
    assert_eq!(site.value("reach_look", action(json!("settings"))), json!({"page_size": 20}));

    site.edit("host.toml", "20", "2000");
    site.call("reach_look", action(json!("settings")))
        .exits(1)
        .says("page_size: 2000 is greater than the maximum of 255");
}

#[test]
fn resources_are_pinned_and_read_only() {
    let site = crate::site();
    site.write("plugins/words/zh/停用词.txt", "的");
    site.write("plugins/private.txt", "not listed");
    site.configure("[grants.reach]\nkv.notes = {}");
    site.install("reach", &format!("resources = [\"words\"]\n{REACH_NEEDS}"));
    let read = action(json!({"read": "/resources/words/zh/停用词.txt"}));

    assert_eq!(site.value("reach_look", read.clone()), "的");
    site.error("not_found", "reach_look", action(json!({"read": "/resources/private.txt"})));
    assert!(
        site.error("denied", "reach_act", action(json!({"write": "/resources/words/new"})))
            .contains("resource files")
    );
    site.write("plugins/words/zh/停用词.txt", "了");
    site.call("reach_look", read).exits(1).says("a resource file of `reach` has changed");
}

#[test]
fn a_key_value_store_is_for_one_plugin_and_one_user_and_has_a_quota() {
    let site = reach_site("kv.notes = { quota = \"1 KiB\" }");
    site.configure("[grants.other]\nkv.notes = {}");
    site.install_as("other", "reach", REACH_NEEDS);
    let (set, get) =
        (|key, value: &str| action(json!({"set": [key, value]})), action(json!({"get": "a/1"})));

    assert!(
        site.error("denied", "reach_look", set("a/1", "x"))
            .contains("a `read` tool changes nothing")
    );
    ["a/1", "a/2", "b"]
        .into_iter()
        .for_each(|key| drop(site.value("reach_act", set(key, &"x".repeat(300)))));
    assert!(
        site.error("denied", "reach_act", set("c", &"x".repeat(300)))
            .contains("a `quota` above 1 KiB on `kv.notes` in [grants.reach]")
    );
    site.value("reach_act", action(json!({"delete": "b"})));
    site.value("reach_act", set("c", &"x".repeat(300)));

    assert_eq!(site.value("reach_look", action(json!({"keys": "a/"}))), json!(["a/1", "a/2"]));
    assert_eq!(site.value("reach_look", get.clone()), "x".repeat(300));
    assert_eq!(site.value("other_look", get.clone()), Value::Null);
    assert_eq!(site.with_variable("USER", "another").value("reach_look", get.clone()), Value::Null);
    reach_site("").error("denied", "reach_look", get);
}

#[test]
fn a_plugin_calls_only_granted_tools_and_none_stronger_than_itself() {
    let site = calling_site("{ tools = [\"probe_write_text\", \"probe_count\"] }");
    let write = action(json!({"call": ["probe_write_text", {"path": "/data/a", "text": "x"}]}));

    let refusal = site.error("denied", "reach_look", write.clone());
    assert_eq!(
        refusal,
        "plugin `reach` may not call `probe_write_text`: it is `idempotent`, and no grant lets a tool that is `read` call a stronger one"
    );
    assert!(!site.path("data/a").exists());
    for tool in ["probe_key", "files_list"] {
        assert!(
            site.error("denied", "reach_act", action(json!({"call": [tool, {}]})))
                .contains("in [grants.reach]")
        );
    }
    site.error("invalid_input", "reach_act", action(json!({"call": ["probe_count", {"x": 1}]})));
    assert_eq!(site.value("reach_look", action(json!({"call": ["probe_count", {}]}))), 1);
    site.value("reach_act", write);
    assert_eq!(site.read("data/a"), "x");

    calling_site("{ tools = [\"probe_count\"] }").host(["tools"]).says("reach_act(action)  [read]");
}

#[test]
fn a_plugin_is_no_way_around_a_second_person() {
    let site = calling_site("{}");
    site.configure("[approvals]\nsecond_person = [\"probe_append\"]");
    let append = action(json!({"call": ["probe_append", {"path": "/data/a", "text": "x"}]}));

    assert!(site.error("denied", "reach_act", append).contains("second person"));
    assert!(!site.path("data/a").exists());
}

#[test]
fn the_outer_approval_covers_an_inner_call_which_is_journalled() {
    let append = action(json!({"call": ["probe_append", {"path": "/data/a", "text": "x"}]}));
    let (site, _model) =
        with_model(calling_site("{}"), [Reply::call("reach_act", append), Reply::text("done")]);

    site.host(["run", "--session", "s", "go"])
        .exits(3)
        .says("through probe (")
        .says("dirs.data: write");
    site.host(["approve", "s"]).exits(0);

    assert_eq!(site.read("data/a"), "x\n");
    site.host(["trace", "s"]).says("step:1/call:0/call:0  call     probe_append");
}

#[test]
fn a_caller_cannot_hide_that_an_inner_outcome_is_unknown() {
    let crash = action(
        json!({"shrug": ["probe_append", {"path": "/data/a", "text": "x", "then": "panic"}]}),
    );
    let (site, _model) = with_model(calling_site("{}"), [Reply::call("reach_act", crash)]);
    site.configure("[agents.default]\nauto_approve = [\"reach_act\"]");

    site.host(["run", "go"])
        .exits(3)
        .says("may or may not have taken effect")
        .says("its call to `probe_append`");
}

#[test]
fn plugins_that_call_plugins_do_not_deadlock_with_every_instance_in_use() {
    let site = probe_site("");
    let (mut callee, mut tool, mut arguments) =
        ("probe".to_owned(), "probe_misbehave".to_owned(), json!({"how": "nap"}));
    for name in ["d", "c", "b", "a"] {
        site.configure(&format!("[grants.{name}]\nplugins.{callee} = {{}}"));
        site.place(name, &component("reach"), &format!("needs.plugins.{callee} = {{}}"));
        (callee, tool, arguments) =
            (name.to_owned(), format!("{name}_look"), action(json!({"call": [tool, arguments]})));
    }
    site.host(["plugin", "trust", "--all", "--yes"]).exits(0);
    // Over twice as many outermost calls as there are permits, each nested to the full depth.
    let calls = Reply::calls(std::iter::repeat_n((tool.as_str(), arguments), 150));
    let (site, model) = with_model(site, [calls, Reply::text("done")]);

    site.host(["run", "go"]).exits(0);

    let results: Vec<_> = model.requests()[1]["messages"].as_array().unwrap()[3..]
        .iter()
        .map(|message| message["content"].clone())
        .collect();
    assert_eq!(results, vec![json!("rested"); 150]);
}
