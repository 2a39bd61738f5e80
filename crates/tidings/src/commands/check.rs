//! `tidings check`: reads the configuration, and tries each connection.

use anyhow::{Result, ensure};
use clap::Args;
use futures_util::future::{join_all, join3};
use serde::Serialize;
use serde_json::json;
use tidings_client::Span;
use tidings_store::transfer;

use super::output::{Listing, Row, ignore_closed, note};
use crate::config::{Config, Location};

#[derive(Args)]
pub struct Check {
    /// How long to wait for each connection
    #[arg(long, value_name = "DURATION", default_value = "15s")]
    timeout: Span,
    /// Print JSON in place of a table
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding {
    kind: &'static str,
    name: String,
    ok: bool,
    detail: String,
}

impl Check {
    pub async fn run(self, config: Config) -> Result<()> {
        let options = config.engine_options()?;
        let file = config.file().map(std::path::absolute).transpose()?;
        let file = file.map(|file| file.display().to_string());
        // First, because a source may read from a queue that a destination declares.
        let set_ups = join_all(options.outlets.values().map(|outlet| outlet.connector.set_up()));
        let _ = tokio::time::timeout(self.timeout.into(), set_ups).await;
        let templates = options.templates.names().iter();
        let templates = templates.map(|name| Finding::new("template", name, Ok("compiles".into())));
        let outlets = options.outlets.iter();
        let outlets =
            outlets.map(|(name, outlet)| self.probe("destination", name, outlet.connector.check()));
        let inlets = options.inlets.iter();
        let inlets = inlets.map(|(name, inlet)| self.probe("source", name, inlet.source.check()));
        // Not a folder, which a running server has locked.
        let store = Some(config.store).filter(Location::is_shared);
        let store =
            store.map(|store| async { Finding::new("store", "mongodb", try_store(store).await) });
        let (store, outlets, inlets) =
            join3(join_all(store), join_all(outlets), join_all(inlets)).await;
        let findings: Vec<_> =
            store.into_iter().chain(templates).chain(outlets).chain(inlets).collect();

        let failed = findings.iter().filter(|finding| !finding.ok).count();
        let mut listing = Listing::new(self.json, "items");
        // The exit status must tell the result even if nobody reads the lines.
        let listed = listing.add(&findings);
        let verdict = [("ok", json!(failed == 0)), ("file", json!(file))];
        ignore_closed(listed.and_then(|()| listing.finish(&verdict)))?;
        if !self.json {
            note(&match file {
                None => "No configuration file was read: there is no tidings.toml here, so the defaults hold. Name one with --config.".into(),
                Some(file) if findings.is_empty() => format!("{file} is valid. It has no templates, destinations or sources."),
                Some(file) => format!("The configuration is from {file}."),
            });
        }
        ensure!(failed == 0, "{failed} of {} checks failed", findings.len());
        Ok(())
    }

    async fn probe(
        &self,
        kind: &'static str,
        name: &str,
        check: impl Future<Output = Result<String, String>>,
    ) -> Finding {
        let outcome = tokio::time::timeout(self.timeout.into(), check).await;
        let outcome = outcome.unwrap_or_else(|_| Err(format!("no answer in {}", self.timeout)));
        Finding::new(kind, name, outcome)
    }
}

/// With the store's own time-out, after which it says why it failed.
async fn try_store(location: Location) -> Result<String, String> {
    let opened = tokio::task::spawn_blocking(move || -> Result<()> {
        Ok(transfer::check_whole(&*location.open()?)?)
    })
    .await;
    let opened = opened.map_err(|error| error.to_string())?;
    opened.map(|()| "connected, and set up".into()).map_err(|error| error.root_cause().to_string())
}

impl Finding {
    fn new(kind: &'static str, name: &str, outcome: Result<String, String>) -> Self {
        let ok = outcome.is_ok();
        let (Ok(detail) | Err(detail)) = outcome;
        Self { kind, name: name.to_owned(), ok, detail }
    }
}

impl Row for Finding {
    const HEADER: &[&str] = &["KIND", "NAME", "RESULT", "DETAIL"];

    fn cells(&self) -> Vec<String> {
        let result = if self.ok { "ok" } else { "failed" };
        [self.kind, &self.name, result, &self.detail].map(str::to_owned).into()
    }
}
