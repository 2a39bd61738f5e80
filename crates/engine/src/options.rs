//! What the operator has configured.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use tidings_core::Name;
use tidings_core::ack::{ACK, Acked, check_ack_to};
use tidings_core::address::{Address, Route, unknown};
use tidings_core::invalid::Invalid;
use tidings_core::message::Message;
use tidings_core::policy::{Policies, Policy};
use tidings_core::service::Routes;
use tidings_core::time::Time;

use crate::connector::{Inlet, Outlet};
use crate::templates::Templates;

pub type Clock = Arc<dyn Fn() -> Time + Send + Sync>;

#[derive(Clone)]
pub struct Options {
    pub policies: Policies,
    pub templates: Templates,
    /// By name. See [`Options::add_destination`].
    pub outlets: BTreeMap<Name, Outlet>,
    /// By the name of their destination, `source:NAME`. See [`Options::add_source`].
    pub inlets: BTreeMap<Name, Inlet>,
    pub routes: Routes,
    /// By the name of the service, for messages that give none.
    pub ack_to: BTreeMap<String, Address>,
    pub clock: Clock,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            policies: Policies::default(),
            templates: Templates::default(),
            outlets: BTreeMap::new(),
            inlets: BTreeMap::new(),
            routes: Routes::default(),
            ack_to: BTreeMap::new(),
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
            outlet.connector.admit(ack_to.place(), &sample).map_err(refusal)?;
        }
        Ok(())
    }

    /// Fills in the message's template and lets each connector look at it. Returns the further
    /// addresses that they ask for.
    pub(crate) fn complete(&self, message: &mut Message) -> Result<Vec<Address>, Invalid> {
        match (&message.template, &message.vars) {
            (Some(name), vars) => {
                self.templates
                    .render(name, vars.as_deref(), message.data.as_deref())?
                    .fill(message);
            }
            (None, Some(_)) => {
                return Err(Invalid::new(
                    "vars",
                    "only a template reads them; name one in `template`",
                ));
            }
            (None, None) => {}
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
            let places = outlet.connector.admit(to.place(), message)?;
            further.extend(
                places.into_iter().map(|place| Address::from(format!("{destination}:{place}"))),
            );
        }
        Ok(further)
    }
}
