//! Each alert says once that it starts and once that it is over. And the counts that they rest on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use tidings_core::alert::WINDOW;
use tidings_core::flow::Flow;
use tidings_core::invalid::Invalid;
use tidings_core::message::Message;
use tidings_core::pace::Pace;
use tidings_core::room::{Disk, Memory};
use tidings_core::time::Span;
use tidings_engine::connector::{Connector, Outlet, Parcel, Report};
use tidings_engine::{Engine, Options};

use crate::fixture::{Fixture, LEASE, NOTHING, numbered, parse};

const UNPULLED: Span = Span::minutes(5);
const GIB: u64 = 1 << 30;

fn start(configure: impl FnOnce(&mut Options)) -> Fixture {
    Fixture::with_options(|options| {
        options.alerts = parse(json!({"to": "inbox:ana", "backlog": 200, "unpulled": "1d"}));
        configure(options);
    })
}

/// The titles of all alerts that were sent, oldest first, after a look by each engine.
async fn sent(tidings: &Fixture, others: &[Engine]) -> Vec<String> {
    for engine in [&tidings.engine].into_iter().chain(others) {
        engine.take_readings().await.unwrap();
    }
    let items = tidings.all_items("ana", parse(json!({}))).await;
    items.iter().rev().map(|one| one.message.content().unwrap().title.unwrap()).collect()
}

/// Lets time pass, with readings as often as it takes to confirm an alert.
async fn sent_after(span: Span, tidings: &Fixture, others: &[Engine]) -> Vec<String> {
    let end = tidings.now() + span;
    loop {
        let titles = sent(tidings, others).await;
        if tidings.now() >= end {
            return titles;
        }
        tidings.advance(Span::seconds(20)).await;
    }
}

/// `cause` stays for `lasts` by itself. Runs plainly, with a second engine, and with a restart.
async fn fires_and_clears(
    subject: &str,
    lasts: Span,
    start: impl Fn() -> Fixture,
    cause: impl AsyncFn(&Fixture),
    cure: impl AsyncFn(&Fixture),
) {
    let both = [format!("Alert: {subject}"), format!("Cleared: {subject}")];
    for twist in ["none", "second engine", "restart"] {
        let mut tidings = start();
        assert_eq!(sent(&tidings, &[]).await, NOTHING);
        cause(&tidings).await;
        assert_eq!(sent(&tidings, &[]).await, both[..1], "{twist}");
        let since = tidings.engine.alerts().await.unwrap()[0].since;

        tidings.advance(Span(1)).await;
        if twist == "restart" {
            tidings = tidings.restart().await;
        }
        let others = Vec::from_iter((twist == "second engine").then(|| tidings.second_engine()));
        assert_eq!(sent_after(lasts, &tidings, &others).await, both[..1], "{twist}");
        assert_eq!(tidings.engine.alerts().await.unwrap()[0].since, since);

        cure(&tidings).await;
        assert_eq!(sent_after(Span::minutes(2), &tidings, &others).await, both, "{twist}");
        assert_eq!(tidings.engine.alerts().await.unwrap(), []);
        for engine in others {
            engine.stop().await;
        }
        let tidings = tidings.restart().await;
        assert_eq!(sent_after(WINDOW, &tidings, &[]).await, both, "{twist}");
    }
}

#[tokio::test]
async fn retries_above_a_tenth() {
    let cause = async |tidings: &Fixture| {
        tidings.send_all(numbered(21, json!({}))).await;
        let pulled = tidings.pull_with(json!({"max": 100})).await;
        tidings.ack(&pulled[3..]).await;
        tidings.retry(&pulled[..2]).await;
        assert_eq!(sent(tidings, &[]).await, NOTHING);
        tidings.retry(&pulled[2..3]).await;
    };
    let subject = "retry_rate at queue:q";
    fires_and_clears(subject, Span::seconds(40), || start(|_| ()), cause, async |_| ()).await;
}

