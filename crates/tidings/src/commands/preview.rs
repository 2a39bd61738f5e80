//! `tidings preview`: fills in one of the local templates.

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use serde::Serialize;
use serde_json::value::RawValue;
use tidings_client::Rendered;

use super::output::{self, escape_lines, word};
use super::send::json;
use crate::config::Config;

#[derive(Args)]
pub struct Preview {
    /// The name of its folder
    template: String,
    /// An object, whose members the template sees by name
    #[arg(long, value_name = "JSON", value_parser = json::<Box<RawValue>>)]
    vars: Option<Box<RawValue>>,
    /// What the template sees as `data`
    #[arg(long, value_name = "JSON", value_parser = json::<Box<RawValue>>)]
    data: Option<Box<RawValue>>,
    /// As a recipient with this locale would read it
    #[arg(long)]
    locale: Option<String>,
    /// Print this part alone
    #[arg(long, value_enum, conflicts_with = "json")]
    part: Option<Part>,
    /// Print the parts as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Part {
    Title,
    Text,
    Html,
}

impl Preview {
    pub fn run(self, config: &Config) -> Result<()> {
        let Self { template, vars, data, locale, part, json } = self;
        let rendered = config.templates()?.render(
            &template,
            locale.as_deref(),
            vars.as_deref(),
            data.as_deref(),
        )?;
        if json {
            return output::line(&output::json(&rendered)?);
        }
        if let Some(part) = part {
            let text = part.of(&rendered);
            let text = text.with_context(|| format!("{template} has no {} part", word(part)))?;
            return output::line(&escape_lines(text));
        }
        let parts = Part::value_variants().iter().filter_map(|part| {
            Some(format!("--- {} ---\n{}", word(part), escape_lines(part.of(&rendered)?)))
        });
        output::line(&parts.collect::<Vec<_>>().join("\n"))
    }
}

impl Part {
    fn of(self, rendered: &Rendered) -> Option<&str> {
        match self {
            Self::Title => rendered.title.as_deref(),
            Self::Text => rendered.text.as_deref(),
            Self::Html => rendered.html.as_deref(),
        }
    }
}
