//! `tidings export` and `tidings import`: a whole store, to a file and back.

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tidings_store::transfer::{self, Progress};

use super::output::note;
use crate::config::Config;
use crate::private;

#[derive(Args)]
pub struct Export {
    /// The file to write, or - for standard output. An export that was stopped goes on where it ended
    file: PathBuf,
}

#[derive(Args)]
pub struct Import {
    /// A file that `tidings export` wrote, or - for standard input
    file: PathBuf,
}

impl Export {
    pub fn run(self, config: &Config) -> Result<()> {
        let store = config.store.open_existing()?;
        let report = reporter()?;
        let moved = if is_standard(&self.file) {
            let mut output = io::stdout().lock();
            ensure!(!output.is_terminal(), "an export is not text; name a file, or pipe it on");
            let moved =
                transfer::Export::after(&*store, &mut io::empty())?.finish(&mut output, report)?;
            output.flush().map(|()| moved)?
        } else {
            let to_file = || -> Result<Progress> {
                // Made only afterwards, so that a refusal leaves no file that looks like an export.
                let mut written: Box<dyn Read> = match File::open(&self.file) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Box::new(io::empty()),
                    file => Box::new(BufReader::new(file?)),
                };
                let export = transfer::Export::after(&*store, &mut written)?;
                let mut file = private::file().truncate(false).open(&self.file)?;
                file.set_len(export.whole_bytes)?;
                file.seek(SeekFrom::End(0))?;
                let moved = export.finish(&mut file, report)?;
                Ok(file.sync_all().map(|()| moved)?)
            };
            to_file().with_context(|| format!("cannot export to {}", self.file.display()))?
        };
        note(&summary("Exported", moved));
        Ok(())
    }
}

impl Import {
    pub fn run(self, config: &Config) -> Result<()> {
        let import = || -> Result<Progress> {
            let mut input: Box<dyn Read> = match is_standard(&self.file) {
                true => Box::new(io::stdin().lock()),
                false => Box::new(BufReader::new(File::open(&self.file)?)),
            };
            Ok(transfer::import(&*config.store.open()?, &mut input, reporter()?)?)
        };
        let moved = import().with_context(|| format!("cannot import {}", self.file.display()))?;
        note(&format!("{} The store is in {}.", summary("Imported", moved), config.store));
        Ok(())
    }
}

pub fn is_standard(file: &Path) -> bool {
    file == Path::new("-")
}

pub fn reporter() -> Result<impl Fn(Progress)> {
    let style = ProgressStyle::with_template(
        "{wide_bar} {human_pos}/{human_len} deliveries, {eta} left {msg}",
    )?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    Ok(move |progress: Progress| {
        bar.set_length(progress.deliveries_total);
        bar.set_position(progress.deliveries);
        if progress.records > 0 {
            bar.set_message(format!("and {} records", progress.records));
        }
    })
}

pub fn summary(done: &str, Progress { messages, deliveries, records, .. }: Progress) -> String {
    format!(
        "{done} {messages} messages, {deliveries} deliveries and {records} records of inboxes, lanes and counts."
    )
}
