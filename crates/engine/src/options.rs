//! What the operator has configured.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use tidings_core::Name;
use tidings_core::ack::{ACK, Acked, check_ack_to};
use tidings_core::address::{Address, Route, unknown};
use tidings_core::alert::{Alert, AlertName, Thresholds};
use tidings_core::invalid::Invalid;
use tidings_core::message::Message;
use tidings_core::policy::{Policies, Policy};
use tidings_core::retention;
use tidings_core::room::Memory;
use tidings_core::service::Routes;
use tidings_core::submission::Submission;
use tidings_core::time::{Span, Time};

use crate::connector::{Inlet, Outlet};
use crate::templates::Templates;

pub type Clock = Arc<dyn Fn() -> Time + Send + Sync>;

pub type MemoryGauge = Arc<dyn Fn() -> Option<Memory> + Send + Sync>;

#[derive(Clone)]
pub struct Options {
    pub policies: Policies,
    pub templates: Templates,
    /// By name. See [`Options::add_destination`].
    pub outlets: BTreeMap<Name, Outlet>,
    /// By the name of their destination, `source:NAME`. See [`Options::add_source`].
    pub inlets: BTreeMap<Name, Inlet>,
    /// For a destination, the one that takes its deliveries while it is down.
    pub fallbacks: BTreeMap<Name, Name>,
    /// Where people reach this server. Without it, mails have no unsubscribe link.
    pub public_url: Option<String>,
    pub routes: Routes,
    /// By the name of the service, for messages that give none.
    pub ack_to: BTreeMap<String, Address>,
    /// How long the log keeps a message that has finished, and so its id.
    pub retention: Span,
    pub alerts: Thresholds,
    /// Every destination is paused at the start, and so is each new one, until all are resumed.
    pub starts_paused: bool,
    pub clock: Clock,
    pub memory: MemoryGauge,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            policies: Policies::default(),
            templates: Templates::default(),
            outlets: BTreeMap::new(),
            inlets: BTreeMap::new(),
            fallbacks: BTreeMap::new(),
            public_url: None,
            routes: Routes::default(),
            ack_to: BTreeMap::new(),
            retention: retention::DEFAULT,
            alerts: Thresholds::default(),
            starts_paused: false,
            memory: Arc::new(|| None),
            clock: Arc::new(|| SystemTime::now().into()),
        }
    }
}

impl Options {
    pub fn add_destination(&mut self, name: &str, policy: Policy, outlet: Outlet) {
        self.policies.set(name.into(), policy);
        self.outlets.insert(name.into(), outlet);
    }

    pub fn add_source(&mut self, name: &str, inlet: Inlet) {
        self.policies.set(Address::source(name).into(), Policy::default());
        self.inlets.insert(Address::source(name).into(), inlet);
    }

    /// Whether the destination is built in or configured.
    pub fn knows(&self, destination: &str) -> bool {
        match Address::from(destination).route() {
            Route::Configured => self.outlets.contains_key(destination),
            Route::Source => self.inlets.contains_key(destination),
            _ => true,
        }
    }

    /// Refuses a place to which no ack could ever be sent.
    pub fn check_ack_to(&self, ack_to: &Address) -> Result<(), Invalid> {
        check_ack_to(ack_to)?;
        if ack_to.route() == Route::Configured {
            let outlet = self
                .outlets
                .get(ack_to.destination())
                .ok_or_else(|| unknown("ack_to", ack_to.destination()))?;
            let sample =
                Acked { id: String::new(), to: ack_to.clone() }.into_message(ack_to.clone());
            let refusal = |invalid| {
                Invalid::new("ack_to", format!("{ack_to} cannot take an ack ({invalid})"))
            };
            outlet.connector.admit(&sample.to[0], &sample).map_err(refusal)?;
        }
        Ok(())
    }

    /// Refuses thresholds that make no sense, and addresses to which no alert could be sent.
    pub fn check_alerts(&self) -> Result<(), Invalid> {
        self.alerts.check()?;
        if self.alerts.to.is_empty() {
            return Ok(());
        }
        let alert = Alert {
            name: AlertName::Disk,
            destination: None,
            detail: String::new(),
            since: Time(0),
        };
        let sample = alert.message(&self.alerts.to, true);
        let objection =
            Submission::completed(sample, || "sample".into(), |message| self.complete(message))?
                .objection;
        objection.map_or(Ok(()), |objection| Err(*objection))
    }

    /// Fills in the message's template and lets each connector look at it. Returns the further
    /// addresses that they ask for.
    pub(crate) fn complete(&self, message: &mut Message) -> Result<Vec<Address>, Invalid> {
        if message.template.is_none() && message.vars.is_some() {
            return Err(Invalid::new("vars", "only a template reads them; name one in `template`"));
        }
        self.templates.fill(message, self.public_url.is_some())?;
        if let Some(to) = message.to.iter().find(|to| to.digest().is_some()) {
            if message.to.iter().any(|to| to.digest().is_some() && !self.policies.of(to).is_mail) {
                return Err(Invalid::new(
                    "to.digest",
                    "only a destination that sends mail takes a digest",
                ));
            }
            if !message.cc.is_empty()
                || message.attachments.as_ref().is_some_and(|all| !all.is_empty())
            {
                let problem = format!(
                    "a digest to {:?} would leave out `cc` and `attachments`; send this one on its own",
                    to.as_str()
                );
                return Err(Invalid::new("to.digest", problem));
            }
        }
        if message.ack_to.is_none() && message.kind.as_deref() != Some(ACK) {
            message.ack_to =
                message.service.as_ref().and_then(|name| self.ack_to.get(name)).cloned();
        }
        message.ack_to.iter().try_for_each(|ack_to| self.check_ack_to(ack_to))?;
        let mut further = Vec::new();
        for to in
            message.to.iter().filter(|to| matches!(to.route(), Route::Configured | Route::Source))
        {
            let destination = to.destination();
            let outlet = self.outlets.get(destination).ok_or_else(|| unknown("to", destination))?;
            let places = outlet.connector.admit(to, message)?;
            further.extend(
                places.into_iter().map(|place| Address::from(format!("{destination}:{place}"))),
            );
        }
        Ok(further)
    }
}
