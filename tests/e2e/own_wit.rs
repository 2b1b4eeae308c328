//! A component that knows nothing of the contract, and the schemas of both kinds.

use host_testkit::Site;
use serde_json::json;

use crate::{assert_shows, site};

fn plain_site() -> Site {
    let site = site();
    site.configure("[grants.plain]\ndirs.out = { path = \"data\", access = \"write\" }");
    let notes = "[tools.find-word]\ndescription = \"Finds a word.\"\neffect = \"read\"\nparameters.prefix = \"Its start.\"";
    site.install("plain", &format!("needs.dirs.out.access = \"write\"\n{notes}"));
    site
}

#[test]
fn each_function_is_a_tool() {
    let site = plain_site();

    assert_eq!(
        site.value("plain_greet", json!({"first_name": "小明", "shout": true})),
        "Hello, 小明!"
    );
    assert_eq!(
        site.value("plain_shift_all", json!({"points": [{"pos_x": 1, "pos_y": 0.1}], "by_x": 2.5})),
        json!([{"pos_x": 3.5, "pos_y": 0.1, "label": null}])
    );
    assert_shows("own-wit-tools", &site, &site.host(["tools"]).exits(0).stdout);
    site.host(["doctor"]).exits(0).says("`peek` of `plain` is not a tool: it takes a resource");
}

#[test]
fn an_error_fails_and_none_matches_nothing() {
    let site = plain_site();

    assert_eq!(site.value("plain_divide", json!({"a": 7, "b": -2})), -3);
    assert_eq!(
        site.error("failed", "plain_divide", json!({"a": 7, "b": 0})),
        "cannot divide 7 by 0"
    );
    assert_eq!(site.value("plain_find_word", json!({"words": ["a", "b"]})), "a");
    assert_eq!(
        site.call("plain_find_word", json!({"words": ["a"], "prefix": "z"})).exits(0).json()["status"],
        "no_match"
    );
}

#[test]
fn every_kind_of_type_passes_through_a_real_component() {
    let point = json!({"pos_x": "NaN", "pos_y": -0.5, "label": "p"});
    let value = json!({
        "size": "extra-large", "marks": ["struck-out"], "figure": {"line": [point, point]}, "initial": "🌧",
        "data": "AP8=", "big": "18446744073709551615", "maybe": {"some": null}, "outcome": {"err": "no"},
    });

    assert_eq!(plain_site().value("plain_mirror", json!({"value": value})), value);
}

#[test]
fn arguments_are_checked_before_the_call() {
    let site = plain_site();

    let complaint =
        site.error("invalid_input", "plain_divide", json!({"a": 3_000_000_000u32, "c": 1}));
    for part in [
        "a: 3000000000 is greater than the maximum",
        "\"b\" is a required property",
        "'c' was unexpected",
    ] {
        assert!(complaint.contains(part), "{complaint}");
    }
    site.host(["call", "plain_divide", "{a: 1}"]).exits(2).says("not JSON");
    site.host(["call", "plain_devide"]).exits(2).says("did you mean `plain_divide`?");
}

#[test]
fn schemas_come_from_types_and_doc_comments() {
    let site = plain_site();
    site.configure("[agents.two]\ntools = [\"files_read\", \"plain_find_word\"]");

    let tools = site.host(["tools", "--agent", "two", "--dir", "data", "--json"]).exits(0).json();
    assert_shows("schemas", &site, &format!("{tools:#}"));
}
