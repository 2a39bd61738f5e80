//! The HTTP and gRPC APIs. Each handler decodes, calls the engine, and encodes.

mod auth;
mod connections;
mod console;
mod extract;
mod grpc;
mod metrics;
mod problem;
mod protobuf;
mod routes;
mod server;
mod tokens;

use std::sync::Arc;

use tidings_engine::Engine;
use tidings_wire::Sender;
use tokio_util::sync::CancellationToken;

pub use connections::Limits;
pub use console::login_link;
pub use routes::openapi;
pub use server::serve;
pub use tokens::Tokens;

pub struct Settings {
    pub admin_key: String,
    pub tokens: Tokens,
    /// Fills in what a message's `sender` leaves out.
    pub system_sender: Sender,
    pub limits: Limits,
}

struct Context {
    engine: Engine,
    settings: Settings,
    seats: connections::Seats,
    stopping: CancellationToken,
}

impl Context {
    fn new(engine: Engine, settings: Settings) -> Self {
        Self {
            seats: connections::Seats::new(settings.limits.connections),
            stopping: CancellationToken::new(),
            engine,
            settings,
        }
    }
}

type App = axum::extract::State<Arc<Context>>;
