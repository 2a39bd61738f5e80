//! `tidings work`: a worker around any command.

mod program;

use std::ffi::OsString;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use clap::Args;
use tidings_client::{Span, Worker};
use tokio::sync::oneshot;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::program::Program;
use super::output::note;
use super::queue::queue_name;
use super::serve::stop_signal;
use super::{Run, Session};

#[derive(Args)]
pub struct Work {
    /// Such as chat, for messages sent to queue:chat
    #[arg(value_parser = queue_name)]
    queue: String,
    /// Only messages of this type. Repeat it for several
    #[arg(long = "type", value_name = "TYPE")]
    types: Vec<String>,
    /// How many commands run at once
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    concurrency: usize,
    /// Kill a command that takes longer, and count a failed attempt [default: no limit]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// How long its deliveries stay taken if this worker dies
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    lease: Span,
    /// Gets the message as JSON on standard input. Exit status 0 acks, 65 rejects, any other retries
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Run for Work {
    async fn run(self, session: &Session) -> Result<()> {
        let Self { queue, mut types, concurrency, timeout, lease, mut command } = self;
        ensure!(timeout != Some(Span::ZERO), "--timeout: leave it out for no limit");
        let signal = stop_signal()?;
        log_warnings();
        types.sort();
        types.dedup();
        let types: Vec<&str> = types.iter().map(String::as_str).collect();
        let name = command.remove(0);
        let program = Arc::new(Program { name, arguments: command, timeout });
        let worker = Worker::new(session.client.clone(), queue).lease(lease).handle_types(
            &types,
            concurrency,
            move |delivery| program.clone().run(delivery),
        );

        let (stop, stopped) = oneshot::channel();
        let second_signal = async {
            signal.await;
            let again = stop_signal()?;
            let _ = stop.send(());
            note("stopping once the running commands end; signal again to kill them");
            again.await;
            bail!("killed the running commands; their messages come again when the lease runs out")
        };
        tokio::select! {
            outcome = worker.run_until(stopped) => Ok(outcome?),
            outcome = second_signal => outcome,
        }
    }
}

fn log_warnings() {
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(log.with_target(false).with_ansi(false))
        .with(Targets::new().with_target("tidings", Level::WARN))
        .init();
}
