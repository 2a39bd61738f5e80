//! The command line.

mod backup;
mod batches;
mod bench;
mod check;
mod correct;
mod demo;
mod destinations;
mod failure;
mod filter;
mod inbox;
mod keys;
mod list;
mod log;
mod message_file;
mod outbox;
mod output;
mod preview;
mod queue;
mod send;
mod serve;
mod services;
mod status;
mod suppressions;
mod sweep;
mod transfer;
mod trouble;
mod work;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};
use serde::Serialize;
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
    /// Try Tidings out: a page with the bell, the console, live traffic and caught mail
    Demo,
    /// Check the configuration and the templates, and try each connection
    Check(check::Check),
    /// Send a message, a file of them, or one for each row of a list
    Send(Box<WithServer<send::Send>>),
    /// Show a message, its deliveries and each attempt
    Status(WithServer<status::ShowStatus>),
    /// Cancel what is left of a message, and take it back from inboxes
    Recall(WithServer<status::Recall>),
    /// Change what a message says, in every inbox that has it
    Correct(WithServer<correct::Correct>),
    /// List deliveries, newest first
    Log(WithServer<log::Log>),
    /// List why deliveries are dead, the most frequent cause first
    Causes(WithServer<trouble::Causes>),
    /// List the alerts that are firing
    Alerts(WithServer<trouble::Alerts>),
    /// Start dead deliveries afresh, or retry pending ones now
    Replay(WithServer<sweep::Replay>),
    /// Cancel pending or dead deliveries
    Cancel(WithServer<sweep::Cancel>),
    /// Show how far a replay or a cancel has come
    Job(WithServer<sweep::ShowJob>),
    /// List the destinations and queues, with their counts
    Destinations(WithServer<destinations::Destinations>),
    /// Hold a destination's deliveries, without spending attempts
    Pause(WithServer<destinations::Pause>),
    /// Let a paused destination deliver again
    Resume(WithServer<destinations::Resume>),
    /// Read or change an inbox: its items, topics, profile and preferences
    Inbox(WithServer<inbox::Inbox>),
    /// List the mailboxes that a mail server said do not exist, or clear one
    Suppressions(WithServer<suppressions::Suppressions>),
    /// Take deliveries from a queue
    Pull(WithServer<queue::PullQueue>),
    /// Answer for pulled deliveries
    Settle(WithServer<queue::SettleQueue>),
    /// Run a command for each message of a queue
    Work(WithServer<work::Work>),
    /// List the services that have sent messages, and when each was last heard
    Services(WithServer<services::Services>),
    /// Fill in a template, and send nothing
    Preview(preview::Preview),
    /// List, make or revoke keys that open only some calls
    Keys(WithServer<keys::Keys>),
    /// Copy a running server's store to a file
    Backup(WithServer<backup::Backup>),
    /// Fill a new store from a backup
    Restore(backup::Restore),
    /// Write a whole store to a file, to move it; no server may be running on it
    Export(transfer::Export),
    /// Fill an empty store from a file that `export` wrote
    Import(transfer::Import),
    /// Set up an outbox table
    #[command(subcommand)]
    Outbox(outbox::Outbox),
    /// Print the OpenAPI description of the HTTP API
    Openapi,
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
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
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
}

/// What a command needs to talk to a server.
struct Session {
    client: Client,
    store_folder: PathBuf,
    json: bool,
}

trait Run {
    async fn run(self, session: &Session) -> Result<()>;
}

impl Cli {
    pub fn run(self) -> Result<()> {
        let config = self.config;
        let outcome = match self.command {
            Command::Serve(serve) => return serve.run(config.load()?),
            Command::Demo => block_on(demo::run(config.listen.as_deref())),
            Command::Check(check) => block_on(check.run(config.load()?)),
            Command::Send(send) if send.command.list.is_given() => send.run_list(config),
            Command::Send(command) => command.run(config),
            Command::Status(command) => command.run(config),
            Command::Recall(command) => command.run(config),
            Command::Correct(command) => command.run(config),
            Command::Log(command) => command.run(config),
            Command::Causes(command) => command.run(config),
            Command::Alerts(command) => command.run(config),
            Command::Replay(command) => command.run(config),
            Command::Cancel(command) => command.run(config),
            Command::Job(command) => command.run(config),
            Command::Destinations(command) => command.run(config),
            Command::Pause(command) => command.run(config),
            Command::Resume(command) => command.run(config),
            Command::Inbox(command) => command.run(config),
            Command::Suppressions(command) => command.run(config),
            Command::Pull(command) => command.run(config),
            Command::Settle(command) => command.run(config),
            Command::Work(command) => command.run(config),
            Command::Services(command) => command.run(config),
            Command::Preview(preview) => preview.run(&config.load()?),
            Command::Keys(command) => command.run(config),
            Command::Backup(command) => command.run(config),
            Command::Restore(restore) => restore.run(&config.load()?),
            Command::Export(export) => return export.run(&config.load()?),
            Command::Import(import) => import.run(&config.load()?),
            Command::Outbox(outbox) => outbox.run(),
            Command::Openapi => output::line(&tidings_api::openapi().to_pretty_json()?),
            Command::Completions { shell } => completions(shell),
            Command::Bench(command) => command.run(config),
        };
        output::ignore_closed(outcome).map_err(failure::explain)
    }
}

impl<T: Args + Run> WithServer<T> {
    fn run(self, config: ConfigArgs) -> Result<()> {
        let config = config.load()?;
        let (session, url) = (self.session(&config)?, self.url(&config));
        block_on(self.command.run(&session)).map_err(|error| failure::name_server(error, &url))
    }

    fn url(&self, config: &Config) -> String {
        self.server.clone().unwrap_or_else(|| config.local_url())
    }

    fn session(&self, config: &Config) -> Result<Session> {
        let store_folder = config.store.folder.clone();
        let client = Client::new(&self.url(config), &admin_key::find(&store_folder)?)?;
        Ok(Session { client, store_folder, json: self.json })
    }
}

impl WithServer<send::Send> {
    fn run_list(self, config: ConfigArgs) -> Result<()> {
        let config = config.load()?;
        let session = (!self.command.list.dry_run).then(|| self.session(&config)).transpose()?;
        let url = self.url(&config);
        let send::Send { list, fields, .. } = self.command;
        block_on(list.send(fields.try_into()?, &config, session.as_ref()))
            .map_err(|error| failure::name_server(error, &url))
    }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    // Not straight to the output, where the library would panic if the reader has gone.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tidings", &mut script);
    output::line(String::from_utf8(script)?.trim_end())
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // A name lookup that was given up on must not keep the program from ending.
    runtime.shutdown_background();
    outcome
}

impl Session {
    /// Prints an answer as JSON, or in its form for people.
    fn show<T: Serialize>(&self, answer: &T, for_people: impl FnOnce(&T) -> String) -> Result<()> {
        output::line(&if self.json { output::json(answer)? } else { for_people(answer) })
    }
}
