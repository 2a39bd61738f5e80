//! `tidings correct`.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use clap::Args;
use tidings_client::{Correction, Rendered};

use super::send::json;
use super::status::describe;
use super::{Run, Session};

#[derive(Args)]
pub struct Correct {
    /// The message's id
    id: String,
    #[command(flatten)]
    parts: Parts,
}

#[derive(Args)]
#[group(required = true)]
#[command(next_help_heading = "What to change (an empty value clears a field)")]
struct Parts {
    /// The heading that a person sees
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// The body
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// The body as HTML, for e-mail that has not gone out yet
    #[arg(long, allow_hyphen_values = true)]
    html: Option<String>,
    /// Where a click on the message leads
    #[arg(long)]
    url: Option<String>,
    /// Any JSON
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    data: Option<String>,
    /// An object with url, and width and height if known
    #[arg(long, value_name = "JSON")]
    image: Option<String>,
    /// The corrected parts by language tag, such as {"de": {"title": "Gleich da"}}
    #[arg(long, value_name = "JSON", value_parser = json::<BTreeMap<String, Rendered>>)]
    translations: Option<BTreeMap<String, Rendered>>,
}

/// No flag leaves a field as it is, and an empty one clears it.
pub fn change<T, E>(
    flag: Option<String>,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<Option<Option<T>>, E> {
    flag.map(|text| (!text.is_empty()).then(|| parse(&text)).transpose()).transpose()
}

impl Run for Correct {
    async fn run(self, session: &Session) -> Result<()> {
        let Parts { title, text, html, url, data, image, translations } = self.parts;
        let correction = Correction {
            title: change(title, str::parse)?,
            text: change(text, str::parse)?,
            html: change(html, str::parse)?,
            url: change(url, str::parse)?,
            data: change(data, json).map_err(anyhow::Error::msg).context("--data")?,
            image: change(image, json).map_err(anyhow::Error::msg).context("--image")?,
            translations,
        };
        session.show(&session.client.correct(&self.id, &correction).await?, describe)
    }
}
