//! `cargo bench --bench speed -- [NAME…]`: each figure as a ratio to a yardstick from the same run.
#![expect(clippy::unwrap_used, reason = "a failure here is a failed benchmark")]

mod commands;
mod contender;
mod http;
mod mcp;
mod measure;
mod sandbox;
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
    ("soak", sessions::soak),
    ("faults", sessions::faults_beside_the_peers),
];

fn main() {
    if let [_, part, argument] = &std::env::args().collect::<Vec<_>>()[..]
        && part == "--job"
    {
        return contender::do_job(argument);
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
