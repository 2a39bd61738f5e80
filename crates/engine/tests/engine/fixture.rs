//! An engine in a folder of its own, and short ways to use its queue `q`.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use futures_util::future::join;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;
use tidings_core::delivery::{Delivery, Status};
use tidings_core::feed::Reach;
use tidings_core::inbox::{Counts, ItemQuery};
use tidings_core::job::{Action, Job, SLICE};
use tidings_core::limits::PAGE_MAX;
use tidings_core::log::LogQuery;
use tidings_core::message::Message;
use tidings_core::room::Disk;
use tidings_core::time::{Span, Time};
use tidings_core::token::Token;
use tidings_engine::{Destination, Engine, InboxItem, Leased, LogEntry, Options};
use tidings_store::SqliteStore;

use crate::by_hand::until;
use crate::probe::Probe;

pub const START: Time = Time(1_800_000_000_000);
/// The default lease.
pub const LEASE: Span = Span::seconds(30);
/// Longer than any default wait between attempts.
pub const ANY_RETRY: Span = Span::seconds(5);
/// More than two slices.
pub const MANY: usize = 2 * SLICE + 100;
pub const NOTHING: [&str; 0] = [];

pub struct Fixture {
    pub engine: Engine,
    pub store: Arc<Probe>,
    now: Arc<AtomicI64>,
    /// For the next start.
    pub options: Options,
    folder: TempDir,
}

impl Fixture {
    pub fn start() -> Self {
        Self::with_policy(json!({}))
    }

    pub fn with_policy(policy: Value) -> Self {
        Self::with_options(|options| options.policies.set("queue:q".into(), parse(policy)))
    }

    pub fn with_options(configure: impl FnOnce(&mut Options)) -> Self {
        let now = Arc::new(AtomicI64::new(START.0));
        let clock = now.clone();
        let clock = Arc::new(move || Time(clock.load(Ordering::SeqCst)));
        let mut options = Options { clock, ..Options::default() };
        configure(&mut options);
        Self::open(TempDir::new().unwrap(), options, now, None)
    }

    fn open(folder: TempDir, options: Options, now: Arc<AtomicI64>, disk: Option<Disk>) -> Self {
        let inner = Arc::new(SqliteStore::open(folder.path()).unwrap());
        let store = Arc::new(Probe::new(inner, Arc::new(disk.into())));
        let engine = Engine::start(store.clone(), options.clone()).unwrap();
        Self { engine, store, now, options, folder }
    }

    pub async fn restart(self) -> Self {
        let Self { engine, store, now, options, folder } = self;
        engine.stop().await;
        let disk = *store.disk.lock();
        drop(engine);
        // A read that was under way may outlast the stop, and with it the folder's lock.
        until(async || Arc::strong_count(&store) == 1).await;
        drop(store);
        Self::open(folder, options, now, disk)
    }

    /// It dispatches nothing. Stop it before a restart.
    pub fn second_engine(&self) -> Engine {
        let options = Options { outlets: Default::default(), ..self.options.clone() };
        Engine::start(Arc::new(self.store.second_writer()), options).unwrap()
    }

    pub fn now(&self) -> Time {
        Time(self.now.load(Ordering::SeqCst))
    }

    /// Moves the clock, back if `span` is negative, and lets the timers fire.
    pub async fn advance(&self, span: Span) {
        self.now.fetch_add(span.0, Ordering::SeqCst);
        self.engine.check().await.unwrap();
    }

    /// Holds the committer up until `calls` are waiting for it, so that they share one commit.
    pub async fn in_one_commit<T>(&self, calls: impl Future<Output = T>) -> T {
        let (arrived, release) = self.store.hold_next();
        let queued = async {
            arrived.await.unwrap();
            join(calls, async { drop(release) }).await.0
        };
        join(self.engine.check(), queued).await.1
    }

    pub async fn send(&self, id: &str, fields: Value) {
        self.send_all([message(id, fields)]).await;
    }

    pub async fn send_all(&self, messages: impl IntoIterator<Item = Message>) {
        let accepted = self.engine.send_batch(messages.into_iter().collect()).await.unwrap();
        assert!(accepted.iter().all(|one| !one.duplicate));
    }

    pub async fn send_to_lane(&self, key: &str, ids: &[&str]) {
        self.send_all(ids.iter().map(|id| message(id, json!({"order_key": key})))).await;
    }

    pub async fn pull(&self) -> Vec<Leased> {
        self.pull_with(json!({})).await
    }

    pub async fn pull_with(&self, pull: Value) -> Vec<Leased> {
        self.engine.pull("q", parse(pull)).await.unwrap()
    }

    /// Pulls once and acks it all. Returns the ids.
    pub async fn work(&self) -> Vec<String> {
        let pulled = self.pull_with(json!({"max": 1_000})).await;
        assert_eq!(self.ack(&pulled).await, []);
        ids(&pulled)
    }

    /// This and the answers below return the stale tokens.
    pub async fn settle(&self, settle: Value) -> Vec<Token> {
        self.engine.settle("q", parse(settle)).await.unwrap()
    }

