//! A destination's fallback takes its deliveries while it is down.

use serde_json::json;
use tidings_core::delivery::Status;
use tidings_core::time::Span;
use tidings_engine::connector::Report;

use crate::by_hand::{FarSide, ended, ok, outlet, until};
use crate::fixture::{Fixture, numbered, parse};

/// Returns the far sides of `main` and of `spare`. One failure would be the end of a delivery.
fn start() -> (Fixture, FarSide, FarSide) {
    start_with_concurrency([4, 4])
}

fn start_with_concurrency(of_each: [u16; 2]) -> (Fixture, FarSide, FarSide) {
    let [(main, main_side), (spare, spare_side)] = of_each.map(|at| outlet(at, Span::minutes(1)));
    let tidings = Fixture::with_options(|options| {
        options.add_destination("main", parse(json!({"retry": []})), main);
        options.add_destination("spare", parse(json!({})), spare);
        options.fallbacks.insert("main".into(), "spare".into());
    });
    (tidings, main_side, spare_side)
}

fn down() -> Report {
    Report::Down("refused".into())
}

/// Answers for both until one gets a call while it is up. Returns that one's name, and the id.
async fn next_sent(main: (&mut FarSide, bool), spare: (&mut FarSide, bool)) -> String {
    loop {
        let (name, call, is_up) = tokio::select! {
            call = main.0.next() => ("main", call, main.1),
            call = spare.0.next() => ("spare", call, spare.1),
        };
        call.report.send(if is_up { ok() } else { down() }).unwrap();
        if is_up {
            return format!("{name} {}", call.parcel.id);
        }
    }
}

async fn outages(tidings: &Fixture) -> Vec<String> {
    let all = tidings.engine.destinations().await.unwrap();
    all.iter().filter(|one| one.outage.is_some()).map(|one| one.name.to_string()).collect()
}

#[tokio::test]
async fn the_fallback_takes_a_lane_in_order_and_gives_way_when_the_destination_is_back() {
    let (tidings, mut main, mut spare) = start();
    tidings.send_all(numbered(5, json!({"to": "main", "order_key": "k"}))).await;
    for id in 0..5 {
        assert_eq!(next_sent((&mut main, false), (&mut spare, true)).await, format!("spare {id}"));
    }
    let last = ended(&tidings, "4").await;
    assert_eq!(last.history.last().unwrap().answer.as_deref(), Some("through spare: 250 ok"));

    until(async || outages(&tidings).await.is_empty()).await;
    for id in ["a", "b", "c"] {
        tidings.send(id, json!({"to": "main"})).await;
        assert_eq!(next_sent((&mut main, true), (&mut spare, true)).await, format!("main {id}"));
    }
}

#[tokio::test]
async fn a_fallback_takes_nothing_once_it_is_paused() {
    let (tidings, mut main, mut spare) = start();
    tidings.send("a", json!({"to": "main"})).await;
    next_sent((&mut main, false), (&mut spare, true)).await;
    ended(&tidings, "a").await;
    tidings.set_paused("spare", true).await;
    tidings.send_all(numbered(2, json!({"to": "main"}))).await;
    for _ in 0..2 {
        let sent = next_sent((&mut main, true), (&mut spare, true)).await;
        assert!(sent.starts_with("main"), "{sent}");
    }
}

#[tokio::test]
async fn with_both_down_no_attempt_is_spent_and_each_is_found_up_again() {
    let (tidings, mut main, mut spare) = start();
    tidings.send("a", json!({"to": "main"})).await;
    main.answer("a", 1, down()).await;
    let both_down = until(async || outages(&tidings).await == ["main", "spare"]);
    tokio::select! {
        () = both_down => {}
        sent = next_sent((&mut main, false), (&mut spare, false)) => panic!("{sent}"),
    }
    assert_eq!(next_sent((&mut main, true), (&mut spare, false)).await, "main a");
    ended(&tidings, "a").await;
    assert_eq!(tidings.outcome("a").await, (Status::Delivered, 1));

    tidings.send("own", json!({"to": "spare"})).await;
    spare.answer("own", 1, ok()).await;
    ended(&tidings, "own").await;
    assert!(outages(&tidings).await.is_empty());
}

#[tokio::test]
async fn a_fallbacks_concurrency_counts_its_own_and_the_covered_deliveries_together() {
    let (tidings, mut main, mut spare) = start_with_concurrency([4, 1]);
    tidings.send("covered", json!({"to": "main"})).await;
    let under_way = loop {
        tokio::select! {
            probe = main.next() => probe.report.send(down()).unwrap(),
            call = spare.next() => break call,
        }
    };
    tidings.send("own", json!({"to": "spare"})).await;
    // Each round takes more commits than a dispatcher with room would need to make its call.
    for round in 0..5 {
        tidings.send(&round.to_string(), json!({"to": "queue:q"})).await;
        tidings.work().await;
    }
    assert!(spare.is_silent());
    under_way.report.send(ok()).unwrap();
    spare.answer("own", 1, ok()).await;
}
