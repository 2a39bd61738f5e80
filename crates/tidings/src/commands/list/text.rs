//! Turns a list's bytes into text.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// How files start that people take for lists.
const SIGNATURES: [(&[u8], &str); 4] = [
    (b"PK\x03\x04", "a workbook (.xlsx, .ods or .numbers) or a ZIP archive"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook (.xls)"),
    (b"\x1f\x8b", "compressed with gzip"),
    (b"%PDF", "a PDF"),
];

pub fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("unknown; give a name such as windows-1252, gbk, shift_jis or utf-16le")
}

/// Gives UTF-8, with U+FFFD for whatever could not be read. `-` is standard input.
pub fn open(file: &Path, encoding: Option<&'static Encoding>) -> Result<impl Read + use<>> {
    let unreadable = || format!("cannot read {}", file.display());
    let mut input: Box<dyn Read> = if file == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(file).with_context(unreadable)?)
    };
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start).with_context(unreadable)?;
    if let Some((_, kind)) = SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature)) {
        bail!("{} is {kind}, not CSV; save the list as \"CSV UTF-8\"", file.display());
    }
    let marked = Encoding::for_bom(&start).map(|(encoding, _)| encoding);
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(Some(marked.or(encoding).unwrap_or(UTF_8)));
    Ok(decoder.build(Cursor::new(start).chain(input)))
}
