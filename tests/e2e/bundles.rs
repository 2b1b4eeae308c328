//! Carrying a set-up across an air gap.

use std::fs;
use std::process::Command;
use std::time::Instant;

use host_testkit::{MockModel, Reply, Running, Site};
use serde_json::json;

use crate::packages::pack;
use crate::{HOST, assert_shows, site};

const CONFIG: &str = r#"
[models.default]
base_url = "http://127.0.0.1:8080/v1"
model = "qwen3"
api_key_env = "MODEL_KEY"

[agents.default]
instructions = "First edition."
auto_approve = ["command_run"]

[grants.command]
commands.check = { program = "bin/check" }
"#;

/// A site that has written `b.tar`, signed with `ops.key`.
fn origin() -> Site {
    let site = site().with_variable("MODEL_KEY", "sk-hunter2");
    site.write("bin/check", "#!/bin/sh\necho checked\n");
    site.shell("chmod +x bin/check").exits(0);
    site.configure(CONFIG);
    pack(&site, "1.0.0", "echo", "");
    site.host(["plugin", "add", "p.tar", "--yes"]).exits(0);
    site.host(["plugin", "keygen", "ops"]).exits(0);
    create(&site);
    site
}

fn create(site: &Site) -> host_testkit::Output {
    site.host(["bundle", "create", "b.tar", "--key", "ops.key"]).exits(0)
}

fn second_edition(origin: &Site) {
    origin.edit("host.toml", "First edition.", "Second edition.");
    pack(origin, "2.0.0", "echo", "");
    origin.host(["plugin", "add", "p.tar", "--yes"]).exits(0);
    create(origin);
}

fn destination(origin: &Site) -> Site {
    let site = Site::empty(HOST).with_variable("MODEL_KEY", "sk-other");
    carry(origin, &site);
    site
}

fn carry(origin: &Site, site: &Site) {
    ["b.tar", "ops.pub"]
        .into_iter()
        .for_each(|name| site.write(&format!("../{name}"), fs::read(origin.path(name)).unwrap()));
}

const INSTALL: [&str; 8] =
    ["bundle", "install", "../b.tar", ".", "--key", "../ops.pub", "--yes", "--offline"];

fn contents(site: &Site) -> String {
    site.shell("find . -not -path '*/.*' -type f -exec sha256sum {} + | sort").stdout
}

#[test]
fn a_bundle_is_reproducible_and_lists_what_to_supply() {
    let site = origin();
    let first = fs::read(site.path("b.tar")).unwrap();
    site.shell("touch -d 2001-01-01 host.toml plugins/vendor/*").exits(0);

    assert_shows("bundle", &site, &create(&site).stdout);
    assert!(fs::read(site.path("b.tar")).unwrap() == first);
    site.shell("mkdir x && cd x && tar xf ../b.tar && sha256sum -c SHA256SUMS && minisign -Vm SHA256SUMS -p ../ops.pub").exits(0);
    site.configure("# sk-hunter2");
    site.host(["bundle", "create", "b.tar", "--key", "ops.key"])
        .exits(2)
        .says("holds the secret of the variable MODEL_KEY")
        .never_says("hunter2");
}

#[test]
fn a_bundle_installs_and_runs_with_only_loopback_an_empty_home_and_no_toolchain() {
    const CARRIED: &str = "HOST_TEST_CARRIED";
    let Some(carried) = std::env::var_os(CARRIED) else {
        // The test goes on in a new network namespace, where it starts its own mock model.
        let (origin, name) = (origin(), std::thread::current().name().unwrap().to_owned());
        let mut inner = Command::new("unshare");
        inner
            .args([
                "--net",
                "--map-root-user",
                "sh",
                "-c",
                "ip link set lo up && exec \"$@\"",
                "sh",
            ])
            .arg(std::env::current_exe().unwrap());
        Running::start(inner.args(["--exact", &name]).env(CARRIED, origin.path("")))
            .finish()
            .exits(0)
            .says("1 passed");
        return;
    };
    let site = Site::empty(HOST)
        .with_variable("XDG_CACHE_HOME", "")
        .with_variable("PATH", "/nowhere")
        .with_variable("MODEL_KEY", "sk-other");
    let interfaces = fs::read_to_string("/proc/net/dev").unwrap();
    assert!(fs::read_to_string("/proc/net/route").unwrap().lines().count() <= 1, "{interfaces}");
    let calls = Reply::calls([
        ("vendor_echo", json!({"text": "carried"})),
        ("command_run", json!({"name": "check"})),
    ]);
    let model = MockModel::replying([calls, Reply::text("done")]);
    let [bundle, key] = ["b.tar", "ops.pub"]
        .map(|name| std::path::Path::new(&carried).join(name).display().to_string());

    site.host(["bundle", "verify", &bundle, "--key", &key]).exits(0);
    site.host(["bundle", "install", &bundle, "--key", &key, "--yes"])
        .exits(1)
        .says("Installed.")
        .says("cannot reach http://127.0.0.1:8080/v1");
    site.edit("../home/.config/agent-host/host.toml", "http://127.0.0.1:8080/v1", &model.url());
    assert_eq!(site.host(["run", "go"]).exits(0).stdout, "done\n");

    let told = model.requests()[1].to_string();
    assert!(told.contains("\"content\":\"carried\"") && told.contains("checked"), "{told}");
}

