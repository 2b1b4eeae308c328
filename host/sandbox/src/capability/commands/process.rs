//! Runs a command with no shell, a clean environment and a process group of its own.

use std::io;

use super::Command;
use crate::bindings::imports::commands::Output;

#[cfg(not(unix))]
pub(super) async fn run(_: &Command, _: &[String]) -> io::Result<Output> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(unix)]
pub(super) async fn run(command: &Command, arguments: &[String]) -> io::Result<Output> {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Stdio;
    use std::time::Duration;

    use rustix::process::{Pid, Signal, kill_process_group};
    use tokio::net::unix::pipe::Receiver;

    /// How long a process that has left the group may hold the pipe open.
    const LINGER: Duration = Duration::from_millis(200);

    /// Ends the whole group, also when the call is dropped at its deadline.
    struct Group(Option<Pid>);

    impl Drop for Group {
        fn drop(&mut self) {
            // The only error is that they have all ended already.
            self.0.map(|group| kill_process_group(group, Signal::KILL));
        }
    }

    // One pipe for both streams keeps their lines in order.
    let (reader, writer) = io::pipe()?;
    let mut child = tokio::process::Command::new(&command.program)
        .args(arguments)
        .current_dir(&command.cwd)
        .env_clear()
        .envs(&command.env)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .kill_on_drop(true)
        .spawn()?;
    let group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let (mut reader, mut kept) = (Receiver::from_owned_fd(reader.into())?, Kept::default());
    let status = tokio::select! {
        status = child.wait() => status?,
        read = kept.read_all(&mut reader) => read.and(child.wait().await)?,
    };
    drop(group);
    tokio::time::timeout(LINGER, kept.read_all(&mut reader)).await.unwrap_or(Ok(()))?;
    let status = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(-1);
    Ok(Output { status, output: kept.text() })
}

/// The two ends of an output of any length.
#[derive(Default)]
struct Kept {
    head: Vec<u8>,
    tail: std::collections::VecDeque<u8>,
    dropped: usize,
}

impl Kept {
    const END_BYTES: usize = 2 << 20;

    async fn read_all(
        &mut self,
        reader: &mut (impl tokio::io::AsyncReadExt + Unpin),
    ) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = reader.read(&mut buffer).await? {
            let (head, tail) =
                buffer[..length].split_at(length.min(Self::END_BYTES - self.head.len()));
            self.head.extend(head);
            self.tail.extend(tail);
            self.dropped +=
                self.tail.drain(..self.tail.len().saturating_sub(Self::END_BYTES)).len();
        }
        Ok(())
    }

    fn text(mut self) -> String {
        if self.dropped > 0 {
            self.head.extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
