//! `cargo bench --bench speed -- [NAME…]`: each figure as a ratio to a yardstick from the same run.
#![expect(clippy::unwrap_used, reason = "a failure here is a failed benchmark")]

mod cluster;
mod commands;
mod contender;
mod economy;
mod evals;
mod graphs;
mod http;
mod mcp;
mod measure;
mod retrieval;
mod sandbox;
mod scale;
mod serve;
mod sessions;

const HOST: &str = env!("CARGO_BIN_EXE_host");

const BENCHMARKS: &[(&str, fn())] = &[
    ("sandbox", sandbox::call_beside_bare_wasmtime),
    ("start", commands::start_up),
    ("search", commands::search_beside_grep),
    ("doctor", commands::doctor),
    ("mcp", mcp::calls_beside_a_peer),
    ("strain", mcp::under_strain),
    ("guests", sandbox::other_languages_beside_bare_wasmtime),
    ("http", http::request_beside_a_native_one),
    ("steps", sessions::steps_beside_the_peers),
    ("journal", sessions::journal),
    ("transitions", graphs::transitions_beside_langgraph),
    ("maps", graphs::large_maps),
    ("economy", economy::bytes_beside_the_peers),
    ("retrieval", retrieval::search),
    ("serve", serve::sessions_beside_the_peers),
    ("evals", evals::many_cases),
    ("postgres", cluster::steps_beside_langgraph),
    ("takeover", cluster::takeover),
    ("scale", scale::table),
    ("soak", sessions::soak),
    ("faults", sessions::faults_beside_the_peers),
];

fn main() {
    match &std::env::args().collect::<Vec<_>>()[..] {
        [_, part, job] if part == "--job" => return contender::do_job(job),
        [_, part, file] if part == "--graph" => return graphs::run_often(file),
        [_, part, tool] if part == "--call" => return scale::call_from_the_library(tool),
        _ => {}
    }
    let wanted: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, benchmark) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("== {name}");
            benchmark();
        }
    }
}
