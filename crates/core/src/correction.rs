//! Changes what a stored message says.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_with::rust::double_option;
use utoipa::ToSchema;

use crate::fingerprint::check_depth;
use crate::invalid::Invalid;
use crate::limits::CORRECTION_GROWTH_MAX;
use crate::message::{Image, Translations, check_translations};
use crate::stored::StoredMessage;

/// A field that is left out stays as it is, and `null` clears one.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "an object with any of title, text, html, url, data, image and translations"
)]
pub struct Correction {
    #[serde(with = "double_option")]
    #[schema(value_type = Option<String>)]
    pub title: Option<Option<String>>,
    #[serde(with = "double_option")]
    #[schema(value_type = Option<String>)]
    pub text: Option<Option<String>>,
    #[serde(with = "double_option")]
    #[schema(value_type = Option<String>)]
    pub html: Option<Option<String>>,
    #[serde(with = "double_option")]
    #[schema(value_type = Option<String>)]
    pub url: Option<Option<String>>,
    #[serde(with = "double_option")]
    #[schema(value_type = Option<serde_json::Value>)]
    pub data: Option<Option<Box<RawValue>>>,
    #[serde(with = "double_option")]
    #[schema(value_type = Option<Image>)]
    pub image: Option<Option<Image>>,
    /// Of the parts that are corrected. Their earlier translations are dropped either way.
    #[schema(value_type = Option<std::collections::BTreeMap<String, crate::message::Rendered>>)]
    pub translations: Option<Translations>,
}

impl Correction {
    /// `sent_bytes` is the body's size when it was accepted, which inboxes size their pages by.
    pub fn applied_to(
        &self,
        stored: &StoredMessage,
        sent_bytes: usize,
    ) -> Result<StoredMessage, Invalid> {
        let Self { title, text, html, url, data, image, translations } = self.clone();
        let mut message = stored.content().map_err(|damaged| Invalid::new("id", damaged))?;
        if !message.to.iter().any(|to| to.is_local()) {
            return Err(Invalid::new(
                "id",
                "this message went to no inbox, and only an inbox item can be corrected",
            ));
        }
        data.iter().flatten().try_for_each(|data| check_depth("data", data))?;
        check_translations(&translations)?;

        let mut all = message.translations.take().unwrap_or_default();
        for parts in all.values_mut() {
            for (part, correction) in parts.parts().into_iter().zip([&title, &text, &html]) {
                part.take_if(|_| correction.is_some());
            }
        }
        for (locale, mut given) in translations.into_iter().flatten() {
            for (part, given) in
                all.entry(locale).or_default().parts().into_iter().zip(given.parts())
            {
                *part = given.take().or(part.take());
            }
        }
        all.retain(|_, parts| *parts != Default::default());
        message.translations = Some(all).filter(|all| !all.is_empty());
        message.title = title.unwrap_or(message.title);
        message.text = text.unwrap_or(message.text);
        message.html = html.unwrap_or(message.html);
        message.url = url.unwrap_or(message.url);
        message.data = data.unwrap_or(message.data);
        message.image = image.unwrap_or(message.image);

        let body = serde_json::to_vec(&message).map_err(|error| Invalid::new("message", error))?;
        if body.len() > sent_bytes + CORRECTION_GROWTH_MAX {
            let problem = "corrections may make a message at most 64 KiB larger than it was sent; send a new one";
            return Err(Invalid::too_large("message", problem));
        }
        Ok(StoredMessage::of(stored.head.clone(), body.into()))
    }
}
