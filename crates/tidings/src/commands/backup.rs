//! `tidings backup` and `tidings restore`: a copy of a store that is being served, and back.

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::json;
use tidings_client::Client;
use tidings_store::SqliteStore;
use tidings_store::transfer::{self, Progress, TransferError};

use super::output::note;
use super::serve::stop_signal;
use super::transfer::{is_standard, reporter, summary};
use super::{Run, Session};
use crate::admin_key;
use crate::config::{Config, Location};

#[derive(Args)]
pub struct Backup {
    /// A new file or an earlier backup, outside the store's folder, or - for standard output
    file: PathBuf,
}

#[derive(Args)]
pub struct Restore {
    /// A file that `tidings backup` wrote
    file: PathBuf,
}

impl Run for Backup {
    async fn run(self, session: &Session) -> Result<()> {
        if is_standard(&self.file) {
            ensure!(
                !io::stdout().is_terminal(),
                "a backup is not text; name a file, or pipe it on"
            );
            return download(&session.client, &mut io::stdout()).await;
        }
        let held = save(session, &self.file)
            .await
            .with_context(|| format!("cannot back up to {}", self.file.display()))?;
        let Progress { messages, deliveries, records, .. } = held;
        let counts = json!({"messages": messages, "deliveries": deliveries, "records": records});
        session.show(&counts, |_| summary("Backed up", held))
    }
}

/// The file gets its name only when it is whole and on disk, so a failure leaves the last one.
async fn save(session: &Session, file: &Path) -> Result<Progress> {
    let stop = stop_signal()?;
    ensure!(!file.exists() || file.is_file(), "that is not a plain file");
    let file = std::path::absolute(file)?;
    let folder = file.parent().context("that is not a file's name")?;
    ensure!(
        !is_in_store(folder, &session.store_folder)?,
        "that is inside a store's folder; name a file elsewhere"
    );
    ensure!(
        !file.exists() || starts_as_backup(&file)?,
        "that file exists and is not a backup; name another, or delete it first"
    );
    // Readable by its owner alone, and removed when it is dropped.
    let mut unfinished = tempfile::Builder::new().prefix(".tidings-backup-").tempfile_in(folder)?;
    tokio::select! {
        outcome = download(&session.client, &mut unfinished) => outcome?,
        () = stop => bail!("it was interrupted"),
    }
    let held = verify(unfinished.as_file())?;
    unfinished.as_file().sync_all()?;
    unfinished.persist(&file)?;
    #[cfg(unix)]
    File::open(folder)?.sync_all()?;
    Ok(held)
}

/// Also finds the store of a server that was named by its URL alone.
fn is_in_store(folder: &Path, configured: &Path) -> Result<bool> {
    let configured = configured.canonicalize().ok();
    let is_store = |one: &Path| Some(one) == configured.as_deref() || SqliteStore::exists(one);
    Ok(folder.canonicalize()?.ancestors().any(is_store))
}

/// One that is damaged further on, or of another format, is a backup all the same.
fn starts_as_backup(file: &Path) -> Result<bool> {
    const START_BYTES: u64 = 32;
    let file = File::open(file)?;
    let start = transfer::verify(&mut (&file).take(START_BYTES), |_| {});
    Ok(file.metadata()?.len() >= START_BYTES
        && !matches!(start, Err(TransferError::NotAnExport | TransferError::Io(_))))
}

async fn download(client: &Client, output: &mut impl Write) -> Result<()> {
    let mut backup = client.backup().await?;
    while let Some(bytes) = backup.chunk().await? {
        output.write_all(&bytes)?;
    }
    Ok(output.flush()?)
}

fn verify(mut file: &File) -> Result<Progress> {
    file.rewind()?;
    Ok(transfer::verify(&mut BufReader::new(file), reporter()?)?)
}

impl Restore {
    pub fn run(self, config: &Config) -> Result<()> {
        let held = self
            .fill(&config.store)
            .with_context(|| format!("cannot restore {}", self.file.display()))?;
        note(&format!("{} The store is in {}.", summary("Restored", held), config.store));
        // A URL may hold a password.
        let store = match config.store.is_shared() {
            true => "URL".to_owned(),
            false => shlex::try_quote(&config.store.folder.to_string_lossy())?.into_owned(),
        };
        let (listen, url) = (&config.listen, config.local_url());
        note(&format!(
            "Stop the old server, and start this one with `tidings serve --paused --store {store} --listen {listen}`: what was delivered after the backup would go out again."
        ));
        note(&format!(
            "Cancel that, then run `tidings resume --all --store {store} --server {url}`. It takes the key from {} if that is set, and else from the store's folder.",
            admin_key::VARIABLE
        ));
        if !config.store.is_shared() {
            note(&format!(
                "The admin key is not restored. Set {}, or copy the old key's file to {}; otherwise the first start makes a new key.",
                admin_key::VARIABLE,
                admin_key::file(&config.store.folder).display()
            ));
        }
        note(&format!(
            "Keys that were revoked after the backup work again: look at `tidings keys --store {store} --server {url}`."
        ));
        Ok(())
    }

    /// Reads the whole file first, so that a bad one leaves no half of a store.
    fn fill(&self, store: &Location) -> Result<Progress> {
        ensure!(!is_standard(&self.file), "name a file; `tidings import -` reads from a pipe");
        let mut file = File::open(&self.file)?;
        verify(&file)?;
        file.rewind()?;
        Ok(transfer::import(&*store.open()?, &mut BufReader::new(file), reporter()?)?)
    }
}
