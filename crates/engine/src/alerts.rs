//! Notes that an alert starts or clears, and sends word of it in the same commit.

use tidings_core::alert::{Alert, Firing, Readings};
use tidings_core::record::{Key, Space};
use tidings_core::submission::Submission;
use tidings_core::time::Time;

use crate::{Engine, Result, reading};

impl Engine {
    /// Those that are firing, oldest first.
    pub async fn alerts(&self) -> Result<Vec<Alert>> {
        let mut alerts: Vec<Alert> =
            self.firing().await?.into_iter().map(|one| one.alert).collect();
        alerts.sort_by_key(|alert| alert.since);
        Ok(alerts)
    }

    async fn firing(&self) -> Result<Vec<Firing>> {
        self.read(|snapshot| Ok(reading::all_of(snapshot, Space::Alerts)?)).await
    }

    pub(crate) async fn raise_and_clear(&self, readings: &Readings, now: Time) -> Result<()> {
        let (firing, writer) = (self.firing().await?, self.shared.store.writer());
        let thresholds = &self.shared.options.alerts;
        let found = thresholds.judge(readings, &firing, now);
        for one in &firing {
            if !found.iter().any(|alert| alert.is_about_the_same(&one.alert))
                && one.may_be_cleared(writer, self.shared.started_at, thresholds.unpulled, now)
            {
                self.note(one.alert.clone(), None).await?;
            }
        }
        for alert in found {
            let known = firing.iter().find(|one| one.alert.is_about_the_same(&alert));
            if known.is_none_or(|known| known.needs_confirming(now)) {
                let alert = Alert { since: known.map_or(now, |known| known.alert.since), ..alert };
                let firing =
                    Firing { alert: alert.clone(), confirmed_by: writer, confirmed_at: now };
                self.note(alert, Some(firing)).await?;
            }
        }
        Ok(())
    }

    async fn note(&self, alert: Alert, firing: Option<Firing>) -> Result<()> {
        let (key, is_firing) = (Key::alert(&alert), firing.is_some());
        let word = self.word_of(&alert, is_firing)?;
        let has_changed = self.change(1, move |commit| {
            let has_changed = commit.set.record::<Firing>(&key)?.is_some() != is_firing;
            match &firing {
                Some(firing) => commit.set.put_record(key.clone(), firing.clone())?,
                None => commit.set.delete_record(key.clone())?,
            }
            word.iter().filter(|_| has_changed).try_for_each(|word| commit.store(word))?;
            Ok(has_changed)
        });
        let (name, detail) = (alert.name.as_str(), &alert.detail);
        let unsent =
            |error: &_| tracing::warn!(name, detail, is_firing, %error, "cannot note an alert");
        match has_changed.await.inspect_err(unsent)? {
            true if is_firing => tracing::warn!(name, detail, "alert"),
            true => tracing::info!(name, detail, "alert cleared"),
            false => {}
        }
        Ok(())
    }

    fn word_of(&self, alert: &Alert, is_firing: bool) -> Result<Option<Submission>> {
        let to = &self.shared.options.alerts.to;
        Ok((!to.is_empty()).then(|| self.submission(alert.message(to, is_firing))).transpose()?)
    }
}
