//! Moves rows from the table into the store.
//!
//! It keeps no cursor, because rows do not commit in the order of their ids: whatever is in the
//! table is still to be taken.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use tidings_core::invalid::Invalid;
use tidings_core::limits::REQUEST_BYTES_MAX;
use tidings_engine::connector::{Fetched, Intake, Source};
use tokio::time::{sleep, timeout};

use super::database::{Database, Error, Session};
use super::{Dialect, Settings};
use crate::Context;

const ROWS_MAX: usize = 500;
/// A batch ends with the row that takes it to this size.
const BYTES_ENOUGH: usize = 8 << 20;
/// The database frees the rows of a Tidings that has been silent this long: its host may be gone.
/// It is longer than `poll` and than a wait for the store.
const SILENT_SECONDS_MAX: u32 = 120;

pub struct Reader {
    database: Database,
    dialect: Dialect,
    table: String,
    poll: Duration,
    store_timeout: Duration,
}

impl Reader {
    pub fn new(dialect: Dialect, settings: Settings, context: &Context) -> Result<Self, Invalid> {
        Ok(Self {
            database: Database::new(dialect, &settings.url, context)?,
            dialect,
            table: settings.table,
            poll: settings.poll.into(),
            store_timeout: context.timeout.into(),
        })
    }

    /// Begins a transaction, and locks the first rows that nobody else holds. Gives their sizes.
    fn lock(&self, rows: usize) -> String {
        // At MySQL's usual level, gap locks would hold up the application's inserts.
        let begin = match self.dialect {
            Dialect::Postgres => format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; \
                 SET LOCAL idle_in_transaction_session_timeout = '{SILENT_SECONDS_MAX}s'"
            ),
            Dialect::Mysql => format!(
                "SET SESSION wait_timeout = {SILENT_SECONDS_MAX}; \
                 SET TRANSACTION ISOLATION LEVEL READ COMMITTED; START TRANSACTION"
            ),
        };
        format!(
            "{begin}; SELECT id, OCTET_LENGTH(message) FROM {} \
             WHERE OCTET_LENGTH(message) <= {REQUEST_BYTES_MAX} \
             ORDER BY id LIMIT {rows} FOR UPDATE SKIP LOCKED",
            self.table
        )
    }

    fn read(&self, ids: &[String]) -> String {
        let (table, ids) = (&self.table, ids.join(","));
        format!("SELECT uuid, message FROM {table} WHERE id IN ({ids}) ORDER BY id")
    }

    fn delete(&self, ids: &[String]) -> String {
        let delete = format!("DELETE FROM {} WHERE id", self.table);
        match self.dialect {
            Dialect::Postgres => format!("{delete} IN ({})", ids.join(",")),
            // Given a list, MariaDB may scan, despite any hint, and wait at rows that others hold.
            Dialect::Mysql => {
                Vec::from_iter(ids.iter().map(|id| format!("{delete} = {id}"))).join("; ")
            }
        }
    }

    /// Tries each statement on no row, so that a missing column or right shows at once.
    async fn connect(&self) -> Result<Session<'_>, Error> {
        let mut session = self.database.connect().await?;
        let none = &["NULL".to_owned()];
        let trial = [&self.lock(0), &self.read(none), &self.delete(none), "ROLLBACK"];
        session.run(&trial.join("; ")).await?;
        Ok(session)
    }

    async fn follow(&self, intake: &Intake) -> Result<(), Error> {
        let mut session = self.connect().await?;
        intake.connected();
        let mut rows = ROWS_MAX;
        while intake.stopping().now_or_never().is_none() {
            match self.move_batch(&mut session, rows, intake).await? {
                0 => {
                    rows = ROWS_MAX;
                    tokio::select! {
                        () = sleep(self.poll) => {}
                        () = intake.stopping() => {}
                    }
                }
                // While rows are large, it locks and measures few more than fit in a batch.
                moved => rows = (moved * 4).min(ROWS_MAX),
            }
        }
        session.close().await;
        Ok(())
    }

    /// Returns how many rows it moved.
    async fn move_batch(
        &self,
        session: &mut Session<'_>,
        rows: usize,
        intake: &Intake,
    ) -> Result<usize, Error> {
        let ids = first_batch(&session.run(&self.lock(rows)).await?)?;
        if !ids.is_empty() {
            let fetched = session.run(&self.read(&ids)).await?.into_iter();
            let fetched = Vec::from_iter(
                fetched.map(|(uuid, text)| Fetched { origin: Some(uuid), bytes: text.into() }),
            );
            // A store that cannot write must not keep a transaction open for hours in the application's database.
            if let Ok(Ok(())) = timeout(self.store_timeout, intake.store(&fetched)).await {
                // A policy or a trigger can turn a DELETE into nothing, with no error.
                let ending = format!("{}; {}; COMMIT", self.delete(&ids), self.read(&ids[..1]));
                if !session.run(&ending).await?.is_empty() {
                    let problem = "rows stay in the table though they are deleted; check its \
                                   policies and triggers";
                    return Err(Error::Other(problem.to_owned()));
                }
                return Ok(fetched.len());
            }
        }
        session.run("ROLLBACK").await?;
        Ok(0)
    }

    async fn inspect(&self) -> Result<String, Error> {
        let table = &self.table;
        let mut session = self.connect().await?;
        let counting = format!(
            "SELECT COUNT(*), COUNT(CASE WHEN OCTET_LENGTH(message) > {REQUEST_BYTES_MAX} THEN 1 END) \
             FROM {table}"
        );
        let (waiting, too_large) = session.run(&counting).await?.pop().unwrap_or_default();
        session.close().await;
        if too_large != "0" {
            return Err(Error::Other(format!(
                "rows in {table} that are over 16 MiB, and are never taken: {too_large}"
            )));
        }
        Ok(format!("rows waiting in {table}: {waiting}"))
    }

    fn explain(&self, error: Error) -> String {
        match error {
            Error::NoTable => format!(
                "the table {} does not exist; `tidings outbox schema {}` prints the statement that \
                 creates it",
                self.table, self.dialect
            ),
            Error::Other(text) => text,
        }
    }
}

/// From ids and sizes, the ids of one batch.
fn first_batch(locked: &[(String, String)]) -> Result<Vec<String>, Error> {
    let (mut ids, mut bytes) = (Vec::new(), 0);
    for (id, size) in locked {
        let (Ok(id), Ok(size)) = (id.parse::<i64>(), size.parse::<usize>()) else {
            return Err(Error::Other("the column `id` must be a BIGINT".to_owned()));
        };
        ids.push(id.to_string());
        bytes += size;
        if bytes >= BYTES_ENOUGH {
            break;
        }
    }
    Ok(ids)
}

#[async_trait]
impl Source for Reader {
    async fn run(&self, intake: &Intake) -> Result<(), String> {
        self.follow(intake).await.map_err(|error| self.explain(error))
    }

    async fn check(&self) -> Result<String, String> {
        self.inspect().await.map_err(|error| self.explain(error))
    }
}
