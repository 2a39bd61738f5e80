//! Holding each delivery a moment, so that an earlier one can overtake it.

use serde_json::json;
use tidings_core::time::Span;

use crate::fixture::{Fixture, NOTHING};

fn start() -> Fixture {
    Fixture::with_policy(json!({"reorder_window": "200ms"}))
}

#[tokio::test]
async fn an_earlier_timestamp_overtakes_within_the_window() {
    for key in [None, Some("k")] {
        let tidings = start();
        tidings.send("2", json!({"order_key": key, "timestamp": 2})).await;
        tidings.advance(Span(199)).await;
        assert_eq!(tidings.work().await, NOTHING);
        tidings.send("1", json!({"order_key": key, "timestamp": 1})).await;
        tidings.advance(Span(199)).await;
        assert_eq!(tidings.work().await, NOTHING, "2 is past its window, but behind 1");
        tidings.advance(Span(1)).await;
        assert_eq!(tidings.work().await, ["1", "2"]);
    }
}

#[tokio::test]
async fn a_later_timestamp_holds_up_nothing_and_waits_out_its_own_window() {
    for key in [None, Some("k")] {
        let tidings = start();
        tidings.send("1", json!({"order_key": key, "timestamp": 1})).await;
        tidings.advance(Span(100)).await;
        tidings.send("2", json!({"order_key": key, "timestamp": 2})).await;
        for id in ["1", "2"] {
            tidings.advance(Span(100)).await;
            assert_eq!(tidings.work().await, [id]);
        }
    }
}

#[tokio::test]
async fn an_open_window_holds_up_no_other_lane() {
    let tidings = start();
    tidings.send("ready", json!({"order_key": "k", "timestamp": 2})).await;
    tidings.advance(Span(200)).await;
    tidings.send("other lane", json!({"order_key": "other", "timestamp": 1})).await;
    tidings.send("keyless", json!({"timestamp": 1})).await;
    assert_eq!(tidings.work().await, ["ready"]);
}
