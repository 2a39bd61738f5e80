//! The actions of `tidings inbox` that concern its owner: topics, profile, preferences and the like.

use anyhow::{Context, Result};
use clap::Args;
use tidings_client::{JobStatus, List, Preferences, ProfilePatch, Span, from_json};

use crate::commands::Session;
use crate::commands::correct::change;
use crate::commands::output::{escape, fields, note, table};

#[derive(Args)]
#[command(next_help_heading = "Profile to set (an empty value clears a field)")]
pub struct ProfileFlags {
    /// The recipient's name, for people to read
    #[arg(long)]
    name: Option<String>,
    /// Where a mail goes whose address names this recipient
    #[arg(long, value_name = "MAILBOX")]
    email: Option<String>,
    /// Such as zh-TW
    #[arg(long)]
    locale: Option<String>,
    /// Such as Asia/Shanghai
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Broadcasts from before this time are not collected: RFC 3339, or milliseconds
    #[arg(long, value_name = "TIME")]
    joined_at: Option<String>,
}

impl ProfileFlags {
    pub fn is_empty(&self) -> bool {
        [&self.name, &self.email, &self.locale, &self.time_zone, &self.joined_at]
            .into_iter()
            .all(Option::is_none)
    }

    fn patch(self) -> Result<ProfilePatch> {
        Ok(ProfilePatch {
            name: change(self.name, str::parse)?,
            email: change(self.email, str::parse)?,
            locale: change(self.locale, str::parse)?,
            time_zone: change(self.time_zone, str::parse)?,
            joined_at: change(self.joined_at, str::parse).context("--joined-at")?,
        })
    }
}

pub async fn profile(session: &Session, recipient: &str, flags: ProfileFlags) -> Result<()> {
    let profile = if flags.is_empty() {
        session.client.profile(recipient).await?
    } else {
        session.client.patch_profile(recipient, &flags.patch()?).await?
    };
    session.show(&profile, |profile| fields(profile, &[]))
}

pub async fn preferences(session: &Session, recipient: &str) -> Result<()> {
    show_preferences(session, &session.client.preferences(recipient).await?)
}

pub async fn set_preferences(session: &Session, recipient: &str, json: &str) -> Result<()> {
    let preferences = from_json(json.as_bytes())?;
    show_preferences(session, &session.client.set_preferences(recipient, &preferences).await?)
}

fn show_preferences(session: &Session, preferences: &Preferences) -> Result<()> {
    session.show(preferences, |preferences| fields(preferences, &[]))
}

pub async fn topics(session: &Session, recipient: &str) -> Result<()> {
    show_topics(session, session.client.topics(recipient).await?)
}

pub async fn set_subscribed(
    session: &Session,
    recipient: &str,
    topic: &str,
    is_subscribed: bool,
) -> Result<()> {
    show_topics(session, session.client.set_subscribed(recipient, topic, is_subscribed).await?)
}

fn show_topics(session: &Session, items: Vec<String>) -> Result<()> {
    session.show(&List { items }, |topics| {
        topics.items.iter().map(|topic| escape(topic)).collect::<Vec<_>>().join("\n")
    })
}

/// Prints the token alone, so that a script can capture it.
pub async fn token(session: &Session, recipient: &str, expires_in: Option<Span>) -> Result<()> {
    session.show(&session.client.token(recipient, expires_in).await?, |made| escape(&made.token))
}

pub async fn erase(session: &Session, recipient: &str) -> Result<()> {
    let job = session.client.erase(recipient).await?;
    if job.status == JobStatus::Running {
        note(&format!("Not done yet. Follow it with `tidings job {} --wait`.", job.id));
    }
    session.show(&job, |job| table(std::slice::from_ref(job)))
}
