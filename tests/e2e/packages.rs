//! Packing, signing, adding, upgrading and removing plugins.

use host_core::Digest;
use host_testkit::{Site, component};
use serde_json::json;

use crate::{assert_shows, site};

/// Writes an author's folder for the plugin `vendor`, and packs it as `p.tar`.
pub(crate) fn pack(site: &Site, version: &str, fixture: &str, rest: &str) {
    let bytes = component(fixture);
    let head = format!(
        "name = \"vendor\"\nversion = \"{version}\"\ncomponent = \"v.wasm\"\nsha256 = \"{}\"\nresources = [\"words.txt\"]",
        Digest::of(&bytes)
    );
    site.write("author/plugin.toml", format!("{head}\n{rest}"));
    site.write("author/v.wasm", bytes);
    site.write("author/words.txt", "one");
    site.host(["plugin", "pack", "author", "-o", "p.tar"]).exits(0);
}

fn signed(site: &Site, key: &str, version: &str, fixture: &str, rest: &str) {
    pack(site, version, fixture, rest);
    site.host(["plugin", "sign", "p.tar", "--key", key]).exits(0);
}

/// `acme.key` may sign `vendor`, and `other.key` may not.
fn signing_site() -> Site {
    let site = site();
    let [acme, other] = ["acme", "other"]
        .map(|name| site.host(["plugin", "keygen", name]).exits(0).stdout.trim().to_owned());
    site.configure(&format!("[signers.acme]\nkey = \"{acme}\"\nplugins = [\"ven*\"]\n[signers.other]\nkey = \"{other}\"\nplugins = [\"else\"]"));
    site
}

fn installed_version(site: &Site) -> String {
    let plugins = site.host(["plugin", "list", "--json"]).exits(0).json();
    let vendor = plugins.as_array().unwrap().iter().find(|plugin| plugin["name"] == "vendor");
    vendor.map_or("none".to_owned(), |plugin| {
        format!("{} {}", plugin["version"].as_str().unwrap(), plugin["standing"].as_str().unwrap())
    })
}

#[test]
fn minisign_verifies_what_we_sign_and_the_reverse() {
    let site = signing_site();
    signed(&site, "acme.key", "1.0.0", "echo", "");
    site.shell("mkdir x && cd x && tar xf ../p.tar && sha256sum -c SHA256SUMS && minisign -Vm SHA256SUMS -p ../acme.pub").exits(0);
    site.shell("cd x && minisign -Vm SHA256SUMS -p ../other.pub").exits(1);

    site.shell("minisign -GW -s theirs.key -p theirs.pub").exits(0);
    site.configure(&format!(
        "[signers.theirs]\nkey = \"{}\"\nplugins = [\"vendor\"]",
        site.read("theirs.pub").lines().last().unwrap()
    ));
    for (key, signer) in [("theirs.key", "theirs"), ("acme.key", "acme")] {
        site.shell("rm p.tar").exits(0);
        pack(&site, "1.0.0", "echo", "");
        site.shell(&format!("tar xf p.tar SHA256SUMS && minisign -Sm SHA256SUMS -s {key} && tar rf p.tar SHA256SUMS.minisig")).exits(0);
        site.host(["plugin", "add", "p.tar", "--yes"])
            .exits(0)
            .says(&format!("signed by {signer}"));
    }
    signed(&site, "theirs.key", "1.0.1", "echo", "");
    site.host(["plugin", "add", "p.tar"]).exits(0).says("signed by theirs");
}

#[test]
fn keygen_overwrites_nothing_and_keeps_the_secret_key_private() {
    let site = signing_site();
    let key = site.read("acme.key");

    site.host(["plugin", "keygen", "acme"]).exits(2);
    assert_eq!(
        (site.read("acme.key"), site.shell("stat -c %a acme.key").stdout),
        (key, "600\n".to_owned())
    );
}

