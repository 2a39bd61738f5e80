//! Reads messages from a file of JSON values, one value at a time.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::value::RawValue;
use tidings_client::{Message, from_json};

/// Each value is a message, a list of them, or a batch. `-` is standard input.
pub fn read(file: &Path) -> Result<impl Iterator<Item = Result<Message>>> {
    let input: Box<dyn Read> = if file == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(file).with_context(|| format!("cannot open {}", file.display()))?)
    };
    let values = serde_json::Deserializer::from_reader(BufReader::new(input)).into_iter();
    let unpacked = values.flat_map(|value| match value.and_then(unpack) {
        Ok(messages) => messages.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    });
    Ok(unpacked.zip(1_u64..).map(|(json, number)| {
        let message = json.context("cannot read it as JSON").and_then(|json| parse(&json));
        message.with_context(|| format!("message {number}"))
    }))
}

fn unpack(value: Box<RawValue>) -> serde_json::Result<Vec<Box<RawValue>>> {
    /// Unlike the API's batch, it may be of any length.
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Batch {
        messages: Vec<Box<RawValue>>,
    }

    if value.get().starts_with('[') {
        return serde_json::from_str(value.get());
    }
    Ok(serde_json::from_str(value.get()).map_or(vec![value], |batch: Batch| batch.messages))
}

fn parse(json: &RawValue) -> Result<Message> {
    Ok(from_json(json.get().as_bytes())?)
}
