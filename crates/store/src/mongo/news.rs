//! Carries wake-ups between nodes, through a capped collection that each of them follows.
//!
//! A change stream would bring every document that changes, and wait for idle shards.

use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;
use mongodb::Collection;
use mongodb::bson::{DateTime, doc};
use mongodb::options::{CollectionOptions, CursorType, WriteConcern};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::link::{Driven, Link};
use crate::Hear;

pub const NEWS: &str = "news";
pub const KEPT_BYTES: i32 = 16 << 20;
/// What does not fit is dropped: the slow poll finds it.
const WAITING_MAX: usize = 64;
const PIECE_BYTES_MAX: usize = 4 << 20;
const LOOK_BACK: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
struct Piece {
    from: i64,
    at: DateTime,
    #[serde(with = "serde_bytes")]
    news: Vec<u8>,
}

pub struct News {
    pieces: Collection<Piece>,
    own_name: i64,
    outgoing: mpsc::Sender<Piece>,
}

impl News {
    pub fn start(link: &Link) -> Self {
        let options = CollectionOptions::builder().write_concern(WriteConcern::nodes(1)).build();
        let pieces = link.db.collection_with_options::<Piece>(NEWS, options);
        let ((outgoing, mut waiting), written) = (mpsc::channel(WAITING_MAX), pieces.clone());
        link.driver.spawn(async move {
            let mut batch = Vec::new();
            while waiting.recv_many(&mut batch, WAITING_MAX).await > 0 {
                let _ = written.insert_many(batch.drain(..)).await;
            }
        });
        Self { pieces, own_name: fastrand::i64(..), outgoing }
    }

    pub fn tell(&self, news: Vec<u8>) {
        if news.len() <= PIECE_BYTES_MAX {
            let _ =
                self.outgoing.try_send(Piece { from: self.own_name, at: DateTime::now(), news });
        }
    }

    pub fn listen(&self, link: &Link, hear: Hear) {
        let (pieces, own_name) = (self.pieces.clone(), self.own_name);
        link.driver.spawn(async move {
            loop {
                if let Err(error) = follow(&pieces, own_name, &hear).await {
                    tracing::debug!(error = %error.kind, "lost the news of the other nodes");
                }
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
        });
    }
}

/// Starts a little in the past, to cover the gap after a failure.
async fn follow(pieces: &Collection<Piece>, own_name: i64, hear: &Hear) -> Driven<()> {
    let since = DateTime::from(SystemTime::now() - LOOK_BACK);
    let of_others = doc! {"from": {"$ne": own_name}, "at": {"$gte": since}};
    let mut cursor = pieces.find(of_others).cursor_type(CursorType::TailableAwait).await?;
    while let Some(piece) = cursor.try_next().await? {
        hear(&piece.news);
    }
    Ok(())
}
