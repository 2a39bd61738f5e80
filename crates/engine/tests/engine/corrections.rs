//! Correcting a message in place.

use serde_json::{Value, json};
use tidings_engine::Error;

use crate::fixture::{Fixture, counts, message};
use crate::locales::{next_item, words};

async fn correct(tidings: &Fixture, id: &str, correction: Value) -> Result<(), Error> {
    let correction = serde_json::from_str(&correction.to_string()).unwrap();
    tidings.engine.correct(id, correction).await.map(drop)
}

#[tokio::test]
async fn a_correction_shows_live_and_keeps_the_item_s_state_and_place() {
    for to in ["inbox:ana", "broadcast"] {
        let tidings = Fixture::start();
        let original = json!({"to": [to, "queue:q"], "title": "Driver", "text": "5 minutes"});
        tidings.send("a", original.clone()).await;
        tidings.send("b", json!({"to": to})).await;
        tidings.mark("a", "read").await;
        let mut stream = tidings.engine.stream("ana", None).unwrap();
        stream.next().await.unwrap();
        correct(&tidings, "a", json!({"text": "2 minutes"})).await.unwrap();
        assert_eq!(words(&next_item(&mut stream).await), "Driver, 2 minutes", "{to}");

        drop(stream);
        let tidings = tidings.restart().await;
        assert!(tidings.engine.send(message("a", original)).await.unwrap().duplicate);
        assert_eq!(words(&tidings.engine.item("ana", "a").await.unwrap()), "Driver, 2 minutes");
        assert_eq!(tidings.inbox().await, ["b", "a"]);
        assert_eq!(tidings.engine.counts("ana").await.unwrap(), counts(2, 1, 1));
        assert_eq!(tidings.pull().await[0].message.content().unwrap().text.unwrap(), "2 minutes");
    }
}

#[tokio::test]
async fn a_corrected_part_drops_its_old_translations_and_null_clears_it() {
    let tidings = Fixture::start();
    tidings.set_profile("ana", json!({"locale": "de"})).await;
    let translations = json!({"de": {"title": "Fahrer", "text": "5 Minuten"}});
    tidings
        .send("a", json!({"to": "inbox:ana", "title": "Driver", "translations": translations}))
        .await;
    for (correction, expected) in [
        (json!({"text": "2 minutes"}), "Fahrer, 2 minutes"),
        (json!({"text": "here", "translations": {"de": {"text": "da"}}}), "Fahrer, da"),
        (json!({"title": null}), ", da"),
    ] {
        correct(&tidings, "a", correction).await.unwrap();
        assert_eq!(words(&tidings.engine.item("ana", "a").await.unwrap()), expected);
    }
}

#[tokio::test]
async fn what_cannot_be_corrected_is_refused_with_its_cause() {
    let tidings = Fixture::start();
    for (id, to) in [("item", "inbox:ana"), ("job", "queue:q"), ("erased", "inbox:bo")] {
        tidings.send(id, json!({"to": to})).await;
    }
    tidings.engine.erase("bo").await.unwrap();
    let long = "x".repeat(40_000);
    correct(&tidings, "item", json!({"text": long})).await.unwrap();
    for (id, word) in [("item", "64 KiB"), ("job", "no inbox"), ("erased", "erased"), ("no", "no")]
    {
        let error = correct(&tidings, id, json!({"html": long})).await.unwrap_err().to_string();
        assert!(error.contains(word), "{word:?} is not in {error:?}");
    }
}
