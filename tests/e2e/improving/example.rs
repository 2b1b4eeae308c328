//! `examples/data-query`. The model here is scripted from the cases' own labels, so it shows that they can be met, and nothing of any model.

use std::collections::HashMap;

use host_testkit::{MockModel, Postgres, Reply, Site, code_blocks, component, repository};
use serde_json::{Value, json};

use super::asked;
use crate::HOST;

fn example() -> (Site, MockModel) {
    let site = Site::empty(HOST);
    site.shell(&format!(
        "cd '{}' && cp --parents -t \"$OLDPWD\" *.* plugin/plugin.toml",
        repository().join("examples/data-query").display()
    ))
    .exits(0);
    site.shell("rm -f shop.db host.lock").exits(0);
    site.write("plugin/sales.wasm", component("sales"));
    let rows = site
        .read("questions.jsonl")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .map(|row| (row["question"].clone(), row))
        .collect::<Vec<_>>();
    let cases: Value = toml::from_str(&site.read("cases.toml")).unwrap();
    let edges = cases["case"]
        .as_array()
        .unwrap()
        .iter()
        .map(|case| (case["input"].clone(), case["expect"]["calls"][0]["arguments"].clone()));
    let labels: HashMap<_, _> = rows.into_iter().chain(edges).collect();
    let model = MockModel::scripted(move |_, request| {
        let label = labels
            .get(&json!(asked(request)))
            .cloned()
            .unwrap_or_else(|| json!({"metrics": ["revenue"], "dimensions": ["region"]}));
        let parts = [
            ("metrics", json!([])),
            ("grain", json!("total")),
            ("dimensions", json!([])),
            ("filters", json!({})),
        ];
        Reply::text(
            &Value::from_iter(
                parts.map(|(part, usual)| (part, label.get(part).cloned().unwrap_or(usual))),
            )
            .to_string(),
        )
    });
    site.edit("host.toml", "http://127.0.0.1:11434/v1", &model.url());
    (site, model)
}

/// The commands in the guide's blocks.
fn guide(site: &Site, blocks: usize) -> host_testkit::Output {
    let script: String = code_blocks(&site.read("README.md"), "sh").take(blocks).collect();
    site.follow(&script)
}

#[test]
fn the_guide_runs_as_written_and_every_label_can_be_met() {
    let (site, _model) = example();

    let shown = guide(&site, usize::MAX)
        .says("100 cases in 100 runs")
        .says("+transition.next.answer: No orders match that. Try")
        .says("canary r2, for 20% of users")
        .says("rolled back: Users liked");

    assert!(shown.stdout.starts_with("Built"), "{}", shown.stdout);
    assert!(!site.read("report.html").contains("#trace-"));
}

#[test]
fn on_postgresql_it_gives_the_same_figures_and_a_plain_answer_for_each_trouble() {
    let ((site, _model), postgres) = (example(), Postgres::start(None));
    let site = site.with_variable("SHOP_PASSWORD", Postgres::PASSWORD);
    guide(&site, 1);
    let ask = |question: &str| site.host(["run", "--graph", "ask", question]).exits(0).stdout;
    let questions: Vec<_> = site
        .read("questions.jsonl")
        .lines()
        .step_by(8)
        .map(|line| {
            serde_json::from_str::<Value>(line).unwrap()["question"].as_str().unwrap().to_owned()
        })
        .collect();
    let of_sqlite: Vec<_> = questions.iter().map(|question| ask(question)).collect();
    postgres.admin(&format!(
        "{}; CREATE ROLE reader LOGIN PASSWORD '{}'",
        site.read("shop.sql"),
        Postgres::PASSWORD
    ));
    site.edit("host.toml", "sql.shop = { path = \"shop.db\", timeout = \"3s\" }\n# ", "");
    site.edit("host.toml", "postgres://reader@db.example/shop", &postgres.url("reader"));

    assert_eq!(ask("Revenue?"), "You have no permission to see those figures.\n");
    postgres.admin("GRANT SELECT ON orders, refunds TO reader");
    assert_eq!(questions.iter().map(|question| ask(question)).collect::<Vec<_>>(), of_sqlite);
    assert_eq!(ask("Revenue in 2019"), "No orders match that.\n");
    postgres.admin("ALTER TABLE orders RENAME TO kept; CREATE VIEW orders AS SELECT kept.* FROM kept, pg_sleep(9); GRANT SELECT ON orders TO reader");
    assert_eq!(ask("Revenue?"), "That took over 3 seconds. Try a shorter period.\n");
}
