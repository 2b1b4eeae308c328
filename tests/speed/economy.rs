//! The bytes that a model is sent, and what they cost where a cached prefix costs a tenth.

use std::sync::{Arc, Mutex};

use host_testkit::{MockModel, Reply, Site};
use serde_json::{Value, json};

use crate::HOST;
use crate::contender::{Job, US};
use crate::sessions::offered;

struct Workload {
    name: &'static str,
    /// Each step reads one file.
    steps: usize,
    file: fn(usize) -> String,
    turns: usize,
    tools: usize,
}

const USUAL: Workload = Workload {
    name: "",
    steps: 20,
    file: |step| format!("Order {step} has shipped."),
    turns: 1,
    tools: 1,
};

const WORKLOADS: [Workload; 6] = [
    Workload { name: "20 logs of 20 KB", file: log, ..USUAL },
    Workload { name: "20 small results", ..USUAL },
    Workload { name: "20 pages of 60 JSON rows", file: rows, ..USUAL },
    Workload { name: "20 source files of 200 lines", file: source, ..USUAL },
    Workload { name: "a chat of 200 turns", steps: 0, turns: 200, ..USUAL },
    Workload { name: "10 steps among 300 tools", steps: 10, tools: 300, ..USUAL },
];

fn log(step: usize) -> String {
    let lines = (0..400).map(|line| {
        format!(
            "2027-01-02T00:00:00Z INFO api req={step}-{line} path=/v1/items status=200 ms={}\n",
            line % 97
        )
    });
    lines.collect::<String>()[..20_000].to_owned()
}

fn rows(step: usize) -> String {
    let row = |id| json!({"id": step * 60 + id, "customer": format!("Customer {id}"), "city": "Hangzhou", "total": id * 37, "state": "paid"});
    (0..60).map(row).collect::<Value>().to_string()
}

fn source(step: usize) -> String {
    (0..50).map(|n| format!("/// Adds the fee for tier {n} of plan {step}.\nfn fee_{n}(order: &Order) -> Money {{\n    order.total() * RATES[{n}] + order.shipping()\n}}\n")).collect()
}

#[derive(Default)]
struct Meter {
    steps: usize,
    bytes: usize,
    cost: f64,
    /// Every request so far, in the order in which a server caches it: tools, then messages.
    prompts: Vec<String>,
}

impl Meter {
    fn count(&mut self, request: &Value) {
        let prompt = format!("{}{}", request["tools"], request["messages"]);
        let shared = |earlier: &String| {
            earlier.bytes().zip(prompt.bytes()).take_while(|(a, b)| a == b).count()
        };
        let (bytes, cached) = (
            request.to_string().len(),
            self.prompts.iter().rev().take(4).map(shared).max().unwrap_or(0),
        );
        self.bytes += bytes;
        self.cost += bytes as f64 - cached as f64 * 0.9;
        self.prompts.push(prompt);
    }
}

/// It loads a tool before it calls it, where it must. Requests with no tools are for summaries and the like.
fn reply(workload: &Workload, meter: &mut Meter, number: usize, request: &Value) -> Reply {
    meter.count(request);
    let wanted = if workload.tools > 1 {
        format!("t{}_read_text", meter.steps % 3)
    } else {
        "read_text".to_owned()
    };
    let is_last_turn =
        request["messages"].to_string().contains(&format!("Question {}:", workload.turns - 1));
    match (request.get("tools"), offered(request, &wanted)) {
        (None, _) => Reply::text(&"They discussed the orders, and one is still open. ".repeat(30)),
        _ if meter.steps == workload.steps && is_last_turn => Reply::text("done"),
        _ if meter.steps == workload.steps => Reply::text(
            &format!("As to point {number}, it depends on the plan and on the region. ").repeat(10),
        ),
        (_, None) => Reply::call_as(number, "load", &json!({"names": [wanted]}).to_string()),
        (_, Some(tool)) => {
            meter.steps += 1;
            Reply::call_as(
                number,
                tool,
                &json!({"path": format!("/data/{}", meter.steps)}).to_string(),
            )
        }
    }
}

fn measure(workload: &'static Workload, who: &str) -> Option<(usize, f64)> {
    let (site, meter) = (Site::new(HOST), Arc::<Mutex<Meter>>::default());
    let counted = Arc::clone(&meter);
    let model = MockModel::forgetful(move |number, request| {
        reply(workload, &mut counted.lock().unwrap(), number, request)
    });
    (1..=workload.steps)
        .for_each(|step| site.write(&format!("data/{step}"), (workload.file)(step)));
    if who == US {
        site.configure(&format!("{}[agents.default]\ntools = [\"*_read_text\"]", model.config()));
        for plugin in (0..workload.tools).map(|number| format!("t{number}")) {
            site.place(&plugin, &host_testkit::component("probe"), "needs.dirs.data = {}");
            site.configure(&format!("[grants.{plugin}]\ndirs.data.path = \"data\""));
        }
        site.host(["plugin", "trust", "--all", "--yes"]).exits(0);
    }
    let turns = (0..workload.turns).map(|turn| {
        format!("Question {turn}: {}", "what became of the order that I asked about? ".repeat(3))
    });
    let job = Job {
        url: model.url(),
        tool: "read_text".into(),
        more_tools: workload.tools - 1,
        turns: turns.collect(),
        sessions: 1,
        rounds: 1,
        patience: 600,
        postgres: None,
    };
    assert_eq!(job.run(&site, who)?[0].done, 1, "{who}");
    let meter = meter.lock().unwrap();
    Some((meter.bytes, meter.cost))
}

pub(crate) fn bytes_beside_the_peers() {
    for workload in &WORKLOADS {
        let (bytes, cost) = measure(workload, US).unwrap();
        println!("{}: {bytes} bytes, costing {cost:.0}", workload.name);
        for peer in ["plain loop", "Strands Harness"] {
            if let Some((their_bytes, their_cost)) = measure(workload, peer) {
                let ratios = (bytes as f64 / their_bytes as f64, cost / their_cost);
                println!(
                    "  {peer}: {their_bytes} bytes, costing {their_cost:.0}, ratios {:.2} and {:.2}",
                    ratios.0, ratios.1
                );
            }
        }
    }
}
