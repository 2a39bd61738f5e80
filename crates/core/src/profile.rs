//! What Tidings knows about a recipient, besides their items.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_with::rust::double_option;
use utoipa::ToSchema;

use crate::Name;
use crate::address::Address;
use crate::invalid::{Invalid, check_name, check_text};
use crate::limits::TOPICS_MAX;
use crate::locale::check_locale;
use crate::preferences::{Preferences, time_zone};
use crate::text::excerpt;
use crate::time::Time;

const EMAIL_BYTES_MAX: usize = 254;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub name: Option<String>,
    pub email: Option<String>,
    pub locale: Option<String>,
    pub time_zone: Option<String>,
    pub joined_at: Option<Time>,
    pub topics: BTreeSet<Name>,
    pub preferences: Preferences,
}

/// A field that is left out stays as it is, and `null` clears one.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, expecting = "a profile, as a JSON object")]
pub struct ProfilePatch {
    #[serde(with = "double_option")]
    #[schema(value_type = Option<String>)]
    pub name: Option<Option<String>>,
    /// Where a mail goes whose address names this recipient and no mailbox.
    #[serde(with = "double_option")]
    #[schema(value_type = Option<String>)]
    pub email: Option<Option<String>>,
    /// Such as `zh-TW`. Chooses among a message's translations.
    #[serde(with = "double_option")]
    #[schema(value_type = Option<String>)]
    pub locale: Option<Option<String>>,
    /// Such as `Asia/Shanghai`.
    #[serde(with = "double_option")]
    #[schema(value_type = Option<String>)]
    pub time_zone: Option<Option<String>>,
    /// Broadcasts from before this time are not collected.
    #[serde(with = "double_option")]
    #[schema(value_type = Option<Time>)]
    pub joined_at: Option<Option<Time>>,
}

impl ProfilePatch {
    pub fn check(&self) -> Result<(), Invalid> {
        self.name.iter().flatten().try_for_each(|name| check_name("name", name))?;
        self.email.iter().flatten().try_for_each(|email| check_email(email))?;
        self.locale.iter().flatten().try_for_each(|locale| check_locale("locale", locale))?;
        self.time_zone.iter().flatten().try_for_each(|zone| time_zone("time_zone", zone).map(drop))
    }
}

fn check_email(email: &str) -> Result<(), Invalid> {
    check_text("email", email, EMAIL_BYTES_MAX)?;
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.contains(|letter: char| letter.is_whitespace() || "@<>,;\"".contains(letter))
    };
    if email.split_once('@').is_some_and(|(user, domain)| is_plain(user) && is_plain(domain)) {
        return Ok(());
    }
    Err(Invalid::new(
        "email",
        format!("{:?} is not one mailbox; write one like \"ana@example.com\"", excerpt(email)),
    ))
}

impl Profile {
    pub fn patch(&mut self, patch: ProfilePatch) {
        self.name = patch.name.unwrap_or(self.name.take());
        self.email = patch.email.unwrap_or(self.email.take());
        self.locale = patch.locale.unwrap_or(self.locale.take());
        self.time_zone = patch.time_zone.unwrap_or(self.time_zone.take());
        self.joined_at = patch.joined_at.unwrap_or(self.joined_at);
    }

    pub fn set_subscribed(&mut self, topic: &str, is_subscribed: bool) -> Result<(), Invalid> {
        if !is_subscribed {
            self.topics.remove(topic);
        } else if self.topics.len() < TOPICS_MAX {
            self.topics.insert(topic.into());
        } else if !self.topics.contains(topic) {
            let problem = format!(
                "this recipient has {TOPICS_MAX} subscriptions, which is the limit; leave a topic first"
            );
            return Err(Invalid::new("topic", problem));
        }
        Ok(())
    }

    /// The broadcast and topic addresses that reach this recipient.
    pub fn audiences(&self, recipient: &str) -> Vec<Name> {
        let groups = recipient.match_indices(':').map(|(colon, _)| Some(&recipient[..colon]));
        let broadcasts = [None].into_iter().chain(groups).map(Address::broadcast);
        broadcasts
            .chain(self.topics.iter().map(|topic| Address::topic(topic)))
            .map(Name::from)
            .collect()
    }
}
