//! The binary, as a user runs it.

use std::fs::File;
use std::io::{BufWriter, Write};

use host_testkit::{Site, component};

use crate::HOST;
use crate::measure::{command, cost_of, race, report};

/// A site with this many plugins, no two of them the same component.
pub(crate) fn site_with_plugins(count: usize) -> Site {
    let (site, echo) = (Site::new(HOST), component("echo"));
    for number in 0..count {
        let custom_section = [&[0, 5, 4], format!("{number:04}").as_bytes()].concat();
        site.place(&format!("echo{number}"), &[echo.clone(), custom_section].concat(), "");
    }
    site.host(["plugin", "trust", "--all", "--yes"]).exits(0);
    site
}

pub(crate) fn start_up() {
    let site = site_with_plugins(20);
    site.write("data/a", "hello");
    let calls = [
        vec!["call", "echo7_echo", r#"{"text": "hello"}"#],
        vec!["call", "files_read", r#"{"path": "a"}"#, "--dir", "data"],
    ];
    for call in calls {
        let times = race(
            100,
            &mut [&mut || command(&mut site.command(call.clone()), "hello"), &mut || {
                command(&mut site.program("true"), "")
            }],
        );
        println!(
            "host call {}, 20 plugins: {:.1?} more than an empty process ({:.1?})",
            call[1],
            times[0] - times[1],
            times[1]
        );
    }
}

pub(crate) fn doctor() {
    let site = site_with_plugins(100);
    let times = race(9, &mut [&mut || command(&mut site.command(["doctor"]), "No faults.")]);
    println!("host doctor, 100 plugins: {:.1?}", times[0]);
}

/// `data/big.log`, whose last line alone is `FATAL`.
pub(crate) fn write_log(site: &Site, megabytes: usize) {
    let mut log = BufWriter::new(File::create(site.path("data/big.log")).unwrap());
    let mut written = 0;
    for number in (0u64..).map(|number| number.wrapping_mul(2_654_435_761) % 1_000_003) {
        let (level, minute) = (["INFO", "INFO", "DEBUG", "WARN"][number as usize % 4], number % 60);
        let line = format!(
            "2027-01-02T09:{minute:02}:07Z {level} api request={number:x} path=/v1/items/{number} status=200\n"
        );
        log.write_all(line.as_bytes()).unwrap();
        written += line.len();
        if written >= megabytes * 1_000_000 {
            break;
        }
    }
    log.write_all(b"2027-01-02T10:00:00Z FATAL out of memory status=503\n").unwrap();
    log.into_inner().unwrap().sync_all().unwrap();
}

pub(crate) fn search_beside_grep() {
    let site = Site::new(HOST);
    write_log(&site, 200);

    for pattern in ["FATAL", "out of memory", "status=5[0-9]+", "FATAL|PANIC", "(?i)fatal|error"] {
        let arguments = serde_json::json!({"pattern": pattern}).to_string();
        let host = || site.command(["call", "files_search", &arguments, "--dir", "data"]);
        let (flags, expression) =
            pattern.strip_prefix("(?i)").map_or(("-nE", pattern), |rest| ("-niE", rest));
        let mut grep =
            || command(site.program("grep").args([flags, expression, "data/big.log"]), "FATAL");
        let times = race(9, &mut [&mut || command(&mut host(), "FATAL"), &mut grep]);
        report(
            &format!(
                "files_search {pattern:?} over 200 MB in {:.0} MB",
                cost_of(&mut host()).megabytes
            ),
            times[0],
            "GNU grep",
            times[1],
        );
    }
}
