//! The object form of an address: `recipient`, `delay` and `unless`.

use serde_json::{Value, json};
use tidings_core::delivery::Status;
use tidings_core::job::Action;
use tidings_core::message::Message;
use tidings_core::record::Record;
use tidings_core::time::Span;
use tidings_engine::Error;
use tidings_engine::connector::Report;
use tidings_store::Store;

use crate::by_hand::{ended, logged, ok, with_mail};
use crate::fixture::{Fixture, MANY, NOTHING, message, numbered};
use crate::retention::{RETENTION, left_much_later};

const DELAY: Span = Span::minutes(15);

pub fn to_ana() -> Value {
    json!({"address": "mail", "recipient": "ana"})
}

fn unless(notice: &str, inbox: &str) -> Value {
    json!({"to": [{"address": "mail", "recipient": "ana", "delay": "15m", "unless": notice}, inbox]})
}

pub async fn assert_skipped(tidings: &Fixture, id: &str, reason: &str) {
    let delivery = ended(tidings, id).await;
    assert_eq!(delivery.status(), Status::Skipped, "{id}");
    assert!(delivery.last_error().unwrap().contains(reason), "{delivery:?}");
}

#[tokio::test]
async fn terms_that_make_no_sense_are_refused_with_their_cause() {
    let (tidings, _far) = with_mail(json!({}), |_| {}).await;
    for (to, word) in [
        (json!({"recipient": "ana"}), "address"),
        (json!({"address": "mail", "unles": "read"}), "unles"),
        (json!({"address": "mail", "unless": "opened"}), "seen"),
        (json!({"address": "mail:a@x", "unless": "read"}), "needs `recipient`"),
        (json!({"address": "mail", "recipient": "ana", "unless": "read"}), "inbox:ana"),
        (json!({"address": "mail", "recipient": ""}), "to.recipient"),
        (json!({"address": "inbox:ana", "recipient": "ana"}), "only `delay`"),
        (json!({"address": "mail:a@x", "digest": "0s"}), "to.digest"),
        (json!({"address": "queue:q", "digest": "1m"}), "sends mail"),
        (json!(["mail:a@x", {"address": "mail:a@x", "delay": "1m"}]), "twice"),
    ] {
        let error = match serde_json::from_value::<Message>(json!({"to": to})) {
            Ok(message) => tidings.engine.send(message).await.unwrap_err().to_string(),
            Err(error) => error.to_string(),
        };
        assert!(error.contains(word), "{word:?} is not in {error:?}");
    }
}

#[tokio::test]
async fn a_resend_is_a_duplicate_in_either_form_and_other_terms_conflict() {
    let tidings = Fixture::start();
    let send = async |id, to| tidings.engine.send(message(id, json!({"to": to}))).await;
    let with = |recipient| json!({"address": "queue:q", "recipient": recipient});
    send("plain", json!("queue:q")).await.unwrap();
    assert!(send("plain", json!({"address": "queue:q", "delay": null})).await.unwrap().duplicate);
    send("terms", with("ana")).await.unwrap();
    assert!(send("terms", json!([with("ana"), with("ana")])).await.unwrap().duplicate);
    for other in [with("bo"), json!("queue:q")] {
        assert!(matches!(send("terms", other).await, Err(Error::Conflict { .. })));
    }
}

#[tokio::test]
async fn the_delay_of_an_address_adds_to_that_of_its_message() {
    let tidings = Fixture::start();
    let to = json!(["queue:q", {"address": "inbox:ana", "delay": "1m"}]);
    tidings.send("a", json!({"to": to, "delay": "1m"})).await;
    tidings.advance(Span(119_999)).await;
    assert_eq!(tidings.work().await, ["a"]);
    assert_eq!(tidings.inbox().await, NOTHING);
    tidings.advance(Span(1)).await;
    assert_eq!(tidings.inbox().await, ["a"]);
}

#[tokio::test]
async fn what_is_noticed_a_millisecond_before_its_mail_is_due_sends_none() {
    for inbox in ["inbox:ana", "broadcast"] {
        let (tidings, mut far) = with_mail(json!({}), |_| {}).await;
        let ids = ["read", "seen", "read and deleted", "only seen", "only deleted"];
        for id in ids {
            tidings.send(id, unless(if id == "seen" { "seen" } else { "read" }, inbox)).await;
        }
        tidings.advance(Span(DELAY.0 - 1)).await;
        for (id, notice) in ids.into_iter().zip(["read", "seen", "read", "seen"]) {
            tidings.mark(id, notice).await;
        }
        for id in ["read and deleted", "only deleted"] {
            tidings.engine.delete_item("ana", id).await.unwrap();
        }
        tidings.advance(Span(1)).await;
        far.answer("only seen", 1, ok()).await;
        assert_skipped(&tidings, "only deleted", "read").await;
        for id in &ids[..3] {
            assert_skipped(&tidings, id, &id[..4]).await;
        }
    }
}

