//! Finds a list's header and delimiter, and names the cells of each row.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Cursor, Read};

use anyhow::{Result, anyhow, bail, ensure};
use tidings_core::shorten;

use super::records::{Record, Records, is_padding};
use crate::commands::output::note;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is looked for within both.
const START_BYTES: u64 = 256 << 10;
const START_ROWS: usize = 100;

/// Cells by the name of their column.
pub type Row = BTreeMap<String, String>;

pub struct Header {
    /// Empty for a column with no heading, which is not read.
    names: Vec<String>,
    /// How many cells most rows have. Some programs end rows, but not the header, with a delimiter.
    usual_width: usize,
    delimiter: u8,
}

/// The first rows, as one delimiter splits them.
struct Reading {
    delimiter: u8,
    records: Vec<Record>,
    /// Why there are no more.
    error: Option<anyhow::Error>,
}

/// The header is the first row that has all of `columns`. Returns it, and the rows below it.
pub fn find<R: Read>(
    mut text: R,
    columns: &BTreeSet<String>,
) -> Result<(Header, Records<impl BufRead + use<R>>)> {
    let mut start = Vec::new();
    text.by_ref().take(START_BYTES).read_to_end(&mut start)?;
    let declared = declared_delimiter(&start);
    let skipped = u64::from(declared.is_some());
    let delimiters = declared.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let readings: Vec<_> =
        delimiters.iter().map(|delimiter| Reading::new(&start, *delimiter, skipped)).collect();

    let candidates = readings.iter().flat_map(|reading| {
        let records = reading.records.iter().enumerate();
        records.map(move |(index, record)| (reading, index, record))
    });
    // A title is one cell, which may happen to be the name of a column.
    let best = candidates.min_by_key(|(_, _, record)| {
        let names = names(record);
        let missing = columns.iter().filter(|column| !names.contains(column)).count();
        let filled = record.cells.iter().filter(|cell| !cell.is_empty()).count();
        (missing, filled == 1, record.line, Reverse(record.cells.len()))
    });
    let found = best.filter(|(_, _, record)| first_missing(record, columns).is_none());
    let Some((reading, index, record)) = found else {
        let nearest = best.and_then(|(_, _, record)| explain_missing(record, columns));
        let errors = readings.into_iter().map(|reading| reading.error).collect::<Option<Vec<_>>>();
        let error = errors.and_then(|errors| errors.into_iter().next());
        return Err(error.or(nearest).unwrap_or_else(|| anyhow!("the list is empty")));
    };
    if index > 0 {
        note(&format!("The header is line {}. What is above it is left out.", record.line));
    }
    let header = Header::new(record, &reading.records[index + 1..], reading.delimiter)?;
    let mut records =
        Records::new(BufReader::new(Cursor::new(start).chain(text)), header.delimiter);
    records.skip_to(record.line - 1)?;
    records.next()?;
    Ok((header, records))
}

/// Excel reads a first line such as `sep=;`.
fn declared_delimiter(start: &[u8]) -> Option<u8> {
    let line = start.split(|byte| matches!(byte, b'\r' | b'\n')).next()?;
    let (word, rest) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)?;
    rest.first().copied().filter(|next| word.eq_ignore_ascii_case(b"sep=") && next.is_ascii())
}

/// `First Name` is `first_name`.
pub fn normalise(heading: &str) -> String {
    let words = heading.split(|next: char| is_padding(next) || next.is_ascii_punctuation());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").to_lowercase()
}

fn names(record: &Record) -> Vec<String> {
    record.cells.iter().map(|cell| normalise(cell)).collect()
}

fn first_missing<'a>(record: &Record, columns: &'a BTreeSet<String>) -> Option<&'a String> {
    let names = names(record);
    columns.iter().find(|column| !names.contains(column))
}

fn explain_missing(nearest: &Record, columns: &BTreeSet<String>) -> Option<anyhow::Error> {
    Some(anyhow!(
        "found no header with the column `{}`; line {} would give these names: {}",
        first_missing(nearest, columns)?,
        nearest.line,
        shorten(&names(nearest).join(", "), 500)
    ))
}

impl Reading {
    fn new(start: &[u8], delimiter: u8, skipped: u64) -> Self {
        let (mut input, mut records) = (Records::new(start, delimiter), Vec::new());
        let mut read = || {
            input.skip_to(skipped)?;
            while records.len() < START_ROWS
                && let Some(record) = input.next()?
            {
                records.push(record);
            }
            Ok(())
        };
        Self { delimiter, error: read().err(), records }
    }
}

impl Header {
    fn new(record: &Record, below: &[Record], delimiter: u8) -> Result<Self> {
        let names = names(record);
        let mut headings = BTreeMap::new();
        for (name, heading) in names.iter().zip(&record.cells).filter(|(name, _)| !name.is_empty())
        {
            if let Some(other) = headings.insert(name, heading) {
                let line = record.line;
                bail!("line {line}: {other:?} and {heading:?} are both `{name}`; rename one");
            }
        }
        let rows_of = |width| below.iter().filter(|row| row.cells.len() == width).count();
        let mut widths = below.iter().map(|row| row.cells.len());
        let usual_width =
            widths.find(|width| rows_of(*width) > below.len() / 2).unwrap_or_default();
        Ok(Self { names, usual_width, delimiter })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// As where lists were joined.
    pub fn is_repeated_in(&self, record: &Record) -> bool {
        record.cells.iter().map(|cell| normalise(cell)).eq(self.names.iter().map(String::as_str))
    }

    /// A row of another width is refused, since its cells may have slid into the wrong columns.
    pub fn row(&self, Record { cells, .. }: Record) -> Result<Row> {
        let named = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let (width, delimiter) = (cells.len(), char::from(self.delimiter));
        ensure!(
            width >= named,
            "cells for only {width} of the header's {named} columns; an empty cell needs its {delimiter:?} too"
        );
        ensure!(
            cells[named..].iter().all(String::is_empty)
                && (width <= self.names.len() || width == self.usual_width),
            "{width} cells, and the header names {named}; put quotes around a cell that holds {delimiter:?}"
        );
        Ok(self.names.iter().cloned().zip(cells).filter(|(name, _)| !name.is_empty()).collect())
    }
}
