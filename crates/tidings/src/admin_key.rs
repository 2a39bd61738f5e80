//! The admin key: from the environment, or from a file beside the data.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tidings_engine::Engine;

use crate::config::Location;
use crate::private;

pub const VARIABLE: &str = "TIDINGS_API_KEY";

pub fn file(store: &Path) -> PathBuf {
    store.join("api-key")
}

pub fn from_environment() -> Option<String> {
    std::env::var(VARIABLE).ok().filter(|key| !key.trim().is_empty())
}

pub fn find(store: &Path) -> Result<String> {
    let file = file(store);
    let key =
        from_environment().map_or_else(|| fs::read_to_string(&file), Ok).with_context(|| {
            format!(
                "no key: start `tidings serve` here, give its folder with --store, or set {VARIABLE}; cannot read {}",
                file.display()
            )
        })?;
    let key = key.trim();
    ensure!(
        !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic()),
        "the admin key must be printable ASCII, with no spaces"
    );
    Ok(key.to_owned())
}

/// Makes and saves a key if there is none yet. Nodes that share a store get the same one: the
/// first of them leaves its key there.
pub async fn find_or_make(store: &Location, engine: &Engine) -> Result<String> {
    let (folder, file) = (&store.folder, file(&store.folder));
    if from_environment().is_some() {
        return find(folder);
    }
    let saved = file.exists().then(|| find(folder)).transpose()?;
    let mut key = saved.clone().map_or_else(make, Ok)?;
    if store.is_shared() {
        key = String::from_utf8(engine.secret("admin", key.into()).await?)?;
    }
    match saved {
        Some(saved) => ensure!(
            saved == key,
            "{} holds another key than the other nodes use; set {VARIABLE} on every node to the key that your clients use, or move that file away",
            file.display()
        ),
        None => save(&key, folder)
            .with_context(|| format!("cannot save the admin key in {}", file.display()))?,
    }
    Ok(key)
}

pub fn make() -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random)?;
    Ok(format!("tk_{}", URL_SAFE_NO_PAD.encode(random)))
}

pub fn save(key: &str, folder: &Path) -> Result<()> {
    private::make_folder(folder)?;
    // Renamed into place, so that a crash never leaves half a key.
    let unfinished = file(folder).with_extension(std::process::id().to_string());
    let mut output = private::file().truncate(true).open(&unfinished)?;
    writeln!(output, "{key}")?;
    output.sync_all()?;
    Ok(fs::rename(unfinished, file(folder))?)
}
