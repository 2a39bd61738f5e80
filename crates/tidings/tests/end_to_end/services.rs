//! The real servers that `scripts/test-services` runs.

use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/test-services");
const INSTANCE: &str = "TIDINGS_TEST_SERVICES";

/// A variable of the servers that all tests share, such as `TIDINGS_TEST_AMQP`.
pub fn setting(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run this test with scripts/test-services"))
}

/// A name for a database, a queue or a mailbox that no other test or run uses.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}_{:012x}", fastrand::u64(..1 << 48))
}

/// Servers for one test alone, which it may kill or starve. They stop when this is dropped.
pub struct Private {
    settings: HashMap<String, String>,
    /// Runs `down` when its input closes, which it does even if the tests are killed.
    janitor: Child,
}

impl Private {
    /// Returns once the servers are ready.
    pub fn start(names: &[&str]) -> Self {
        let exports = output(Command::new(SCRIPT).arg("up").args(names));
        let words = shlex::split(&exports).unwrap();
        let settings: HashMap<_, _> = words
            .iter()
            .filter_map(|word| word.split_once('='))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        let janitor = Command::new("sh")
            .args(["-c", r#"read -r _; exec "$0" down"#, SCRIPT])
            .env(INSTANCE, &settings[INSTANCE])
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        Self { settings, janitor }
    }

    pub fn setting(&self, name: &str) -> String {
        self.settings.get(name).unwrap_or_else(|| panic!("these servers set no {name}")).clone()
    }

    /// Sends SIGKILL, and returns once the server is gone.
    pub fn kill(&self, name: &str) {
        output(self.script("kill").arg(name));
    }

    /// Sends SIGKILL to the primary of `mongodb-set`.
    #[cfg(feature = "mongodb")]
    pub fn kill_primary(&self) {
        output(&mut self.script("kill-primary"));
    }

    /// Returns once the server is ready, on the same ports and with the same data.
    pub fn start_again(&self, name: &str) {
        output(self.script("start").arg(name));
    }

    /// Returns what it printed.
    pub fn rabbitmqctl(&self, arguments: &[&str]) -> String {
        output(self.script("rabbitmqctl").args(arguments))
    }

    fn script(&self, subcommand: &str) -> Command {
        let mut command = Command::new(SCRIPT);
        command.arg(subcommand).env(INSTANCE, &self.settings[INSTANCE]);
        command
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.janitor.wait();
    }
}

pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
