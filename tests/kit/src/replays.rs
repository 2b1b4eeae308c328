//! Every session that a test records must replay the same. It is replayed before its set-up next changes,
//! and else when the test ends.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use crate::{Output, Running, Site, target_dir};

#[derive(Default)]
pub(crate) struct Replays {
    /// The `--config` of each command that may have recorded a session since the last replay.
    due: HashSet<Option<String>>,
    is_served: bool,
    done: HashSet<String>,
}

impl Site {
    /// Notes a command line that is about to run.
    pub(crate) fn foresee(&self, words: &[&str]) {
        if words.iter().any(|word| ["plugin", "bundle"].contains(word)) {
            self.replay_all();
        }
        if words
            .iter()
            .any(|word| ["run", "serve", "resume", "approve", "deny", "answer"].contains(word))
        {
            let config = words
                .iter()
                .position(|word| *word == "--config")
                .map(|index| words[index + 1].to_owned());
            let mut replays = self.replays.lock().unwrap();
            replays.due.insert(config);
            replays.is_served |= words.contains(&"serve");
        }
    }

    /// For a session that the test has not recorded itself.
    pub fn forgo_replay(&self, session: &str) {
        self.replays.lock().unwrap().done.insert(session.to_owned());
    }

    pub(crate) fn replay_all(&self) {
        // A benchmark has its own work to time.
        if !cfg!(debug_assertions) || std::thread::panicking() {
            return;
        }
        let mut replays = self.replays.lock().unwrap();
        for config in
            if replays.is_served { replays.due.clone() } else { std::mem::take(&mut replays.due) }
        {
            let host = |arguments: &[&str]| -> Output {
                let mut command = self.program(&self.binary);
                Running::start(
                    command.args(config.iter().flat_map(|file| ["--config", file])).args(arguments),
                )
                .finish()
            };
            let listed = host(&["sessions", "--json", "--limit", "100000"]);
            // The test has broken the config or the store.
            let listed = if listed.code == Some(0) { listed.json() } else { continue };
            let mut by_release = BTreeMap::<_, Vec<_>>::new();
            for session in listed
                .as_array()
                .unwrap()
                .iter()
                .filter(|session| !session["subject"].as_str().unwrap().starts_with("call "))
            {
                let id = session["session"].as_str().unwrap();
                by_release
                    .entry(session["release"].as_str().unwrap_or("draft"))
                    .or_default()
                    .extend(replays.done.insert(id.to_owned()).then_some(id));
            }
            for (release, ids) in by_release.into_iter().filter(|(_, ids)| !ids.is_empty()) {
                host(&[&["replay", "--release", release], &ids[..]].concat()).exits(0);
                let mut tally = std::fs::File::options()
                    .append(true)
                    .create(true)
                    .open(target_dir().join("replayed-sessions"))
                    .unwrap();
                tally.write_all(format!("{}\n", ids.len()).as_bytes()).unwrap();
            }
        }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.replay_all();
    }
}
