//! `tidings send --csv`: one message for each row of a list.
//!
//! The first pass checks every row and puts its message aside. The second sends them.

mod header;
mod inspection;
mod letter;
mod records;
mod spool;
mod text;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use encoding_rs::Encoding;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use tidings_client::{Client, Error as ClientError, Message};
use tidings_core::limits::BATCH_BYTES_MAX;

use self::inspection::Inspection;
use self::letter::Letter;
use self::spool::Spool;
use super::output::{self, note};
use super::{Session, batches};
use crate::config::Config;

/// Small enough for the bar to move, and for other senders to get their turn.
const BATCH_ROWS_MAX: usize = 1_000;
/// Of each kind of remark.
const REMARKS_MAX: u64 = 100;

#[derive(Args)]
#[command(next_help_heading = "List")]
#[group(conflicts_with_all = ["file", "wait"])]
pub struct List {
    /// Send a message for each row of this file, or - for standard input. Flags that take text may
    /// then name its columns: --to 'mail:{{ email }}'
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Such as windows-1252 or gbk [default: as the byte-order mark says, or else UTF-8]
    #[arg(long, value_name = "NAME", requires = "csv", value_parser = text::encoding)]
    encoding: Option<&'static Encoding>,
    /// Send a list again on purpose. Each name sends each row once
    #[arg(long, value_name = "NAME", requires = "csv", conflicts_with = "id")]
    run: Option<String>,
    /// Send the good rows even if some are bad
    #[arg(long, requires = "csv")]
    skip_bad_rows: bool,
    /// Print the messages as JSON lines, and send nothing. Needs no server
    #[arg(long, requires = "csv")]
    pub dry_run: bool,
}

/// What became of the rows.
#[derive(Default, Serialize)]
struct Counts {
    rows: u64,
    accepted: u64,
    /// The server had them from an earlier run.
    duplicate: u64,
    /// The same as an earlier row.
    repeated: u64,
    bad: u64,
}

enum Verdict {
    Good,
    /// As the row on that line.
    SameAs(u64),
    Bad(String),
}

/// The messages of a list whose every row has been checked.
struct Checked {
    spool: Spool,
    letter: Letter,
    counts: Counts,
    /// With its template filled in.
    largest_bytes: usize,
}

impl List {
    pub fn is_given(&self) -> bool {
        self.csv.is_some()
    }

    /// With no session it is a dry run.
    pub async fn send(
        self,
        model: Message,
        config: &Config,
        session: Option<&Session>,
    ) -> Result<()> {
        let client = session.map(|session| &session.client);
        let letter = Letter::new(model, self.run.clone())?;
        let inspection = Inspection::new(config, letter.model(), client)?;
        let checked = self.check(letter, inspection).await.context("nothing was sent")?;
        let Some(session) = session else { return checked.print() };
        let counts = checked.send(&session.client, self.skip_bad_rows).await?;
        ensure!(counts.accepted + counts.duplicate > 0, "the server refused every row");
        if counts.duplicate > 0 && !session.json {
            note("Rows sent before were not sent again. To send them again, add --run NAME.");
        }
        session.show(&counts, |counts| {
            let Counts { rows, accepted, duplicate, repeated, bad } = counts;
            format!(
                "{rows} rows: {accepted} accepted, {duplicate} sent before, {repeated} repeated, {bad} bad"
            )
        })
    }

    async fn check(&self, letter: Letter, mut inspection: Inspection<'_>) -> Result<Checked> {
        let text = text::open(self.csv.as_deref().context("no list was given")?, self.encoding)?;
        let (header, mut records) = header::find(text, letter.columns())?;
        letter.check_header(header.names())?;
        let mut checked =
            Checked { spool: Spool::new()?, letter, counts: Counts::default(), largest_bytes: 0 };
        let progress = progress("{spinner} Checking: {human_pos} rows", None)?;
        while let Some(record) = records.next()? {
            if header.is_repeated_in(&record) {
                continue;
            }
            progress.inc(1);
            checked.counts.rows += 1;
            let (line, error_cells) = (record.line, record.error_cells());
            let verdict = match header.row(record).and_then(|row| checked.letter.fill(row)) {
                Ok(message) => {
                    inspection.prepare(&message).await.with_context(|| format!("line {line}"))?;
                    checked.add(line, &message, &error_cells, &inspection)?
                }
                Err(problem) => Verdict::Bad(problem.to_string()),
            };
            let Counts { repeated, bad, .. } = &mut checked.counts;
            let remark = match verdict {
                Verdict::Good => None,
                Verdict::SameAs(first) => {
                    *repeated += 1;
                    (*repeated <= REMARKS_MAX)
                        .then(|| format!("the same message as line {first}, so it counts once"))
                }
                Verdict::Bad(problem) => {
                    *bad += 1;
                    // Whoever leaves rows out must learn of each.
                    (self.skip_bad_rows || *bad <= REMARKS_MAX).then_some(problem)
                }
            };
            if let Some(remark) = remark {
                progress.suspend(|| note(&format!("line {line}: {remark}")));
            }
        }
        self.judge(&checked.counts)?;
        Ok(checked)
    }

