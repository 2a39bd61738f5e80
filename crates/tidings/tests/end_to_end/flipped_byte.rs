//! A body that changed on disk is reported, and never handed on.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::calls::{counts, pulled_ids, text, texts};
use crate::database::Database;
use crate::server::Server;

const VICTIM: &str = "Pay 100 to Ana";
const DIGIT_OFFSET: usize = "Pay ".len();

fn flip_in_file(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    // A page's free space may hold an old copy as well as the live one.
    let places = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(VICTIM.as_bytes()));
    let places = Vec::from_iter(places);
    assert!(!places.is_empty(), "the body is not in the file");
    for at in places {
        bytes[at + DIGIT_OFFSET] ^= b'1' ^ b'9';
    }
    fs::write(file, bytes).unwrap();
}

fn flip_in_database(database: &Database) {
    let change = "{'$replaceOne': {'input': '$body', 'find': 'Pay 1', 'replacement': 'Pay 9'}}";
    let update = format!("db.messages.update_many({{}}, [{{'$set': {{'body': {change}}}}}])");
    assert_eq!(database.run(&format!("print({update}.modified_count)")), "1");
}

/// Three messages, to one lane and to Alice. The 100 in the second now reads 900 on disk, which is
/// still good JSON, so that only a checksum can tell.
async fn server_with_a_flipped_byte() -> Server {
    let mut server = Server::start();
    let to = ["queue:jobs", "inbox:alice"];
    let messages = [("before", "fine"), ("victim", VICTIM), ("after", "fine")]
        .map(|(id, text)| json!({"id": id, "to": to, "order_key": "k", "text": text}));
    server.send_all(messages).await;
    assert!(server.process.end(Signal::TERM).success());

    match &server.database {
        Some(database) => flip_in_database(database),
        None => flip_in_file(&server.store().join("tidings.db")),
    }
    server.start_again();
    server
}

#[tokio::test]
async fn a_damaged_message_dies_with_the_reason_and_its_lane_goes_on() {
    let server = server_with_a_flipped_byte().await;
    let mut handled = Vec::new();
    while handled.len() < 2 {
        let pulled = server.take("jobs").await;
        server.ack("jobs", &pulled).await;
        handled.extend(pulled_ids(&pulled));
    }
    assert_eq!(handled, ["before", "after"]);
    let delivery = server.delivery("victim").await;
    assert_eq!(delivery["status"], "dead");
    assert!(text(&delivery["last_error"]).contains("damaged"), "{delivery}");

    assert_eq!(server.sweep("replay", json!({"message_ids": ["victim"]})).await, 1);
    server.assert_nothing_is_ready("jobs").await;
    assert_eq!(server.logged("status=dead").await, ["victim"]);
}

#[tokio::test]
async fn the_log_and_the_inbox_say_damaged_in_place_of_the_content() {
    let server = server_with_a_flipped_byte().await;
    let items = server.all_pages("/v1/inboxes/alice/items?").await;
    assert_eq!(texts(&items, "/id"), ["after", "victim", "before"]);
    assert_eq!(server.counts("alice").await, counts(3, 3, 3));
    for item in &items {
        let id = text(&item["id"]);
        let expected = match id {
            "victim" => [json!(true), Value::Null],
            _ => [Value::Null, json!("fine")],
        };
        let alone = server.get(&format!("/v1/inboxes/alice/items/{id}")).await.ok();
        let status = server.get(&format!("/v1/messages/{id}")).await.ok();
        for shown in [item, &alone, &status] {
            assert_eq!([&shown["damaged"], &shown["text"]], expected.each_ref(), "{shown}");
        }
    }
}
