//! Stores what a source fetches.
//!
//! What cannot become a message is kept, with its bytes, as a delivery to `source:NAME`. That
//! destination's connector reads it again, so it ends dead with the reason, and a replay retries it.

use std::num::NonZeroU16;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures_util::FutureExt;
use tidings_core::address::{Address, unknown};
use tidings_core::invalid::{Invalid, check_name};
use tidings_core::limits::{BATCH_BYTES_MAX, REQUEST_BYTES_MAX};
use tidings_core::message::{Attachment, Binary, Message};
use tidings_core::pace::{Backoff, Pace};
use tidings_core::submission::Submission;
use tidings_core::target::Target;
use tidings_core::time::Span;
use tokio::sync::Notify;
use tokio::time::sleep;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::accept::make_id;
use crate::connector::{Connector, Decoder, Inlet, Outlet, Parcel, Report, Source};
use crate::{Engine, Error, SLOW_POLL, STOP_WAIT};

/// How much of what is kept also shows as text.
const EXCERPT_BYTES: usize = 16 << 10;

/// One row, or one of a broker's messages.
#[derive(Debug, Clone)]
pub struct Fetched {
    /// The same each time that the source hands this one over, and unique within the source.
    pub origin: Option<String>,
    pub bytes: Vec<u8>,
}

/// The engine is stopping. What was not stored stays with the source.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("Tidings is stopping")]
pub struct Stopping;

#[derive(Clone)]
pub struct Intake {
    engine: Engine,
    destination: Address,
    decode: Decoder,
    /// Whether the source has worked since its last failure.
    has_worked: Arc<AtomicBool>,
    found_paused: Arc<Notify>,
}

impl Engine {
    pub(crate) fn start_sources(&self) {
        for (destination, Inlet { source, decode }) in &self.shared.options.inlets {
            let intake = Intake {
                engine: self.clone(),
                destination: destination.as_str().into(),
                decode: decode.clone(),
                has_worked: Arc::default(),
                found_paused: Arc::default(),
            };
            let pace = Pace { concurrency: NonZeroU16::MIN, rate: None, timeout: Span::minutes(1) };
            self.start_dispatcher(
                destination,
                Outlet { connector: Arc::new(intake.clone()), pace },
            );
            let source = source.clone();
            self.shared.tasks.spawn(async move {
                tokio::select! {
                    () = intake.keep_running(&*source) => {}
                    () = intake.stopping().then(|()| sleep(STOP_WAIT)) => {}
                }
            });
        }
    }
}

impl Intake {
    async fn keep_running(&self, source: &dyn Source) {
        let mut backoff = Backoff::default();
        loop {
            if self.wait_for_resume().await.is_err() {
                return;
            }
            let ended = tokio::select! {
                ended = AssertUnwindSafe(source.run(self)).catch_unwind() => ended,
                () = self.found_paused.notified() => continue,
            };
            let Err(error) = ended.unwrap_or_else(|_| Err(Error::Fault.to_string())) else {
                return;
            };
            self.engine.set_outage(self.destination.as_str(), Some(&error));
            if self.has_worked.swap(false, Ordering::Relaxed) {
                backoff.reset();
            }
            if self
                .engine
                .shared
                .draining
                .run_until_cancelled(sleep(backoff.next_wait()))
                .await
                .is_none()
            {
                return;
            }
        }
    }

    /// The source calls this when it has connected, and found all that it needs.
    pub fn connected(&self) {
        self.has_worked.store(true, Ordering::Relaxed);
        self.engine.set_outage(self.destination.as_str(), None);
    }

    /// Resolves when the source should return.
    pub async fn stopping(&self) {
        self.engine.shared.draining.cancelled().await;
    }

    /// Returns once each of them is on disk, in their order: as a message, or as a dead delivery.
    /// It waits for as long as the store cannot write. If the source is paused it never returns: the
    /// engine drops the run, so that the far side keeps what was not stored.
    pub async fn store(&self, fetched: &[Fetched]) -> Result<(), Stopping> {
        if self.persist(|| self.is_paused()).await? {
            self.found_paused.notify_one();
            return std::future::pending().await;
        }
        let mut rest = fetched;
        while !rest.is_empty() {
            let (submissions, unreadable) = self.read_some(rest);
            let (some, later) = rest.split_at(unreadable.len());
            let mut answers = self.accept(submissions).await?.into_iter();
            let failed = some
                .iter()
                .zip(unreadable)
                .filter(|(_, is_unreadable)| *is_unreadable || answers.next() != Some(true));
            self.accept(failed.map(|(one, _)| self.keep(one)).collect()).await?;
            rest = later;
        }
        Ok(())
    }

