//! The admin key: from the environment, or from a file beside the data.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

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

/// Makes and saves a key if there is none yet. The caller holds the store's lock.
pub fn find_or_make(store: &Path) -> Result<String> {
    let file = file(store);
    if from_environment().is_none() && !file.exists() {
        save_new(&file)
            .with_context(|| format!("cannot save the admin key in {}", file.display()))?;
    }
    find(store)
}

fn save_new(file: &Path) -> Result<()> {
    let mut random = [0; 32];
    getrandom::fill(&mut random)?;
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // Renamed into place, so that a crash never leaves half a key.
    let unfinished = file.with_extension("new");
    let mut output = options.write(true).create(true).truncate(true).open(&unfinished)?;
    writeln!(output, "tk_{}", URL_SAFE_NO_PAD.encode(random))?;
    output.sync_all()?;
    Ok(fs::rename(unfinished, file)?)
}
