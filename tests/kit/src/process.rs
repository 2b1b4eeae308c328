//! The host as a child process: finished, running, or at a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use serde_json::Value;

use crate::eventually;

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that either stream holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text().contains(text), "{text:?} is not in:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.text().contains(text), "{text:?} is in:\n{}", self.text());
        self
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in:\n{}", self.text()))
    }
}

/// A stream that is read as it comes.
struct Tap {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Tap {
    fn new(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = Arc::clone(&bytes);
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = stream.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { bytes, reader: Some(reader) }
    }

    fn so_far(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    fn all(&mut self) -> String {
        self.reader.take().unwrap().join().unwrap();
        self.so_far()
    }
}

/// Is killed when dropped, so that a failed test leaves nothing running.
pub struct Running {
    pub child: Child,
    stdout: Tap,
    stderr: Tap,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self {
            stdout: Tap::new(child.stdout.take().unwrap()),
            stderr: Tap::new(child.stderr.take().unwrap()),
            child,
        }
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        eventually(text, || {
            let has_ended = self.child.try_wait().unwrap().is_some()
                && self.stdout.reader.as_ref().unwrap().is_finished();
            let seen = self.stdout.so_far() + &self.stderr.so_far();
            assert!(seen.contains(text) || !has_ended, "it ended without {text:?}:\n{seen}");
            seen.contains(text)
        });
    }

    pub fn interrupt(self) -> Output {
        self.signal(Signal::INT)
    }

    pub fn terminate(self) -> Output {
        self.signal(Signal::TERM)
    }

    pub fn freeze(&self) {
        kill_process(Pid::from_child(&self.child), Signal::STOP).unwrap();
    }

    pub fn thaw(&self) {
        kill_process(Pid::from_child(&self.child), Signal::CONT).unwrap();
    }

    fn signal(self, signal: Signal) -> Output {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.finish()
    }

    /// The lines of its JSON log that have this message.
    pub fn log(&self, message: &str) -> Vec<Value> {
        let log = self.stderr.so_far();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line["message"] == message).collect()
    }

    /// `kill -9`.
    pub fn kill(mut self) -> Output {
        self.child.kill().unwrap();
        self.finish()
    }

    pub fn finish(mut self) -> Output {
        Output {
            code: self.child.wait().unwrap().code(),
            stdout: self.stdout.all(),
            stderr: self.stderr.all(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// The host with a pseudo-terminal for all three streams.
pub struct Terminal {
    running: Running,
    keyboard: File,
}

impl Terminal {
    /// `command` must make the terminal its controlling one, as `setsid --ctty` does.
    pub(crate) fn start(mut command: Command) -> Self {
        let master =
            pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::unlockpt(&master).unwrap();
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let slave = File::from(pty::ioctl_tiocgptpeer(&master, flags).unwrap());
        let child = command
            .stdin(slave.try_clone().unwrap())
            .stdout(slave.try_clone().unwrap())
            .stderr(slave)
            .spawn()
            .unwrap();
        let keyboard = File::from(master);
        let running = Running {
            child,
            stdout: Tap::new(keyboard.try_clone().unwrap()),
            stderr: Tap::new(std::io::empty()),
        };
        Self { running, keyboard }
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        self.running.wait_for(text);
    }

    /// Types `keys` once `prompt` has appeared.
    #[track_caller]
    pub fn answer(&mut self, prompt: &str, keys: &str) {
        self.wait_for(prompt);
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for `prompt` to appear for the `count`th time.
    pub fn wait_for_prompt(&self, prompt: &str, count: usize) {
        eventually(prompt, || self.running.stdout.so_far().matches(prompt).count() >= count);
    }

    pub fn terminate(self) -> Output {
        self.running.terminate()
    }

    pub fn finish(self) -> Output {
        self.running.finish()
    }
}