    pub async fn ack(&self, pulled: &[Leased]) -> Vec<Token> {
        self.settle(json!({"ack": tokens(pulled)})).await
    }

    pub async fn retry(&self, pulled: &[Leased]) -> Vec<Token> {
        self.settle(json!({"retry": failures(pulled)})).await
    }

    pub async fn reject(&self, pulled: &[Leased]) -> Vec<Token> {
        self.settle(json!({"reject": failures(pulled)})).await
    }

    pub async fn extend(&self, pulled: &[Leased]) -> Vec<Token> {
        self.settle(json!({"extend": tokens(pulled)})).await
    }

    /// Returns how many deliveries it changed.
    pub async fn sweep(&self, action: Action, selection: Value) -> u64 {
        self.finish(self.engine.sweep(action, parse(selection)).await.unwrap()).await
    }

    pub async fn finish(&self, mut job: Job) -> u64 {
        if !job.is_done {
            job = self.engine.job(&job.id.to_string(), Some(Span::minutes(1))).await.unwrap();
        }
        assert!(job.is_done);
        job.count
    }

    pub async fn set_paused(&self, destination: &str, is_paused: bool) {
        self.engine.set_paused(destination, is_paused).await.unwrap();
    }

    pub async fn set_profile(&self, recipient: &str, patch: Value) {
        self.engine.patch_profile(recipient, parse(patch)).await.unwrap();
    }

    pub async fn prefer(&self, recipient: &str, preferences: Value) {
        self.engine.set_preferences(recipient, parse(preferences)).await.unwrap();
    }

    /// Marks an item of Ana's as `read` or `seen`.
    pub async fn mark(&self, id: &str, notice: &str) {
        self.engine.mark("ana", parse(json!({"ids": [id], notice: true}))).await.unwrap();
    }

    /// The message's first delivery.
    pub async fn delivery(&self, id: &str) -> Delivery {
        self.engine.message(id, None).await.unwrap().deliveries.remove(0)
    }

    pub async fn outcome(&self, id: &str) -> (Status, u32) {
        let delivery = self.delivery(id).await;
        (delivery.status(), delivery.attempts)
    }

    /// Every page, newest first.
    pub async fn log(&self, query: Value) -> Vec<LogEntry> {
        let mut query = LogQuery { limit: Some(PAGE_MAX), ..parse(query) };
        let mut entries = Vec::new();
        loop {
            let page = self.engine.deliveries(query.clone()).await.unwrap();
            entries.extend(page.entries);
            let Some(next) = page.next else { return entries };
            query.cursor = Some(next.to_string());
        }
    }

    pub async fn queue(&self) -> Destination {
        self.destination("queue:q").await
    }

    pub async fn destination(&self, name: &str) -> Destination {
        let all = self.engine.destinations().await.unwrap();
        all.into_iter().find(|one| one.name == name).unwrap()
    }

    /// The ids on the first page of Ana's inbox, newest first.
    pub async fn inbox(&self) -> Vec<String> {
        let page = self.engine.items("ana", parse(json!({}))).await.unwrap();
        page.items.iter().map(|one| one.message.head.id.to_string()).collect()
    }

    /// Every page, newest first.
    pub async fn all_items(&self, recipient: &str, mut query: ItemQuery) -> Vec<InboxItem> {
        let mut items = Vec::new();
        loop {
            let page = self.engine.items(recipient, query.clone()).await.unwrap();
            items.extend(page.items);
            let Some(next) = page.next else { return items };
            query.cursor = Some(next.to_string());
        }
    }

    pub async fn reach(&self, id: &str) -> Reach {
        self.engine.message(id, None).await.unwrap().reach.unwrap()
    }
}

pub fn counts(total: usize, unread: usize, unseen: usize) -> Counts {
    Counts { total: total as u64, unread: unread as u64, unseen: unseen as u64 }
}

pub fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// To the queue `q`, unless `fields` say otherwise.
pub fn message(id: &str, fields: Value) -> Message {
    let message: Message = parse(fields);
    let to = if message.to.is_empty() { vec!["queue:q".into()] } else { message.to };
    Message { id: Some(id.into()), to, ..message }
}

/// Messages with the ids 0, 1, 2 and so on.
pub fn numbered(count: usize, fields: Value) -> impl Iterator<Item = Message> {
    let template = message("", fields);
    (0..count).map(move |index| Message { id: Some(index.to_string()), ..template.clone() })
}

pub fn ids(pulled: &[Leased]) -> Vec<String> {
    pulled.iter().map(|one| one.message.head.id.to_string()).collect()
}

pub fn attempts(pulled: &[Leased]) -> Vec<u32> {
    pulled.iter().map(|one| one.attempt).collect()
}

pub fn tokens(pulled: &[Leased]) -> Vec<Token> {
    pulled.iter().map(|one| one.token).collect()
}

pub fn failures(pulled: &[Leased]) -> Vec<Value> {
    pulled.iter().map(|one| json!({"token": one.token, "error": "it broke"})).collect()
}
