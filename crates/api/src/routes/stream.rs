use std::time::Duration;

use axum::http::Extensions;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use futures_util::{FutureExt, StreamExt, stream};
use tidings_engine::{Error, InboxEvent, InboxStream};
use tidings_wire::{ItemEvent, RemovedEvent, StreamQuery};
use utoipa_axum::routes;

use super::Routes;
use super::inbox::{shown, shown_page};
use crate::auth::Caller;
use crate::extract::{Path, Query};
use crate::problem::Result;
use crate::tokens::Grant;
use crate::{App, connections};

/// So that one recipient cannot take the room of all.
const OWN_STREAMS_MAX: usize = 64;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(stream_inbox))
}

/// Follow an inbox live
///
/// Server-sent events: `snapshot` (an InboxPage) on each connect and whenever the client may have
/// missed something, then `item` (an ItemEvent) and `removed` (a RemovedEvent). It ends when the
/// token expires or the key is revoked.
#[utoipa::path(get, path = "/v1/inboxes/{recipient}/stream", tag = "Inbox",
    params(("recipient" = String, Path), StreamQuery),
    responses((status = 200, content_type = "text/event-stream", body = String)))]
async fn stream_inbox(
    app: App,
    request: Extensions,
    Path(recipient): Path<String>,
    Query(query): Query<StreamQuery>,
) -> Result<impl IntoResponse> {
    let grant = request.get::<Grant>();
    let inbox = match app.engine.stream(&recipient, query.limit) {
        // A browser gives up for good on any status but 200, and comes back if the stream just ends.
        Err(Error::Busy) => None,
        _ if grant.is_some() && app.engine.open_streams(&recipient) > OWN_STREAMS_MAX => None,
        inbox => Some(inbox?),
    };
    // A token earns its connection a place only with a stream, of which a recipient has few.
    if inbox.is_some() {
        connections::vouch_for(&request);
    }
    let time_left =
        grant.map_or(Duration::MAX, |grant| (grant.expires_at - app.engine.now()).into());
    let end = match request.get::<Caller>() {
        Some(caller) => caller.clone().revoked(app.engine.clone()).left_future(),
        None => tokio::time::sleep(time_left).right_future(),
    };
    let events = stream::unfold(inbox, next).map(move |event| encode(&app, event)).take_until(end);
    // The header stops nginx from holding events back.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())))
}

async fn next(inbox: Option<InboxStream>) -> Option<(InboxEvent, Option<InboxStream>)> {
    let mut inbox = inbox?;
    let event =
        inbox.next().await.inspect_err(|error| tracing::warn!(%error, "a stream ends early"));
    Some((event.ok()??, Some(inbox)))
}

fn encode(app: &App, event: InboxEvent) -> std::result::Result<Event, serde_json::Error> {
    let (name, json) = match event {
        InboxEvent::Snapshot(page) => ("snapshot", serde_json::to_string(&shown_page(app, &page))?),
        InboxEvent::Item { item, counts } => {
            ("item", serde_json::to_string(&ItemEvent { item: shown(app, &item), counts })?)
        }
        InboxEvent::Removed { id, counts } => {
            ("removed", serde_json::to_string(&RemovedEvent { id: id.to_string(), counts })?)
        }
    };
    // `data` keeps its sender's line breaks. In JSON they are only spacing; here they would split the event.
    Ok(Event::default().event(name).data(json.replace(['\r', '\n'], " ")))
}
