//! `host mcp` over standard input and output.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use host_testkit::{McpClient, Site};
use serde_json::json;

use crate::HOST;
use crate::measure::{high_water_megabytes, median, race, report, status_megabytes};

/// Another server with a tool `echo`, as a command line, such as `act run --mcp echo.wasm`.
const PEER: &str = "PEER_MCP";

pub(crate) fn calls_beside_a_peer() {
    let site = Site::new(HOST);
    site.install("echo", "");
    let Ok(peer) = std::env::var(PEER) else {
        return println!("set {PEER} to a server to compare with");
    };
    // How much of a program is mapped depends on how it came into the page cache, so both are read anew.
    for program in [HOST, peer.split(' ').next().unwrap()] {
        let file = std::fs::File::open(program).unwrap();
        file.sync_all().unwrap();
        rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    }
    let start = |mut command: Command| McpClient::start(command.stderr(Stdio::null()));
    let ours = || start(site.command(["mcp"]));
    let theirs = || {
        let mut words = peer.split(' ');
        let mut command = site.program(words.next().unwrap());
        command.args(words);
        start(command)
    };
    let first_answer = |start: &dyn Fn() -> McpClient, tool| {
        let (started, mut client) = (Instant::now(), start());
        assert!(client.call(tool, json!({"text": "hello"})).contains("hello"));
        started.elapsed()
    };
    let times = race(
        21,
        &mut [&mut || first_answer(&ours, "echo_echo"), &mut || first_answer(&theirs, "echo")],
    );
    report("start to first answer", times[0], "peer", times[1]);

    let (mut ours, mut theirs) = (ours(), theirs());
    for (size, calls) in [(5, 3000), (100_000, 300)] {
        let times = race(
            7,
            &mut [&mut || cpu_per_call(&mut ours, "echo_echo", size, calls), &mut || {
                cpu_per_call(&mut theirs, "echo", size, calls)
            }],
        );
        report(&format!("server CPU for an echo of {size} bytes"), times[0], "peer", times[1]);
    }
    let processes = [&ours, &theirs].map(|client| client.child.id());
    let [ours, theirs] = processes.map(|process| high_water_megabytes(process).unwrap());
    println!("peak memory: {ours:.1} MB, peer {theirs:.1} MB");
    let [ours, theirs] = processes.map(|process| status_megabytes(process, "RssAnon:").unwrap());
    println!("memory that no other process shares: {ours:.1} MB, peer {theirs:.1} MB");
}

fn cpu_per_call(client: &mut McpClient, tool: &str, size: usize, calls: u32) -> Duration {
    let (before, text) = (cpu(client), "x".repeat(size));
    (0..calls).for_each(|_| assert!(client.call(tool, json!({"text": text})).len() >= size));
    (cpu(client) - before) / calls
}

/// Of all of the server's threads.
fn cpu(client: &McpClient) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{}/task", client.child.id())).unwrap();
    let of_thread = |thread: std::fs::DirEntry| {
        std::fs::read_to_string(thread.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<u64>()
            .ok()
    };
    Duration::from_nanos(threads.flatten().filter_map(of_thread).sum())
}

pub(crate) fn under_strain() {
    let site = Site::new(HOST);
    site.install("probe", "");
    let mut client = McpClient::start(&mut site.command(["mcp"]));
    let spinning = [(); 2].map(|()| client.begin_call("probe_misbehave", json!({"how": "spin"})));
    let timed = |_| {
        let started = Instant::now();
        assert_eq!(client.call("probe_count", json!({})), "1");
        started.elapsed()
    };
    let times: Vec<_> = (0..2000).map(timed).collect();
    println!(
        "a call while two spin: median {:.1?}, slowest {:.1?}",
        median(times.clone()),
        times.iter().max().unwrap()
    );
    for id in spinning {
        client.send_line(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}).to_string());
    }

    let mut memory = Vec::new();
    for reload in 0..=300 {
        let before: Vec<_> = (0..20).map(|_| client.begin_call("probe_count", json!({}))).collect();
        site.install("probe", &format!("tools.count.description = \"Edition {reload}.\""));
        let after: Vec<_> = (0..20).map(|_| client.begin_call("probe_count", json!({}))).collect();
        [before, after]
            .concat()
            .into_iter()
            .for_each(|id| assert_eq!(client.finish(id)["content"][0]["text"], "1"));
        assert!(
            client
                .request("tools/list", json!({}))
                .to_string()
                .contains(&format!("Edition {reload}."))
        );
        client.others.clear();
        memory.extend(
            (reload % 100 == 0).then(|| status_megabytes(client.child.id(), "VmRSS:").unwrap()),
        );
    }
    println!("no call failed in 300 reloads under load; MB resident at each hundred: {memory:.1?}");
}