#[test]
fn a_later_bundle_keeps_the_sites_own_settings_and_revocations() {
    let origin = origin();
    let site = destination(&origin);
    site.host(INSTALL).exits(0);
    site.edit("host.toml", "model = \"qwen3\"", "model = \"ours\" # chosen here");
    site.edit("host.toml", "auto_approve = [\"command_run\"]\n", "");
    site.edit(
        "host.toml",
        "[grants.command]\ncommands.check = { program = \"bin/check\" }",
        "[agents.local]",
    );
    site.install("echo", "");
    origin.configure("[grants.files]\ndirs.workspace.path = \"bin\"");
    second_edition(&origin);
    carry(&origin, &site);

    site.host(INSTALL)
        .exits(0)
        .says("vendor 2.0.0: ready")
        .says("echo 1.0.0: ready")
        .says("only you can add:\n\n[grants.command]\ncommands.check = ");

    assert_shows("merged-config", &site, &site.read("host.toml"));
}

#[test]
fn a_later_bundle_widens_no_audience_and_brings_back_no_removed_plugin() {
    let origin = origin();
    let site = destination(&origin);
    site.host(INSTALL).exits(0);
    site.edit("host.toml", "auto_approve =", "allow.groups = [\"hr\"]\nauto_approve =");
    site.host(["plugin", "remove", "vendor"]).exits(0);

    origin.edit("host.toml", "auto_approve =", "allow.users = [\"ann\"]\nauto_approve =");
    create(&origin);
    carry(&origin, &site);

    site.host(INSTALL)
        .exits(0)
        .says("`vendor` is left out")
        .says("[agents.default]\nallow = { users");

    assert!(site.read("host.toml").contains("[\"hr\"]"));
    site.host(["plugin", "list"]).never_says("vendor");
}

#[test]
fn an_older_bundle_says_so_before_it_asks() {
    let origin = origin();
    let first = fs::read(origin.path("b.tar")).unwrap();
    second_edition(&origin);
    let site = destination(&origin);
    site.host(INSTALL).exits(0).never_says("is older");
    site.write("../b.tar", first);

    site.host(INSTALL).says("its `vendor` is older");
}

#[test]
fn a_bundle_takes_only_skills_from_their_folder() {
    let origin = origin();
    origin.write("skills/tea/SKILL.md", "---\ndescription: Tea.\n---\nBrew.");
    for private in [".git/config", "tea/.env", "drafts/notes.md"] {
        origin.write(&format!("skills/{private}"), "private");
    }

    create(&origin);

    assert_eq!(origin.shell("tar tf b.tar | grep skills").stdout, "files/skills/tea/SKILL.md\n");
}

