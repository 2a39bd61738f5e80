//! Where the data is: a folder, or a MongoDB.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tidings_store::{SqliteStore, Store};

const DEFAULT_FOLDER: &str = "tidings-data";

#[derive(Clone)]
pub struct Location {
    /// Holds the admin key, and without a URL the data too.
    pub folder: PathBuf,
    url: Option<String>,
}

impl Default for Location {
    fn default() -> Self {
        Self { folder: DEFAULT_FOLDER.into(), url: None }
    }
}

impl Location {
    /// A folder is found from where `beside` is, so that one file means one store.
    pub fn new(text: &Path, beside: &Path) -> Result<Self> {
        let url = text.to_str().filter(|text| text.contains("://") || text.starts_with("mongodb:"));
        let is_mongodb =
            |url: &str| url.starts_with("mongodb://") || url.starts_with("mongodb+srv://");
        ensure!(
            url.is_none_or(is_mongodb),
            "store: give a folder, or a URL that starts with mongodb://"
        );
        ensure!(!text.starts_with("~"), "store: only a shell expands `~`; write the whole path");
        let folder =
            beside.with_file_name(if url.is_some() { Path::new(DEFAULT_FOLDER) } else { text });
        Ok(Self { folder, url: url.map(str::to_owned) })
    }

    pub fn is_shared(&self) -> bool {
        self.url.is_some()
    }

    /// Blocks, and so must be called outside of async code.
    pub fn open(&self) -> Result<Arc<dyn Store>> {
        let open = || -> Result<Arc<dyn Store>> {
            match &self.url {
                None => Ok(Arc::new(SqliteStore::open(&self.folder)?)),
                #[cfg(feature = "mongodb")]
                Some(url) => Ok(Arc::new(tidings_store::MongoStore::open(url)?)),
                #[cfg(not(feature = "mongodb"))]
                Some(_) => bail!("this build has no MongoDB; build Tidings with `--features full`"),
            }
        };
        open().with_context(|| format!("cannot open the store in {self}"))
    }

    /// As [`Location::open`], where a slip of the keyboard must not make a new, empty folder.
    pub fn open_existing(&self) -> Result<Arc<dyn Store>> {
        if !self.is_shared() && !SqliteStore::exists(&self.folder) {
            bail!("there is no store in {self}; name its folder with --store");
        }
        self.open()
    }
}

/// Without the URL, which may hold a password.
impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.url {
            Some(_) => formatter.write_str("MongoDB"),
            None => self.folder.display().fmt(formatter),
        }
    }
}
