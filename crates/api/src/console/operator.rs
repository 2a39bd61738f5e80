//! Who is looking, and what every page shows around its content.

use axum::Extension;
use axum::http::Uri;
use serde::Deserialize;
use tidings_core::key::Scope;
use tidings_core::time::Time;

use super::HOME;
use super::show::deliveries;
use crate::auth::Caller;

pub type Me = Extension<Operator>;

#[derive(Clone)]
pub struct Operator {
    pub caller: Caller,
    path: String,
    pub csrf: String,
    pub now: Time,
    /// What the form before this page did.
    pub notice: Option<String>,
}

pub struct Tab {
    pub label: &'static str,
    pub path: &'static str,
    scope: Scope,
}

static TABS: [Tab; 8] = [
    Tab { label: "Overview", path: HOME, scope: Scope::Read },
    Tab { label: "Send log", path: "/console/log", scope: Scope::Read },
    Tab { label: "Dead", path: "/console/dead", scope: Scope::Read },
    Tab { label: "Suppressed", path: "/console/suppressions", scope: Scope::Read },
    Tab { label: "Inboxes", path: "/console/inbox", scope: Scope::Inbox },
    Tab { label: "Send", path: "/console/send", scope: Scope::Send },
    Tab { label: "Alerts", path: "/console/alerts", scope: Scope::Read },
    Tab { label: "Keys", path: "/console/keys", scope: Scope::Admin },
];

pub fn tabs_for(caller: &Caller) -> impl Iterator<Item = &'static Tab> {
    TABS.iter().filter(|tab| caller.opens(tab.scope))
}

impl Operator {
    pub fn new(caller: Caller, csrf: String, uri: &Uri, now: Time) -> Self {
        Self { caller, path: uri.path().to_owned(), csrf, now, notice: notice(uri) }
    }

    pub fn name(&self) -> &str {
        match &self.caller {
            Caller::Key(key) => &key.name,
            Caller::Admin => "admin",
        }
    }

    pub fn is_admin(&self) -> bool {
        self.caller.opens(Scope::Admin)
    }

    pub fn may_send(&self) -> bool {
        self.caller.opens(Scope::Send)
    }

    pub fn may_read(&self) -> bool {
        self.caller.opens(Scope::Read)
    }

    pub fn tabs(&self) -> impl Iterator<Item = &'static Tab> {
        tabs_for(&self.caller)
    }

    pub fn is_at(&self, tab: &Tab) -> bool {
        self.path == tab.path || (tab.path != HOME && self.path.starts_with(tab.path))
    }
}

/// The URL only picks one of these, so a link cannot put words of its own on a page.
fn notice(uri: &Uri) -> Option<String> {
    #[derive(Deserialize)]
    struct Done {
        done: String,
        #[serde(default)]
        count: u64,
    }

    let Done { done, count } = serde_urlencoded::from_str(uri.query()?).ok()?;
    Some(match done.as_str() {
        "replay" => format!("Replayed {}.", deliveries(count)),
        "retry" => format!("Retrying {} now.", deliveries(count)),
        "cancel" => format!("Cancelled {}.", deliveries(count)),
        "nothing" => "No delivery matches any more, so nothing was changed.".into(),
        "recall" => "The message is recalled.".into(),
        "send" => "The message is accepted.".into(),
        "clear" => "Mail goes to that mailbox again.".into(),
        "revoke" => "The key is revoked.".into(),
        _ => return None,
    })
}
