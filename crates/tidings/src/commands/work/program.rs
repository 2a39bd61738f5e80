//! Runs the command once, for one delivery.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use tidings_client::{Failed, Handled, Leased, Span};
use tidings_core::limits::ERROR_BYTES_MAX;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;

use crate::admin_key;

/// `EX_DATAERR` of sysexits.h.
const REJECT: i32 = 65;
/// Leaves room for the exit status.
const TAIL_BYTES: usize = ERROR_BYTES_MAX - 100;
/// Something that the command left running may keep its standard error open for ever.
const LAST_OUTPUT_WAIT: Duration = Duration::from_millis(200);

pub struct Program {
    pub name: OsString,
    pub arguments: Vec<OsString>,
    pub timeout: Option<Span>,
}

/// Killed, with all that it started, if it is dropped before it has ended.
struct Running(Child);

impl Program {
    pub async fn run(self: Arc<Self>, delivery: Leased) -> Handled {
        let mut input = serde_json::to_vec(&delivery.message)?;
        input.push(b'\n');
        let mut running = self.start(&delivery).map_err(|error| {
            Failed::halt(format!("cannot start {}: {error}", self.name.display()))
        })?;
        let mut tail = Vec::new();
        let limit = self.timeout.map_or(Duration::MAX, Duration::from);
        let status = timeout(limit, running.finish(&input, &mut tail)).await.ok().transpose()?;
        let tail = String::from_utf8_lossy(&tail);
        let reason = |ending: String| match tail.trim() {
            "" => ending,
            tail => format!("{ending}: {tail}"),
        };
        match status {
            Some(status) if status.success() => Ok(()),
            Some(status) if status.code() == Some(REJECT) => {
                Err(Failed::reject(reason(status.to_string())))
            }
            Some(status) => Err(Failed::retry(reason(status.to_string()))),
            None => Err(Failed::retry(reason(format!(
                "timed out after {}",
                self.timeout.unwrap_or_default()
            )))),
        }
    }

    fn start(&self, delivery: &Leased) -> io::Result<Running> {
        let mut command = Command::new(&self.name);
        command
            .args(&self.arguments)
            .env("TIDINGS_MESSAGE_ID", &delivery.message.id)
            .env("TIDINGS_ATTEMPT", delivery.attempt.to_string())
            .env_remove(admin_key::VARIABLE)
            .env_remove("TIDINGS_TOKEN_SECRET")
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        // Ctrl-C goes to the terminal's whole group, and must not cut the command short.
        #[cfg(unix)]
        command.process_group(0);
        command.spawn().map(Running)
    }
}

impl Running {
    async fn finish(&mut self, input: &[u8], tail: &mut Vec<u8>) -> io::Result<ExitStatus> {
        let (stdin, stderr) = (self.0.stdin.take(), self.0.stderr.take());
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A command need not read its input.
                let _ = stdin.write_all(input).await;
            }
        };
        let mut pipes = std::pin::pin!(async { tokio::join!(feed, pass_on(stderr, tail)) });
        tokio::select! {
            status = self.0.wait() => {
                let _ = timeout(LAST_OUTPUT_WAIT, pipes).await;
                status
            }
            _ = &mut pipes => self.0.wait().await,
        }
    }
}

#[cfg(unix)]
impl Drop for Running {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process_group};

        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Copies the command's standard error to ours, and keeps the end of it.
async fn pass_on(stderr: Option<ChildStderr>, tail: &mut Vec<u8>) {
    let Some(mut stderr) = stderr else { return };
    let mut buffer = [0; 4_096];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        let _ = io::stderr().write_all(&buffer[..count]);
        tail.extend_from_slice(&buffer[..count]);
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
    }
}
