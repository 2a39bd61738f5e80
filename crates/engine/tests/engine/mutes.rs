//! What a recipient has muted, and their quiet hours.

use serde_json::{Value, json};
use tidings_core::delivery::{Outcome, Status};
use tidings_core::time::Span;

use crate::by_hand::{ended, logged, ok, outlet, with_mail};
use crate::fixture::{Fixture, START, counts, ids, message, numbered, parse};
use crate::terms::{assert_skipped, to_ana};

/// [`START`] is at 03:00 there.
fn quiet_until_seven() -> Value {
    json!({"quiet_hours": {"from": "22:00", "to": "07:00", "time_zone": "America/New_York"}})
}

#[tokio::test]
async fn a_mute_keeps_its_category_out_of_the_inbox_unless_it_is_required() {
    for to in ["inbox:ana", "broadcast", "topic:ops"] {
        let tidings = Fixture::start();
        tidings.engine.set_subscribed("ana", "ops", true).await.unwrap();
        tidings.prefer("ana", json!({"muted": [{"category": "ads"}]})).await;
        tidings.send("muted", json!({"to": to, "category": "ads"})).await;
        tidings.send("other", json!({"to": to, "category": "news"})).await;
        tidings.send("none", json!({"to": to})).await;
        tidings.send("required", json!({"to": to, "category": "ads", "required": true})).await;
        assert_eq!(tidings.inbox().await, ["required", "none", "other"], "{to}");

        tidings.prefer("ana", json!({})).await;
        assert_eq!(tidings.engine.counts("ana").await.unwrap(), counts(3, 3, 3), "{to}");
        assert_eq!(tidings.reach("muted").await.collected, 0, "{to}");
    }
}

#[tokio::test]
async fn a_mute_holds_for_its_own_destination_only() {
    let (hook, mut hooked) = outlet(1, Span::minutes(1));
    let (tidings, mut far) =
        with_mail(json!({}), |options| options.add_destination("hook", parse(json!({})), hook))
            .await;
    let to = ["mail", "hook", "queue:q"].map(|to| json!({"address": to, "recipient": "ana"}));
    let to = json!([to[0], to[1], to[2], "inbox:ana"]);
    for (index, id) in ["mail", "hook", "queue:q", "inbox"].into_iter().enumerate() {
        tidings.prefer("ana", json!({"muted": [{"category": "ads", "destination": id}]})).await;
        tidings.send(id, json!({"to": to, "category": "ads"})).await;
        tidings.work().await;
        for (name, side) in [("mail", &mut far), ("hook", &mut hooked)] {
            if name != id {
                side.answer(id, 1, ok()).await;
            }
        }
        let log = tidings.engine.message(id, Some(Span::seconds(30))).await.unwrap();
        let mut expected = [Status::Delivered; 4];
        expected[index] = Status::Skipped;
        assert_eq!(Vec::from_iter(log.deliveries.iter().map(|one| one.status())), expected);
    }
    let slip = parse(json!({"muted": [{"destination": "email"}]}));
    assert!(tidings.engine.set_preferences("ana", slip).await.is_err());
}

#[tokio::test]
async fn a_lane_goes_on_in_order_past_what_is_skipped() {
    for max in [1, 2, 100] {
        let tidings = Fixture::start();
        tidings.prefer("ana", json!({"muted": [{}]})).await;
        let lane = ["ana", "ana", "bo", "ana", "bo", "bo", "ana"].into_iter().enumerate();
        let fields =
            |who| json!({"to": {"address": "queue:q", "recipient": who}, "order_key": "k"});
        tidings.send_all(lane.map(|(id, who)| message(&id.to_string(), fields(who)))).await;
        let mut got = Vec::new();
        while let pulled @ [_, ..] = &tidings.pull_with(json!({"max": max})).await[..] {
            tidings.ack(pulled).await;
            got.extend(ids(pulled));
        }
        assert_eq!(got, ["2", "4", "5"], "{max}");
        let tally = tidings.queue().await.tally;
        assert_eq!([Status::Skipped, Status::Pending].map(|one| tally.count(one)), [4, 0]);
    }
}

#[tokio::test]
async fn a_thousand_that_are_skipped_or_held_do_not_keep_the_next_waiting() {
    let muted = json!({"muted": [{}]});
    for (preferences, key, status) in [
        (muted.clone(), None, Status::Skipped),
        (muted, Some("k"), Status::Skipped),
        (quiet_until_seven(), None, Status::Pending),
    ] {
        let (tidings, mut far) = with_mail(json!({}), |_| {}).await;
        tidings.prefer("ana", preferences).await;
        tidings.send_all(numbered(1_000, json!({"to": to_ana(), "order_key": key}))).await;
        tidings.send("next", json!({"to": "mail:bo@example.com", "order_key": key})).await;
        far.answer("next", 1, ok()).await;
        ended(&tidings, "next").await;
        assert_eq!(tidings.destination("mail").await.tally.count(status), 1_000);
    }
}

#[tokio::test]
async fn quiet_hours_hold_mail_but_neither_the_inbox_nor_what_is_required() {
    let (tidings, mut far) = with_mail(json!({}), |_| {}).await;
    tidings.prefer("ana", quiet_until_seven()).await;
    tidings.send("held", json!({"to": [to_ana(), "inbox:ana"]})).await;
    tidings.send("muted by then", json!({"to": to_ana(), "category": "ads"})).await;
    tidings.send("required", json!({"to": to_ana(), "required": true})).await;
    far.answer("required", 1, ok()).await;
    ended(&tidings, "required").await;
    assert_eq!(tidings.inbox().await, ["held"]);
    let (held, morning) = (logged(&tidings, "held", 1).await, START + Span::hours(4));
    assert_eq!((held.history[0].outcome, held.next_attempt_at()), (Outcome::Held, Some(morning)));

    let mut preferences = quiet_until_seven();
    preferences["muted"] = json!([{"category": "ads"}]);
    tidings.prefer("ana", preferences).await;
    let tidings = tidings.restart().await;
    tidings.advance(Span::hours(4)).await;
    far.answer("held", 1, ok()).await;
    assert_skipped(&tidings, "muted by then", "muted").await;
}

#[tokio::test]
async fn mail_held_by_quiet_hours_leaves_its_lane_and_keeps_its_deadline() {
    let (tidings, mut far) = with_mail(json!({"order_by": "queue"}), |_| {}).await;
    tidings.prefer("ana", quiet_until_seven()).await;
    tidings.send("short", json!({"to": to_ana(), "ttl": "1h"})).await;
    tidings.send("long", json!({"to": to_ana(), "ttl": "5h"})).await;
    tidings.send("bo's", json!({"to": "mail:bo@example.com"})).await;
    tidings.send("required", json!({"to": to_ana(), "required": true})).await;
    far.answer("bo's", 1, ok()).await;
    far.answer("required", 1, ok()).await;
    ended(&tidings, "required").await;
    assert_eq!(tidings.delivery("long").await.expires_at(), Some(START + Span::hours(5)));

    tidings.advance(Span::hours(1)).await;
    assert_eq!(ended(&tidings, "short").await.status(), Status::Expired);
    tidings.advance(Span::hours(3)).await;
    far.answer("long", 1, ok()).await;
}
