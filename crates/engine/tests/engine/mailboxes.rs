//! Unsubscribe links and the suppression list.

use serde_json::json;
use tidings_core::job::Action;
use tidings_engine::Error;
use tidings_engine::connector::{Parcel, Report};

use crate::by_hand::{FarSide, ended, ok, with_mail};
use crate::fixture::Fixture;
use crate::templates::load;
use crate::terms::{assert_skipped, to_ana};

fn token(parcel: &Parcel) -> &str {
    let link = parcel.unsubscribe_url.as_ref().unwrap();
    link.strip_prefix("https://example.com/unsubscribe/").unwrap()
}

async fn suppressed(tidings: &Fixture) -> Vec<String> {
    tidings
        .engine
        .suppressions("", 10)
        .await
        .unwrap()
        .0
        .into_iter()
        .map(|one| one.mailbox)
        .collect()
}

async fn bounce(tidings: &Fixture, far: &mut FarSide, id: &str) {
    tidings.send(id, json!({"to": to_ana()})).await;
    far.answer(id, 1, Report::Bounced("550 no such user".into())).await;
    ended(tidings, id).await;
}

#[tokio::test]
async fn a_link_works_for_its_own_mailbox_and_category_and_an_altered_one_does_nothing() {
    let (tidings, mut far) = with_mail(json!({}), |_| {}).await;
    tidings.send("first", json!({"to": "mail:Bo <BO@example.com>", "category": "ads"})).await;
    let first = far.take(ok()).await;
    let (tidings, token) = (tidings.restart().await, token(&first));
    for at in 0..token.len() {
        let mut altered = token.to_owned();
        altered.replace_range(at..=at, if &token[at..=at] == "A" { "B" } else { "A" });
        for bad in [&altered, &token[..at]] {
            assert!(matches!(tidings.engine.follow_link(bad, false).await, Err(Error::BadLink)));
        }
    }
    assert!(tidings.engine.subscription(token).await.unwrap().1);
    tidings.engine.follow_link(token, false).await.unwrap();

    let bo = "mail:bo@example.com";
    tidings.send("same", json!({"to": bo, "category": "ads"})).await;
    assert_skipped(&tidings, "same", "unsubscribed").await;
    for (id, fields, has_link) in [
        ("mailbox", json!({"to": to_ana(), "category": "ads"}), true),
        ("category", json!({"to": bo, "category": "news"}), true),
        ("no category", json!({"to": bo}), false),
        ("required", json!({"to": bo, "category": "ads", "required": true}), false),
    ] {
        tidings.send(id, fields).await;
        let parcel = far.take(ok()).await;
        assert_eq!((&*parcel.id, parcel.unsubscribe_url.is_some()), (id, has_link));
    }
}

#[tokio::test]
async fn unsubscribing_shows_as_a_mute_and_lifting_that_undoes_it() {
    let (tidings, mut far) = with_mail(json!({}), |_| {}).await;
    let fields = json!({"to": to_ana(), "category": "ads"});
    tidings.send("first", fields.clone()).await;
    tidings.engine.follow_link(token(&far.take(ok()).await), false).await.unwrap();
    let preferences = tidings.engine.profile("ana").await.unwrap().preferences;
    assert!(preferences.mutes(Some("ads"), "mail") && !preferences.mutes(Some("ads"), "inbox"));
    tidings.prefer("ana", json!({})).await;
    tidings.send("again", fields).await;
    far.answer("again", 1, ok()).await;
}

#[tokio::test]
async fn setting_only_quiet_hours_keeps_an_unsubscribe_and_the_log_tells_by_recipient() {
    let (tidings, mut far) = with_mail(json!({}), |_| {}).await;
    let fields = json!({"to": to_ana(), "category": "ads"});
    tidings.send("first", fields.clone()).await;
    tidings.engine.follow_link(token(&far.take(ok()).await), false).await.unwrap();
    let preferences = tidings.engine.set_only_quiet_hours("ana", None).await.unwrap();
    assert!(preferences.mutes(Some("ads"), "mail"));
    tidings.send("again", fields).await;
    assert_skipped(&tidings, "again", "muted").await;

    tidings.send("item", json!({"to": ["inbox:ana", "inbox:bo"]})).await;
    assert_eq!(tidings.log(json!({"recipient": "ana"})).await.len(), 3);
    assert_eq!(tidings.log(json!({"recipient": "ana", "status": "skipped"})).await.len(), 1);
}

#[tokio::test]
async fn only_a_template_can_place_the_link() {
    let templates = load(&[("note/text.txt", "{{ said }}|{{ unsubscribe_url }}")]).unwrap();
    let (tidings, mut far) = with_mail(json!({}), |options| options.templates = templates).await;
    let note = |said: &str| json!({"to": to_ana(), "category": "ads", "template": "note", "vars": {"said": said}});
    tidings.send("first", note("")).await;
    let earlier = far.take(ok()).await.stored.content().unwrap().unsubscribe_placeholder.unwrap();
    let said = format!("{{{{ unsubscribe_url }}}} {earlier}");
    tidings.send("second", note(&said)).await;
    let parcel = far.take(ok()).await;
    assert_eq!(parcel.content.text.unwrap(), format!("{said}|{}", parcel.unsubscribe_url.unwrap()));
}

#[tokio::test]
async fn a_bounce_suppresses_all_but_required_mail_until_it_is_replayed_or_cleared() {
    let (tidings, mut far) = with_mail(json!({}), |_| {}).await;
    bounce(&tidings, &mut far, "first").await;
    assert_eq!(suppressed(&tidings).await, ["ana@example.com"]);
    tidings.send("next", json!({"to": "mail:ANA@example.com"})).await;
    assert_skipped(&tidings, "next", "550 no such user").await;
    tidings.send("required", json!({"to": to_ana(), "required": true})).await;
    far.answer("required", 1, ok()).await;

    tidings.sweep(Action::Replay, json!({"destination": "mail"})).await;
    far.answer("first", 1, ok()).await;
    assert!(suppressed(&tidings).await.is_empty());

    bounce(&tidings, &mut far, "second").await;
    tidings.engine.clear_suppression("Ana@example.com").await.unwrap();
    assert!(tidings.engine.clear_suppression("ana@example.com").await.is_err());
    tidings.send("last", json!({"to": to_ana()})).await;
    far.answer("last", 1, ok()).await;
}

#[tokio::test]
async fn a_replay_goes_to_the_corrected_email_and_the_wrong_one_stays_suppressed() {
    let (tidings, mut far) = with_mail(json!({}), |_| {}).await;
    bounce(&tidings, &mut far, "a").await;
    tidings.set_profile("ana", json!({"email": "right@example.com"})).await;
    tidings.sweep(Action::Replay, json!({"destination": "mail"})).await;
    assert_eq!(far.take(ok()).await.to.as_str(), "mail:right@example.com");
    assert_eq!(suppressed(&tidings).await, ["ana@example.com"]);
}

#[tokio::test]
async fn a_wider_mute_in_place_of_a_links_keeps_the_mailbox_unsubscribed() {
    let (tidings, mut far) = with_mail(json!({}), |_| {}).await;
    tidings.send("first", json!({"to": to_ana(), "category": "ads"})).await;
    tidings.engine.follow_link(token(&far.take(ok()).await), false).await.unwrap();
    tidings.prefer("ana", json!({"muted": [{"category": "ads"}]})).await;
    tidings.send("by mailbox", json!({"to": "mail:ana@example.com", "category": "ads"})).await;
    assert_skipped(&tidings, "by mailbox", "unsubscribed").await;
}
