//! Input past a limit of `docs/limits.md` is refused by name, in a small address space.

use crate::{probe_site, site};

const SMALL: &str = "ulimit -v 2000000;";

#[test]
fn files_and_streams_that_are_too_large_are_refused() {
    let site = probe_site("");
    site.shell("truncate -s 3G huge.toml huge.tar huge.wasm data/huge.json").exits(0);
    site.write(
        "cases.toml",
        "[[variants]]\ntable = \"rows.csv\"\nname = \"{{n}}\"\ninput = \"{{n}}\"",
    );
    let refusals = [
        (r#""$HOST" tools --config huge.toml"#, "4 MiB"),
        (r#""$HOST" graph check huge.toml"#, "4 MiB"),
        (r#""$HOST" eval huge.toml"#, "4 MiB"),
        (r#""$HOST" plugin add huge.tar --yes"#, "limit"),
        (r#""$HOST" plugin add huge.wasm --yes"#, "256 MiB"),
        (r#""$HOST" call probe_count - </dev/zero"#, "32 MiB"),
        (r#""$HOST" call config_get '{"path": "huge.json"}' --dir data"#, "8 MiB"),
        (
            r#""$HOST" call files_search '{"pattern": "x", "path": "huge.json"}' --dir data"#,
            "limit",
        ),
        (r#"(echo n; seq 100001) >rows.csv; "$HOST" eval cases.toml"#, "100000"),
    ];
    for (command, limit) in refusals {
        site.shell(&format!("{SMALL} {command}; test $? = 1 -o $? = 2")).exits(0).says(limit);
    }
}

#[test]
fn what_is_nested_too_deep_is_refused_with_no_crash() {
    let (site, deep) = (site(), format!("{}1{}", "[".repeat(100_000), "]".repeat(100_000)));
    let graph = |node: &str| format!("start = \"a\"\nnodes.a = {{ {node}, answer = \"x\" }}");
    site.write("value.toml", format!("state.x = {deep}\n{}", graph("value = \"1\"")));
    site.write(
        "brackets.toml",
        graph(&format!("value = \"{}1{}\"", "(".repeat(999), ")".repeat(999))),
    );
    site.write("sum.toml", graph(&format!("value = \"1{}\"", "+1".repeat(999))));
    site.write(
        "loops.toml",
        graph("value = \"lists.range(9999).map(a, lists.range(9999).map(b, a))\""),
    );
    site.write("itself.toml", graph("graph = \"itself.toml\""));
    site.write("data/arguments", format!("{{\"path\": {deep}}}"));
    ["json", "yaml"]
        .into_iter()
        .for_each(|format| site.write(&format!("data/deep.{format}"), &deep));
    let refusals = [
        ("run --graph value.toml", "not valid TOML"),
        ("run --graph brackets.toml", "may nest 20"),
        ("run --graph sum.toml", "may nest 20"),
        ("run --graph loops.toml", "1000000"),
        ("run --graph itself.toml", "itself"),
        ("call files_read - --dir data <data/arguments", "recursion limit"),
        (r#"call config_get '{"path": "deep.json"}' --dir data"#, "deep.json"),
        (r#"call config_get '{"path": "deep.yaml"}' --dir data"#, "deep.yaml"),
    ];
    for (command, cause) in refusals {
        site.shell(&format!("{SMALL} \"$HOST\" {command}; test $? = 1 -o $? = 2"))
            .exits(0)
            .says(cause);
    }
}
