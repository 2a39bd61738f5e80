//! Sends any number of messages, in batches that keep to the limits.

use std::iter::Peekable;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use tidings_client::{Accepted, Client, Message, Span};
use tidings_core::limits::{BATCH_DELIVERIES_MAX, PAGE_MAX, REQUEST_BYTES_MAX};

use super::Session;
use super::output::{Listing, ignore_closed};
use super::status::{count_pending, note_pending};

const ENVELOPE: &str = r#"{"messages":[]}"#;

/// Prints the results or, with `wait`, the deliveries.
pub async fn send(
    session: &Session,
    messages: impl Iterator<Item = Result<Message>>,
    wait: Option<Span>,
) -> Result<()> {
    if let Some(wait) = wait {
        let mut ids = Vec::new();
        send_all(&session.client, messages, |results| {
            ids.extend(results.iter().map(|accepted| accepted.id.clone()));
            Ok(())
        })
        .await?;
        let shown = show_deliveries(session, &ids, wait).await;
        return shown.context("all were accepted, but cannot be shown");
    }
    let mut listing = Listing::new(session.json, "results");
    // A reader that has seen enough must not keep the rest from being sent.
    let sent =
        send_all(&session.client, messages, |results| ignore_closed(listing.add(results))).await;
    sent.and(listing.finish(&[]))
}

async fn send_all(
    client: &Client,
    messages: impl Iterator<Item = Result<Message>>,
    mut report: impl FnMut(&[Accepted]) -> Result<()>,
) -> Result<()> {
    let mut messages = messages.peekable();
    let mut stored = 0;
    let outcome = async {
        while messages.peek().is_some() {
            let results = client.send_batch(&next_batch(&mut messages)?).await?;
            stored += results.len();
            report(&results)?;
        }
        anyhow::Ok(())
    };
    match outcome.await {
        Err(error) if stored > 0 => Err(error.context(format!(
            "the first {stored} messages are stored, and the batch that starts after them failed"
        ))),
        outcome => outcome,
    }
}

/// As many as fit, so that input within the limits is stored whole or not at all.
pub fn next_batch(
    messages: &mut Peekable<impl Iterator<Item = Result<Message>>>,
) -> Result<Vec<Message>> {
    let mut batch = Vec::new();
    let (mut deliveries, mut bytes) = (0, ENVELOPE.len());
    while let Some(next) = messages.peek() {
        if let Ok(message) = next {
            deliveries += message.deliveries_max();
            bytes += serde_json::to_vec(message)?.len() + ",".len();
        }
        if !batch.is_empty() && (deliveries > BATCH_DELIVERIES_MAX || bytes > REQUEST_BYTES_MAX) {
            break;
        }
        batch.extend(messages.next().transpose()?);
    }
    Ok(batch)
}

/// `wait` is for all of them together.
async fn show_deliveries(session: &Session, ids: &[Arc<str>], wait: Span) -> Result<()> {
    let started = Instant::now();
    let mut listing = Listing::new(session.json, "items");
    let mut pending = 0;
    for page in ids.chunks(PAGE_MAX) {
        let mut deliveries = Vec::new();
        for id in page {
            let left = Span((wait.0 - i64::try_from(started.elapsed().as_millis())?).max(0));
            deliveries.extend(session.client.message(id, Some(left)).await?.deliveries);
        }
        pending += count_pending(&deliveries);
        listing.add(&deliveries)?;
    }
    note_pending(pending, wait);
    listing.finish(&[])
}
