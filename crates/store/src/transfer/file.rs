//! An export's bytes: a line that names it, then frames, each with its length and a checksum.

use std::io::{ErrorKind, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidings_core::delivery::Delivery;
use tidings_core::record::{Key, Record};
use tidings_core::stored::StoredMessage;
use xxhash_rust::xxh3::xxh3_64;

use super::{Result, TransferError};
use crate::{FORMAT, StoreError};

const FIRST_LINE: &[u8] = b"tidings export\n";
/// Far above any chunk, so that a damaged length cannot take all memory.
const FRAME_BYTES_MAX: u64 = 1 << 30;

/// The first frame. Its form stays, so that any Tidings can tell which format follows.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub format: i64,
    pub id: i64,
    pub deliveries: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Chunk {
    /// In order of number. An empty one ends them.
    Messages(Vec<StoredMessage>, Vec<Delivery>),
    Records(Vec<(Key, Record)>),
    End,
}

pub fn write_header(output: &mut impl Write, header: &Header) -> Result<()> {
    output.write_all(FIRST_LINE)?;
    write(output, header)
}

pub fn write(output: &mut impl Write, value: &impl Serialize) -> Result<()> {
    let bytes = postcard::to_stdvec(value).map_err(StoreError::from)?;
    output.write_all([bytes.len() as u64, xxh3_64(&bytes)].map(u64::to_le_bytes).as_flattened())?;
    Ok(output.write_all(&bytes)?)
}

/// Also returns how many bytes it read, as [`read`] does.
pub fn read_header(input: &mut impl Read) -> Result<(Header, u64)> {
    let mut line = Vec::new();
    input.take(FIRST_LINE.len() as u64).read_to_end(&mut line)?;
    if !FIRST_LINE.starts_with(&line) {
        return Err(TransferError::NotAnExport);
    }
    match read::<Header>(input)? {
        (Header { format, .. }, _) if format != FORMAT => {
            Err(StoreError::Format { found: format, known: FORMAT }.into())
        }
        (header, bytes) => Ok((header, bytes + line.len() as u64)),
    }
}

pub fn read<T: DeserializeOwned>(input: &mut impl Read) -> Result<(T, u64)> {
    let mut lead = [[0; 8]; 2];
    input.read_exact(lead.as_flattened_mut()).map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof => TransferError::CutShort,
        _ => error.into(),
    })?;
    let [length, checksum] = lead.map(u64::from_le_bytes);
    if length > FRAME_BYTES_MAX {
        return Err(TransferError::Damaged);
    }
    let mut bytes = Vec::new();
    if (input.take(length).read_to_end(&mut bytes)? as u64) < length {
        return Err(TransferError::CutShort);
    }
    let value = (xxh3_64(&bytes) == checksum).then(|| postcard::from_bytes(&bytes).ok()).flatten();
    Ok((value.ok_or(TransferError::Damaged)?, size_of_val(&lead) as u64 + length))
}
