//! `tidings keys`.

use anyhow::Result;
use clap::{Args, Subcommand};
use tidings_client::{KeyInfo, List, Scope};

use super::output::{Row, escape, note, table, word};
use super::{Run, Session, filter};

#[derive(Args)]
pub struct Keys {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the keys (the default)
    List,
    /// Make a key, and print it this once
    Create {
        name: String,
        /// What it opens: send, broadcast, work, inbox, read or admin. Repeat it for several
        #[arg(
            long = "scope",
            value_name = "SCOPE",
            required = true,
            value_delimiter = ',',
            value_parser = filter::variant::<Scope>
        )]
        scopes: Vec<Scope>,
    },
    /// Refuse a key from now on
    Revoke { name: String },
}

impl Run for Keys {
    async fn run(self, session: &Session) -> Result<()> {
        let client = &session.client;
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                session.show(&List { items: client.keys().await? }, |list| table(&list.items))
            }
            Action::Create { name, scopes } => {
                session.show(&client.add_key(&name, &scopes).await?, |new| escape(&new.key))?;
                note("Keep this key now: it cannot be shown again.");
                Ok(())
            }
            Action::Revoke { name } => session.show(&client.revoke_key(&name).await?, |key| {
                escape(&format!("{} is revoked", key.name))
            }),
        }
    }
}

impl Row for KeyInfo {
    const HEADER: &[&str] = &["NAME", "SCOPES", "CREATED"];

    fn cells(&self) -> Vec<String> {
        let scopes: Vec<_> = self.scopes.iter().map(word).collect();
        vec![self.name.clone(), scopes.join(","), self.created_at.to_string()]
    }
}
