use axum::Json;
use tidings_engine::InboxItem;
use tidings_wire::{Counts, InboxPage, Item, ItemQuery, Mark, Polled, WithCounts};
use utoipa_axum::routes;

use super::Routes;
use crate::App;
use crate::extract::{Body, NoQuery, Nothing, Path, Query};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_items))
        .routes(routes!(get_item, delete_item))
        .routes(routes!(get_counts))
        .routes(routes!(poll))
        .routes(routes!(mark))
}

pub fn shown_page(app: &App, page: &tidings_engine::InboxPage) -> InboxPage {
    let items = page.items.iter().map(|found| shown(app, found)).collect();
    InboxPage { items, next: page.next.map(|next| next.to_string()), counts: page.counts }
}

pub fn shown(app: &App, found: &InboxItem) -> Item {
    Item::new(&found.item, &found.message, found.locale.as_deref(), &app.settings.system_sender)
}

/// List an inbox, newest first
///
/// An unknown recipient has an empty inbox.
#[utoipa::path(get, path = "/v1/inboxes/{recipient}/items", tag = "Inbox",
    params(("recipient" = String, Path), ItemQuery), responses((status = 200, body = InboxPage)))]
async fn list_items(
    app: App,
    Path(recipient): Path<String>,
    Query(query): Query<ItemQuery>,
) -> Result<Json<InboxPage>> {
    Ok(Json(shown_page(&app, &app.engine.items(&recipient, query).await?)))
}

/// One item
#[utoipa::path(get, path = "/v1/inboxes/{recipient}/items/{id}", tag = "Inbox",
    params(("recipient" = String, Path), ("id" = String, Path)), responses((status = 200, body = Item)))]
async fn get_item(
    app: App,
    _: NoQuery,
    Path((recipient, id)): Path<(String, String)>,
) -> Result<Json<Item>> {
    Ok(Json(shown(&app, &app.engine.item(&recipient, &id).await?)))
}

/// Delete an item, for this recipient and for good
#[utoipa::path(delete, path = "/v1/inboxes/{recipient}/items/{id}", tag = "Inbox",
    params(("recipient" = String, Path), ("id" = String, Path)), responses((status = 200, body = WithCounts)))]
async fn delete_item(
    app: App,
    _: NoQuery,
    Path((recipient, id)): Path<(String, String)>,
) -> Result<Json<WithCounts>> {
    Ok(Json(WithCounts { counts: app.engine.delete_item(&recipient, &id).await? }))
}

/// Count what is not archived
#[utoipa::path(get, path = "/v1/inboxes/{recipient}/counts", tag = "Inbox",
    params(("recipient" = String, Path)), responses((status = 200, body = Counts)))]
async fn get_counts(app: App, _: NoQuery, Path(recipient): Path<String>) -> Result<Json<Counts>> {
    Ok(Json(app.engine.counts(&recipient).await?))
}

/// Take what is new
///
/// Up to 100 unseen items, oldest first, now marked seen. No two polls get the same item.
#[utoipa::path(post, path = "/v1/inboxes/{recipient}/poll", tag = "Inbox",
    params(("recipient" = String, Path)), responses((status = 200, body = Polled)))]
async fn poll(app: App, Path(recipient): Path<String>, _: Body<Nothing>) -> Result<Json<Polled>> {
    let (items, counts) = app.engine.poll(&recipient).await?;
    Ok(Json(Polled { items: items.iter().map(|found| shown(&app, found)).collect(), counts }))
}

/// Mark items read, seen or archived, or undo that
#[utoipa::path(post, path = "/v1/inboxes/{recipient}/mark", tag = "Inbox",
    params(("recipient" = String, Path)), request_body = Mark, responses((status = 200, body = WithCounts)))]
async fn mark(
    app: App,
    Path(recipient): Path<String>,
    Body(mark, _room): Body<Mark>,
) -> Result<Json<WithCounts>> {
    Ok(Json(WithCounts { counts: app.engine.mark(&recipient, mark).await? }))
}
