//! `tidings demo`: a whole set-up on loopback, in a folder that is removed at the end.

mod catcher;
mod page;
mod traffic;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tidings_api::{Limits, Settings, Tokens};
use tidings_client::Client;
use tidings_engine::Engine;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::catcher::Catcher;
use self::page::Page;
use super::output::line;
use super::serve::{serve_until, stop_signal};
use crate::admin_key;
use crate::config::{self, Config};

const USUAL_PORT: u16 = 7470;
const PAGE_PORT: u16 = 7471;
const FREE_PORT: u16 = 0;

/// Takes nothing but `listen` from the user's set-up, so that it cannot touch a real store.
pub async fn run(listen: Option<&str>) -> Result<()> {
    let stop = stop_or_hangup()?;
    let listener = match listen {
        Some(address) => listen_on(address).await?,
        None => listen_near(USUAL_PORT).await?,
    };
    let page_listener = listen_near(if listen.is_some() { FREE_PORT } else { PAGE_PORT }).await?;
    let mail_listener = listen_near(FREE_PORT).await?;

    let folder = tempfile::Builder::new().prefix("tidings-demo-").tempdir()?;
    let config = configure(folder.path(), mail_listener.local_addr()?)?;
    let (options, location) = (config.engine_options()?, config.store.clone());
    let store = tokio::task::spawn_blocking(move || location.open()).await??;
    let engine = Engine::start(store, options)?;
    let key = admin_key::make()?;
    admin_key::save(&key, &config.store.folder)?;

    let server = format!("http://{}", listener.local_addr()?);
    let (client, catcher) = (Client::new(&server, &key)?, Catcher::default());
    let page = Page {
        address: page_listener.local_addr()?,
        server,
        key: key.clone(),
        engine: engine.clone(),
        client: client.clone(),
        catcher: catcher.clone(),
    };
    let console = page.console_link().await?;
    // Nobody reading the greeting is no reason not to serve.
    let _ = greet(&page, &console, &config.store.folder);

    let tokens = Tokens::new(admin_key::make()?.as_bytes())?;
    let (system_sender, limits) = (config.system_sender(), Limits::default());
    let settings = Settings { admin_key: key, tokens, system_sender, limits };
    let ended = CancellationToken::new();
    let show = async {
        let outcome = tokio::select! {
            () = stop => Ok(()),
            outcome = page.serve(page_listener) => outcome,
            outcome = catcher.serve(mail_listener) => outcome,
            outcome = traffic::run(&client) => outcome,
        };
        ended.cancel();
        outcome
    };
    let serving = serve_until(listener, engine, settings, ended.clone().cancelled_owned());
    let (outcome, ()) = tokio::join!(show, serving);
    outcome.and(folder.close().context("cannot remove the demo's folder"))
}

async fn listen_on(address: &str) -> Result<TcpListener> {
    let address: SocketAddr =
        address.parse().context("--listen: give an address such as 127.0.0.1:7470")?;
    ensure!(address.ip().is_loopback(), "--listen: the demo listens on loopback only");
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// On a free port, if that one is taken.
async fn listen_near(port: u16) -> Result<TcpListener> {
    let addresses = [port, FREE_PORT].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    TcpListener::bind(&addresses[..]).await.context("cannot listen on 127.0.0.1")
}

fn configure(folder: &Path, mail_server: SocketAddr) -> Result<Config> {
    let file = folder.join("tidings.toml");
    let text = include_str!("demo/tidings.toml").replace("MAIL_SERVER", &mail_server.to_string());
    std::fs::write(&file, text)?;
    config::read(&file)
}

fn greet(page: &Page, console: &str, store: &Path) -> Result<()> {
    let server = &page.server;
    let store = shlex::try_quote(&store.to_string_lossy())?.into_owned();
    line(&format!(
        "Tidings is listening on {server}

  The demo:     http://{}
  The console:  {console}
  The CLI:      tidings destinations --server {server} --store {store}

Ctrl-C ends it, and removes all that it stored.",
        page.address
    ))
}

/// A demo is as often ended by closing its terminal.
fn stop_or_hangup() -> Result<impl Future<Output = ()>> {
    let stop = stop_signal()?;
    #[cfg(unix)]
    let stop = {
        use tokio::signal::unix::{SignalKind, signal};

        let mut hangup = signal(SignalKind::hangup())?;
        async move {
            tokio::select! {
                () = stop => {}
                _ = hangup.recv() => {}
            }
        }
    };
    Ok(stop)
}
