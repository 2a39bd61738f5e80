//! Several messages for one person, as one mail.

use serde_json::{Value, json};
use tidings_core::ack::Acked;
use tidings_core::delivery::Status;
use tidings_core::job::Action;
use tidings_core::time::Span;
use tidings_engine::connector::{Parcel, Report};

use crate::by_hand::{FarSide, ended, logged, ok, with_mail};
use crate::fixture::{Fixture, message, numbered, parse};
use crate::templates::load;
use crate::terms::assert_skipped;

const WINDOW: Span = Span::minutes(10);

async fn start(policy: Value) -> (Fixture, FarSide) {
    let templates = load(&[
        ("digest/text.txt", "{% for item in items %}{{ item.id }}{% endfor %}"),
        ("digest-news/text.txt", "{{ count }} {{ category }} for {{ recipient.id }}"),
        ("digest-news/de/text.txt", "{{ count }} Neuigkeiten"),
    ]);
    with_mail(policy, |options| options.templates = templates.unwrap()).await
}

fn gathered(recipient: &str, category: &str) -> Value {
    let mail = json!({"address": "mail", "recipient": recipient, "digest": "10m"});
    json!({"to": [mail, format!("inbox:{recipient}")], "category": category, "title": "Hello"})
}

/// A minute apart.
async fn send(tidings: &Fixture, ids: &str) {
    for id in ids.chars() {
        tidings.send(&id.to_string(), gathered("ana", "chat")).await;
        tidings.advance(Span::minutes(1)).await;
    }
}

fn text(parcel: &Parcel) -> &str {
    parcel.content.text.as_ref().unwrap()
}

async fn assert_each(tidings: &Fixture, ids: &str, status: Status) {
    for id in ids.chars() {
        assert_eq!(ended(tidings, &id.to_string()).await.status(), status, "{id}");
    }
}

#[tokio::test]
async fn a_window_is_one_mail_for_each_recipient_and_category_across_a_restart() {
    let (mut tidings, mut far) = start(json!({})).await;
    tidings.options.outlets.get_mut("mail").unwrap().pace.rate = "20/s".parse().ok();
    tidings.set_profile("bo", json!({"email": "bo@example.com", "locale": "de-AT"})).await;
    tidings.send_all(numbered(60, gathered("ana", "news"))).await;
    tidings.send("bo's", gathered("bo", "news")).await;
    send(&tidings, "ab").await;
    let tidings = tidings.restart().await;
    send(&tidings, "c").await;
    tidings.advance(Span(Span::minutes(7).0 - 1)).await;
    assert!(far.is_silent());
    tidings.advance(Span(1)).await;
    tidings.send("d", gathered("ana", "chat")).await;
    for expected in ["60 news for ana", "1 Neuigkeiten", "abc"] {
        assert_eq!(text(&far.take(ok()).await), expected);
    }
    assert_each(&tidings, "abc", Status::Delivered).await;
    tidings.advance(WINDOW).await;
    assert_eq!(text(&far.take(ok()).await), "d");
}

#[tokio::test]
async fn a_message_for_much_later_does_not_split_the_open_window() {
    let (tidings, mut far) = start(json!({})).await;
    send(&tidings, "a").await;
    let mut later = gathered("ana", "chat");
    later["delay"] = json!("1d");
    tidings.send("z", later).await;
    send(&tidings, "b").await;
    tidings.advance(Span::minutes(8)).await;
    assert_eq!(text(&far.take(ok()).await), "ab");
}

#[tokio::test]
async fn what_was_read_or_cancelled_drops_out() {
    for (read, left) in [("a", "bc"), ("b", "ac"), ("ab", "c"), ("abc", "")] {
        let (tidings, mut far) = start(json!({})).await;
        send(&tidings, "xabyc").await;
        for id in read.chars() {
            tidings.mark(&id.to_string(), "read").await;
        }
        tidings.sweep(Action::Cancel, json!({"message_ids": ["x", "y"]})).await;
        tidings.advance(WINDOW).await;
        if !left.is_empty() {
            assert_eq!(text(&far.take(ok()).await), left);
        }
        assert_each(&tidings, read, Status::Skipped).await;
        assert_each(&tidings, left, Status::Delivered).await;
        assert!(far.is_silent());
    }
}

