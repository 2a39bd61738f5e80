//! The demo's page, which plays the part of an application and its back end.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use tidings_client::Client;
use tidings_engine::Engine;
use tokio::net::TcpListener;

use super::catcher::Catcher;
use super::traffic::{Sample, VISITOR};

pub struct Page {
    pub address: SocketAddr,
    /// The URL of Tidings.
    pub server: String,
    pub key: String,
    pub engine: Engine,
    pub client: Client,
    pub catcher: Catcher,
}

type Shared = State<Arc<Page>>;

impl Page {
    pub async fn serve(self, listener: TcpListener) -> Result<()> {
        let page = Arc::new(self);
        let script = ([(header::CONTENT_TYPE, "text/javascript")], include_str!("page.js"));
        let router = Router::new()
            .route("/", get(show))
            .route("/page.js", get(script))
            .route("/console", get(open_console))
            .route("/mail", get(async |page: Shared| Json(page.catcher.newest_first())))
            .route("/token", post(token))
            .route("/send/{sample}", post(send))
            .layer(from_fn_with_state(page.clone(), refuse_other_sites))
            .with_state(page);
        Ok(axum::serve(listener, router).await?)
    }

    /// Logs in whoever opens it soon.
    pub async fn console_link(&self) -> tidings_engine::Result<String> {
        Ok(format!("{}{}", self.server, tidings_api::login_link(&self.engine, &self.key).await?))
    }
}

/// The page has no login, so no other site may use it, nor a name that was pointed at loopback.
async fn refuse_other_sites(page: Shared, request: Request, next: Next) -> Response {
    let own = [page.address.to_string(), format!("localhost:{}", page.address.port())];
    let is_own = |host: &[u8]| own.iter().any(|own| own.as_bytes() == host);
    let headers = request.headers();
    let value = |name| headers.get(name).map(|value| value.as_bytes());
    let is_allowed = value(header::HOST).is_some_and(is_own)
        && value(header::ORIGIN).is_none_or(|url| url.strip_prefix(b"http://").is_some_and(is_own));
    if is_allowed { next.run(request).await } else { StatusCode::FORBIDDEN.into_response() }
}

async fn show(page: Shared) -> impl IntoResponse {
    let server = &page.server;
    // The frame that shows a mail inherits this, and so fetches nothing.
    let policy = format!(
        "default-src 'none'; script-src 'self' {server}; connect-src 'self' {server}; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
    );
    let html = include_str!("page.html").replace("SERVER", server).replace("RECIPIENT", VISITOR);
    ([(header::CONTENT_SECURITY_POLICY, policy)], Html(html))
}

async fn open_console(page: Shared) -> Response {
    relay(page.console_link().await.map(|link| Redirect::to(&link)))
}

async fn token(page: Shared) -> Response {
    relay(page.client.token(VISITOR, None).await.map(Json))
}

async fn send(page: Shared, Path(sample): Path<Sample>) -> Response {
    relay(page.client.send(&sample.message()).await.map(Json))
}

fn relay(answer: Result<impl IntoResponse, impl ToString>) -> Response {
    answer.map_err(|error| (StatusCode::BAD_GATEWAY, error.to_string())).into_response()
}
