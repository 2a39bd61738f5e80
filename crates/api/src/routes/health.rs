use utoipa_axum::routes;

use super::Routes;
use crate::App;
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(healthz)).routes(routes!(readyz))
}

/// The process is alive
#[utoipa::path(get, path = "/healthz", tag = "Health", security(()), responses((status = 200, body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// The store answers
#[utoipa::path(get, path = "/readyz", tag = "Health", security(()), responses((status = 200, body = String)))]
async fn readyz(app: App) -> Result<&'static str> {
    app.engine.check().await?;
    Ok("ok\n")
}
