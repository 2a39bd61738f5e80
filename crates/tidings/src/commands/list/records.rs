//! Splits a list's text into rows of cells.
//!
//! The parser takes any input, and would let one stray quote swallow the rows after it. So it is fed
//! a cell at a time, and what it made of each quoted one is checked.

use std::io::BufRead;

use anyhow::{Result, ensure};
use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use tidings_core::limits::MESSAGE_BYTES_MAX;

/// What spreadsheets save for a formula that failed.
const ERROR_CELLS: [&str; 8] =
    ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!"];

/// A row that is not empty.
pub struct Record {
    /// Where it starts, counted from 1.
    pub line: u64,
    /// Without their padding.
    pub cells: Vec<String>,
}

impl Record {
    pub fn error_cells(&self) -> Vec<&'static str> {
        ERROR_CELLS
            .into_iter()
            .filter(|error| self.cells.iter().any(|cell| cell == error))
            .collect()
    }
}

pub struct Records<R> {
    input: R,
    parser: Reader,
    delimiter: char,
    lines_read: u64,
    is_after_return: bool,
    /// The lines of the row that is being read.
    text: String,
}

/// Spaces, and the invisible marks that come along with pasted text.
pub fn is_padding(character: char) -> bool {
    character.is_whitespace()
        || matches!(character, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}' | '\u{1a}')
}

impl<R: BufRead> Records<R> {
    pub fn new(input: R, delimiter: u8) -> Self {
        Self {
            input,
            parser: ReaderBuilder::new().delimiter(delimiter).build(),
            delimiter: delimiter.into(),
            lines_read: 0,
            is_after_return: false,
            text: String::new(),
        }
    }

    /// Goes on after that line, whatever is up to there.
    pub fn skip_to(&mut self, line: u64) -> Result<()> {
        while self.lines_read < line && self.read_line()? {
            self.text.clear();
        }
        Ok(())
    }

    pub fn next(&mut self) -> Result<Option<Record>> {
        loop {
            self.text.clear();
            if !self.read_line()? {
                return Ok(None);
            }
            if self.text.chars().all(is_padding) {
                continue;
            }
            let record = Record { line: self.lines_read, cells: self.split()? };
            if record.cells.iter().any(|cell| !cell.is_empty()) {
                return Ok(Some(record));
            }
        }
    }

    fn split(&mut self) -> Result<Vec<String>> {
        let (mut cells, mut at) = (Vec::new(), 0);
        loop {
            let (cell, is_last) = self.read_cell(&mut at)?;
            cells.push(cell.trim_matches(is_padding).to_owned());
            if is_last {
                return Ok(cells);
            }
        }
    }

    fn read_cell(&mut self, at: &mut usize) -> Result<(String, bool)> {
        let (line, delimiter) = (self.lines_read, self.delimiter);
        // The parser sees a quote only at the very start of a cell.
        let unpadded = self.text[*at..]
            .trim_start_matches(|next| is_padding(next) && next != delimiter && next != '\n');
        let (start, is_quoted) = (self.text.len() - unpadded.len(), unpadded.starts_with('"'));
        *at = start;
        let (mut cell, mut buffer) = (Vec::new(), [0; 256]);
        let is_last = loop {
            ensure!(
                *at < self.text.len() || self.read_line()?,
                "line {line}: a quote is opened and never closed"
            );
            let (result, read, written) =
                self.parser.read_field(&self.text.as_bytes()[*at..], &mut buffer);
            *at += read;
            cell.extend_from_slice(&buffer[..written]);
            if let ReadFieldResult::Field { record_end } = result {
                break record_end;
            }
        };
        let cell = String::from_utf8(cell)?;
        if is_quoted {
            let written = self.text[start + 1..*at - 1].trim_end_matches(is_padding);
            let inside =
                written.strip_suffix('"').map(|inside| inside.trim_end_matches(is_padding));
            ensure!(
                inside == Some(&cell.trim_end_matches(is_padding).replace('"', "\"\"")),
                "line {line}: a quote is opened and not closed at the end of its cell; \
                 within quotes, write a quote twice"
            );
        }
        Ok((cell, is_last))
    }

    /// Adds a line to `text`, ending in LF however it ended. False at the end of the input.
    fn read_line(&mut self) -> Result<bool> {
        let (mut bytes, line) = (Vec::new(), self.lines_read + 1);
        if std::mem::take(&mut self.is_after_return) && self.input.fill_buf()?.starts_with(b"\n") {
            self.input.consume(1);
        }
        if self.input.fill_buf()?.is_empty() {
            return Ok(false);
        }
        loop {
            let available = self.input.fill_buf()?;
            let end = available.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
            let length = end.unwrap_or(available.len());
            bytes.extend_from_slice(&available[..length]);
            self.is_after_return = available.get(length) == Some(&b'\r');
            self.input.consume(length + usize::from(end.is_some()));
            ensure!(
                self.text.len() + bytes.len() <= MESSAGE_BYTES_MAX,
                "line {}: the row is longer than 1 MiB; is a quote never closed?",
                line - self.text.lines().count() as u64
            );
            if end.is_some() || length == 0 {
                break;
            }
        }
        let text = String::from_utf8_lossy(&bytes);
        ensure!(
            !text.contains(['\u{fffd}', '\0']),
            "line {line}: the text is in another encoding, or damaged; save the list as \
             \"CSV UTF-8\", or name its encoding, as in --encoding windows-1252, gbk or utf-16le"
        );
        self.text.push_str(&text);
        self.text.push('\n');
        self.lines_read = line;
        Ok(true)
    }
}
