//! Random calls, clock moves and restarts, against what must always hold.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use proptest::{collection, option};
use serde_json::{Value, json};
use tidings_core::delivery::{Delivery, State, Status};
use tidings_core::job::Action;
use tidings_core::number::Number;
use tidings_core::time::{Span, Time};
use tidings_engine::Leased;

use crate::fixture::{Fixture, START, failures, parse, tokens};

#[derive(Debug, Clone)]
enum Step {
    Send(Value),
    Pull(Value),
    /// Gives one answer for a stretch of the latest tokens, stale or not.
    Settle(&'static str, Index, usize),
    Cancel(Index),
    Replay,
    Advance(Span),
    Restart,
}

fn sometimes(choices: &'static [&'static str]) -> impl Strategy<Value = Option<&'static str>> {
    option::weighted(0.2, select(choices))
}

fn any_policy() -> impl Strategy<Value = Value> {
    let retry = select(vec![vec![], vec!["1s"], vec!["1s", "2s", "4s"]]);
    (retry, select(&["continue", "block"][..]), select(&["0ms", "0ms", "200ms"][..])).prop_map(
        |(retry, on_dead, window)| json!({"retry": retry, "on_dead": on_dead, "reorder_window": window}),
    )
}

fn any_step() -> impl Strategy<Value = Step> {
    const TYPES: &[&str] = &["text", "image"];
    let key = option::weighted(0.8, select(&["a", "b", "c"][..]));
    let timestamp = option::of(START.0 - 3..START.0 + 3);
    let send = (key, timestamp, select(TYPES), sometimes(&["1s", "1m"]), sometimes(&["2s", "1m"]))
        .prop_map(|(key, timestamp, kind, delay, ttl)| {
            json!({"order_key": key, "timestamp": timestamp, "type": kind, "delay": delay, "ttl": ttl})
        });
    let pull = (1..8, sometimes(TYPES), sometimes(&["1s"])).prop_map(
        |(max, kind, lease)| json!({"max": max, "types": Vec::from_iter(kind), "lease": lease}),
    );
    let answer = select(&["ack", "ack", "retry", "reject", "extend"][..]);
    let spans = select(&[200, 200, 1_100, 1_100, 5_000, 31_000, 61_000, -3_600_000][..]);
    prop_oneof![
        10 => send.prop_map(Step::Send),
        8 => pull.prop_map(Step::Pull),
        8 => (answer, any::<Index>(), 1..5_usize)
            .prop_map(|(answer, first, count)| Step::Settle(answer, first, count)),
        1 => any::<Index>().prop_map(Step::Cancel),
        1 => Just(Step::Replay),
        5 => spans.prop_map(|millis| Step::Advance(Span(millis))),
        1 => Just(Step::Restart),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..ProptestConfig::default()
    })]

    #[test]
    fn lanes_keep_order_counts_match_the_log_and_nothing_gets_stuck(
        policy in any_policy(),
        retention in select(vec![Span::seconds(1), Span::days(30)]),
        steps in collection::vec(any_step(), 0..250),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(run(policy, retention, steps));
    }
}

async fn run(policy: Value, retention: Span, steps: Vec<Step>) {
    let mut seen = Seen { blocks: policy["on_dead"] == "block", retention, ..Seen::default() };
    let mut tidings = Fixture::with_options(|options| {
        options.policies.set("queue:q".into(), parse(policy));
        options.retention = retention;
    });
    let mut sent = 0;
    for step in steps {
        match step {
            Step::Send(fields) => {
                tidings.send(&sent.to_string(), fields).await;
                sent += 1;
            }
            Step::Pull(pull) => drop(seen.pull(&tidings, pull).await),
            Step::Settle(answer, first, count) => seen.settle(&tidings, answer, first, count).await,
            Step::Cancel(index) => {
                let ids = [index.index(sent + 1).to_string()];
                tidings.sweep(Action::Cancel, json!({"message_ids": ids})).await;
            }
            Step::Replay => replay(&tidings).await,
            Step::Advance(span) => tidings.advance(span).await,
            Step::Restart => tidings = tidings.restart().await,
        }
        seen.read_log(&tidings).await;
    }
    seen.drain(&tidings).await;
}

async fn replay(tidings: &Fixture) {
    tidings.sweep(Action::Replay, json!({"destination": "queue:q"})).await;
}

/// What a client has seen so far.
#[derive(Default)]
struct Seen {
    blocks: bool,
    retention: Span,
    /// As of the last step, in order of arrival.
    log: Vec<Delivery>,
    pulled: Vec<Leased>,
    acked: HashSet<Number>,
    latest: Time,
}

