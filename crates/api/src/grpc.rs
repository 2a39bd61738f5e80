//! The service `tidings.v1.Tidings`, with health and reflection.

mod codec;
mod health;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Router};
use tidings_core::limits::REQUEST_BYTES_MAX;
use tidings_wire::protobuf;
use tonic::Status;
use tonic::server::Grpc;
use tonic_health::pb::health_server::HealthServer;
use tonic_reflection::server::Builder;

use crate::auth::Caller;
use crate::problem::Result;
use crate::protobuf::write_pulled;
use crate::{App, Context, auth, extract};

const SERVICE: &str = "tidings.v1.Tidings";
const KEYLESS_BYTES_MAX: usize = 4 << 10;

pub fn routes(context: &Arc<Context>) -> Router<Arc<Context>> {
    const BUILT_IN: &str = "the descriptors are compiled with the program";
    let reflection = || {
        Builder::configure()
            .register_encoded_file_descriptor_set(protobuf::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let health = HealthServer::new(health::Readiness(context.clone()))
        .max_decoding_message_size(KEYLESS_BYTES_MAX);
    Router::new()
        .route(
            &format!("/{SERVICE}/Send"),
            post(|app, Extension(caller), request| {
                unary(request, |bytes| send(app, caller, bytes))
            }),
        )
        .route(
            &format!("/{SERVICE}/Pull"),
            post(|app, request| unary(request, |bytes| pull(app, bytes))),
        )
        .route(
            &format!("/{SERVICE}/Settle"),
            post(|app, request| unary(request, |bytes| settle(app, bytes))),
        )
        .route_layer(middleware::from_fn_with_state(context.clone(), require_key))
        .route_service("/grpc.health.v1.Health/{method}", health)
        .route_service(
            "/grpc.reflection.v1.ServerReflection/{method}",
            reflection().build_v1().expect(BUILT_IN).max_decoding_message_size(KEYLESS_BYTES_MAX),
        )
        .route_service(
            "/grpc.reflection.v1alpha.ServerReflection/{method}",
            reflection()
                .build_v1alpha()
                .expect(BUILT_IN)
                .max_decoding_message_size(KEYLESS_BYTES_MAX),
        )
}

async fn require_key(app: App, request: Request, next: Next) -> Response {
    let answer = auth::require_key(app, request, next).await;
    answer.unwrap_or_else(|refusal| Status::from(refusal).into_http())
}

async fn send(app: App, caller: Caller, request: Vec<u8>) -> Result<Vec<u8>> {
    let messages = protobuf::read_batch(&request, app.engine.routes())?;
    caller.may_reach(messages.iter().flat_map(|message| &message.to))?;
    Ok(protobuf::write_results(&app.engine.send_batch(messages).await?))
}

async fn pull(app: App, request: Vec<u8>) -> Result<Vec<u8>> {
    let (queue, pull) = protobuf::read_pull(&request)?;
    write_pulled(&app.engine.pull(&queue, pull).await?)
}

async fn settle(app: App, request: Vec<u8>) -> Result<Vec<u8>> {
    let (queue, settle) = protobuf::read_settle(&request)?;
    Ok(protobuf::write_settled(&app.engine.settle(&queue, settle).await?))
}

/// Reads the body within the same bounds of time and memory as over HTTP.
async fn unary<F: Future<Output = Result<Vec<u8>>> + Send>(
    request: Request,
    handler: impl FnOnce(Vec<u8>) -> F + Clone + Send,
) -> Response {
    let headers = request.headers().clone();
    let (bytes, _room) = match extract::bytes(request).await {
        Ok(body) => body,
        Err(refusal) => return Status::from(refusal).into_http(),
    };
    let mut request = Request::new(Body::from(bytes));
    *request.headers_mut() = headers;
    let service = tower::service_fn(move |request: tonic::Request<Vec<u8>>| {
        let answer = handler.clone()(request.into_inner());
        async { Ok::<_, Status>(tonic::Response::new(answer.await?)) }
    });
    let mut grpc = Grpc::new(codec::Raw).max_decoding_message_size(REQUEST_BYTES_MAX);
    grpc.unary(service, request).await.into_response()
}