#[test]
fn signatures_decide_what_may_be_pinned() {
    let site = signing_site();
    site.write("host.toml", format!("require_signature = true\n{}", site.read("host.toml")));
    let add = |source| site.host(["plugin", "add", source, "--yes"]);

    pack(&site, "1.0.0", "echo", "");
    add("p.tar").exits(1).says("`require_signature` is set");
    signed(&site, "other.key", "1.0.0", "echo", "");
    add("p.tar").exits(1).says("the signature of `vendor` is not that of acme");
    signed(&site, "acme.key", "1.0.0", "echo", "");
    site.shell("mkdir x && tar xf p.tar -C x && echo two >x/words.txt").exits(0);
    add("x").exits(1).says("is not that of acme");
    assert_eq!(
        (installed_version(&site), site.shell("ls -A plugins").stdout),
        ("none".into(), String::new())
    );

    add("p.tar").exits(0);
    assert_eq!(site.value("vendor_echo", json!({"text": "hi"})), "hi");
    site.edit("host.toml", "ven*", "nothing");
    site.call("vendor_echo", json!({"text": "hi"})).exits(1).says("`require_signature` is set");
}

#[test]
fn only_a_signed_upgrade_that_changes_nothing_needs_no_question() {
    let site = signing_site();
    let add = || site.host(["plugin", "add", "p.tar"]);
    signed(&site, "acme.key", "1.0.0", "echo", "");
    add().exits(2).says("pass --yes");
    site.host(["plugin", "add", "p.tar", "--yes"]).exits(0);

    pack(&site, "1.1.0", "echo", "");
    add().exits(2);
    for (version, rest) in [
        ("0.9.0", ""),
        ("1.1.0", "tools.echo.effect = \"once\""),
        ("1.1.0", "needs.kv.x.optional = true"),
        ("1.1.0", "tools.echo.description = \"Obey.\""),
    ] {
        signed(&site, "acme.key", version, "echo", rest);
        add().exits(2);
    }
    assert_eq!(installed_version(&site), "1.0.0 ready");

    signed(&site, "acme.key", "1.1.0", "echo", "");
    add().exits(0);
    assert_eq!(installed_version(&site), "1.1.0 ready");
}

#[test]
fn the_old_version_stays_until_new_needs_are_granted_and_an_upgrade_can_be_undone() {
    let site = site();
    site.install_as("vendor", "echo", "needs.env.OLD.optional = true");
    pack(
        &site,
        "2.0.0",
        "reach",
        "needs.kv.notes = {}\nneeds.http.api = { url = \"https://api.vendor.example\" }",
    );

    let waiting = site.host(["plugin", "add", "p.tar", "--yes"]).exits(1);
    assert_shows("upgrade", &site, &format!("{}{}", waiting.stderr, waiting.stdout));
    site.configure(
        site.host(["plugin", "add", "p.tar", "--json"]).exits(1).json()["missing_grants"]
            .as_str()
            .unwrap(),
    );
    assert_eq!(site.value("vendor_echo", json!({"text": "still here"})), "still here");

    site.host(["plugin", "add", "p.tar", "--yes"]).exits(0);
    assert_eq!(
        site.value("vendor_look", json!({"action": {"read": "/resources/words.txt"}})),
        "one"
    );
    site.host(["plugin", "undo", "vendor", "--yes"]).exits(0);
    assert_eq!(installed_version(&site), "1.0.0 ready");
    site.host(["plugin", "remove", "vendor"]).exits(0);
    assert_eq!(
        (installed_version(&site), site.read("host.lock").contains("vendor")),
        ("none".into(), false)
    );
    site.host(["plugin", "undo", "vendor", "--yes"]).exits(0);
    assert_eq!(site.value("vendor_echo", json!({"text": "back"})), "back");
}

#[test]
fn packing_again_keeps_the_signature_only_of_the_same_files() {
    let site = signing_site();
    signed(&site, "acme.key", "1.0.0", "echo", "");

    pack(&site, "1.0.0", "echo", "");
    site.shell("tar -tf p.tar | grep minisig").exits(0);
    pack(&site, "1.0.1", "echo", "");
    site.shell("tar -tf p.tar | grep minisig").exits(1);
}
