//! What people do not want: their preferences, their unsubscribing, and mailboxes that do not exist.

use tidings_core::Name;
use tidings_core::address::{INBOX, unknown};
use tidings_core::index::Order;
use tidings_core::invalid::check_range;
use tidings_core::limits::PAGE_MAX;
use tidings_core::mailbox::{Subscription, Suppression, Unsubscribed, canonical};
use tidings_core::preferences::{Mute, Preferences, QuietHours};
use tidings_core::profile::Profile;
use tidings_core::record::{Kept, Key, RecordScan};

use crate::commit::Commit;
use crate::visit::checked;
use crate::{Engine, Error, Result, reading};

impl Engine {
    /// Those that a panel of preferences should offer: the inbox, and each that sends mail.
    pub fn destinations_for_people(&self) -> Vec<Name> {
        let policies = &self.shared.options.policies;
        let mail =
            policies.destinations().filter(|name| policies.of(&name.as_str().into()).is_mail);
        [INBOX.into()].into_iter().chain(mail).collect()
    }

    pub async fn set_preferences(
        &self,
        recipient: &str,
        preferences: Preferences,
    ) -> Result<Preferences> {
        let (key, shared) = (Key::profile(&checked(recipient)?), self.shared.clone());
        preferences.check()?;
        self.change(1, move |commit| {
            let Profile { preferences: before, email, .. } = commit.set.record_or_default(&key)?;
            // A slip such as `email` for `mail` would mute nothing. One that was once right may stay.
            let added = preferences.muted.iter().filter(|mute| !before.muted.contains(mute));
            if let Some(name) = added
                .filter_map(|mute| mute.destination.as_ref())
                .find(|name| !shared.options.knows(name))
            {
                return Err(unknown("muted.destination", name).into());
            }
            // Whoever lifts what an unsubscribe link has muted wants that mail again.
            for mute in before.muted.iter().filter(|mute| !preferences.muted.contains(mute)) {
                if let (Some(email), Some(category), Some(destination)) =
                    (&email, &mute.category, &mute.destination)
                    && !preferences.mutes(Some(category), destination)
                    && shared.options.policies.of(&destination.as_str().into()).is_mail
                {
                    set_unsubscribed(commit, &canonical(email), category, false)?;
                }
            }
            commit.set.edit_record::<Profile>(&key)?.preferences = preferences.clone();
            Ok(preferences.clone())
        })
        .await
    }

    /// Replaces the preferences for a caller who says nothing of mutes, and so cannot have meant to
    /// undo an unsubscribe.
    pub async fn set_only_quiet_hours(
        &self,
        recipient: &str,
        quiet_hours: Option<QuietHours>,
    ) -> Result<Preferences> {
        let (key, preferences) =
            (Key::profile(&checked(recipient)?), Preferences { muted: Vec::new(), quiet_hours });
        preferences.check()?;
        self.change(1, move |commit| {
            let Profile { preferences: Preferences { mut muted, .. }, email, .. } =
                commit.set.record_or_default(&key)?;
            let Unsubscribed(left) = commit
                .set
                .record_or_default(&Key::unsubscribed(&canonical(&email.unwrap_or_default())))?;
            muted.retain(|mute| {
                mute.category.as_deref().is_some_and(|category| left.contains(category))
            });
            let preferences = Preferences { muted, ..preferences.clone() };
            commit.set.edit_record::<Profile>(&key)?.preferences = preferences.clone();
            Ok(preferences)
        })
        .await
    }

    /// What an unsubscribe link is for, and whether that mail is still wanted. Changes nothing.
    pub async fn subscription(&self, token: &str) -> Result<(Subscription, bool)> {
        let subscription = self.read_link(token).await?;
        let key = Key::unsubscribed(&subscription.mailbox);
        let found: Option<Unsubscribed> =
            self.read(move |snapshot| Ok(reading::record(snapshot, key)?)).await?;
        let is_wanted = !found.unwrap_or_default().0.contains(&subscription.category);
        Ok((subscription, is_wanted))
    }

    pub async fn follow_link(&self, token: &str, is_wanted: bool) -> Result<Subscription> {
        let subscription = self.read_link(token).await?;
        self.change(1, move |commit| {
            let Subscription { mailbox, category, destination, recipient } = &subscription;
            set_unsubscribed(commit, mailbox, category, !is_wanted)?;
            // So that it shows among their preferences, as long as the mailbox is theirs.
            let email = commit.profile_of(recipient.as_deref())?.email;
            if let Some(recipient) = recipient
                .as_ref()
                .filter(|_| email.is_some_and(|email| canonical(&email) == *mailbox))
            {
                let mute = Mute {
                    category: Some(category.to_string()),
                    destination: Some(destination.to_string()),
                };
                let muted = &mut commit
                    .set
                    .edit_record::<Profile>(&Key::profile(recipient))?
                    .preferences
                    .muted;
                muted.retain(|other| *other != mute);
                muted.extend((!is_wanted).then_some(mute));
            }
            Ok(subscription.clone())
        })
        .await
    }

    /// By mailbox, from `first` on. Also returns the `first` of the next page.
    pub async fn suppressions(
        &self,
        first: &str,
        limit: usize,
    ) -> Result<(Vec<Suppression>, Option<String>)> {
        let limit = check_range("limit", limit, 1..=PAGE_MAX)?;
        let (first, last) =
            (Key::suppression(&canonical(first)), Key::suppression(&char::MAX.to_string()));
        let scan = RecordScan::between(first, last, Order::Ascending, limit + 1);
        let records =
            self.read(move |snapshot| Ok(snapshot.scan_records(&[scan])?.concat())).await?;
        let mut all = records.iter().filter_map(|(_, record)| Suppression::of(record)).cloned();
        Ok((all.by_ref().take(limit).collect(), all.next().map(|next| next.mailbox)))
    }

    pub async fn clear_suppression(&self, mailbox: &str) -> Result<Suppression> {
        let key = Key::suppression(&canonical(mailbox));
        self.change(1, move |commit| {
            let found = commit.set.record::<Suppression>(&key)?.cloned();
            let found = found.ok_or_else(|| Error::not_found("suppressed mailbox", &key.slot))?;
            commit.set.delete_record(key.clone())?;
            Ok(found)
        })
        .await
    }
}

fn set_unsubscribed(
    commit: &mut Commit,
    mailbox: &str,
    category: &str,
    is_unsubscribed: bool,
) -> Result<()> {
    let key = Key::unsubscribed(mailbox);
    let Unsubscribed(mut categories) = commit.set.record_or_default(&key)?;
    categories.remove(category);
    categories.extend(is_unsubscribed.then(|| category.into()));
    Ok(if categories.is_empty() {
        commit.set.delete_record(key)
    } else {
        commit.set.put_record(key, Unsubscribed(categories))
    }?)
}
