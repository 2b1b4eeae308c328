use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// The median time of each contender. They take turns, so that noise falls on all alike.
pub(crate) fn race(
    rounds: usize,
    contenders: &mut [&mut dyn FnMut() -> Duration],
) -> Vec<Duration> {
    let mut times = vec![Vec::new(); contenders.len()];
    for round in 0..=rounds {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            // The first round warms up.
            times.extend(Some(contender()).filter(|_| round > 0));
        }
    }
    times.into_iter().map(median).collect()
}

pub(crate) fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// The mean time of `count` runs in a row.
pub(crate) async fn each(count: u32, mut run: impl AsyncFnMut()) -> Duration {
    let started = Instant::now();
    for _ in 0..count {
        run().await;
    }
    started.elapsed() / count
}

/// The time that a command takes to succeed and print `expected`.
pub(crate) fn command(command: &mut Command, expected: &str) -> Duration {
    let started = Instant::now();
    let output = command.output().unwrap();
    let elapsed = started.elapsed();
    assert!(
        output.status.success() && String::from_utf8_lossy(&output.stdout).contains(expected),
        "{output:?}"
    );
    elapsed
}

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub(crate) time: Duration,
    /// The most that was resident.
    pub(crate) megabytes: f64,
}

impl std::fmt::Display for Cost {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (number, unit) = match self.time.as_secs_f64() {
            seconds @ 1.0.. => (seconds, "s"),
            seconds => (seconds * 1000.0, "ms"),
        };
        let decimals = usize::from(number < 10.0);
        write!(formatter, "{number:.decimals$} {unit}, {:.0} MB", self.megabytes)
    }
}

/// Of a command that must succeed. Its memory is as last seen before it ended.
pub(crate) fn cost_of(command: &mut Command) -> Cost {
    // Some programs, such as grep, do less when their output is discarded.
    let output = tempfile::tempfile().unwrap();
    let (started, mut megabytes) = (Instant::now(), 0.0);
    let mut child = command.stdout(output).stderr(Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        megabytes = high_water_megabytes(child.id()).unwrap_or(megabytes);
        std::thread::sleep(Duration::from_micros(200));
    }
    assert!(child.wait().unwrap().success(), "{command:?}");
    Cost { time: started.elapsed(), megabytes }
}

pub(crate) fn high_water_megabytes(process: u32) -> Option<f64> {
    status_megabytes(process, "VmHWM:")
}

pub(crate) fn status_megabytes(process: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kilobytes: f64 = status.split_once(field)?.1.split_whitespace().next()?.parse().ok()?;
    Some(kilobytes / 1000.0)
}

pub(crate) fn report(what: &str, ours: Duration, yardstick: &str, theirs: Duration) {
    println!(
        "{what}: {ours:.1?}, {yardstick} {theirs:.1?}, ratio {:.2}",
        ours.div_duration_f64(theirs)
    );
}

/// Of all of another process's threads.
pub(crate) fn cpu_of(process: u32) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    Duration::from_millis(user_and_system.map(|ticks| ticks.parse::<u64>().unwrap() * 10).sum())
}

/// Of all of this process's threads.
pub(crate) fn process_cpu() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().unwrap()
}
