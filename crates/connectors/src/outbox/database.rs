//! Runs statements on either database.
//!
//! They go as plain text, unprepared, which also works through a pooler such as PgBouncer.

use std::time::Duration;

use reqwest::Url;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Executor, Row};
use tidings_core::invalid::Invalid;
use tokio::time::timeout;

use super::Dialect;
use crate::settings::check_login;
use crate::{Context, describe};

#[derive(Debug)]
pub enum Error {
    NoTable,
    Other(String),
}

pub struct Database {
    options: Options,
    user: String,
    connect_timeout: Duration,
    call_timeout: Duration,
}

enum Options {
    #[cfg(feature = "postgres")]
    Postgres(Box<sqlx::postgres::PgConnectOptions>),
    #[cfg(feature = "mysql")]
    Mysql(Box<sqlx::mysql::MySqlConnectOptions>),
}

/// Drop it after an error. That also rolls back its transaction.
pub struct Session<'a> {
    database: &'a Database,
    connection: Connection,
}

enum Connection {
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgConnection),
    #[cfg(feature = "mysql")]
    Mysql(sqlx::MySqlConnection),
}

impl Database {
    pub fn new(dialect: Dialect, url: &str, context: &Context) -> Result<Self, Invalid> {
        check_login(url)?;
        let url = Url::parse(url).map_err(|error| Invalid::new("url", error))?;
        // The drivers skip what they do not know, so a mistyped `sslmode` would go unnoticed.
        let known: &[&str] = match dialect {
            Dialect::Postgres => &[
                "sslmode",
                "sslrootcert",
                "sslcert",
                "sslkey",
                "host",
                "application_name",
                "options",
            ],
            Dialect::Mysql => &["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket"],
        };
        if url.query_pairs().any(|(name, _)| !known.contains(&&*name)) {
            return Err(Invalid::new("url", format!("its query takes only {}", known.join(", "))));
        }
        // The driver's own text quotes the URL.
        let unreadable = |_| Invalid::new("url", "holds a value that the driver does not know");
        let options = match dialect {
            #[cfg(feature = "postgres")]
            Dialect::Postgres => {
                let options =
                    sqlx::postgres::PgConnectOptions::from_url(&url).map_err(unreadable)?;
                // PgBouncer refuses a connection that sets `extra_float_digits`.
                Options::Postgres(
                    options.extra_float_digits(None).disable_statement_logging().into(),
                )
            }
            #[cfg(feature = "mysql")]
            Dialect::Mysql => {
                let options =
                    sqlx::mysql::MySqlConnectOptions::from_url(&url).map_err(unreadable)?;
                Options::Mysql(options.disable_statement_logging().into())
            }
            #[cfg(not(all(feature = "mysql", feature = "postgres")))]
            _ => return Err(super::not_built(dialect)),
        };
        Ok(Self {
            options,
            user: percent_encoding::percent_decode_str(url.username()).decode_utf8_lossy().into(),
            connect_timeout: context.connect_timeout(),
            call_timeout: context.timeout.into(),
        })
    }

    pub async fn connect(&self) -> Result<Session<'_>, Error> {
        let connecting = async {
            match &self.options {
                #[cfg(feature = "postgres")]
                Options::Postgres(options) => options.connect().await.map(Connection::Postgres),
                #[cfg(feature = "mysql")]
                Options::Mysql(options) => options.connect().await.map(Connection::Mysql),
            }
        };
        Ok(Session {
            database: self,
            connection: self.call(self.connect_timeout, connecting).await?,
        })
    }

    async fn call<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T, Error> {
        let late = |_| Error::Other(format!("the database did not answer within {limit:?}"));
        timeout(limit, call).await.map_err(late)?.map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &sqlx::Error) -> Error {
        let Some(answer) = error.as_database_error() else { return Error::Other(describe(error)) };
        if matches!(answer.code().as_deref(), Some("42P01" | "42S02")) {
            return Error::NoTable;
        }
        // Servers name the user whom they refuse.
        let user = &self.user;
        let text = answer.message().replace(&format!("user \"{user}\""), "this user");
        let text = text.replace(&format!("user '{user}'"), "this user");
        Error::Other(format!("the database answered: {text}"))
    }
}

impl Session<'_> {
    /// Runs one or more statements. Any row that they give must have two columns.
    pub async fn run(&mut self, sql: &str) -> Result<Vec<(String, String)>, Error> {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        let running = async {
            match &mut self.connection {
                #[cfg(feature = "postgres")]
                Connection::Postgres(connection) => pairs(connection.fetch_all(sql).await?),
                #[cfg(feature = "mysql")]
                Connection::Mysql(connection) => pairs(connection.fetch_all(sql).await?),
            }
        };
        self.database.call(self.database.call_timeout, running).await
    }

    /// Says goodbye, so that the server logs no lost connection.
    pub async fn close(self) {
        let closing = async {
            match self.connection {
                #[cfg(feature = "postgres")]
                Connection::Postgres(connection) => connection.close().await,
                #[cfg(feature = "mysql")]
                Connection::Mysql(connection) => connection.close().await,
            }
        };
        let _ = timeout(Duration::from_secs(1), closing).await;
    }
}

/// An unprepared statement's values all come as text, whatever their type.
fn pairs<R: Row>(rows: Vec<R>) -> sqlx::Result<Vec<(String, String)>>
where
    usize: sqlx::ColumnIndex<R>,
    String: for<'r> sqlx::Decode<'r, R::Database>,
{
    rows.into_iter().map(|row| Ok((row.try_get_unchecked(0)?, row.try_get_unchecked(1)?))).collect()
}