#[tokio::test]
async fn what_was_read_and_has_removed_itself_sends_no_mail() {
    let (tidings, _far) = with_mail(json!({}), |_| {}).await;
    let mut fields = unless("read", "inbox:ana");
    fields["remove_after"] = json!("1m");
    tidings.send("a", fields).await;
    tidings.mark("a", "read").await;
    tidings.advance(Span::minutes(1)).await;
    assert_eq!(tidings.inbox().await, NOTHING);
    tidings.advance(DELAY).await;
    assert_skipped(&tidings, "a", "read").await;
}

#[tokio::test]
async fn what_is_read_between_two_attempts_gets_no_second() {
    let (tidings, mut far) = with_mail(json!({"retry": ["1m"]}), |_| {}).await;
    tidings.send("a", unless("read", "inbox:ana")).await;
    tidings.advance(DELAY).await;
    far.answer("a", 1, Report::Failed("451".into())).await;
    logged(&tidings, "a", 1).await;
    tidings.mark("a", "read").await;
    tidings.advance(DELAY).await;
    assert_skipped(&tidings, "a", "read").await;
}

#[tokio::test]
async fn a_muted_inbox_leaves_the_mail_to_go() {
    let (tidings, mut far) = with_mail(json!({}), |_| {}).await;
    tidings.prefer("ana", json!({"muted": [{"destination": "inbox"}]})).await;
    tidings.send("a", unless("seen", "inbox:ana")).await;
    tidings.advance(DELAY).await;
    assert_eq!(far.take(ok()).await.to.as_str(), "mail:ana@example.com");
}

#[tokio::test]
async fn each_recipient_gets_a_mail_and_one_with_no_email_is_skipped() {
    let (tidings, mut far) = with_mail(json!({}), |_| {}).await;
    let to = json!([{"address": "mail", "recipient": "bo"}, to_ana()]);
    tidings.send("a", json!({"to": to, "required": true})).await;
    assert!(!far.take(ok()).await.is_copy);
    assert_skipped(&tidings, "a", "has no profile with an email").await;
}

#[tokio::test]
async fn erasing_a_recipient_cancels_and_scrubs_the_mails_that_name_them() {
    let (tidings, mut far) = with_mail(json!({}), |_| {}).await;
    tidings.send("dead", json!({"to": to_ana(), "text": "private"})).await;
    far.take(Report::Refused("552 ana@example.com is full".into())).await;
    ended(&tidings, "dead").await;
    let fields = json!({"to": [to_ana(), "inbox:ana"], "text": "private", "delay": "1m"});
    tidings.send_all(numbered(MANY, fields)).await;
    let to = json!([to_ana(), "inbox:bo"]);
    tidings.send("shared", json!({"to": to, "text": "for two", "delay": "1m"})).await;

    assert!(tidings.engine.erase("ana").await.unwrap().is_done);
    for id in ["dead", "0", &(MANY - 1).to_string(), "shared"] {
        let log = tidings.engine.message(id, None).await.unwrap();
        assert!(!format!("{:?}", log.deliveries).contains("ana@example.com"), "{log:?}");
        assert_eq!(log.deliveries[0].status(), Status::Cancelled);
        assert_eq!(log.message.content().unwrap().text.is_some(), id == "shared");
    }
    assert_eq!(tidings.log(json!({"status": "pending"})).await.len(), 1);
}

#[tokio::test]
async fn retention_leaves_no_note_of_whom_a_delivery_named() {
    let (tidings, _far) = with_mail(json!({}), |options| options.retention = RETENTION).await;
    let notes = || {
        let records = tidings.store.snapshot().unwrap().records_after(None, 1_000).unwrap();
        records.iter().filter(|(_, record)| matches!(record, Record::Addressed(_))).count()
    };
    tidings.send_all(numbered(3, json!({"to": to_ana(), "delay": "1m"}))).await;
    assert_eq!(notes(), 3);
    tidings.sweep(Action::Cancel, json!({"destination": "mail"})).await;
    assert_eq!(left_much_later(&tidings).await, NOTHING);
    assert_eq!(notes(), 0);
    assert!(tidings.engine.erase("ana").await.unwrap().is_done);
}
