//! The HTTP and gRPC APIs. Each handler decodes, calls the engine, and encodes.

mod auth;
mod extract;
mod grpc;
mod problem;
mod protobuf;
mod routes;
mod server;
mod tokens;

use std::sync::Arc;

use tidings_engine::Engine;
use tidings_wire::Sender;

pub use routes::openapi;
pub use server::serve;
pub use tokens::Tokens;

pub struct Settings {
    pub admin_key: String,
    pub tokens: Tokens,
    /// Fills in what a message's `sender` leaves out.
    pub system_sender: Sender,
}

struct Context {
    engine: Engine,
    settings: Settings,
}

type App = axum::extract::State<Arc<Context>>;
