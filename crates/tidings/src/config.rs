//! The configuration. Flags beat `TIDINGS_*` variables, which beat the file.

mod connections;
mod section;
mod store;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use serde::Deserialize;
use tidings_core::address::Address;
use tidings_core::alert::Thresholds;
use tidings_core::message::Sender;
use tidings_core::policy::Policy;
use tidings_core::retention;
use tidings_core::service::Routes;
use tidings_core::time::Span;
use tidings_engine::templates::Templates;

use self::section::Section;
pub use self::store::Location;

const DEFAULT_FILE: &str = "tidings.toml";

#[derive(Args)]
#[command(next_help_heading = "Configuration")]
pub struct ConfigArgs {
    /// The configuration file [default: tidings.toml, if there is one]
    #[arg(long, env = "TIDINGS_CONFIG", value_name = "FILE", global = true)]
    config: Option<PathBuf>,
    /// The folder that holds the data and the admin key, or a mongodb:// URL [default: tidings-data]
    #[arg(
        long,
        env = "TIDINGS_STORE",
        value_name = "DIR|URL",
        global = true,
        hide_env_values = true
    )]
    store: Option<PathBuf>,
    /// The address and port that the server listens on [default: 127.0.0.1:7470]
    #[arg(long, env = "TIDINGS_LISTEN", value_name = "ADDR", global = true)]
    pub listen: Option<String>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: String,
    #[serde(skip)]
    pub store: Location,
    public_url: Option<String>,
    retention: Span,
    alerts: Thresholds,
    sender: Sender,
    templates: Option<PathBuf>,
    queues: BTreeMap<String, Policy>,
    routes: Routes,
    ack_to: BTreeMap<String, Address>,
    /// Read only by the commands that connect, so that the others need none of their secrets.
    #[serde(skip)]
    destinations: Vec<(String, Section)>,
    #[serde(skip)]
    sources: Vec<(String, Section)>,
    #[serde(skip)]
    file: PathBuf,
}

#[derive(Deserialize)]
struct StoreOf {
    store: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:7470".into(),
            store: Location::default(),
            public_url: None,
            retention: retention::DEFAULT,
            alerts: Thresholds::default(),
            sender: Sender::default(),
            templates: None,
            queues: BTreeMap::new(),
            routes: Routes::default(),
            ack_to: BTreeMap::new(),
            destinations: Vec::new(),
            sources: Vec::new(),
            file: DEFAULT_FILE.into(),
        }
    }
}

impl ConfigArgs {
    pub fn load(self) -> Result<Config> {
        let file =
            self.config.or_else(|| Some(PathBuf::from(DEFAULT_FILE)).filter(|file| file.exists()));
        let mut config = match file {
            Some(file) => read(&file).with_context(|| file.display().to_string())?,
            None => Config::default(),
        };
        config.listen = self.listen.unwrap_or(config.listen);
        if let Some(store) = self.store {
            config.store = Location::new(&store, Path::new(DEFAULT_FILE))?;
        }
        Ok(config)
    }
}

pub fn read(file: &Path) -> Result<Config> {
    let mut root = Section::parse(std::fs::read_to_string(file)?)?;
    let (destinations, sources) = (root.take_named("destinations")?, root.take_named("sources")?);
    let store = match root.split_off(&["store"]).read() {
        Ok(StoreOf { store }) => Location::new(&store.unwrap_or(Location::default().folder), file)?,
        Err(error) => Location::unreadable(&error, file),
    };
    let config = Config { store, destinations, sources, file: file.to_owned(), ..root.read()? };
    for (name, policy) in &config.queues {
        Address::queue(name).check("queues")?;
        policy.check().with_context(|| format!("[queues.{name}]"))?;
    }
    Ok(config)
}

impl Config {
    /// `None` if there was none, and so the defaults hold.
    pub fn file(&self) -> Option<&Path> {
        Some(self.file.as_path()).filter(|file| file.exists())
    }

    pub fn system_sender(&self) -> Sender {
        self.sender.clone().or(&Sender { name: Some("System".into()), ..Sender::default() })
    }

    /// Those in the folder that is configured, or else in `templates` beside the file, if it is there.
    pub fn templates(&self) -> Result<Templates> {
        let folder =
            self.file.with_file_name(self.templates.as_deref().unwrap_or(Path::new("templates")));
        if self.templates.is_none() && !folder.is_dir() {
            return Ok(Templates::default());
        }
        Templates::load(&folder).with_context(|| format!("the templates in {}", folder.display()))
    }

    pub fn local_url(&self) -> String {
        local_url(&self.listen)
    }
}

/// How to reach, from this machine, a server that listens on `address`.
pub fn local_url(address: &str) -> String {
    match address.rsplit_once(':') {
        Some(("0.0.0.0", port)) => format!("http://127.0.0.1:{port}"),
        Some(("[::]", port)) => format!("http://[::1]:{port}"),
        _ => format!("http://{address}"),
    }
}