impl Seen {
    async fn read_log(&mut self, tidings: &Fixture) {
        self.latest = self.latest.max(tidings.now());
        // Retention may be at work between two reads.
        let (log, tally) = loop {
            let (tally, log) = (tidings.queue().await.tally, tidings.log(json!({})).await);
            if tidings.queue().await.tally == tally {
                break (Vec::from_iter(log.into_iter().rev().map(|one| one.delivery)), tally);
            }
        };
        for gone in self.log.iter().filter(|one| log.iter().all(|kept| kept.number != one.number)) {
            assert!(!matches!(gone.status(), Status::Pending | Status::Dead), "{gone:?}");
            assert!(gone.updated_at + self.retention <= self.latest, "{gone:?}");
        }
        self.log = log;
        for status in Status::ALL {
            let listed = self.log.iter().filter(|one| one.status() == status);
            assert_eq!(tally.count(status), listed.count() as u64, "{status:?}");
        }
        let leased = self.log.iter().filter(|one| one.state.is_leased());
        assert_eq!(tally.in_flight(), leased.count() as u64);
        for one in &self.log {
            assert_eq!(one.status() == Status::Delivered, self.acked.contains(&one.number));
        }
    }

    async fn pull(&mut self, tidings: &Fixture, pull: Value) -> Vec<Leased> {
        let pulled = tidings.pull_with(pull).await;
        assert!(pulled.is_sorted_by_key(|one| one.message.head.timestamp));
        assert!(pulled.iter().all(|one| !self.acked.contains(&one.token.delivery)));
        for key in ["a", "b", "c"] {
            let mut lane: Vec<&Delivery> =
                self.log.iter().filter(|one| one.lane.as_deref() == Some(key)).collect();
            let of_lane = |all: &[Leased]| -> Vec<Leased> {
                let is_in = |one: &&Leased| lane.iter().any(|of| of.number == one.token.delivery);
                all.iter().filter(is_in).cloned().collect()
            };
            let (run, earlier_runs) = (of_lane(&pulled), of_lane(&self.pulled));
            if run.is_empty() {
                continue;
            }
            let still_leased = earlier_runs.len() - tidings.extend(&earlier_runs).await.len();
            assert_eq!(still_leased, 0, "two runs of lane {key} are out");
            assert!(!(self.blocks && lane.iter().any(|one| one.status() == Status::Dead)));

            lane.retain(|one| one.status() == Status::Pending && one.state != State::Scheduled);
            lane.sort_by_key(|one| one.rank.timestamp);
            let front = lane.iter().take(run.len()).map(|one| one.number);
            assert!(run.iter().map(|one| one.token.delivery).eq(front), "lane {key} out of order");
        }
        self.pulled.extend(pulled.iter().cloned());
        pulled
    }

    async fn settle(&mut self, tidings: &Fixture, answer: &str, first: Index, count: usize) {
        let latest = &self.pulled[self.pulled.len().saturating_sub(6)..];
        let chosen: Vec<Leased> =
            latest.iter().skip(first.index(latest.len().max(1))).take(count).cloned().collect();
        match answer {
            "ack" => self.ack(tidings, &chosen).await,
            "extend" => drop(tidings.extend(&chosen).await),
            _ => drop(tidings.settle(json!({answer: failures(&chosen)})).await),
        }
    }

    async fn ack(&mut self, tidings: &Fixture, pulled: &[Leased]) {
        let stale = tidings.ack(pulled).await;
        for token in tokens(pulled).into_iter().filter(|token| !stale.contains(token)) {
            assert!(self.acked.insert(token.delivery), "acked twice");
        }
    }

    /// Once every delay, lease and wait is over, a worker that acks gets all that is left.
    async fn drain(mut self, tidings: &Fixture) {
        tidings.advance(self.latest.max(START) + Span::minutes(2) - tidings.now()).await;
        self.read_log(tidings).await;
        tidings.advance(Span::seconds(1)).await;
        replay(tidings).await;
        loop {
            self.read_log(tidings).await;
            let pulled = self.pull(tidings, json!({})).await;
            if pulled.is_empty() {
                break;
            }
            self.ack(tidings, &pulled).await;
        }
        let is_left = |one: &&Delivery| matches!(one.status(), Status::Pending | Status::Dead);
        assert_eq!(self.log.iter().find(is_left), None);
    }
}