    /// Reads from the start until a batch is full. Returns the messages, and for each one that it
    /// looked at whether that was unreadable.
    fn read_some(&self, fetched: &[Fetched]) -> (Vec<Submission>, Vec<bool>) {
        let (mut submissions, mut unreadable, mut bytes) = (Vec::new(), Vec::new(), 0);
        for one in fetched {
            let submission = self.read(one.origin.as_deref(), &one.bytes).ok();
            bytes += submission
                .as_ref()
                .map_or(one.bytes.len(), |one| one.body.len() + one.to.len() * 1_024);
            unreadable.push(submission.is_none());
            submissions.extend(submission);
            if bytes >= BATCH_BYTES_MAX / 4 {
                break;
            }
        }
        (submissions, unreadable)
    }

    fn read(&self, origin: Option<&str>, bytes: &[u8]) -> Result<Submission, String> {
        if bytes.len() > REQUEST_BYTES_MAX {
            return Err("too large: the limit is 16 MiB".to_owned());
        }
        let mut message = (self.decode)(bytes)?;
        if message.id.as_deref().is_none_or(str::is_empty) {
            message.id = origin.map(|origin| self.id_for(origin));
        }
        self.engine.submission(message).map_err(|invalid| invalid.to_string())
    }

    fn id_for(&self, origin: &str) -> String {
        let name = self.destination.as_str().trim_start_matches("source:");
        let id = format!("{name}:{origin}");
        // An origin can be longer than an id, or hold what an id cannot.
        check_name("id", &id).map_or_else(
            |_| format!("{name}:{:032x}", xxh3_128(origin.as_bytes())),
            |()| id.clone(),
        )
    }

    fn keep(&self, fetched: &Fetched) -> Submission {
        let Fetched { origin, bytes } = fetched;
        // Without an origin it gets one now, so that replaying it twice makes one message.
        let origin = origin.clone().unwrap_or_else(|| make_id().to_string());
        let content = Binary(bytes.clone());
        let message = Message {
            id: Some(format!(
                "unread:{}:{:016x}",
                tidings_core::shorten(&self.id_for(&origin), 160),
                xxh3_64(&[origin.as_bytes(), bytes].concat())
            )),
            kind: Some("unread".into()),
            title: Some(origin),
            text: Some(
                String::from_utf8_lossy(&bytes[..bytes.len().min(EXCERPT_BYTES)]).into_owned(),
            ),
            attachments: Some(vec![Attachment {
                name: "bytes".into(),
                content_type: None,
                content,
            }]),
            ..Message::to(self.destination.clone())
        };
        Submission::new(message, make_id)
            .expect("its id and text are cut to fit, and attachments have no limit")
    }

    /// Says for each whether it is stored now.
    async fn accept(&self, submissions: Vec<Submission>) -> Result<Vec<bool>, Stopping> {
        if submissions.is_empty() {
            return Ok(Vec::new());
        }
        let submissions: Arc<[Submission]> = submissions.into();
        let answers = self.persist(|| self.engine.accept_each(submissions.clone())).await?;
        Ok(answers.iter().map(Result::is_ok).collect())
    }

    async fn is_paused(&self) -> crate::Result<bool> {
        self.engine.is_paused(self.destination.clone().into()).await
    }

    async fn wait_for_resume(&self) -> Result<(), Stopping> {
        self.persist(|| async {
            self.is_paused()
                .await
                .and_then(|is_paused| if is_paused { Err(Error::Busy) } else { Ok(()) })
        })
        .await
    }

    async fn persist<T, Call: Future<Output = crate::Result<T>>>(
        &self,
        call: impl Fn() -> Call,
    ) -> Result<T, Stopping> {
        loop {
            if let Ok(answer) = call().await {
                return Ok(answer);
            }
            self.engine
                .shared
                .draining
                .run_until_cancelled(sleep(SLOW_POLL))
                .await
                .ok_or(Stopping)?;
        }
    }
}

#[async_trait]
impl Connector for Intake {
    fn admit(&self, _: &Target, _: &Message) -> Result<Vec<String>, Invalid> {
        Err(unknown("to", self.destination.as_str()))
    }

    async fn send(&self, parcel: &Parcel) -> Report {
        let bytes = parcel
            .content
            .attachments
            .iter()
            .flatten()
            .next()
            .map_or(&[][..], |one| &one.content.0);
        let submission = match self.read(parcel.content.title.as_deref(), bytes) {
            Ok(submission) => submission,
            Err(problem) => return Report::Refused(problem),
        };
        match self
            .engine
            .accept_each(Arc::new([submission]))
            .await
            .map(|mut answers| answers.remove(0))
        {
            Ok(Ok(accepted)) => {
                Report::Delivered(format!("it is now the message {:?}", accepted.id))
            }
            Ok(Err(refusal)) => Report::Refused(refusal.to_string()),
            Err(error) => Report::Failed(error.to_string()),
        }
    }

    async fn check(&self) -> Result<String, String> {
        self.engine
            .check()
            .await
            .map(|()| "the store answers".to_owned())
            .map_err(|error| error.to_string())
    }
}
