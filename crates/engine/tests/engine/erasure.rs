//! Erasing a recipient who has more than one slice holds.

use serde_json::json;
use tidings_core::delivery::Status;
use tidings_core::job::SLICE;
use tidings_core::message::Message;
use tidings_core::time::Span;

use crate::fixture::{Fixture, MANY, NOTHING, counts, numbered, parse};

async fn text_of(tidings: &Fixture, id: &str) -> Option<String> {
    tidings.engine.message(id, None).await.unwrap().message.content().unwrap().text
}

#[tokio::test]
async fn erasure_covers_every_slice_and_spares_what_others_got() {
    let tidings = Fixture::start();
    let posts = numbered(SLICE + 1, json!({"to": "broadcast"}));
    tidings.send_all(posts.map(|post| Message { id: None, ..post })).await;
    tidings.send_all(numbered(MANY, json!({"to": "inbox:ana", "text": "private"}))).await;
    tidings.send("shared", json!({"to": ["inbox:ana", "inbox:bo"], "text": "for two"})).await;
    tidings.send("pending", json!({"to": "inbox:ana", "text": "private", "delay": "1m"})).await;
    let archive = json!({"all": true, "until": "100", "archived": true});
    tidings.engine.mark("ana", parse(archive)).await.unwrap();

    assert!(tidings.engine.erase("ana").await.unwrap().is_done);
    let tidings = tidings.restart().await;
    tidings.advance(Span::minutes(1)).await;
    assert_eq!(tidings.engine.counts("ana").await.unwrap(), counts(0, 0, 0));
    assert_eq!(tidings.inbox().await, NOTHING);
    assert!(tidings.all_items("ana", parse(json!({"archived": true}))).await.is_empty());
    assert_eq!(tidings.outcome("pending").await, (Status::Cancelled, 0));
    for id in (0..MANY).map(|index| index.to_string()).chain(["pending".into()]) {
        assert_eq!(text_of(&tidings, &id).await, None, "{id}");
    }
    assert_eq!(text_of(&tidings, "shared").await.unwrap(), "for two");
    assert_eq!(tidings.engine.counts("bo").await.unwrap().total, SLICE as u64 + 2);

    tidings.engine.erase("bo").await.unwrap();
    assert_eq!(text_of(&tidings, "shared").await, None);
    tidings.send("afresh", json!({"to": "broadcast"})).await;
    assert_eq!(tidings.inbox().await, ["afresh"]);
}
