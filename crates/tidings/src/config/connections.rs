//! Builds the destinations and sources that the file describes.

use std::num::NonZeroU16;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use serde::Deserialize;
use tidings_connectors::format::Reading;
use tidings_connectors::{Context, outbox, rabbitmq, smtp, webhook};
use tidings_core::address::{BUILT_IN, is_destination_name, unknown};
use tidings_core::pace::{Pace, Rate};
use tidings_core::policy::{Policies, Policy};
use tidings_core::time::Span;
use tidings_engine::Options;
use tidings_engine::connector::{Connector, Inlet, Outlet, Source};

use super::Config;
use super::section::Section;

const POLICY_KEYS: [&str; 5] = ["retry", "order_by", "reorder_window", "on_dead", "ttl"];
const SOURCE_TIMEOUT: Span = Span::seconds(30);
#[cfg(not(feature = "kafka"))]
const NO_KAFKA: &str = "this build has no Kafka; build Tidings with `--features full`";

#[derive(Deserialize)]
struct Destination {
    kind: DestinationKind,
    concurrency: Option<NonZeroU16>,
    rate: Option<Rate>,
    timeout: Option<Span>,
    fallback: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum DestinationKind {
    Smtp,
    Webhook,
    Rabbitmq,
    Kafka,
}

#[derive(Deserialize)]
struct SourceOf {
    kind: SourceKind,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum SourceKind {
    Outbox,
    Rabbitmq,
    Kafka,
}

impl Config {
    /// Checks all of the file, and connects to nothing. Call it inside a Tokio runtime.
    pub fn engine_options(&self) -> Result<Options> {
        let mut options = Options {
            policies: Policies::new(self.queues.clone()),
            templates: self.templates()?,
            routes: self.routes.clone(),
            ack_to: self.ack_to.clone(),
            public_url: self.public_url.clone(),
            retention: self.retention,
            alerts: self.alerts.clone(),
            memory: Arc::new(crate::memory::measure),
            ..Options::default()
        };
        let folder = self.file.parent().unwrap_or(Path::new("."));
        type Add = fn(&mut Options, &str, Section, &Path) -> Result<()>;
        let groups = [
            ("destinations", &self.destinations, add_destination as Add),
            ("sources", &self.sources, add_source),
        ];
        for (group, sections, add) in groups {
            for (name, section) in sections {
                let place = || {
                    format!("{}: [{group}.{name}] at line {}", self.file.display(), section.line())
                };
                ensure!(
                    is_destination_name(name) && name.len() <= 64,
                    "{}: a name is up to 64 letters, digits and `-_.`",
                    place()
                );
                add(&mut options, name, section.clone(), folder).with_context(place)?;
            }
        }
        self.check_fallbacks(&options)?;
        self.public_url
            .iter()
            .try_for_each(|url| check_public_url(url))
            .with_context(|| self.file.display().to_string())?;
        for (word, to) in &self.routes.0 {
            let place = || format!("{}: [routes] {word}", self.file.display());
            to.check("to").with_context(place)?;
            ensure!(
                options.knows(to.destination()),
                "{}: {}",
                place(),
                unknown("to", to.destination())
            );
        }
        for (service, ack_to) in &self.ack_to {
            options
                .check_ack_to(ack_to)
                .with_context(|| format!("{}: [ack_to] {service}", self.file.display()))?;
        }
        ensure!(
            self.retention >= Span::seconds(1),
            "{}: retention: give 1s or more, such as \"30d\"",
            self.file.display()
        );
        options.check_alerts().with_context(|| format!("{}: [alerts]", self.file.display()))?;
        Ok(options)
    }
}

impl Config {
    /// Of the same kind, so that what one has admitted the other can send.
    fn check_fallbacks(&self, options: &Options) -> Result<()> {
        let kind = |name: &str| {
            let (_, section) = self.destinations.iter().find(|(other, _)| other == name)?;
            section.clone().split_off(&["kind"]).read::<Destination>().ok().map(|one| one.kind)
        };
        for (name, fallback) in &options.fallbacks {
            ensure!(
                name != fallback && kind(name) == kind(fallback),
                "{}: [destinations.{name}] fallback: {fallback:?} is not another destination of the same kind",
                self.file.display()
            );
        }
        Ok(())
    }
}

/// It goes into mail headers and pages as it is.
fn check_public_url(url: &str) -> Result<()> {
    let rest = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or_default();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~:/[]%".contains(&byte);
    ensure!(
        !rest.is_empty() && url.len() <= 200 && rest.bytes().all(is_plain),
        "public_url: write one like \"https://notify.example.com\", in ASCII, with a path at most"
    );
    Ok(())
}

fn add_destination(
    options: &mut Options,
    name: &str,
    mut section: Section,
    folder: &Path,
) -> Result<()> {
    if BUILT_IN.contains(&name) {
        bail!("that name is built in; choose another");
    }
    let has_retry = section.has("retry");
    let mut policy: Policy = section.split_off(&POLICY_KEYS).read()?;
    policy.check()?;
    if !has_retry {
        policy.retry = Policy::patient_retry();
    }
    let Destination { kind, concurrency, rate, timeout, fallback } =
        section.split_off(&["kind", "concurrency", "rate", "timeout", "fallback"]).read()?;
    policy.is_mail = kind == DestinationKind::Smtp;
    options.fallbacks.extend(fallback.map(|fallback| (name.into(), fallback.into())));
    let (usual_concurrency, usual_timeout) = match kind {
        DestinationKind::Smtp => (4, Span::minutes(2)),
        DestinationKind::Webhook => (16, Span::seconds(15)),
        DestinationKind::Rabbitmq | DestinationKind::Kafka => (1_000, Span::seconds(30)),
    };
    let pace = Pace {
        concurrency: concurrency.unwrap_or(usual_concurrency.try_into()?),
        rate,
        timeout: timeout.unwrap_or(usual_timeout),
    };
    ensure!(pace.timeout > Span::ZERO, "timeout: must be more than zero");
    let context = &Context { name, folder, timeout: pace.timeout };
    let connector: Arc<dyn Connector> = match kind {
        DestinationKind::Smtp => Arc::new(smtp::Mailer::new(section.read()?, context)?),
        DestinationKind::Webhook => Arc::new(webhook::Webhook::new(section.read()?, context)?),
        DestinationKind::Rabbitmq => Arc::new(rabbitmq::Publisher::new(section.read()?, context)?),
        #[cfg(feature = "kafka")]
        DestinationKind::Kafka => {
            Arc::new(tidings_connectors::kafka::Producer::new(section.read()?, context)?)
        }
        #[cfg(not(feature = "kafka"))]
        DestinationKind::Kafka => bail!(NO_KAFKA),
    };
    options.add_destination(name, policy, Outlet { connector, pace });
    Ok(())
}

fn add_source(
    options: &mut Options,
    name: &str,
    mut section: Section,
    folder: &Path,
) -> Result<()> {
    let SourceOf { kind } = section.split_off(&["kind"]).read()?;
    let decode = section.split_off(&Reading::KEYS).read::<Reading>()?.decoder(options)?;
    let context = &Context { name, folder, timeout: SOURCE_TIMEOUT };
    let source: Arc<dyn Source> = match kind {
        SourceKind::Outbox => outbox::source(section.read()?, context)?,
        SourceKind::Rabbitmq => Arc::new(rabbitmq::Consumer::new(section.read()?, context)?),
        #[cfg(feature = "kafka")]
        SourceKind::Kafka => {
            Arc::new(tidings_connectors::kafka::Consumer::new(section.read()?, context)?)
        }
        #[cfg(not(feature = "kafka"))]
        SourceKind::Kafka => bail!(NO_KAFKA),
    };
    options.add_source(name, Inlet { source, decode });
    Ok(())
}
