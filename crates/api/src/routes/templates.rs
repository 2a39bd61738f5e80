use axum::Json;
use tidings_wire::{Preview, Rendered};
use utoipa_axum::routes;

use super::Routes;
use crate::App;
use crate::extract::{Body, Path};
use crate::problem::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(preview))
}

/// Fill in a template, and send nothing
#[utoipa::path(post, path = "/v1/templates/{name}/preview", tag = "Messages", params(("name" = String, Path)),
    request_body = Preview, responses((status = 200, body = Rendered)))]
async fn preview(
    app: App,
    Path(name): Path<String>,
    Body(preview, _room): Body<Preview>,
) -> Result<Json<Rendered>> {
    Ok(Json(app.engine.templates().render(
        &name,
        preview.locale.as_deref(),
        preview.vars.as_deref(),
        preview.data.as_deref(),
    )?))
}
