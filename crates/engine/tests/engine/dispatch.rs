//! The dispatcher, with a connector that the test answers by hand.

use serde_json::{Value, json};
use tidings_core::delivery::{Delivery, Outcome, Status};
use tidings_core::message::Message;
use tidings_core::time::Span;
use tidings_engine::connector::Report;

use crate::by_hand::{FarSide, ended, ok, outlet, until};
use crate::fixture::{Fixture, numbered, parse};

fn start(policy: Value, concurrency: u16, timeout: Span) -> (Fixture, FarSide) {
    let (outlet, far) = outlet(concurrency, timeout);
    (Fixture::with_options(|options| options.add_destination("out", parse(policy), outlet)), far)
}

fn start_with(policy: Value, concurrency: u16) -> (Fixture, FarSide) {
    start(policy, concurrency, Span::minutes(1))
}

fn outcomes(delivery: &Delivery) -> Vec<Outcome> {
    delivery.history.iter().map(|attempt| attempt.outcome).collect()
}

#[tokio::test]
async fn a_lane_goes_out_in_order_through_a_failure_and_each_answer_is_logged() {
    let (tidings, mut far) = start_with(json!({"retry": ["0s"]}), 8);
    tidings.send_all(numbered(3, json!({"to": "out", "order_key": "k"}))).await;
    far.answer("0", 1, ok()).await;
    far.answer("1", 1, Report::Failed("451 later".into())).await;
    far.answer("1", 2, ok()).await;
    far.answer("2", 1, Report::Refused("550 no".into())).await;
    let (second, third) = (ended(&tidings, "1").await, ended(&tidings, "2").await);
    assert_eq!(second.history[0].error.as_deref(), Some("451 later"));
    assert_eq!(second.history[1].answer.as_deref(), Some("250 ok"));
    assert_eq!((third.status(), third.attempts), (Status::Dead, 1));
}

#[tokio::test]
async fn an_outage_spends_no_attempts_and_only_one_delivery_probes() {
    let (tidings, mut far) = start_with(json!({"retry": []}), 4);
    tidings.send("first", json!({"to": "out"})).await;
    far.answer("first", 1, Report::Down("refused".into())).await;
    let probe = far.next().await;
    tidings.send_all(numbered(20, json!({"to": "out"}))).await;
    let outage = async || tidings.engine.destinations().await.unwrap().pop().unwrap().outage;
    assert_eq!(outage().await.as_deref(), Some("refused"));
    probe.report.send(Report::Down("refused".into())).unwrap();
    far.answer("first", 1, ok()).await;
    for _ in 0..20 {
        let call = far.next().await;
        assert_eq!(call.parcel.attempt, 1);
        call.report.send(ok()).unwrap();
    }
    assert_eq!(outcomes(&ended(&tidings, "first").await), [Outcome::Down, Outcome::Delivered]);
    assert_eq!(outage().await, None);
}

#[tokio::test]
async fn concurrency_holds_and_what_is_cancelled_behind_it_never_goes_out() {
    let (tidings, mut far) = start_with(json!({}), 2);
    tidings.send_all(numbered(4, json!({"to": "out"}))).await;
    let under_way = [far.next().await, far.next().await];
    assert_eq!(tidings.outcome("2").await, (Status::Pending, 0));
    tidings.engine.recall("2").await.unwrap();
    under_way.into_iter().for_each(|call| call.report.send(ok()).unwrap());
    far.answer("3", 1, ok()).await;
}

#[tokio::test]
async fn the_far_side_can_ask_for_a_longer_wait() {
    let (tidings, mut far) = start_with(json!({"retry": ["0s"]}), 1);
    tidings.send("a", json!({"to": "out"})).await;
    far.answer("a", 1, Report::Busy("429".into(), Span::hours(2))).await;
    let tidings = tidings.restart().await;
    assert_eq!(tidings.delivery("a").await.next_attempt_at(), Some(tidings.now() + Span::hours(2)));
}

#[tokio::test]
async fn a_time_out_and_a_connector_s_panic_are_failed_attempts() {
    let (tidings, mut far) = start(json!({"retry": ["0s"]}), 1, Span::seconds(1));
    tidings.send("a", json!({"to": "out"})).await;
    drop(far.next().await);
    let _silent = far.next().await;
    let delivery = ended(&tidings, "a").await;
    assert_eq!(outcomes(&delivery), [Outcome::Failed; 2]);
    assert!(delivery.last_error().unwrap().contains("timed out"));
}

#[tokio::test]
async fn a_stop_waits_for_the_attempt_under_way_and_gives_back_the_rest() {
    let (tidings, mut far) = start_with(json!({}), 4);
    tidings.send_all(numbered(2, json!({"to": "out", "order_key": "k"}))).await;
    let call = far.next().await;
    tidings.engine.drain();
    call.report.send(ok()).unwrap();
    let tidings = tidings.restart().await;
    far.answer("1", 1, ok()).await;
    assert_eq!(outcomes(&ended(&tidings, "0").await), [Outcome::Delivered]);
}

#[tokio::test]
async fn a_connector_refuses_at_accept_and_adds_deliveries_of_its_own() {
    let (tidings, _far) = start_with(json!({}), 1);
    tidings.set_paused("out", true).await;
    for to in ["out:bad", "elsewhere", "source:app"] {
        assert!(tidings.engine.send(Message::to(to)).await.is_err(), "{to}");
    }
    tidings.send("a", json!({"to": "out:A <a@x>", "cc": ["b@x", "a@x"]})).await;
    let log = tidings.engine.message("a", None).await.unwrap();
    let to: Vec<_> = log.deliveries.iter().map(|delivery| delivery.to.as_str()).collect();
    assert_eq!(to, ["out:A <a@x>", "out:b@x"]);
    assert_eq!(tidings.log(json!({"to": "out:a@x"})).await.len(), 1);
}

#[tokio::test]
async fn a_destination_with_nothing_to_send_finds_that_it_is_up_again() {
    let (tidings, mut far) = start_with(json!({}), 1);
    let is_down = async || tidings.destination("out").await.outage.is_some();
    tidings.send("a", json!({"to": "out"})).await;
    let call = far.next().await;
    tidings.engine.recall("a").await.unwrap();
    call.report.send(Report::Down("refused".into())).unwrap();
    until(is_down).await;
    until(async || !is_down().await).await;
    assert!(far.is_silent());
}
