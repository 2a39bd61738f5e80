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
    /// An error if the file names a variable that is not set, which only those who open it need.
    url: Option<Result<String, String>>,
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
        let first_part = text.iter().next().unwrap_or_default().to_string_lossy();
        let looks_like_a_host = cfg!(unix) && url.is_none() && first_part.contains([':', '@']);
        ensure!(
            !looks_like_a_host,
            "store: a URL starts with mongodb://, and a folder of that name with ./"
        );
        ensure!(!text.starts_with("~"), "store: only a shell expands `~`; write the whole path");
        let folder =
            beside.with_file_name(if url.is_some() { Path::new(DEFAULT_FOLDER) } else { text });
        Ok(Self { folder, url: url.map(|url| Ok(url.to_owned())) })
    }

    pub fn unreadable(error: &anyhow::Error, beside: &Path) -> Self {
        let url = Some(Err(format!("{}: {error:#}", beside.display())));
        Self { folder: beside.with_file_name(DEFAULT_FOLDER), url }
    }

    pub fn is_shared(&self) -> bool {
        self.url.is_some()
    }

    /// Whether opening it would make a new store in a folder.
    pub fn is_missing(&self) -> bool {
        !self.is_shared() && !SqliteStore::exists(&self.folder)
    }

    /// Blocks, and so must be called outside of async code.
    pub fn open(&self) -> Result<Arc<dyn Store>> {
        let open = || -> Result<Arc<dyn Store>> {
            match &self.url {
                None => Ok(Arc::new(SqliteStore::open(&self.folder)?)),
                Some(Err(error)) => bail!("{error}"),
                #[cfg(feature = "mongodb")]
                Some(Ok(url)) => Ok(Arc::new(tidings_store::MongoStore::open(url)?)),
                #[cfg(not(feature = "mongodb"))]
                Some(Ok(_)) => {
                    bail!("this build has no MongoDB; build Tidings with `--features full`")
                }
            }
        };
        open().with_context(|| format!("cannot open the store in {self}"))
    }

    /// As [`Location::open`], where a slip of the keyboard must not make a new, empty folder.
    pub fn open_existing(&self) -> Result<Arc<dyn Store>> {
        if self.is_missing() {
            bail!("there is no store in {self}; name its folder with --store");
        }
        self.open()
    }
}

/// Without the URL, which may hold a password.
impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.url {
            Some(Ok(_)) => formatter.write_str("MongoDB"),
            Some(Err(_)) => formatter.write_str("the configuration"),
            None => self.folder.display().fmt(formatter),
        }
    }
}
