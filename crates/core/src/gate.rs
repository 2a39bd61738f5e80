//! Whether a delivery to a person should go, judged at the last moment before each attempt.

use crate::Name;
use crate::delivery::Delivery;
use crate::inbox::Notice;
use crate::mailbox::{Suppression, Unsubscribed, canonical};
use crate::policy::Policy;
use crate::profile::Profile;
use crate::stored::Head;
use crate::time::Time;

/// What the store has about a delivery's person. Whatever is missing is the default.
pub struct Person {
    pub profile: Profile,
    /// That they took of the message in their inbox.
    pub notice: Notice,
    pub unsubscribed: Unsubscribed,
    pub suppression: Option<Suppression>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ruling {
    Go,
    Skip(String),
    WaitForMorning(Time),
}

impl Delivery {
    pub fn recipient(&self) -> Option<&str> {
        self.terms.as_ref()?.recipient.as_deref()
    }

    pub fn is_in_digest(&self) -> bool {
        self.terms.as_ref().is_some_and(|terms| terms.digest.is_some())
    }

    pub fn is_personal(&self, policy: &Policy) -> bool {
        policy.is_mail || self.recipient().is_some()
    }

    /// The one in its address, or else the profile's as of the last attempt, in canonical form.
    pub fn mailbox(&self) -> Option<Name> {
        self.to.identity().1.or(self.sent_to.as_deref()).map(canonical)
    }

    /// Returns whether that changed it.
    pub fn take_mailbox_from(&mut self, profile: &Profile, policy: &Policy) -> bool {
        let email =
            profile.email.as_deref().filter(|_| policy.is_mail && self.to.place().is_none());
        let has_changed = self.sent_to.as_deref() != email;
        self.sent_to = email.map(Box::from);
        has_changed
    }

    pub fn ruling(&self, head: &Head, person: &Person, policy: &Policy, now: Time) -> Ruling {
        let Person { profile, notice, unsubscribed, suppression } = person;
        let who = self.recipient().unwrap_or_default();
        let needless_from = self.terms.as_ref().and_then(|terms| terms.needless_from());
        if needless_from.is_some_and(|least| *notice >= least) {
            let taken = if *notice == Notice::Read { "read" } else { "seen" };
            return Ruling::Skip(format!("{who} has {taken} it in the inbox"));
        }
        if policy.is_mail && self.mailbox().is_none() {
            return Ruling::Skip(format!("{who:?} has no profile with an email"));
        }
        if head.is_required {
            return Ruling::Go;
        }
        if let Some(reason) = muting(head, who, profile, self.to.destination()) {
            return Ruling::Skip(reason);
        }
        if let Some(category) =
            head.category.as_ref().filter(|category| unsubscribed.0.contains(*category))
        {
            return Ruling::Skip(format!("the mailbox has unsubscribed from {category:?}"));
        }
        if let Some(Suppression { reason, .. }) = suppression {
            return Ruling::Skip(format!("the mailbox is on the suppression list: {reason}"));
        }
        let hours = profile.preferences.quiet_hours.as_ref().filter(|_| policy.is_mail);
        hours
            .and_then(|hours| hours.end(profile.time_zone.as_deref(), now))
            .map_or(Ruling::Go, Ruling::WaitForMorning)
    }
}

/// Why the recipient's preferences keep the message from that destination, if they do.
pub fn muting(
    head: &Head,
    recipient: &str,
    profile: &Profile,
    destination: &str,
) -> Option<String> {
    let category = head.category.as_deref();
    (!head.is_required && profile.preferences.mutes(category, destination)).then(
        || match category {
            Some(category) => format!("{recipient} has muted {category:?} for {destination}"),
            None => format!("{recipient} has muted {destination}"),
        },
    )
}
