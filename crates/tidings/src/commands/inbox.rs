//! `tidings inbox`: which action takes which arguments.

mod items;
mod recipient;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use tidings_client::Span;

use self::items::Choice;
use self::recipient::ProfileFlags;
use super::{Run, Session};

#[derive(Args)]
pub struct Inbox {
    /// Such as alice, for messages sent to inbox:alice
    recipient: String,
    // Not a subcommand, which the parser would prefer to a recipient who is called `mark`.
    /// What to do
    #[arg(value_enum, default_value_t)]
    action: Action,
    /// The items to show, mark or delete, the topic to subscribe to or leave, or the preferences to set
    #[arg(value_name = "ID|TOPIC|JSON")]
    targets: Vec<String>,
    /// With `token`: how long it is valid [default: 1h]
    #[arg(long, value_name = "DURATION")]
    expires_in: Option<Span>,
    /// With `erase`: go ahead, though it cannot be undone
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    profile: ProfileFlags,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Action {
    /// The items, newest first
    #[default]
    List,
    /// How many are there, unread and unseen
    Counts,
    /// One item in full
    Show,
    /// Change the state of some items, or of --all
    Mark,
    /// Remove one item for good
    Delete,
    /// Take the unseen items, oldest first, and mark them seen
    Poll,
    /// The topics that the recipient is subscribed to
    Topics,
    /// Subscribe to a topic
    Subscribe,
    /// Leave a topic
    Unsubscribe,
    /// Show the profile, or change it
    Profile,
    /// Show what is muted and the quiet hours, or replace them with JSON
    Preferences,
    /// Make a token that opens this inbox alone
    Token,
    /// Remove the items, profile, preferences and subscriptions for good
    Erase,
}

impl Run for Inbox {
    async fn run(self, session: &Session) -> Result<()> {
        use Action::*;

        self.check_flags()?;
        let owner = &self.recipient;
        match (self.action, self.targets.as_slice()) {
            (List, []) => items::list(session, owner, self.choice).await,
            (Counts, []) => items::count(session, owner).await,
            (Show, [id]) => items::show(session, owner, id).await,
            (Mark, ids) => items::mark(session, owner, ids, self.choice).await,
            (Delete, [id]) => items::delete(session, owner, id).await,
            (Poll, []) => items::poll(session, owner).await,
            (Topics, []) => recipient::topics(session, owner).await,
            (Subscribe, [topic]) => recipient::set_subscribed(session, owner, topic, true).await,
            (Unsubscribe, [topic]) => recipient::set_subscribed(session, owner, topic, false).await,
            (Profile, []) => recipient::profile(session, owner, self.profile).await,
            (Preferences, []) => recipient::preferences(session, owner).await,
            (Preferences, [json]) => recipient::set_preferences(session, owner, json).await,
            (Preferences, _) => bail!("give the preferences as one JSON object, in quotes"),
            (Token, []) => recipient::token(session, owner, self.expires_in).await,
            (Erase, []) if self.yes => recipient::erase(session, owner).await,
            (Erase, []) => bail!("erasing {owner:?} cannot be undone; add --yes to go ahead"),
            (Show | Delete, _) => bail!("give the id of one item"),
            (Subscribe | Unsubscribe, _) => bail!("give one topic"),
            (List | Counts | Poll | Topics | Profile | Token | Erase, _) => {
                bail!("this action takes no id or topic")
            }
        }
    }
}

impl Inbox {
    /// A flag that was passed over could make `mark --all` or `erase` change more than was meant.
    fn check_flags(&self) -> Result<()> {
        let is = |action| self.action == action;
        ensure!(
            is(Action::Profile) || self.profile.is_empty(),
            "--name, --email, --locale, --time-zone and --joined-at go only with `profile`"
        );
        ensure!(
            is(Action::Token) || self.expires_in.is_none(),
            "--expires-in goes only with `token`"
        );
        ensure!(is(Action::Erase) || !self.yes, "--yes goes only with `erase`");
        self.choice.check(self.action)
    }
}
