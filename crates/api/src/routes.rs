//! All routes, and the OpenAPI description that is generated from them.

mod backup;
mod destinations;
mod health;
mod inbox;
mod keys;
mod log;
mod messages;
mod monitoring;
mod preferences;
mod queues;
mod recipients;
mod stream;
mod suppressions;
mod templates;
mod unsubscribe;
mod widget;

use std::sync::Arc;
use std::time::Duration;

use axum::http::{Method, StatusCode, Uri};
use axum::response::Redirect;
use axum::routing::get;
use axum::{Json, Router, middleware};
use tidings_wire::{ItemEvent, Problem, RemovedEvent};
use tower_http::cors::{AllowHeaders, Any, CorsLayer};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, Response, ResponseBuilder, Schema};
use utoipa_axum::router::OpenApiRouter;

use crate::problem::{Kind, PROBLEM_JSON, Refusal};
use crate::{Context, auth, grpc, protobuf};

type Routes = OpenApiRouter<Arc<Context>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "Tidings", description = "Hand over a message once, and Tidings delivers it."),
    components(schemas(Problem, ItemEvent, RemovedEvent)),
    security(("key" = []))
)]
struct Frame;

fn keyed_routes() -> Routes {
    let groups = [
        messages::routes(),
        queues::routes(),
        recipients::routes(),
        log::routes(),
        suppressions::routes(),
        templates::routes(),
        destinations::routes(),
        keys::routes(),
        monitoring::routes(),
        backup::routes(),
    ];
    groups.into_iter().fold(Routes::new(), Routes::merge)
}

/// The calls that a recipient's token opens too.
fn own_inbox_routes() -> Routes {
    inbox::routes().merge(stream::routes()).merge(preferences::routes())
}

fn open_routes() -> Routes {
    health::routes().merge(widget::routes()).merge(unsubscribe::routes())
}

/// These calls use no cookies, so a page of another origin can do nothing without the token.
fn any_origin() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .max_age(Duration::from_secs(2 * 60 * 60))
}

pub fn router(context: Arc<Context>) -> Router {
    let keyed = keyed_routes()
        .route_layer(middleware::from_fn_with_state(context.clone(), auth::require_key));
    let own_inbox = own_inbox_routes()
        .route_layer(middleware::from_fn_with_state(context.clone(), auth::require_key_or_token));
    let wrong_method = async |method: Method, uri: Uri| {
        Refusal::new(Kind::WrongMethod, format!("{} does not take {method}", uri.path()))
    };
    // The fallback goes in first, so that a preflight reaches the layer for CORS.
    let own_inbox =
        Router::from(own_inbox).method_not_allowed_fallback(wrong_method).layer(any_origin());
    Router::from(keyed.merge(open_routes()))
        .merge(own_inbox)
        .merge(grpc::routes(&context))
        .merge(crate::console::routes(&context))
        .route("/", get(async || Redirect::to(crate::console::HOME)))
        .route("/openapi.json", get(async || Json(openapi())))
        .fallback(async |uri: Uri| {
            Refusal::new(
                Kind::NotFound,
                format!("no call has the path {}; /openapi.json lists them", uri.path()),
            )
        })
        .method_not_allowed_fallback(wrong_method)
        .with_state(context)
}

pub fn openapi() -> utoipa::openapi::OpenApi {
    let mut api = Routes::with_openapi(Frame::openapi())
        .merge(keyed_routes())
        .merge(own_inbox_routes())
        .merge(open_routes())
        .into_openapi();
    protobuf::describe(&mut api);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = api.components.get_or_insert_default();
    components.add_security_scheme("key", bearer);
    components.schemas.values_mut().for_each(drop_null_defaults);
    let problem = ResponseBuilder::new()
        .description("An error. `detail` names the cause.")
        .content(PROBLEM_JSON, Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for (route, path) in &mut api.paths.paths {
        let operations = [
            (Method::GET, &mut path.get),
            (Method::POST, &mut path.post),
            (Method::PUT, &mut path.put),
            (Method::PATCH, &mut path.patch),
            (Method::DELETE, &mut path.delete),
        ];
        for (method, operation) in operations {
            let Some(operation) = operation else { continue };
            let scope = auth::name_of(auth::scope_for(&method, route));
            operation.security.get_or_insert(vec![SecurityRequirement::new("key", [scope])]);
            operation.responses.responses.insert("default".to_owned(), problem.clone().into());
            operation.responses.responses.iter_mut().for_each(describe_by_status);
        }
    }
    api
}

/// OpenAPI requires a description of each response.
fn describe_by_status((status, response): (&String, &mut RefOr<Response>)) {
    if let RefOr::T(response) = response
        && response.description.is_empty()
    {
        let reason = status.parse::<StatusCode>().ok().and_then(|code| code.canonical_reason());
        response.description = reason.unwrap_or(status).to_owned();
    }
}

/// In a patch, null clears a field and a missing one stays, so a generated client must not fill it in.
fn drop_null_defaults(schema: &mut RefOr<Schema>) {
    let default = match schema {
        RefOr::T(Schema::Object(object)) => {
            object.properties.values_mut().for_each(drop_null_defaults);
            &mut object.default
        }
        RefOr::T(Schema::OneOf(choice)) => &mut choice.default,
        _ => return,
    };
    default.take_if(|value| value.is_null());
}
