//! Wakes whoever waits for what a commit changed, on this node and on the others.

use std::sync::{Arc, mpsc};

use foldhash::HashSet;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidings_core::Name;
use tidings_core::address::Address;
use tidings_core::number::Number;
use tidings_store::Peers;

use crate::commit::InboxChange;
use crate::committer::Request;
use crate::listeners::Listeners;
use crate::signals::Signals;

/// What to tell others once a commit is on disk.
#[derive(Default, Serialize, Deserialize)]
pub struct News {
    /// Those that have something new for a pull.
    pub queues: HashSet<Address>,
    /// Messages with a delivery that ended, and jobs that are done.
    pub ended: Vec<Number>,
    pub inbox_changes: Vec<InboxChange>,
    /// The audiences that got a post or a recall.
    pub audiences: HashSet<Name>,
    /// Each a message that was corrected, with an audience that it was posted to.
    pub corrected: Vec<(Name, Number)>,
    /// The recipients whose subscriptions or language may have changed.
    pub resubscribed: Vec<Name>,
}

/// All who wait on this node, except for pulls, which the committer holds.
#[derive(Default)]
pub struct Waiting {
    pub signals: Signals,
    pub listeners: Arc<Listeners>,
    /// For the committer to take.
    pub stirred_by_peers: Mutex<HashSet<Address>>,
}

impl Waiting {
    pub fn spread(&self, news: &News, peers: Option<&dyn Peers>) {
        self.wake(news);
        let News { queues, ended, inbox_changes, audiences, corrected, resubscribed } = news;
        let count = queues.len()
            + ended.len()
            + inbox_changes.len()
            + audiences.len()
            + corrected.len()
            + resubscribed.len();
        if let Some(peers) = peers.filter(|_| count > 0)
            && let Ok(bytes) = postcard::to_stdvec(news)
        {
            peers.tell(bytes);
        }
    }

    fn wake(&self, news: &News) {
        self.signals.raise(&news.ended);
        self.listeners.tell(news);
    }

    pub fn listen_to(self: Arc<Self>, peers: &dyn Peers, committer: mpsc::Sender<Request>) {
        peers.listen(Box::new(move |bytes| {
            let Ok(news) = postcard::from_bytes::<News>(bytes) else { return };
            self.wake(&news);
            let mut stirred = self.stirred_by_peers.lock();
            // One request stands for all, however long the committer is busy.
            if stirred.is_empty() && !news.queues.is_empty() {
                let _ = committer.send(Request::Stir);
            }
            stirred.extend(news.queues);
        }));
    }
}
