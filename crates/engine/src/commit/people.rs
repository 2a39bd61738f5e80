//! Deliveries to people: asks the gate about each before it is leased, and gathers digests.

use tidings_core::Name;
use tidings_core::delivery::{Delivery, Event, Outcome, State};
use tidings_core::gate::{Person, Ruling};
use tidings_core::inbox::Notice;
use tidings_core::index::Scan;
use tidings_core::limits::{ANSWER_BYTES_MAX, DIGEST_ITEMS_MAX};
use tidings_core::mailbox::Suppression;
use tidings_core::number::Number;
use tidings_core::profile::Profile;
use tidings_core::record::{Key, Record};
use tidings_core::token::Token;
use tidings_store::Result;

use super::Commit;
use super::lanes::list_of;
use super::serving::{BYTES_MAX, DELIVERIES_MAX};
use crate::reading::{numbers, referred};

/// Whom a leased delivery is for.
#[derive(Debug, Clone)]
pub struct Addressee {
    pub recipient: Option<Name>,
    /// From the profile, for an address that names none.
    pub email: Option<Box<str>>,
    pub name: Option<String>,
    pub locale: Option<String>,
    pub is_in_digest: bool,
}

impl Commit<'_> {
    /// Skips or holds those of the candidates that should not go now.
    pub(super) fn gate(&mut self, candidates: &[Number]) -> Result<()> {
        let policies = self.policies;
        let is_open = |one: &&Delivery| {
            matches!(one.state, State::Waiting { hold: None, .. })
                && one.is_personal(policies.of(&one.to))
        };
        let mut open: Vec<Delivery> =
            self.set.deliveries(candidates)?.into_iter().filter(is_open).cloned().collect();
        for delivery in &open {
            self.set.want_head(delivery.message);
            if let Some(recipient) = delivery.recipient() {
                self.set.want_record(Key::profile(recipient));
                self.set.want_record(Key::item(recipient, delivery.message));
            }
        }
        // The profiles come first, because they say which mailboxes to ask about.
        for delivery in &mut open {
            let (profile, policy) =
                (self.profile_of(delivery.recipient())?, policies.of(&delivery.to));
            if delivery.take_mailbox_from(&profile, policy) {
                self.set.edit_delivery(delivery.number, |stored| {
                    stored.take_mailbox_from(&profile, policy)
                })?;
            }
            if let Some(mailbox) = delivery.mailbox().filter(|_| policy.is_mail) {
                self.set.want_record(Key::unsubscribed(&mailbox));
                self.set.want_record(Key::suppression(&mailbox));
            }
        }
        open.iter().try_for_each(|delivery| self.rule_on(delivery))
    }

    fn rule_on(&mut self, delivery: &Delivery) -> Result<()> {
        let (policy, now) = (self.policies.of(&delivery.to), self.now);
        let mut person = Person {
            profile: self.profile_of(delivery.recipient())?,
            notice: self.notice_of(delivery)?,
            unsubscribed: Default::default(),
            suppression: None,
        };
        if let Some(mailbox) = delivery.mailbox().filter(|_| policy.is_mail) {
            person.unsubscribed = self.set.record_or_default(&Key::unsubscribed(&mailbox))?;
            person.suppression = self.set.record(&Key::suppression(&mailbox))?.cloned();
        }
        match delivery.ruling(self.set.head(delivery.message)?, &person, policy, now) {
            Ruling::Go => return Ok(()),
            Ruling::Skip(reason) => self.apply(delivery.number, Event::Skip(&reason))?,
            Ruling::WaitForMorning(until) => self.apply(delivery.number, Event::Quiet(until))?,
        };
        // It has made way for others that this commit did not look at.
        self.stir(delivery.to.destination().into());
        Ok(())
    }

    pub fn profile_of(&mut self, recipient: Option<&str>) -> Result<Profile> {
        recipient.map_or(Ok(Profile::default()), |recipient| {
            self.set.record_or_default(&Key::profile(recipient))
        })
    }

    fn notice_of(&mut self, delivery: &Delivery) -> Result<Notice> {
        let Some(recipient) = delivery.recipient() else { return Ok(Notice::Unseen) };
        Ok(match self.set.any_record(&Key::item(recipient, delivery.message))? {
            Some(Record::Item(item)) => item.shelf.notice,
            Some(Record::Tombstone(tombstone)) => tombstone.notice,
            _ => Notice::Unseen,
        })
    }

    pub(super) fn addressee(&mut self, number: Number) -> Result<Option<Box<Addressee>>> {
        let delivery = referred(self.set.delivery(number)?)?;
        if delivery.terms.is_none() {
            return Ok(None);
        }
        let (recipient, email) = (delivery.recipient().map(Name::from), delivery.sent_to.clone());
        let is_in_digest = delivery.is_in_digest();
        let Profile { name, locale, .. } = self.profile_of(recipient.as_deref())?;
        Ok(Some(Box::new(Addressee { recipient, email, name, locale, is_in_digest })))
    }

    /// A digest is a lane. Whoever has leased its head gets all that waits in it, however few they asked for.
    pub(super) fn gather_digests(&mut self, leases: &mut Vec<(usize, Token)>) -> Result<()> {
        let mut digests = Vec::new();
        for &(pull, token) in leases.iter() {
            let delivery = referred(self.set.delivery(token.delivery)?)?;
            if let (true, State::Leased(lease)) = (delivery.is_in_digest(), delivery.state) {
                digests.extend(delivery.lane_key().map(|lane| (pull, token, lease, lane)));
            }
        }
        if digests.is_empty() {
            return Ok(());
        }
        let scans: Vec<_> = digests
            .iter()
            .map(|(.., lane)| Scan::first(list_of(lane), DIGEST_ITEMS_MAX - 1))
            .collect();
        let mut waiting = self.set.lists()?.scan(&scans)?;
        let mut count = 0;
        waiting.retain(|entries| {
            count += entries.len();
            count - entries.len() < DELIVERIES_MAX
        });
        let all = numbers(&waiting.concat());
        all.iter().for_each(|&number| self.set.want_delivery(number));
        // First, because the gate passes over what is still held.
        all.iter().try_for_each(|&number| self.apply(number, Event::Tick).map(drop))?;
        self.gate(&all)?;
        let (mut waiting, mut bytes) = (waiting.into_iter(), 0);
        for (pull, head, lease, _) in digests {
            let Some(entries) = waiting.next().filter(|_| bytes < BYTES_MAX) else {
                // This commit has no room for the whole digest, so the next one takes it.
                self.apply(head.delivery, Event::Release { lapsed: false })?;
                leases.retain(|(_, token)| *token != head);
                continue;
            };
            let end = bytes + ANSWER_BYTES_MAX;
            for number in numbers(&entries) {
                let delivery = referred(self.set.delivery(number)?)?;
                if !delivery.state.is_waiting() {
                    continue;
                }
                bytes += delivery.body_bytes as usize;
                if bytes > end || !self.apply(number, Event::Lease(lease))? {
                    break;
                }
                leases.push((pull, Token { delivery: number, nonce: lease.nonce }));
            }
        }
        Ok(())
    }

    /// Puts a mailbox on the suppression list when a mail bounces, and takes it off when that mail is replayed.
    pub(super) fn note_bounce(&mut self, number: Number, has_bounced: bool) -> Result<()> {
        let delivery = referred(self.set.delivery(number)?)?;
        let Some(mailbox) = delivery.mailbox().filter(|_| self.policies.of(&delivery.to).is_mail)
        else {
            return Ok(());
        };
        let key = Key::suppression(&mailbox);
        let was_rejected =
            delivery.history.last().is_some_and(|last| last.outcome == Outcome::Rejected);
        match delivery.last_error().filter(|_| has_bounced).map(str::to_owned) {
            Some(reason) => self
                .set
                .put_record(key, Suppression { mailbox: mailbox.into(), reason, since: self.now }),
            None if was_rejected && !self.goes_elsewhere_now(number)? => {
                self.set.delete_record(key)
            }
            None => Ok(()),
        }
    }

    /// Whether the profile has given another mailbox since the last attempt.
    fn goes_elsewhere_now(&mut self, number: Number) -> Result<bool> {
        let mut delivery = referred(self.set.delivery(number)?)?.clone();
        let (before, profile) = (delivery.mailbox(), self.profile_of(delivery.recipient())?);
        delivery.take_mailbox_from(&profile, self.policies.of(&delivery.to));
        Ok(delivery.mailbox() != before)
    }

    pub(super) fn want_profiles(&mut self, numbers: &[Number]) -> Result<()> {
        let recipients = self.set.deliveries(numbers)?.into_iter().filter_map(Delivery::recipient);
        let keys: Vec<Key> = recipients.map(Key::profile).collect();
        keys.into_iter().for_each(|key| self.set.want_record(key));
        Ok(())
    }
}
