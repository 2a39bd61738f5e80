//! `tidings serve`: wires the store, the engine and the API together.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use tidings_api::{Settings, Tokens};
use tidings_engine::{Engine, Options};
use tokio::net::TcpListener;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::admin_key;
use crate::config::{Config, Location, local_url};

/// A little longer than the engine gives attempts that are under way.
const STOP_WAIT: Duration = Duration::from_secs(7);
const TOKEN_SECRET_BYTES: usize = 32;

#[derive(Args)]
pub struct Serve {
    /// Accept messages, and deliver nothing until `tidings resume`
    #[arg(long)]
    paused: bool,
    /// How much to log: error, warn, info or debug
    #[arg(long, env = "TIDINGS_LOG", value_name = "LEVEL", default_value = "info")]
    log: LevelFilter,
    /// The form of the log on standard error [default: text on a terminal, else json]
    #[arg(long, env = "TIDINGS_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Serve {
    pub fn run(self, config: Config) -> Result<()> {
        self.start_logging();
        raise_open_file_limit();
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(serve(config, self.paused));
        runtime.shutdown_timeout(Duration::from_secs(2));
        outcome
    }

    fn start_logging(&self) {
        let is_terminal = std::io::stderr().is_terminal();
        let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let log = match self.log_format.map_or(is_terminal, |format| format == LogFormat::Text) {
            true => log.with_ansi(is_terminal).boxed(),
            false => log.json().flatten_event(true).boxed(),
        };
        // Libraries would log addresses, user names and content. Their errors reach the log through ours.
        tracing_subscriber::registry()
            .with(log)
            .with(Targets::new().with_target("tidings", self.log))
            .init();
    }
}

async fn serve(config: Config, starts_paused: bool) -> Result<()> {
    let mut stop = Box::pin(stop_signal()?);
    let options = Options { starts_paused, ..config.engine_options()? };
    let given_secret = given_token_secret()?;
    let (location, is_new) = (config.store.clone(), config.store.is_missing());
    let opening = tokio::task::spawn_blocking(move || location.open());
    // A MongoDB that cannot be reached is waited for, and whoever is tired of that may leave.
    let store = tokio::select! {
        biased;
        store = opening => store??,
        () = &mut stop => return Ok(()),
    };
    let listener = TcpListener::bind(&config.listen).await.with_context(|| {
        format!("cannot listen on {}; choose another address with --listen", config.listen)
    })?;

    let engine = Engine::start(store, options)?;

    let admin_key = admin_key::find_or_make(&config.store, &engine).await?;
    let tokens = Tokens::new(&match given_secret {
        Some(secret) => secret,
        None => engine.random_secret("tokens").await?,
    })?;
    let (system_sender, limits) = (config.system_sender(), tidings_api::Limits::default());
    let settings = Settings { admin_key, tokens, system_sender, limits };

    let address = listener.local_addr()?;
    tracing::info!(%address, store = %config.store, version = env!("CARGO_PKG_VERSION"), "listening");
    let is_empty = engine.deliveries(Default::default()).await?.entries.is_empty();
    // Nobody reading the greeting is no reason not to serve.
    let _ = greet(&local_url(&address.to_string()), &config.store, is_new, is_empty, starts_paused);

    serve_until(listener, engine, settings, stop).await;
    Ok(())
}

/// Then stops the engine.
pub async fn serve_until(
    listener: TcpListener,
    engine: Engine,
    settings: Settings,
    stop: impl Future<Output = ()>,
) {
    tidings_api::serve(listener, engine.clone(), settings, stop).await;
    if tokio::time::timeout(STOP_WAIT, engine.stop()).await.is_err() {
        tracing::warn!(
            "the store does not answer; what it has not confirmed was not answered either"
        );
    }
    tracing::info!("stopped");
}

fn given_token_secret() -> Result<Option<Vec<u8>>> {
    let secret = std::env::var_os("TIDINGS_TOKEN_SECRET").filter(|secret| !secret.is_empty());
    ensure!(
        secret.as_ref().is_none_or(|secret| secret.len() >= TOKEN_SECRET_BYTES),
        "TIDINGS_TOKEN_SECRET is shorter than {TOKEN_SECRET_BYTES} bytes, so anyone with a token could guess it; make one with `openssl rand -hex 32`"
    );
    Ok(secret.map(|secret| secret.into_encoded_bytes()))
}

/// Each open stream is a socket, and many systems start a program with room for only 1,024.
fn raise_open_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    }
}

fn greet(url: &str, store: &Location, is_new: bool, is_empty: bool, is_paused: bool) -> Result<()> {
    let mut output = std::io::stdout().lock();
    writeln!(output, "Tidings is listening on {url}")?;
    writeln!(output, "The console is at {url}/console")?;
    if is_paused {
        writeln!(output, "It is paused, and delivers nothing until `tidings resume --all`.")?;
    }
    if is_new {
        let folder = std::path::absolute(&store.folder)?;
        writeln!(output, "It made a new, empty store in {}", folder.display())?;
    } else if is_empty && store.is_shared() {
        writeln!(output, "Its store in {store} is new, or holds no messages.")?;
    }
    if is_paused || !is_empty {
        return Ok(());
    }
    // The command reads the key, so that the key is not in a log or a shell's history.
    let key = match admin_key::from_environment() {
        Some(_) => format!("${}", admin_key::VARIABLE),
        None => {
            let file = std::path::absolute(admin_key::file(&store.folder))?;
            format!("$(cat {})", shlex::try_quote(&file.to_string_lossy())?)
        }
    };
    let header = format!(r#"-H "Authorization: Bearer {key}""#);
    let message = r#"{"to": "inbox:alice", "title": "Hello", "text": "Your first message."}"#;
    writeln!(output, "\nSend a message:\n\n  curl {url}/v1/messages {header} -d '{message}'")?;
    writeln!(
        output,
        "\nRead it in Alice's inbox:\n\n  curl {url}/v1/inboxes/alice/items {header}\n"
    )?;
    Ok(())
}

/// Listens from this call on, so that a signal during the start also stops cleanly.
#[cfg(unix)]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
    })
}

#[cfg(not(unix))]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async {
        let _ = tokio::signal::ctrl_c().await;
    })
}
