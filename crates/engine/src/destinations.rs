//! How each destination is doing, and pausing one.

use tidings_core::Name;
use tidings_core::address::{Address, check_destination};
use tidings_core::delivery::Status;
use tidings_core::index::{List, Scan};
use tidings_core::job::{SLICE, Task};
use tidings_core::log::Tallies;
use tidings_core::record::{Key, Space};
use tidings_core::tally::{Pause, Tally};
use tidings_core::time::{Span, Time};
use tidings_store::Snapshot;

use crate::commit::Commit;
use crate::reading::{self, all_referred, numbers};
use crate::{Engine, Error, Result};

#[derive(Debug, Clone)]
pub struct Destination {
    pub name: Name,
    pub tally: Tally,
    pub is_paused: bool,
    /// How long the pending delivery that was accepted first has been due.
    pub oldest_age: Option<Span>,
}

impl Engine {
    /// Every destination that is configured, paused or was ever used, by name.
    pub async fn destinations(&self) -> Result<Vec<Destination>> {
        let configured: Vec<Name> = self.shared.options.policies.destinations().collect();
        let now = self.now();
        self.read(move |snapshot| {
            let mut tallies = reading::tallies(snapshot)?;
            let pauses = reading::whole_space(snapshot, Space::Pauses)?;
            let paused: Vec<Name> = pauses.into_iter().map(|(key, _)| key.slot).collect();
            for name in configured.into_iter().chain(paused.iter().cloned()) {
                tallies.entry(name).or_default();
            }
            describe(snapshot, tallies, &paused, now)
        })
        .await
    }

    /// A paused destination's deliveries wait, and spend no attempts.
    pub async fn set_paused(&self, destination: &str, is_paused: bool) -> Result<Destination> {
        check_destination("destination", destination)?;
        let name = Name::from(destination);
        self.change(SLICE, move |commit| set_paused(commit, &name, is_paused)).await?;
        let all = self.destinations().await?;
        all.into_iter().find(|one| one.name == destination).ok_or(Error::Fault)
    }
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
