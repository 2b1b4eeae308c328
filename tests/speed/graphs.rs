//! Graphs: the cost of a transition, and of a large map.

use std::time::Duration;

use agent_host::{Run, Watch};
use host_testkit::{Site, runtime};

use crate::HOST;
use crate::contender::{Round, child, harness, peer, print_round, rounds};
use crate::measure::{Cost, cost_of, median, report};

const SIZE: usize = 100;

/// Each adds one to a field, a hundred times.
fn graph(shape: &str) -> String {
    let node = |number: usize, next: &str| {
        format!("nodes.n{number} = {{ set.n = \"n + 1\", next = \"{next}\" }}\n")
    };
    let nodes = match shape {
        "chain" => (0..SIZE).map(|number| node(number, &format!("n{}", number + 1))).collect(),
        "cycle" => format!(
            "nodes.n0 = {{ set.n = \"n + 1\", edges = [{{ when = \"n < {SIZE}\", next = \"n0\" }}], next = \"n{SIZE}\", max_visits = {SIZE} }}\n"
        ),
        _ => {
            let (names, join): (Vec<_>, _) =
                ((0..SIZE).map(|number| format!("n{number}")).collect(), format!("n{SIZE}"));
            format!(
                "nodes.fork = {{ next = {names:?}, join = \"{join}\" }}\n{}",
                (0..SIZE).map(|number| node(number, &join)).collect::<String>()
            )
        }
    };
    let start = if shape == "fan-out" { "fork" } else { "n0" };
    format!(
        "start = \"{start}\"\nstate.n = 0\nmerge.n = \"sum\"\n{nodes}nodes.n{SIZE}.answer = \"${{n}}\""
    )
}

pub(crate) fn transitions_beside_langgraph() {
    let site = Site::new(HOST);
    let each = |rounds: Vec<Round>| {
        assert!(rounds.iter().all(|round| round.done == SIZE));
        median(
            rounds[1..]
                .iter()
                .map(|round| Duration::from_secs_f64(round.cpu / SIZE as f64))
                .collect(),
        )
    };
    for shape in ["chain", "cycle", "fan-out"] {
        site.write("g.toml", graph(shape));
        let ours = each(rounds(child(&site, "--graph").arg("g.toml")));
        match peer(&site, "graphs.py") {
            Some(mut command) => report(
                &format!("CPU for a transition of a {shape}"),
                ours,
                "LangGraph",
                each(rounds(command.arg(shape))),
            ),
            None => println!("CPU for a transition of a {shape}: {ours:.1?}"),
        }
    }
}

/// The host's side, in a process of its own.
pub(crate) fn run_often(file: &str) {
    let (harness, runtime) = (harness(), runtime());
    for _ in 0..51 {
        let run = harness.run(Run { graph: Some(file.into()), ..Run::default() }, Watch::default());
        runtime
            .block_on(print_round(async { run.await.unwrap().answer.unwrap().parse().unwrap() }));
    }
}

pub(crate) fn large_maps() {
    let site = Site::new(HOST);
    site.install("echo", "");
    for items in [1000, 10_000, 100_000] {
        let node = format!(
            "map = \"lists.range({items})\"\ntool = \"echo_echo\"\narguments.text = \"item ${{item}}\"\nanswer = \"${{size(result)}}\""
        );
        site.write("g.toml", format!("start = \"each\"\n[nodes.each]\n{node}"));
        let Cost { time, megabytes } = cost_of(&mut site.command(["run", "--graph", "g.toml"]));
        println!("a map of {items} calls: {:.1?} for each, in {megabytes:.0} MB", time / items);
    }
}