#[tokio::test]
async fn more_than_a_hundred_dead_in_a_minute() {
    let cause = async |tidings: &Fixture| {
        tidings.send_all(numbered(101, json!({}))).await;
        let pulled = tidings.pull_with(json!({"max": 101})).await;
        tidings.reject(&pulled[1..]).await;
        assert_eq!(sent(tidings, &[]).await, NOTHING);
        tidings.reject(&pulled[..1]).await;
    };
    let subject = "dead_per_minute";
    fires_and_clears(subject, Span::seconds(40), || start(|_| ()), cause, async |_| ()).await;
}

#[tokio::test]
async fn memory_above_its_share_which_clears_only_well_below() {
    let used = Arc::new(AtomicU64::new(0));
    let start = || {
        let used = used.clone();
        let gauge = move || Memory { used_bytes: used.load(Ordering::SeqCst), limit_bytes: 100 };
        start(|options| options.memory = Arc::new(move || Some(gauge())))
    };
    let cause = async |tidings: &Fixture| {
        for (percent, alerts) in [(80, 0), (81, 1), (75, 1)] {
            used.store(percent, Ordering::SeqCst);
            assert_eq!(sent(tidings, &[]).await.len(), alerts);
        }
    };
    let cure = async |_: &Fixture| used.store(70, Ordering::SeqCst);
    fires_and_clears("memory", Span::minutes(3), start, cause, cure).await;
}

#[tokio::test]
async fn a_disk_with_little_room() {
    let set_free = |tidings: &Fixture, free: u64| {
        let disk = Disk { stored_bytes: 0, free_bytes: free * GIB, total_bytes: 100 * GIB };
        *tidings.store.disk.lock() = Some(disk);
    };
    let cause = async |tidings: &Fixture| {
        for (free, alerts) in [(11, 0), (9, 1), (11, 1)] {
            set_free(tidings, free);
            assert_eq!(sent(tidings, &[]).await.len(), alerts);
        }
    };
    let cure = async |tidings: &Fixture| set_free(tidings, 12);
    fires_and_clears("disk", Span::minutes(3), || start(|_| ()), cause, cure).await;
}

#[tokio::test]
async fn a_backlog_over_all_destinations() {
    let cause = async |tidings: &Fixture| {
        tidings.send_all(numbered(200, json!({}))).await;
        assert_eq!(sent(tidings, &[]).await, NOTHING);
        tidings.send("one more", json!({"to": "queue:other"})).await;
    };
    let cure = async |tidings: &Fixture| drop(tidings.work().await);
    fires_and_clears("backlog", Span::minutes(3), || start(|_| ()), cause, cure).await;
}

#[tokio::test]
async fn a_queue_or_a_type_that_nobody_pulls() {
    for has_text_worker in [false, true] {
        let cause = async |tidings: &Fixture| {
            tidings.send("a", json!({"type": "image"})).await;
            for minute in 0..5 {
                tidings.send(&minute.to_string(), json!({"type": "text"})).await;
                if has_text_worker {
                    tidings.ack(&tidings.pull_with(json!({"types": ["text"]})).await).await;
                }
                assert_eq!(sent(tidings, &[]).await, NOTHING);
                tidings.advance(Span::minutes(1)).await;
            }
            sent(tidings, &[]).await;
            assert!(tidings.engine.alerts().await.unwrap()[0].detail.contains("\"image\""));
        };
        let start = || start(|options| options.alerts.unpulled = UNPULLED);
        let cure = async |tidings: &Fixture| drop(tidings.work().await);
        fires_and_clears("unpulled at queue:q", Span::minutes(8), start, cause, cure).await;
    }
}

#[tokio::test]
async fn a_paused_queue_and_what_is_not_due_are_not_unpulled() {
    let tidings = start(|options| options.alerts.unpulled = UNPULLED);
    tidings.send("paused", json!({})).await;
    tidings.set_paused("queue:q", true).await;
    tidings.send("not due", json!({"to": "queue:other", "delay": "1h"})).await;
    assert_eq!(sent_after(Span::minutes(8), &tidings, &[]).await, NOTHING);
}

#[derive(Default)]
struct Switched {
    is_up: AtomicBool,
}

#[async_trait]
impl Connector for Switched {
    fn admit(&self, _: &tidings_core::target::Target, _: &Message) -> Result<Vec<String>, Invalid> {
        Ok(Vec::new())
    }

