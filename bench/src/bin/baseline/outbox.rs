//! Empties an outbox table, a batch for each transaction. Each call returns how many rows it deleted.

use anyhow::Result;
use sqlx::{Connection, MySqlConnection, PgConnection, QueryBuilder};

pub async fn drain_postgres(url: &str, batch: u16) -> Result<u32> {
    let select =
        "SELECT id, message FROM tidings_outbox ORDER BY id LIMIT $1 FOR UPDATE SKIP LOCKED";
    let mut connection = PgConnection::connect(url).await?;
    let mut deleted = 0;
    loop {
        let mut transaction = connection.begin().await?;
        let rows: Vec<(i64, String)> =
            sqlx::query_as(select).bind(i64::from(batch)).fetch_all(&mut *transaction).await?;
        if rows.is_empty() {
            return Ok(deleted.try_into()?);
        }
        let ids: Vec<_> = rows.iter().map(|(id, _)| *id).collect();
        let delete = sqlx::query("DELETE FROM tidings_outbox WHERE id = ANY($1)").bind(ids);
        deleted += delete.execute(&mut *transaction).await?.rows_affected();
        transaction.commit().await?;
    }
}

pub async fn drain_mysql(url: &str, batch: u16) -> Result<u32> {
    let select = "SELECT CAST(id AS SIGNED), message FROM tidings_outbox ORDER BY id LIMIT ? \
        FOR UPDATE SKIP LOCKED";
    let isolation = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED";
    let mut connection = MySqlConnection::connect(url).await?;
    sqlx::raw_sql(isolation).execute(&mut connection).await?;
    let mut deleted = 0;
    loop {
        let mut transaction = connection.begin().await?;
        let rows: Vec<(i64, Vec<u8>)> =
            sqlx::query_as(select).bind(batch).fetch_all(&mut *transaction).await?;
        if rows.is_empty() {
            return Ok(deleted.try_into()?);
        }
        let mut delete = QueryBuilder::new("DELETE FROM tidings_outbox WHERE id IN (");
        let mut ids = delete.separated(",");
        for (id, _) in rows {
            ids.push_bind(id);
        }
        deleted += delete.push(")").build().execute(&mut *transaction).await?.rows_affected();
        transaction.commit().await?;
    }
}