#[tokio::test]
async fn it_stays_the_same_mail_through_an_outage_a_retry_a_refusal_and_a_replay() {
    let (tidings, mut far) = start(json!({"retry": ["1m"]})).await;
    send(&tidings, "abc").await;
    tidings.advance(WINDOW).await;
    let mut tries = vec![far.take(Report::Down("refused".into())).await];
    tries.push(far.take(Report::Failed("451".into())).await);
    logged(&tidings, "c", 2).await;
    tidings.advance(Span::minutes(2)).await;
    tries.push(far.take(Report::Refused("554".into())).await);
    assert_each(&tidings, "abc", Status::Dead).await;
    assert_eq!(tidings.sweep(Action::Replay, json!({"destination": "mail"})).await, 3);
    tries.push(far.take(ok()).await);
    assert_each(&tidings, "abc", Status::Delivered).await;
    for parcel in &tries {
        assert_eq!((text(parcel), &parcel.id), ("abc", &tries[0].id));
    }
}

#[tokio::test]
async fn an_attempt_that_a_stop_cuts_off_comes_again_whole() {
    let (tidings, mut far) = start(json!({"retry": ["0s"]})).await;
    send(&tidings, "abc").await;
    tidings.advance(WINDOW).await;
    let cut_off = far.next().await;
    let tidings = tidings.restart().await;
    tidings.advance(Span::minutes(1)).await;
    let again = far.take(ok()).await;
    assert_eq!((text(&again), &again.id), ("abc", &cut_off.parcel.id));
    assert_each(&tidings, "abc", Status::Delivered).await;
}

#[tokio::test]
async fn a_cancel_during_an_attempt_leaves_the_others_to_the_next() {
    let (tidings, mut far) = start(json!({"retry": ["0s"]})).await;
    send(&tidings, "abc").await;
    tidings.advance(WINDOW).await;
    let call = far.next().await;
    tidings.engine.recall("a").await.unwrap();
    call.report.send(Report::Failed("451".into())).unwrap();
    assert_eq!(text(&far.take(ok()).await), "bc");
    assert_each(&tidings, "bc", Status::Delivered).await;
}

#[tokio::test]
async fn the_windows_of_a_quiet_night_come_as_one_mail() {
    let (tidings, mut far) = start(json!({})).await;
    tidings.prefer("ana", json!({"quiet_hours": {"from": "01:00", "to": "09:00"}})).await;
    for ids in ["ab", "cd"] {
        send(&tidings, ids).await;
        tidings.advance(WINDOW).await;
        logged(&tidings, "a", 1).await;
    }
    tidings.mark("a", "read").await;
    tidings.advance(Span::hours(1)).await;
    assert_eq!(text(&far.take(ok()).await), "bcd");
    assert_skipped(&tidings, "a", "read").await;
}

#[tokio::test]
async fn with_no_template_several_are_a_plain_list_and_one_goes_as_it_is() {
    let (tidings, mut far) = with_mail(json!({}), |_| {}).await;
    let mut untitled = message("b", gathered("ana", "chat"));
    (untitled.title, untitled.text) = (None, Some("{{ count }}".into()));
    tidings.send_all([message("a", gathered("ana", "chat")), untitled]).await;
    tidings.send("alone", gathered("ana", "news")).await;
    tidings.advance(WINDOW).await;
    let list = far.take(ok()).await;
    assert_eq!(list.content.title.as_deref(), Some("Hello (+1)"));
    assert_eq!(text(&list).trim(), "Hello\n\n{{ count }}");
    assert_eq!(far.take(ok()).await.content.title.as_deref(), Some("Hello"));
}

#[tokio::test]
async fn each_message_of_a_digest_is_acked_to_its_sender() {
    let (tidings, mut far) = with_mail(json!({}), |options| {
        options.ack_to.insert("chat".into(), "queue:acks".into());
    })
    .await;
    let mail = json!({"address": "mail", "recipient": "ana", "digest": "10m"});
    let fields = json!({"to": mail, "service": "chat", "category": "chat", "title": "Hello"});
    tidings.send_all(numbered(3, fields)).await;
    tidings.advance(WINDOW).await;
    far.take(ok()).await;
    assert_each(&tidings, "012", Status::Delivered).await;
    let acks = tidings.engine.pull("acks", parse(json!({}))).await.unwrap();
    let acked =
        acks.iter().map(|one| Acked::in_message(&one.message.content().unwrap()).unwrap().id);
    assert_eq!(Vec::from_iter(acked), ["0", "1", "2"]);
}
