use axum::Json;
use tidings_wire::{Destination, List, Service};
use utoipa_axum::routes;

use super::Routes;
use crate::App;
use crate::extract::{Body, NoQuery, Nothing, Path};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_destinations))
        .routes(routes!(pause))
        .routes(routes!(resume))
        .routes(routes!(resume_all))
        .routes(routes!(list_services))
}

/// List destinations and queues
#[utoipa::path(get, path = "/v1/destinations", tag = "Destinations",
    responses((status = 200, body = List<Destination>)))]
async fn list_destinations(app: App, _: NoQuery) -> Result<Json<List<Destination>>> {
    Ok(Json(List { items: app.engine.destinations().await?.into_iter().map(shown).collect() }))
}

/// Hold a destination's deliveries
///
/// They spend no attempts, though their `ttl` runs on. A pause lasts through restarts.
#[utoipa::path(post, path = "/v1/destinations/{name}/pause", tag = "Destinations", params(("name" = String, Path)),
    responses((status = 200, body = Destination)))]
async fn pause(app: App, _: NoQuery, Path(name): Path<String>) -> Result<Json<Destination>> {
    Ok(Json(shown(app.engine.set_paused(&name, true).await?)))
}

/// Let a paused destination's deliveries go
#[utoipa::path(post, path = "/v1/destinations/{name}/resume", tag = "Destinations", params(("name" = String, Path)),
    responses((status = 200, body = Destination)))]
async fn resume(app: App, _: NoQuery, Path(name): Path<String>) -> Result<Json<Destination>> {
    Ok(Json(shown(app.engine.set_paused(&name, false).await?)))
}

/// Resume every destination
///
/// Also ends `serve --paused`, so that new queues no longer start paused.
#[utoipa::path(post, path = "/v1/destinations/resume", tag = "Destinations",
    responses((status = 200, body = List<Destination>)))]
async fn resume_all(app: App, _: Body<Nothing>) -> Result<Json<List<Destination>>> {
    Ok(Json(List { items: app.engine.resume_all().await?.into_iter().map(shown).collect() }))
}

/// List the services that have sent, and when each was last heard
#[utoipa::path(get, path = "/v1/services", tag = "Destinations", responses((status = 200, body = List<Service>)))]
async fn list_services(app: App, _: NoQuery) -> Result<Json<List<Service>>> {
    let services = app.engine.services().await?.into_iter();
    Ok(Json(List {
        items: services
            .map(|(name, last_heard_at)| Service { name: name.into(), last_heard_at })
            .collect(),
    }))
}

fn shown(destination: tidings_engine::Destination) -> Destination {
    Destination::new(
        &destination.name,
        &destination.tally,
        destination.is_paused,
        destination.outage,
        destination.oldest_age,
    )
}
