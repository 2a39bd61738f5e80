//! Makes what was leased into what a connector sends: in the recipient's language, with their
//! unsubscribe link, and for a digest several messages as one.

use std::sync::Arc;

use serde_json::json;
use tidings_core::address::Address;
use tidings_core::mailbox::{Subscription, canonical};
use tidings_core::message::Message;
use xxhash_rust::xxh3::Xxh3;

use crate::commit::Addressee;
use crate::connector::{Parcel, Report};
use crate::{Engine, Leased};

impl Engine {
    /// `leased` is one delivery, or those of a digest.
    pub(crate) async fn pack(&self, leased: &[Leased]) -> Result<Parcel, Report> {
        let contents =
            leased.iter().map(|one| one.message.content()).collect::<Result<Vec<_>, _>>();
        let mut contents = contents.map_err(|damaged| Report::Refused(damaged.to_string()))?;
        let Leased { message, to, attempt, lane, accepted_at, due_at, addressee, .. } =
            leased[0].clone();
        let is_copy = !contents[0].to.iter().any(|named| named.address == to);
        // A replay moves `due_at`, and should not change what is sent.
        let as_sent =
            contents[0].send_at.unwrap_or(accepted_at + contents[0].delay.unwrap_or_default());
        let due_at = if addressee.is_some() { due_at } else { as_sent }.max(accepted_at);
        let email = addressee.as_ref().and_then(|one| one.email.as_ref());
        let to = email.map_or(to.clone(), |email| format!("{to}:{email}").into());

        let mut unsubscribe_url = None;
        if self.shared.options.policies.of(&to).is_mail {
            unsubscribe_url = self.link_for(&to, &contents, addressee.as_deref()).await?;
            let locale = addressee.as_ref().and_then(|one| one.locale.as_deref());
            contents
                .iter_mut()
                .for_each(|content| content.personalize(locale, unsubscribe_url.as_deref()));
        }
        let (id, content) = match addressee.filter(|one| one.is_in_digest) {
            Some(addressee) => (
                digest_id(leased),
                self.digest(leased, contents, &addressee, unsubscribe_url.as_deref())?,
            ),
            None => (message.head.id.clone(), contents.swap_remove(0)),
        };
        Ok(Parcel {
            to,
            id,
            stored: message,
            content,
            attempt,
            lane,
            due_at,
            is_copy,
            unsubscribe_url,
        })
    }

    async fn link_for(
        &self,
        to: &Address,
        contents: &[Message],
        addressee: Option<&Addressee>,
    ) -> Result<Option<String>, Report> {
        let category = contents.iter().find_map(Message::category_to_leave);
        let (Some(category), (destination, Some(mailbox))) = (category, to.identity()) else {
            return Ok(None);
        };
        let subscription = Subscription {
            mailbox: canonical(mailbox),
            category: category.into(),
            destination: destination.into(),
            recipient: addressee.and_then(|one| one.recipient.clone()),
        };
        self.unsubscribe_url(&subscription).await.map_err(|error| Report::Failed(error.to_string()))
    }

    fn digest(
        &self,
        leased: &[Leased],
        mut contents: Vec<Message>,
        addressee: &Addressee,
        unsubscribe_url: Option<&str>,
    ) -> Result<Message, Report> {
        let items = leased.iter().zip(&contents).map(|(leased, content)| {
            let Message { title, text, url, data, image, sender, .. } = content;
            let (id, sent_at) = (&leased.message.head.id, leased.accepted_at);
            json!({"id": id, "title": title, "text": text, "url": url, "data": data, "image": image, "sender": sender, "sent_at": sent_at})
        });
        let category = contents[0].category.clone();
        let vars = json!({
            "items": items.collect::<Vec<_>>(),
            "count": leased.len(),
            "category": category,
            "recipient": {"id": addressee.recipient, "name": addressee.name},
            "unsubscribe_url": unsubscribe_url,
        });
        let (templates, locale) = (&self.shared.options.templates, addressee.locale.as_deref());
        let rendered = templates.digest(category.as_deref(), locale, vars, leased.len());
        Ok(match rendered.map_err(|invalid| Report::Refused(invalid.to_string()))? {
            Some(rendered) => {
                let mut digest = Message {
                    category,
                    reply_to: contents[0].reply_to.take(),
                    ..Message::default()
                };
                rendered.fill(&mut digest);
                digest
            }
            None => contents.swap_remove(0),
        })
    }
}

/// The same on each try with the same messages. With more, it must not pass for a repeat.
fn digest_id(leased: &[Leased]) -> Arc<str> {
    let mut hash = Xxh3::new();
    leased.iter().for_each(|one| hash.update(format!("{}\n", one.message.head.id).as_bytes()));
    format!("digest-{:032x}", hash.digest128()).into()
}