    async fn send(&self, _: &Parcel) -> Report {
        match self.is_up.load(Ordering::SeqCst) {
            true => Report::Delivered("ok".into()),
            false => Report::Down("refused".into()),
        }
    }

    async fn check(&self) -> Result<String, String> {
        Ok(String::new())
    }
}

#[tokio::test]
async fn a_destination_that_is_down_whose_attempts_count_as_no_failures() {
    let far = Arc::new(Switched::default());
    let start = || {
        far.is_up.store(false, Ordering::SeqCst);
        let pace = Pace { concurrency: 1.try_into().unwrap(), rate: None, timeout: Span::hours(1) };
        let outlet = Outlet { connector: far.clone(), pace };
        start(|options| options.add_destination("out", parse(json!({})), outlet))
    };
    let out = async |tidings: &Fixture| {
        let all = tidings.engine.destinations().await.unwrap();
        all.into_iter().find(|one| one.name == "out").unwrap()
    };
    let cause = async |tidings: &Fixture| {
        tidings.send("a", json!({"to": "out"})).await;
        while out(tidings).await.outage.is_none() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let cure = async |tidings: &Fixture| {
        far.is_up.store(true, Ordering::SeqCst);
        assert!(tidings.engine.message("a", Some(Span::minutes(1))).await.unwrap().has_ended());
        let flow = out(tidings).await.tally.flow;
        assert_eq!((flow.delivered, flow.failures), (1, 0));
    };
    // The clock stands still, because a jump would end the lease of a probe.
    fires_and_clears("down at out", Span::ZERO, start, cause, cure).await;
}

#[tokio::test]
async fn what_the_first_destination_did_before_its_first_reading_counts() {
    let tidings = start(|_| ());
    assert_eq!(sent(&tidings, &[]).await, NOTHING);
    tidings.send_all(numbered(101, json!({}))).await;
    tidings.reject(&tidings.pull_with(json!({"max": 101})).await).await;
    assert_eq!(sent(&tidings, &[]).await, ["Alert: dead_per_minute"]);
}

#[tokio::test]
async fn the_flow_counts_failures_but_not_what_was_given_back_or_cancelled() {
    let tidings = Fixture::with_policy(json!({"retry": ["1s"]}));
    let flow = async || {
        let Flow { accepted, delivered, failures, retries, deaths, .. } =
            *tidings.queue().await.tally.flow;
        [accepted, delivered, failures, retries, deaths]
    };
    tidings.send_to_lane("k", &["first", "behind", "last"]).await;
    tidings.retry(&tidings.pull().await[..1]).await;
    assert_eq!(flow().await, [3, 0, 1, 1, 0], "the rest of the run is given back");

    tidings.advance(Span::seconds(2)).await;
    assert_eq!(tidings.pull().await.len(), 3);
    tidings.advance(LEASE).await;
    assert_eq!(flow().await, [3, 0, 2, 2, 0], "the first takes the blame for the lease");

    let pull_one = async || tidings.pull_with(json!({"max": 1})).await;
    tidings.reject(&pull_one().await).await;
    tidings.ack(&pull_one().await).await;
    assert_eq!(pull_one().await.len(), 1);
    tidings.engine.recall("last").await.unwrap();
    tidings.send("too late", json!({"ttl": "1s"})).await;
    tidings.advance(Span::minutes(1)).await;
    assert_eq!(flow().await, [4, 1, 3, 2, 1]);
    let latency = tidings.queue().await.tally.flow.since_accept;
    assert_eq!((latency.count(), latency.sum_ms), (1, 32_000));
}

#[tokio::test]
async fn a_queue_whose_messages_all_expire_is_unpulled() {
    let tidings = start(|options| options.alerts.unpulled = UNPULLED);
    for step in 0..24 {
        tidings.send(&step.to_string(), json!({"ttl": "50s"})).await;
        sent(&tidings, &[]).await;
        tidings.advance(Span::seconds(20)).await;
    }
    let titles = sent(&tidings, &[]).await;
    assert!(titles.len() == 1 && titles[0].contains("unpulled at queue:q"), "{titles:?}");
}
