//! The operator's console: pages under `/console`, rendered here. Each asks the engine and shows it.

mod alerts;
mod chart;
mod confirm;
mod content;
mod dead;
mod form;
mod guard;
mod inbox;
mod keys;
mod log;
mod login;
mod message;
mod operator;
mod overview;
mod pass;
mod respond;
mod send;
mod show;
mod suppressions;
mod sweep;

use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::response::Redirect;
use axum::routing::{any, get, post};
use axum::{Extension, Router};
use tidings_core::key::Scope;

pub use login::login_link;

use crate::Context;
use crate::problem::{Kind, Refusal};

type Pages = Router<Arc<Context>>;

pub const HOME: &str = "/console";

pub fn routes(context: &Arc<Context>) -> Pages {
    let not_found = async || Refusal::new(Kind::NotFound, "the console has no such page");
    let wrong_method =
        async || Refusal::new(Kind::WrongMethod, "only its own form or link leads to this page");
    let behind_login = scoped_pages()
        .route(HOME, get(overview::show))
        .route("/console/logout", post(login::log_out))
        .route("/console/{*unknown}", any(not_found))
        .route_layer(from_fn_with_state(context.clone(), guard::require_login));
    behind_login
        .route("/console/", get(async || Redirect::to(HOME)))
        .route(login::PATH, get(login::show).post(login::log_in))
        .route(login::LINK_PATH, get(login::follow_link))
        .merge(assets())
        .method_not_allowed_fallback(wrong_method)
        .route_layer(from_fn(respond::finish))
        .route_layer(Extension(pass::Signer::default()))
}

fn scoped_pages() -> Pages {
    let read = Pages::new()
        .route("/console/log", get(log::show))
        .route("/console/message", get(message::show))
        .route("/console/dead", get(dead::show))
        .route("/console/jobs/{id}", get(sweep::show_job))
        .route(suppressions::PATH, get(suppressions::show))
        .route("/console/alerts", get(alerts::show));
    let inbox = Pages::new().route("/console/inbox", get(inbox::show));
    let send = Pages::new()
        .route("/console/send", get(send::show).post(send::send))
        .route("/console/recall", post(message::recall))
        .route("/console/send/edit", post(send::edit))
        .route("/console/send/preview", post(send::preview));
    let admin = Pages::new()
        .route("/console/pause", post(overview::set_paused))
        .route("/console/resume-all", post(overview::resume_all))
        .route("/console/sweep", post(sweep::start))
        .route("/console/sweep/confirm", post(sweep::confirm))
        .route("/console/suppressions/clear", post(suppressions::clear))
        .route("/console/keys", get(keys::show).post(keys::create))
        .route("/console/keys/revoke", post(keys::revoke));
    [(Scope::Read, read), (Scope::Inbox, inbox), (Scope::Send, send), (Scope::Admin, admin)]
        .into_iter()
        .map(|(scope, pages)| pages.route_layer(from_fn_with_state(scope, guard::require_scope)))
        .fold(Pages::new(), Pages::merge)
}

fn assets() -> Pages {
    let files = [
        ("console.css", "text/css; charset=utf-8", include_str!("../assets/console.css")),
        ("console.js", "text/javascript; charset=utf-8", include_str!("../assets/console.js")),
        ("icon.svg", "image/svg+xml", include_str!("../assets/console.svg")),
    ];
    files.into_iter().fold(Pages::new(), |pages, (name, kind, text)| {
        let file = get(async move || ([(CONTENT_TYPE, kind)], text));
        pages.route(&format!("/console/assets/{name}"), file)
    })
}
