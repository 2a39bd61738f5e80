//! The flags that choose deliveries, for `log`, `replay` and `cancel`.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use clap::Args;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};
use tidings_client::{Address, Span, Time};

#[derive(Args)]
pub struct Filter {
    /// Only this destination, such as inbox or queue:chat
    #[arg(long, value_name = "NAME")]
    pub destination: Option<String>,
    /// Only this address, such as inbox:alice
    #[arg(long, value_name = "ADDRESS")]
    pub to: Option<Address>,
    /// Accepted at or after this time: RFC 3339, milliseconds, or a duration ago such as 2h
    #[arg(long, value_name = "TIME", value_parser = time_or_ago)]
    pub since: Option<Time>,
    /// Accepted before this time
    #[arg(long, value_name = "TIME", value_parser = time_or_ago)]
    pub until: Option<Time>,
}

/// Reads the word by which the API knows a variant.
pub fn variant<T: DeserializeOwned>(word: &str) -> Result<T, Error> {
    T::deserialize(StrDeserializer::new(word))
}

fn time_or_ago(text: &str) -> Result<Time> {
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    let ago: Span = text.parse().context(
        "write a duration ago such as 2h, a time such as 2027-01-02T08:00:00Z, or milliseconds",
    )?;
    let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH)?.saturating_sub(ago.into());
    Ok(Time(since_1970.as_millis().try_into()?))
}
