//! Scoped keys: listing, making and revoking them.

use std::collections::BTreeSet;

use askama::Template;
use axum::Extension;
use axum::response::Response;
use serde::Deserialize;
use tidings_core::key::{ApiKey, Scope};

use super::confirm::Confirm;
use super::form::Form;
use super::operator::{Me, Operator};
use super::respond::{detail, go_to, page, refused};
use super::show::{ShowTime, ShowWord};
use crate::App;
use crate::auth::make_key;
use crate::problem::Result;

const PATH: &str = "/console/keys";

#[derive(Template)]
#[template(path = "keys.html")]
struct KeysPage {
    me: Operator,
    keys: Vec<ApiKey>,
    /// The key that was just made. No other answer holds it.
    made: Option<String>,
    name: String,
    scopes: BTreeSet<Scope>,
    problem: Option<String>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl KeysPage {
    async fn load(app: &App, me: Operator) -> Result<Self> {
        let (keys, name, scopes) = (app.engine.keys().await?, String::new(), BTreeSet::new());
        Ok(Self { me, keys, made: None, name, scopes, problem: None })
    }
}

pub async fn show(app: App, Extension(me): Me) -> Result<Response> {
    page(&KeysPage::load(&app, me).await?)
}

pub async fn create(
    app: App,
    Extension(me): Me,
    Extension(form): Extension<Form>,
) -> Result<Response> {
    let Named { name } = form.parse()?;
    let is_ticked = |scope: &Scope| form.values("scope").any(|word| word == scope.word());
    let scopes: BTreeSet<Scope> = Scope::ALL.into_iter().filter(is_ticked).collect();
    let made = make_key(&app, name.trim(), scopes.clone()).await;
    let keys = KeysPage::load(&app, me).await?;
    match made {
        Ok((key, _)) => page(&KeysPage { made: Some(key), ..keys }),
        Err(refusal) => refused(&KeysPage { name, scopes, problem: detail(refusal).await, ..keys }),
    }
}

pub async fn revoke(
    app: App,
    Extension(me): Me,
    Extension(form): Extension<Form>,
) -> Result<Response> {
    let Named { name } = form.parse()?;
    if form.is_confirmed() {
        app.engine.revoke_key(&name).await?;
        return go_to(PATH, &[("done", "revoke")]);
    }
    page(&Confirm {
        me,
        question: "Revoke this key?".into(),
        about: vec![("Key", name)],
        consequence: "Every call with it is refused from then on, and its sessions in the console end.",
        is_final: true,
        button: "Revoke".into(),
        action: "/console/keys/revoke",
        fields: form.to_repeat(),
        back: PATH.into(),
    })
}

fn purpose(scope: &Scope) -> &'static str {
    match scope {
        Scope::Send => "Send messages",
        Scope::Broadcast => "With send: broadcasts and topics",
        Scope::Work => "Pull from queues, and settle",
        Scope::Inbox => "Any recipient's inbox and profile",
        Scope::Read => "The log, destinations, alerts and metrics",
        Scope::Admin => "Everything",
    }
}
