//! `tidings outbox`.

use anyhow::Result;
use clap::Subcommand;
use tidings_connectors::outbox::{Dialect, schema};

use super::output;

#[derive(Subcommand)]
pub enum Outbox {
    /// Print the SQL that creates the table
    Schema {
        /// postgres, or mysql, which is for MariaDB too
        database: Dialect,
    },
}

impl Outbox {
    pub fn run(self) -> Result<()> {
        let Self::Schema { database } = self;
        output::line(schema(database).trim_end())
    }
}
