//! The command line.

mod bench;
mod serve;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use tidings_client::Client;

use crate::admin_key;
use crate::config::{Config, ConfigArgs};

/// Hand over a message once, and Tidings delivers it.
#[derive(Parser)]
#[command(name = "tidings", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    config: ConfigArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(serve::Serve),
    /// Measure how many queue messages a second a server takes from send to ack
    Bench(WithServer<bench::Bench>),
}

/// A command that talks to a running server.
#[derive(Args)]
struct WithServer<T: Args> {
    #[command(flatten)]
    command: T,
    /// The server [default: where `tidings serve` would listen]
    #[arg(
        long,
        env = "TIDINGS_URL",
        value_name = "URL",
        global = true,
        help_heading = "Connection"
    )]
    server: Option<String>,
    /// Print JSON in place of tables
    #[arg(long, global = true)]
    json: bool,
}

/// What a command needs to talk to a server.
struct Session {
    client: Client,
    json: bool,
}

trait Run {
    async fn run(self, session: &Session) -> Result<()>;
}

impl Cli {
    pub fn run(self) -> Result<()> {
        let config = self.config.load()?;
        match self.command {
            Command::Serve(serve) => serve.run(config),
            Command::Bench(command) => command.run(&config),
        }
    }
}

impl<T: Args + Run> WithServer<T> {
    fn run(self, config: &Config) -> Result<()> {
        let url = self.server.unwrap_or_else(|| config.local_url());
        let client = Client::new(&url, &admin_key::find(&config.store)?)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(self.command.run(&Session { client, json: self.json }))
    }
}