    fn judge(&self, &Counts { rows, bad, .. }: &Counts) -> Result<()> {
        ensure!(rows > 0, "the list has a header and no rows");
        ensure!(bad < rows, "every row is bad");
        ensure!(
            bad == 0 || self.skip_bad_rows,
            "bad rows: {bad} of {rows}; mend them, or add --skip-bad-rows to send the rest"
        );
        Ok(())
    }
}

impl Counts {
    fn messages(&self) -> u64 {
        self.rows - self.repeated - self.bad
    }
}

impl Checked {
    fn add(
        &mut self,
        line: u64,
        message: &Message,
        error_cells: &[&str],
        inspection: &Inspection,
    ) -> Result<Verdict> {
        let submission = match inspection.submit(self.letter.enclose(message.clone())) {
            Ok(submission) => submission,
            Err(invalid) => return Ok(Verdict::Bad(invalid.to_string())),
        };
        // One in a column that the message does not show is harmless.
        let shows = |cell: &&&str| String::from_utf8_lossy(&submission.body).contains(**cell);
        if let Some(cell) = error_cells.iter().find(shows) {
            return Ok(Verdict::Bad(format!("the message would show the formula error {cell}")));
        }
        let vars_bytes = message.vars.as_ref().map_or(0, |vars| vars.get().len());
        self.largest_bytes = self.largest_bytes.max(submission.body.len() + vars_bytes);
        Ok(match self.spool.add(line, message, submission.fingerprint)? {
            None => Verdict::Good,
            Some((first, fingerprint)) if fingerprint == submission.fingerprint => {
                Verdict::SameAs(first)
            }
            Some((first, _)) => Verdict::Bad(format!(
                "id: line {first} has {:?} too, for another message",
                submission.id
            )),
        })
    }

    fn print(self) -> Result<()> {
        let mut last = 0;
        while let page @ [.., (line, _)] = self.spool.after(last, self.batch_rows())?.as_slice() {
            last = *line;
            let messages = page.iter().map(|(_, message)| self.letter.enclose(message.clone()));
            let lines = messages.map(|message| output::json(&message));
            output::line(&lines.collect::<Result<Vec<_>>>()?.join("\n"))?;
        }
        let Counts { rows, repeated, bad, .. } = self.counts;
        let messages = self.counts.messages();
        note(&format!("{rows} rows: {messages} to send, {repeated} repeated, {bad} bad"));
        Ok(())
    }

    async fn send(mut self, client: &Client, skip_bad_rows: bool) -> Result<Counts> {
        let template = "Sending {wide_bar} {human_pos} of {human_len}, {eta} left";
        let progress = progress(template, Some(self.counts.messages()))?;
        let (mut last, mut singly_until) = (0, 0);
        loop {
            let most = if last < singly_until { 1 } else { self.batch_rows() };
            let (lines, messages): (Vec<_>, Vec<_>) =
                self.spool.after(last, most)?.into_iter().unzip();
            let messages = messages.into_iter().map(|message| Ok(self.letter.enclose(message)));
            let batch = batches::next_batch(&mut messages.peekable())?;
            let Some(&end) = lines[..batch.len()].last() else { return Ok(self.counts) };
            let Counts { accepted, duplicate, bad, .. } = &mut self.counts;
            match client.send_batch(&batch).await {
                Ok(results) => {
                    let new = results.iter().filter(|result| !result.duplicate).count() as u64;
                    *accepted += new;
                    *duplicate += results.len() as u64 - new;
                }
                Err(error) => match blame_row(&error, &lines) {
                    // The server names only the first that it refuses, and there may be many.
                    Some(_) if skip_bad_rows && batch.len() > 1 => {
                        singly_until = end;
                        continue;
                    }
                    Some(problem) if skip_bad_rows => {
                        *bad += 1;
                        progress.suspend(|| note(&problem));
                    }
                    problem => {
                        let stopped = format!(
                            "stopped after {} messages, which a second run will not double",
                            *accepted + *duplicate
                        );
                        let hint = |problem| anyhow!("{problem}; --skip-bad-rows sends the rest");
                        return Err(problem.map_or(error.into(), hint).context(stopped));
                    }
                },
            }
            progress.inc(batch.len() as u64);
            last = end;
        }
    }

    /// With room to spare, since the server's template may fill in more than was seen here.
    fn batch_rows(&self) -> usize {
        (BATCH_BYTES_MAX / 4 / self.largest_bytes.max(1)).clamp(1, BATCH_ROWS_MAX)
    }
}

/// The server counts within a batch, which means nothing to whoever has the list.
fn blame_row(error: &ClientError, lines: &[u64]) -> Option<String> {
    let ClientError::Refused(problem) = error else { return None };
    let (index, problem) = problem.detail.strip_prefix("messages[")?.split_once("].")?;
    Some(format!("line {}: {problem}", lines.get(index.parse::<usize>().ok()?)?))
}

/// It shows only on a terminal.
fn progress(template: &str, length: Option<u64>) -> Result<ProgressBar> {
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}