#[test]
fn a_changed_cut_unsigned_or_escaping_bundle_changes_nothing() {
    let origin = origin();
    let site = destination(&origin);
    site.host(INSTALL).exits(0);
    second_edition(&origin);
    let (before, good) = (contents(&site), fs::read(origin.path("b.tar")).unwrap());
    let resign = "sha256sum $(cut -d' ' -f3 SHA256SUMS) >sums && mv sums SHA256SUMS && minisign -Sm SHA256SUMS -s";
    let repacked = |script: &str| {
        let script = format!("rm -rf x && mkdir x && cd x && tar xf ../b.tar && {script}");
        origin.shell(&script).exits(0);
        fs::read(origin.path("bad.tar")).unwrap()
    };
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    origin.host(["plugin", "keygen", "stranger"]).exits(0);
    let bad = [
        (flipped, "is not as SHA256SUMS lists it"),
        (good[..good.len() / 2].to_vec(), "cut short"),
        (good[..good.len() - 512].to_vec(), "damaged"),
        (repacked("rm SHA256SUMS.minisig && tar cf ../bad.tar *"), "is not signed"),
        (repacked("echo extra >extra && tar cf ../bad.tar *"), "is not as SHA256SUMS lists it"),
        (
            repacked(&format!(
                "echo '#' >>host.toml && {resign} ../stranger.key && tar cf ../bad.tar *"
            )),
            "signature is not that of the key",
        ),
        (
            repacked(&format!(
                "echo ../host.lock | sed 's/^/x  /' >>SHA256SUMS && {resign} ../ops.key && tar cPf ../bad.tar * ../host.lock"
            )),
            "not a plain file",
        ),
        (repacked("ln -s / link && tar cf ../bad.tar *"), "not a plain file"),
    ];
    for (bytes, why) in bad {
        site.write("../b.tar", bytes);
        site.host(["bundle", "verify", "../b.tar", "--key", "../ops.pub"]).exits(1).says(why);
        site.host(INSTALL).exits(1).says(why);
        assert_eq!(contents(&site), before);
    }
}

#[test]
fn an_install_that_is_killed_is_all_or_nothing() {
    let origin = origin();
    let first = fs::read(origin.path("b.tar")).unwrap();
    let site = destination(&origin);
    site.host(INSTALL).exits(0);
    let old = contents(&site);
    second_edition(&origin);
    carry(&origin, &site);
    let mut running = site.spawn(INSTALL);
    let started = Instant::now();
    running.wait_for("Installed.");
    let (duration, _) = (started.elapsed(), running.finish());
    let new = contents(&site);

    for moment in 0..30 {
        let is_old = contents(&site) == old;
        site.write(
            "../b.tar",
            if is_old { fs::read(origin.path("b.tar")).unwrap() } else { first.clone() },
        );
        let running = site.spawn(INSTALL);
        std::thread::sleep(duration * moment / 25);
        running.kill();

        assert_eq!(site.value("vendor_echo", json!({"text": "whole"})), "whole");
        let (instructions, version) =
            (site.read("host.toml"), site.read("plugins/vendor/plugin.toml"));
        assert_eq!(instructions.contains("Second"), version.contains("2.0.0"));
        assert!(contents(&site) == new || instructions.contains("First"));
    }
}

#[test]
fn a_bundle_carries_scripts_and_no_key_or_password_and_overwrites_no_other_file() {
    let site = origin();
    let attempt = |output| site.host(["bundle", "create", output, "--key", "ops.key"]);
    attempt("ops.key").exits(2).says("is left as it is");
    site.write("bin/other.sh", "echo other");
    site.configure("commands.other = { program = \"sh\", args = [\"bin/other.sh\"] }");
    create(&site);
    let far = destination(&site);
    far.host(INSTALL).exits(0);
    assert_eq!(far.value("command_run", json!({"name": "other"}))["output"], "other\n");

    site.configure(
        "[grants.sql]\nsql.a.url = \"postgres://u:hunter2@127.0.0.1/d?sslmode=verify-full\"",
    );
    attempt("b.tar").exits(2).says("holds a password").never_says("hunter2");
    site.write(
        "ca.pem",
        host_testkit::Authority::valid_until(2100).issue(2100).replace('\n', "\r\n"),
    );
    site.configure("[network]\nca_file = \"ca.pem\"");
    attempt("b.tar").exits(2).says("a private key");
}

#[test]
fn graphs_and_skills_cross_the_gap_and_their_approvals_do_not() {
    let (origin, outer) = (origin(), "start = \"a\"\nnodes.a.graph = \"inner.toml\"");
    let site = destination(&origin);
    site.host(INSTALL).exits(0);
    origin.configure("[graphs.outer]\nauto_approve = [\"command_run\"]");
    origin.write("graphs/outer.toml", outer);
    origin.write("skills/greet/SKILL.md", "---\ndescription: Greets.\n---\nSay hello.");
    for edition in ["first", "second"] {
        origin.write("graphs/inner.toml", format!("start = \"a\"\nnodes.a.answer = \"{edition}\""));
        create(&origin);
        carry(&origin, &site);
        site.host(INSTALL).exits(0);
        assert_eq!(site.host(["run", "--graph", "outer"]).exits(0).stdout.trim(), edition);
    }
    assert!(site.read("skills/greet/SKILL.md").ends_with("hello."));
    assert_eq!(site.read("host.toml").matches("auto_approve").count(), 1);
}
