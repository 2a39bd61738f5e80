//! Tables and JSON. Whatever a sender wrote is escaped here, so that it cannot steer a terminal.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use comfy_table::{Table, presets};
use serde::Serialize;
use serde_json::value::RawValue;

/// The fields that are shown first. The others follow by name.
const LEADING_FIELDS: [&str; 4] = ["id", "type", "title", "text"];

/// Whoever read the output has gone, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct Closed;

/// Something that is one row of a table.
pub trait Row {
    const HEADER: &[&str];

    /// The last cell may be of any length.
    fn cells(&self) -> Vec<String>;
}

/// A list that is printed as it arrives, as one table or one JSON object.
pub struct Listing {
    /// The list's name in the JSON object. `None` for a table.
    member: Option<&'static str>,
    has_begun: bool,
}

impl Listing {
    pub fn new(json: bool, member: &'static str) -> Self {
        Self { member: json.then_some(member), has_begun: false }
    }

    pub fn add<T: Row + Serialize>(&mut self, items: &[T]) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        let has_begun = std::mem::replace(&mut self.has_begun, true);
        let Some(member) = self.member else {
            return line(&lines_with_header(items)[usize::from(has_begun)..].join("\n"));
        };
        let lead = if has_begun { ",".to_owned() } else { format!("{{\"{member}\":[") };
        write(&(lead + &items.iter().map(json).collect::<Result<Vec<_>>>()?.join(",")))
    }

    /// The fields of `rest` follow the list in the JSON object.
    pub fn finish(self, rest: &[(&str, serde_json::Value)]) -> Result<()> {
        let Some(member) = self.member else { return Ok(()) };
        let mut end = if self.has_begun { "]".to_owned() } else { format!("{{\"{member}\":[]") };
        for (name, value) in rest {
            end += &format!(",\"{name}\":{}", json(value)?);
        }
        line(&(end + "}"))
    }
}

/// Prints text that is escaped already. An empty one prints nothing.
pub fn line(text: &str) -> Result<()> {
    if text.is_empty() { Ok(()) } else { write(&format!("{text}\n")) }
}

fn write(text: &str) -> Result<()> {
    let mut output = io::stdout().lock();
    match output.write_all(text.as_bytes()).and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        written => written.context("cannot write the output"),
    }
}

pub fn ignore_closed(outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| if error.is::<Closed>() { Ok(()) } else { Err(error) })
}

/// A remark for people. It goes to standard error, so that a pipe gets data alone.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", escape(text));
}

/// An empty table has no header either.
pub fn table<T: Row>(rows: &[T]) -> String {
    if rows.is_empty() { String::new() } else { lines_with_header(rows).join("\n") }
}

/// A line for each member of an answer, so that a new field shows with no change here.
pub fn fields(answer: &impl Serialize, left_out: &[&str]) -> String {
    align(members(answer, left_out).into_iter().map(|(name, value)| vec![name, value])).join("\n")
}

/// The members that are not null. Strings lose their quotes, and other values stay JSON.
pub fn members(answer: &impl Serialize, left_out: &[&str]) -> Vec<(String, String)> {
    let json = json(answer).unwrap_or_default();
    let members: BTreeMap<String, Option<&RawValue>> =
        serde_json::from_str(&json).unwrap_or_default();
    let mut members: Vec<_> = members
        .into_iter()
        .filter(|(name, _)| !left_out.contains(&name.as_str()))
        .filter_map(|(name, value)| {
            let json = value?.get();
            Some((name, serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())))
        })
        .collect();
    members.sort_by_key(|(name, _)| {
        LEADING_FIELDS.iter().position(|leading| leading == name).unwrap_or(usize::MAX)
    });
    members
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// The word by which the API knows a variant.
pub fn word(variant: impl Serialize) -> String {
    serde_json::to_string(&variant).unwrap_or_default().replace('"', "")
}

fn lines_with_header<T: Row>(rows: &[T]) -> Vec<String> {
    let header = T::HEADER.iter().map(|name| (*name).to_owned()).collect();
    align(std::iter::once(header).chain(rows.iter().map(Row::cells)))
}

/// One line for each row. The last column is kept out of the layout, which would pad every row to
/// the longest text.
fn align(rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    let mut ends = Vec::new();
    for mut cells in rows {
        ends.push(escape(&cells.pop().unwrap_or_default()));
        table.add_row(cells.iter().map(|cell| escape(cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.lines().zip(ends).map(|(start, end)| start + &end).collect()
}

/// Control characters, and those that break a line or turn its direction round.
fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn escape(text: &str) -> String {
    replace_steering(text, |character| character.escape_default().to_string())
}

/// Keeps line breaks and tabs.
pub fn escape_lines(text: &str) -> String {
    replace_steering(text, |character| match character {
        '\n' | '\t' => character.to_string(),
        _ => character.escape_default().to_string(),
    })
}

/// One line, which reads back as the same value.
pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(replace_steering(&serde_json::to_string(value)?, |character| match character {
        // Valid JSON has these only between tokens, where `data` keeps them as they were sent.
        '\n' | '\r' | '\t' => " ".to_owned(),
        _ => format!("\\u{:04x}", u32::from(character)),
    }))
}

fn replace_steering(text: &str, replacement: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if steers_terminal(character) {
            safe += &replacement(character);
        } else {
            safe.push(character);
        }
    }
    safe
}
