//! How each destination is doing, and pausing one.

use tidings_core::Name;
use tidings_core::address::{Address, check_destination, unknown};
use tidings_core::delivery::Status;
use tidings_core::index::{List, Scan};
use tidings_core::job::{SLICE, Task};
use tidings_core::log::{Filter, Tallies};
use tidings_core::record::{Key, Space};
use tidings_core::tally::{Pause, Tally};
use tidings_core::time::{Span, Time};
use tidings_store::{Snapshot, Store};

use crate::commit::Commit;
use crate::reading::{self, all_referred, numbers};
use crate::{Engine, Error, Options, Result};

#[derive(Debug, Clone)]
pub struct Destination {
    pub name: Name,
    pub tally: Tally,
    pub is_paused: bool,
    /// Why it is down, as this engine last found.
    pub outage: Option<String>,
    /// How long the pending delivery that was accepted first has been due.
    pub oldest_age: Option<Span>,
}

impl Engine {
    /// Every destination that is configured, paused or was ever used, by name.
    pub async fn destinations(&self) -> Result<Vec<Destination>> {
        let configured: Vec<Name> = self.shared.options.policies.destinations().collect();
        let now = self.now();
        let mut all = self
            .read(move |snapshot| {
                let mut tallies = reading::tallies(snapshot)?;
                let pauses = reading::whole_space(snapshot, Space::Pauses)?;
                let paused: Vec<Name> = pauses.into_iter().map(|(key, _)| key.slot).collect();
                for name in configured.into_iter().chain(paused.iter().cloned()) {
                    tallies.entry(name).or_default();
                }
                describe(snapshot, tallies, &paused, now)
            })
            .await?;
        let outages = self.shared.outages.borrow();
        for one in &mut all {
            let is_stranded =
                !self.shared.options.knows(&one.name) && one.tally.count(Status::Pending) > 0;
            one.outage = outages
                .get(&one.name)
                .cloned()
                .or(is_stranded.then(|| "it is no longer in the configuration".to_owned()));
        }
        Ok(all)
    }

    /// Notes that a destination or source is down for this reason, or with `None` that it is up.
    pub(crate) fn set_outage(&self, destination: &str, outage: Option<&str>) {
        self.shared.outages.send_if_modified(|outages| {
            match outage {
                Some(error) if outages.insert(destination.into(), error.to_owned()).is_none() => {
                    tracing::warn!(destination, error, "down");
                }
                None if outages.remove(destination).is_some() => {
                    tracing::info!(destination, "up again")
                }
                _ => return false,
            }
            true
        });
    }

    pub(crate) async fn is_paused(&self, destination: Name) -> Result<bool> {
        self.read(move |snapshot| {
            Ok(reading::record::<Pause>(snapshot, Key::pause(&destination))?.is_some())
        })
        .await
    }

    /// Refuses a destination that is neither configured nor in the log.
    pub(crate) async fn check_known(&self, field: &str, destination: &str) -> Result<()> {
        if self.shared.options.knows(destination)
            || self.destinations().await?.iter().any(|one| one.name == destination)
        {
            return Ok(());
        }
        Err(unknown(field, destination).into())
    }

    pub(crate) async fn check_filter(&self, filter: Filter) -> Result<Filter> {
        for (field, destination) in filter.destinations().collect::<Vec<_>>() {
            self.check_known(field, destination).await?;
        }
        Ok(filter)
    }

    pub async fn resume_all(&self) -> Result<Vec<Destination>> {
        self.change(SLICE, |commit| {
            commit.set.delete_record(Key::pause_of_all())?;
            for (key, _) in reading::whole_space(commit.set.flushed()?, Space::Pauses)? {
                set_paused(commit, &key.slot, false)?;
            }
            Ok(())
        })
        .await?;
        self.destinations().await
    }

    /// A paused destination's deliveries wait, and spend no attempts.
    pub async fn set_paused(&self, destination: &str, is_paused: bool) -> Result<Destination> {
        check_destination("destination", destination)?;
        self.check_known("destination", destination).await?;
        let name = Name::from(destination);
        self.change(SLICE, move |commit| set_paused(commit, &name, is_paused)).await?;
        let all = self.destinations().await?;
        all.into_iter().find(|one| one.name == destination).ok_or(Error::Fault)
    }
}

/// Runs before the committer does, so that nothing slips out.
pub(crate) fn pause_all(store: &dyn Store, options: &Options) -> Result<()> {
    let mut commit = Commit::begin(store, &options.policies, (options.clock)())?;
    for destination in commit.all_tallies()?.into_keys().chain(options.policies.destinations()) {
        set_paused(&mut commit, &destination, true)?;
    }
    commit.set.put_record(Key::pause_of_all(), Pause)?;
    commit.finish()?;
    Ok(())
}

fn describe(
    snapshot: &mut dyn Snapshot,
    tallies: Tallies,
    paused: &[Name],
    now: Time,
) -> Result<Vec<Destination>> {
    let pending =
        tallies.keys().map(|destination| List::Log { destination, status: Status::Pending });
    let firsts = snapshot.scan(&pending.map(|list| Scan::first(list, 1)).collect::<Vec<_>>())?;
    let mut oldest = all_referred(snapshot.deliveries(&numbers(&firsts.concat()))?)?.into_iter();
    let destinations = tallies.into_iter().zip(firsts).map(|((name, tally), first)| Destination {
        is_paused: paused.binary_search(&name).is_ok(),
        oldest_age: first.first().and_then(|_| oldest.next()).map(|delivery| delivery.age(now)),
        outage: None,
        name,
        tally,
    });
    Ok(destinations.collect())
}

fn set_paused(commit: &mut Commit, destination: &str, is_paused: bool) -> Result<()> {
    // Keeps it in the list of destinations, though nothing was sent to it yet.
    commit.tally(destination)?;
    if is_paused {
        return Ok(commit.set.put_record(Key::pause(destination), Pause)?);
    }
    commit.set.delete_record(Key::pause(destination))?;
    let address = Address::from(destination);
    if address.is_local() {
        commit.start_job(Task::Drain { destination: destination.into() })?;
    } else {
        commit.stir(address);
    }
    Ok(())
}
