//! `tidings services`.

use anyhow::Result;
use clap::Args;
use tidings_client::{List, Service};

use super::output::{Row, table};
use super::{Run, Session};

#[derive(Args)]
pub struct Services {}

impl Run for Services {
    async fn run(self, session: &Session) -> Result<()> {
        let items = session.client.services().await?;
        session.show(&List { items }, |list| table(&list.items))
    }
}

impl Row for Service {
    const HEADER: &[&str] = &["NAME", "LAST_HEARD"];

    fn cells(&self) -> Vec<String> {
        vec![self.name.clone(), self.last_heard_at.to_string()]
    }
}
