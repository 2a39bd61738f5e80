//! The service `tidings.v1.Tidings`, with health and reflection.

mod codec;
mod health;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use tidings_core::limits::REQUEST_BYTES_MAX;
use tidings_wire::protobuf;
use tonic::Status;
use tonic::server::Grpc;
use tonic_health::pb::health_server::HealthServer;
use tonic_reflection::server::Builder;

use crate::problem::Result;
use crate::protobuf::write_pulled;
use crate::{App, Context, auth, extract};

const SERVICE: &str = "tidings.v1.Tidings";
const KEYLESS_BYTES_MAX: usize = 4 << 10;

pub fn routes(context: &Context) -> Router<Arc<Context>> {
    const BUILT_IN: &str = "the descriptors are compiled with the program";
    let reflection = || {
        Builder::configure()
            .register_encoded_file_descriptor_set(protobuf::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let health = HealthServer::new(health::Readiness(context.engine.clone()))
        .max_decoding_message_size(KEYLESS_BYTES_MAX);
    Router::new()
        .route(&format!("/{SERVICE}/Send"), post(|app, request| unary(app, request, send)))
        .route(&format!("/{SERVICE}/Pull"), post(|app, request| unary(app, request, pull)))
        .route(&format!("/{SERVICE}/Settle"), post(|app, request| unary(app, request, settle)))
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

async fn send(app: App, request: Vec<u8>) -> Result<Vec<u8>> {
    let messages = protobuf::read_batch(&request, app.engine.routes())?;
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

/// Checks the key, and reads the body within the same bounds of time and memory as over HTTP.
async fn unary<F: Future<Output = Result<Vec<u8>>> + Send>(
    app: App,
    request: Request,
    handler: fn(App, Vec<u8>) -> F,
) -> Response {
    let headers = request.headers().clone();
    let body = match auth::check_key(&app, &request) {
        Ok(()) => extract::bytes(request).await,
        Err(refusal) => Err(refusal),
    };
    let (bytes, _room) = match body {
        Ok(body) => body,
        Err(refusal) => return Status::from(refusal).into_http(),
    };
    let mut request = Request::new(Body::from(bytes));
    *request.headers_mut() = headers;
    let service = tower::service_fn(|request: tonic::Request<Vec<u8>>| {
        let answer = handler(app.clone(), request.into_inner());
        async { Ok::<_, Status>(tonic::Response::new(answer.await?)) }
    });
    let mut grpc = Grpc::new(codec::Raw).max_decoding_message_size(REQUEST_BYTES_MAX);
    grpc.unary(service, request).await.into_response()
}
