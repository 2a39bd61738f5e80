//! What the application does for a recipient: profile, subscriptions, erasure.

use tidings_core::Name;
use tidings_core::address::Address;
use tidings_core::job::{Job, SLICE};
use tidings_core::limits::WAIT_MAX;
use tidings_core::profile::{Profile, ProfilePatch};
use tidings_core::record::{Key, Secret};

use crate::visit::checked;
use crate::{Engine, Error, Result, reading};

impl Engine {
    /// Collects nothing, so that `joined_at` can be set before the first visit.
    pub async fn profile(&self, recipient: &str) -> Result<Profile> {
        let key = Key::profile(&checked(recipient)?);
        self.read(move |snapshot| Ok(reading::record(snapshot, key)?.unwrap_or_default())).await
    }

    pub async fn patch_profile(&self, recipient: &str, patch: ProfilePatch) -> Result<Profile> {
        let key = Key::profile(&checked(recipient)?);
        patch.check()?;
        self.change(1, move |commit| {
            commit.note_new_profile(&key.owner);
            let profile = commit.set.edit_record::<Profile>(&key)?;
            profile.patch(patch.clone());
            Ok(profile.clone())
        })
        .await
    }

    pub async fn topics(&self, recipient: &str) -> Result<Vec<Name>> {
        self.visit_to_read(recipient, |_, visit| Ok(visit.profile.topics.iter().cloned().collect()))
            .await
    }

    /// Returns the recipient's topics.
    ///
    /// The inbox collects first and then moves its watermark, so each post is judged by the
    /// subscriptions of its own time, with no fan-out.
    pub async fn set_subscribed(
        &self,
        recipient: &str,
        topic: &str,
        is_subscribed: bool,
    ) -> Result<Vec<Name>> {
        Address::topic(topic).check("topic")?;
        let topic = topic.to_owned();
        self.visit_to_change(recipient, 1, move |commit, recipient| {
            let mut profile: Profile = commit.set.record_or_default(&Key::profile(recipient))?;
            profile.set_subscribed(&topic, is_subscribed)?;
            let topics = profile.topics.iter().cloned().collect();
            commit.set.put_record(Key::profile(recipient), profile)?;
            commit.skip_feed(recipient)?;
            Ok(topics)
        })
        .await
    }

    /// Erases the recipient's items, profile and subscriptions, cancels what is pending for them,
    /// and scrubs from the log the content of what went to nobody else.
    pub async fn erase(&self, recipient: &str) -> Result<Job> {
        let recipient = checked(recipient)?;
        let job = self.change(SLICE, move |commit| Ok(commit.start_erasure(&recipient)?)).await?;
        self.follow(job, WAIT_MAX.into()).await
    }

    /// As [`Engine::secret`], and made by chance if the store has none.
    pub async fn random_secret(&self, name: &str) -> Result<Vec<u8>> {
        let mut random = vec![0; 32];
        aws_lc_rs::rand::fill(&mut random).map_err(|_| Error::Fault)?;
        self.secret(name, random).await
    }

    /// The secret that the store keeps under this name. The first caller's `proposed` becomes it.
    pub async fn secret(&self, name: &str, proposed: Vec<u8>) -> Result<Vec<u8>> {
        let key = Key::secret(name);
        self.change(1, move |commit| {
            if let Some(Secret(kept)) = commit.set.record(&key)? {
                return Ok(kept.clone());
            }
            commit.set.put_record(key.clone(), Secret(proposed.clone()))?;
            Ok(proposed.clone())
        })
        .await
    }
}
