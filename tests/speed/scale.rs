//! Each feature at a usual size and at ten times that, as rows of the table in `docs/performance.md`.

use std::process::{Command, Stdio};
use std::time::Instant;

use agent_host::Watch;
use agent_host::core::Json;
use futures::StreamExt;
use host_testkit::{Client, McpClient, Served, Site, runtime};
use serde_json::{Value, json};

use crate::HOST;
use crate::contender::{child, harness};
use crate::measure::{Cost, cost_of, high_water_megabytes};

/// What is measured, and through which interface.
type Rows = Vec<(String, Cost)>;

/// What grows, its usual size, and what measures it at a size.
type Job = (&'static str, usize, fn(usize) -> Rows);

const JOBS: &[Job] = &[
    ("plugins", 100, plugins),
    ("sessions in the store", 10_000, sessions),
    ("steps in a session", 1000, steps),
    ("MB of log", 200, log),
    ("files in a tree", 10_000, tree),
    ("MB in a result", 1, result),
    ("nodes in a graph", 100, graph),
    ("cases in an eval", 1000, cases),
];

pub(crate) fn table() {
    let only = std::env::var("ONLY").unwrap_or_default();
    for (what, size, job) in JOBS.iter().filter(|(what, ..)| what.contains(&only)) {
        println!("| **{size} and {} {what}** | | | |", size * 10);
        for ((name, usual), (_, large)) in job(*size).into_iter().zip(job(size * 10)) {
            let growth = large.time.div_duration_f64(usual.time);
            println!("| {name} | {usual} | {large} | {growth:.1} |");
        }
    }
}

/// Of three runs, after one that fills caches.
fn typical(mut run: impl FnMut() -> Cost) -> Cost {
    let mut costs: Vec<_> = (0..4).map(|_| run()).skip(1).collect();
    costs.sort_by_key(|cost| cost.time);
    costs[1]
}

fn program(name: &str, command: &mut Command) -> (String, Cost) {
    (name.to_owned(), typical(|| cost_of(command)))
}

fn command(site: &Site, line: &str) -> (String, Cost) {
    program(&format!("`{line}`"), &mut site.command(line.split(' ')))
}

/// The memory is the server's, with all that it has done before.
fn request(name: &str, server: u32, mut send: impl FnMut()) -> (String, Cost) {
    let cost = typical(|| {
        let started = Instant::now();
        send();
        Cost { time: started.elapsed(), megabytes: high_water_megabytes(server).unwrap() }
    });
    (name.to_owned(), cost)
}

fn serving(site: &Site, user: &str) -> (Served, Client, u32) {
    let served = Served::start(site);
    let (client, id) =
        (served.client(&site.token(&format!("{user} --role admin"))), served.running.child.id());
    (served, client, id)
}

/// One call through each interface. The command line and the library count the start of their process.
fn everywhere(site: &Site, tool: &str, arguments: &Value, expected: &str) -> Rows {
    let (text, name) = (arguments.to_string(), |interface| format!("`{tool}`, {interface}"));
    site.write("data/.arguments", &text);
    let from_file = |mut command: Command| {
        typical(|| {
            cost_of(command.stdin(std::fs::File::open(site.path("data/.arguments")).unwrap()))
        })
    };
    let mut library = child(site, "--call");
    library.arg(tool);
    let mut mcp = McpClient::start(site.command(["mcp"]).stderr(Stdio::null()));
    let (_served, client, server) = serving(site, tool);
    let path = format!("/v1/tools/{tool}");
    vec![
        (name("command line"), from_file(site.command(["call", tool, "-"]))),
        (name("library"), from_file(library)),
        request(&name("MCP"), mcp.child.id(), || {
            assert!(mcp.call(tool, arguments.clone()).contains(expected));
        }),
        request(&name("HTTP"), server, || {
            drop(client.post(&path, arguments.clone()).says(expected))
        }),
    ]
}

/// The library's side of [`everywhere`].
pub(crate) fn call_from_the_library(tool: &str) {
    let arguments = Json::from_text(std::io::read_to_string(std::io::stdin()).unwrap()).unwrap();
    let (harness, tool) = (harness(), tool.parse().unwrap());
    let report = runtime().block_on(harness.call(&tool, &arguments, None, Watch::default()));
    assert!(matches!(report.unwrap().outcome, agent_host::core::Outcome::Value(_)));
}

fn reading_site() -> Site {
    let site = Site::new(HOST);
    site.configure("[grants.files]\ndirs.workspace.path = \"data\"");
    site
}

fn plugins(count: usize) -> Rows {
    let site = crate::commands::site_with_plugins(count);
    let mut rows = vec![command(&site, "doctor"), command(&site, "tools")];
    rows.extend(everywhere(&site, "echo7_echo", &json!({"text": "hello"}), "hello"));
    rows
}

fn sessions(count: usize) -> Rows {
    let site = Site::new(HOST);
    site.write("g.toml", "start = \"a\"\nnodes.a.answer = \"got ${input}\"");
    site.configure("graphs.g.file = \"g.toml\"");
    let (_served, client, server) = serving(&site, "ann");
    let (http, started) = (reqwest::Client::builder().no_proxy().build().unwrap(), Instant::now());
    let session =
        |number: usize| json!({"agent": "g", "input": format!("n{number}"), "wait": true});
    runtime().block_on(futures::stream::iter(0..count).for_each_concurrent(100, async |number| {
        client.send(&http, "POST", "/v1/sessions", &session(number)).await.unwrap().is(200);
    }));
    let filling =
        Cost { time: started.elapsed(), megabytes: high_water_megabytes(server).unwrap() };
    vec![
        ("Running them all, HTTP".to_owned(), filling),
        request("One more, HTTP", server, || drop(client.post("/v1/sessions", session(0)).is(200))),
        request("The list, HTTP", server, || drop(client.get("/v1/sessions").is(200))),
        request("The approvals, HTTP", server, || drop(client.get("/v1/approvals").is(200))),
        command(&site, "run --graph g more"),
        command(&site, "sessions --status failed"),
        command(&site, "stats"),
        command(&site, "audit --text n7777"),
    ]
}

fn steps(count: usize) -> Rows {
    let (site, _model) = crate::sessions::echoing(Site::new(HOST));
    let run = cost_of(&mut site.command(["run", "--session", "long", &format!("left {count}")]));
    let (_served, client, server) = serving(&site, "ann");
    vec![
        ("`run`, with a mock model's time".to_owned(), run),
        command(&site, "trace long"),
        ("`replay long`".to_owned(), cost_of(&mut site.command(["replay", "long"]))),
        request("Its events, HTTP", server, || {
            assert!(client.get("/v1/sessions/long/events").text.lines().count() > count)
        }),
        command(&site, "run --session long more"),
    ]
}

fn log(megabytes: usize) -> Rows {
    let site = reading_site();
    crate::commands::write_log(&site, megabytes);
    let mut rows =
        everywhere(&site, "files_search", &json!({"pattern": "FATAL", "path": "big.log"}), "FATAL");
    rows.push(program("GNU grep", site.program("grep").args(["-n", "FATAL", "data/big.log"])));
    let last_lines = ["call", "files_read", r#"{"path": "big.log", "start_line": -20}"#];
    rows.push(program("`files_read` of its end, command line", &mut site.command(last_lines)));
    rows
}

fn tree(files: usize) -> Rows {
    let site = reading_site();
    for number in 0..files {
        let text = format!("fn item_{number}() {{}}\n").repeat(50);
        site.write(&format!("data/tree/{}/{}/{number}.rs", number % 20, number % 1000), text);
    }
    site.write("data/tree/z/last.rs", "needle");
    let mut rows =
        everywhere(&site, "files_search", &json!({"pattern": "needle", "path": "tree"}), "last.rs");
    rows.push(program("GNU grep", site.program("grep").args(["-rn", "needle", "data/tree"])));
    let list = ["call", "files_list", r#"{"path": "tree", "depth": 3}"#];
    rows.push(program("`files_list`, command line", &mut site.command(list)));
    rows
}

fn result(megabytes: usize) -> Rows {
    let site = Site::new(HOST);
    site.install("echo", "");
    site.configure("serve.max_body = \"16 MiB\"");
    let text = "a \"quoted\" word, 和中文\n".repeat(megabytes * 1_000_000 / 27);
    everywhere(&site, "echo_echo", &json!({"text": text}), "和中文")
}

fn graph(nodes: usize) -> Rows {
    let site = Site::new(HOST);
    let node = |at: usize| {
        let (before, next) = (at - 1, at + 1);
        format!(
            "nodes.n{at} = {{ set.f{at} = \"f{before} + 1\", edges = [{{ when = \"f{at} < 0\", answer = \"early\" }}], next = \"n{next}\" }}\n"
        )
    };
    let chain: String = (1..nodes).map(node).collect();
    site.write(
        "g.toml",
        format!("start = \"n1\"\nstate.f0 = 0\n{chain}nodes.n{nodes}.answer = \"end\""),
    );
    site.configure("graphs.g.file = \"g.toml\"");
    let (_served, client, server) = serving(&site, "ann");
    let run = json!({"agent": "g", "input": "go", "wait": true});
    vec![
        command(&site, "graph check g.toml"),
        command(&site, "graph show g.toml"),
        command(&site, "run --graph g.toml"),
        request("A run, HTTP", server, || {
            drop(client.post("/v1/sessions", run.clone()).says("end"))
        }),
    ]
}

fn cases(count: usize) -> Rows {
    let site = Site::new(HOST);
    site.write("g.toml", "start = \"a\"\nnodes.a.answer = \"got ${input}\"");
    site.write(
        "rows.csv",
        (0..count).fold("word\n".to_owned(), |rows, at| rows + &format!("w{at}\n")),
    );
    site.write(
        "cases.toml",
        "graph = \"g.toml\"\n[[variants]]\ntable = \"rows.csv\"\nname = \"{{word}}\"\ninput = \"{{word}}\"\nexpect.contains = [\"{{word}}\"]",
    );
    vec![command(&site, "eval cases.toml --html report.html")]
}
