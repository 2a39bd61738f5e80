//! Each recipient reads a message in their own language.

use serde_json::json;
use tidings_core::time::Span;
use tidings_engine::{InboxEvent, InboxItem, InboxStream};

use crate::by_hand::{FarSide, ok, with_mail};
use crate::fixture::Fixture;
use crate::streams::PATIENCE;
use crate::templates::load;
use crate::terms::to_ana;

async fn start() -> (Fixture, FarSide) {
    let templates = load(&[
        ("hi/title.txt", "title"),
        ("hi/text.txt", "text"),
        ("hi/zh/title.txt", "zh title"),
        ("hi/zh/text.txt", "zh text"),
        ("hi/zh-TW/title.txt", "TW title"),
    ]);
    with_mail(json!({}), |options| options.templates = templates.unwrap()).await
}

/// The title and the text, as the recipient reads them.
pub fn words(item: &InboxItem) -> String {
    let mut content = item.message.content().unwrap();
    content.personalize(item.locale.as_deref(), None);
    format!("{}, {}", content.title.unwrap_or_default(), content.text.unwrap_or_default())
}

/// Passes over snapshots that are empty.
pub async fn next_item(stream: &mut InboxStream) -> InboxItem {
    loop {
        match tokio::time::timeout(PATIENCE, stream.next()).await.unwrap().unwrap().unwrap() {
            InboxEvent::Item { item, .. } => return *item,
            InboxEvent::Snapshot(mut page) if !page.items.is_empty() => {
                return page.items.remove(0);
            }
            _ => {}
        }
    }
}

#[tokio::test]
async fn one_broadcast_takes_each_part_from_the_closest_language_that_has_it() {
    let (tidings, _far) = start().await;
    tidings.send("a", json!({"to": "broadcast", "template": "hi"})).await;
    for (index, (locale, expected)) in [
        (Some("zh-TW"), "TW title, zh text"),
        (Some("ZH_tw"), "TW title, zh text"),
        (Some("zh-Hant-TW"), "TW title, zh text"),
        (Some("zh-CN"), "zh title, zh text"),
        (Some("zh"), "zh title, zh text"),
        (Some("en-TW"), "title, text"),
        (None, "title, text"),
    ]
    .into_iter()
    .enumerate()
    {
        tidings.set_profile(&index.to_string(), json!({"locale": locale})).await;
        let item = tidings.engine.item(&index.to_string(), "a").await.unwrap();
        assert_eq!(words(&item), expected, "{locale:?}");
    }
}

#[tokio::test]
async fn a_mail_takes_the_locale_of_when_it_goes_and_a_part_that_was_given_stays() {
    let (tidings, mut far) = start().await;
    tidings
        .send("a", json!({"to": to_ana(), "template": "hi", "title": "own", "delay": "1m"}))
        .await;
    tidings.set_profile("ana", json!({"locale": "zh-TW"})).await;
    tidings.advance(Span::minutes(1)).await;
    let content = far.take(ok()).await.content;
    assert_eq!([content.title.unwrap(), content.text.unwrap()], ["own", "zh text"]);
}

#[tokio::test]
async fn an_open_stream_follows_a_change_of_locale() {
    let (tidings, _far) = start().await;
    let mut stream = tidings.engine.stream("ana", None).unwrap();
    tidings.send("a", json!({"to": "inbox:ana", "template": "hi"})).await;
    assert_eq!(words(&next_item(&mut stream).await), "title, text");
    tidings.set_profile("ana", json!({"locale": "zh"})).await;
    assert_eq!(words(&next_item(&mut stream).await), "zh title, zh text");
    tidings.send("b", json!({"to": "inbox:ana", "template": "hi"})).await;
    assert_eq!(words(&next_item(&mut stream).await), "zh title, zh text");
}

#[test]
fn a_misplaced_translation_is_found_when_the_folder_is_loaded() {
    for file in ["hi/german/text.txt", "hi/de/subject.txt", "hi/de/AT/text.txt", "only/de/text.txt"]
    {
        let error = load(&[("hi/text.txt", ""), (file, "")]).err().expect(file);
        assert!(error.contains("for each language"), "{error}");
    }
}
