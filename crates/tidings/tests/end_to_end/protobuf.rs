//! Protobuf over HTTP, and at webhooks and sources.

use prost::Message as _;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tidings_connectors::format::Reading;
use tidings_core::service::Routes;
use tidings_wire::Binary;
use tidings_wire::protobuf::common::message_content::Content;
use tidings_wire::protobuf::common::{self, MessageType};
use tidings_wire::protobuf::{self, v1};

use crate::calls::{LONG_WAIT, text};
use crate::rabbitmq_peer::{Peer, destination, shared_url};
use crate::server::{Answer, Server, answer};
use crate::services::unique;
use crate::webhook_mock::{Endpoint, http};

/// A length-delimited field, written without the schema.
fn field(number: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(number, &payload.as_ref().to_vec(), &mut bytes);
    bytes
}

/// What a newer producer writes: type 5, content branch 5, and a field 8.
pub fn video(destination: &str, retry_count: u8) -> Vec<u8> {
    let retry_count = if retry_count == 0 { vec![] } else { vec![0x28, retry_count] };
    let content = field(4, field(5, field(1, "https://example.com/a.mp4")));
    let rest = [field(6, "SERVICE_A"), field(7, destination), field(8, "newer")].concat();
    [field(1, "video"), vec![0x10, 7, 0x18, 5], content, retry_count, rest].concat()
}

fn message(id: &str, kind: MessageType, content: Content) -> common::Message {
    common::Message {
        message_id: id.into(),
        timestamp: 7,
        r#type: kind.into(),
        content: Some(common::MessageContent { content: Some(content) }),
        retry_count: 0,
        source: "SERVICE_A".into(),
        destination: "chat".into(),
    }
}

pub fn hello(id: &str) -> common::Message {
    message(id, MessageType::TextMessage, Content::Text(common::TextContent { text: "hi".into() }))
}

impl Server {
    fn protobuf(&self, path: &str, body: Vec<u8>) -> RequestBuilder {
        self.request(Method::POST, path).header(CONTENT_TYPE, protobuf::CONTENT_TYPE).body(body)
    }

    async fn send_protobuf(&self, body: Vec<u8>) -> Answer {
        answer(self.protobuf("/v1/messages", body)).await
    }

    /// Waits for the one delivery of `chat`.
    async fn take_protobuf(&self) -> v1::Delivery {
        let pull = v1::PullRequest { wait: LONG_WAIT.into(), ..Default::default() };
        let mut pulled: v1::PullResponse =
            decoded(self.protobuf("/v1/queues/chat/pull", pull.encode_to_vec())).await;
        assert_eq!(pulled.deliveries.len(), 1);
        pulled.deliveries.remove(0)
    }

    async fn take_bytes(&self) -> Vec<u8> {
        self.take_protobuf().await.envelope.unwrap().message
    }
}

async fn decoded<M: prost::Message + Default>(request: RequestBuilder) -> M {
    let response = request.send().await.unwrap().error_for_status().unwrap();
    assert_eq!(response.headers()[CONTENT_TYPE], protobuf::CONTENT_TYPE);
    M::decode(response.bytes().await.unwrap()).unwrap()
}

fn bytes_in(pulled: &Value) -> Vec<u8> {
    text(&pulled["message"]["protobuf"]).parse::<Binary>().unwrap().0
}

#[tokio::test]
async fn each_type_is_the_same_in_json_and_protobuf() {
    let server = Server::start();
    let params = [("room".into(), "7".into()), ("who".into(), String::new())].into();
    let event = common::CustomEvent { event_type: "joined".into(), params };
    let binary = common::BinaryContent { data: vec![0, 255] };
    let image = common::ImageContent { url: "u".into(), width: 4, height: 3 };
    for (mut sent, mut json) in [
        (hello(""), json!({"type": "text", "text": "hi"})),
        (
            message("", MessageType::BinaryMessage, Content::Binary(binary)),
            json!({"type": "binary", "binary": "AP8="}),
        ),
        (
            message("", MessageType::CustomEvent, Content::Custom(event)),
            json!({"type": "event", "event": "joined", "data": {"room": "7", "who": ""}}),
        ),
        (
            message("", MessageType::ImageMessage, Content::Image(image)),
            json!({"type": "image", "image": {"url": "u", "width": 4, "height": 3}}),
        ),
    ] {
        sent.message_id = format!("from-protobuf-{}", sent.r#type);
        json["id"] = json!(sent.message_id);
        json["to"] = json!(["queue:chat"]);
        json["timestamp"] = json!(7);
        json["service"] = json!("SERVICE_A");
        assert_eq!(server.send_protobuf(sent.encode_to_vec()).await.status, 201);
        assert_eq!(server.take("chat").await[0]["message"], json);
        assert_eq!(server.post("/v1/messages", json.clone()).await.ok()["duplicate"], true);

        sent.message_id = format!("from-json-{}", sent.r#type);
        json["id"] = json!(sent.message_id);
        server.send(json).await;
        assert_eq!(server.take_bytes().await, sent.encode_to_vec());
    }
}

#[tokio::test]
async fn a_heartbeat_is_answered_and_not_stored() {
    let server = Server::start();
    let beat = common::Message { r#type: 3, content: None, ..hello("beat") };
    let request = server.protobuf("/v1/messages", beat.encode_to_vec());
    let accepted: v1::Accepted = decoded(request.header(ACCEPT, protobuf::CONTENT_TYPE)).await;
    assert_eq!(accepted.id, "beat");
    assert_eq!(server.get("/v1/services").await.ok()["items"][0]["name"], "SERVICE_A");
    server.assert_nothing_is_ready("chat").await;
}

#[tokio::test]
async fn a_later_type_passes_byte_for_byte_through_four_attempts_and_a_replay() {
    let server = Server::with_config("[queues.chat]\nretry = ['1ms', '1ms', '1ms']");
    assert_eq!(server.send_protobuf(video("chat", 9)).await.status, 201);
    assert_eq!(server.send_protobuf(video("chat", 1)).await.ok()["duplicate"], true);
    for retry_count in 0..3 {
        let delivery = server.take_protobuf().await;
        assert_eq!(delivery.envelope.unwrap().message, video("chat", retry_count));
        let retry = vec![v1::Failure { token: delivery.token, error: "no codec".into() }];
        let settle = v1::SettleRequest { retry, ..Default::default() }.encode_to_vec();
        let settled: v1::SettleResponse =
            decoded(server.protobuf("/v1/queues/chat/settle", settle)).await;
        assert!(settled.stale.is_empty());
    }
    let last = &server.pull("chat", json!({"wait": LONG_WAIT, "types": ["5"]})).await[0];
    assert_eq!((text(&last["message"]["type"]), bytes_in(last)), ("5", video("chat", 3)));
    server.fail("chat", "retry", last, "no codec").await;
    assert_eq!(server.delivery("video").await["status"], "dead");

    assert_eq!(server.sweep("replay", json!({"message_ids": ["video"]})).await, 1);
    assert_eq!(server.take_bytes().await, video("chat", 0));
}

#[tokio::test]
async fn an_unknown_field_survives_at_any_depth() {
    let server = Server::start();
    let image = |inside: &[u8]| field(4, [&field(1, "u"), inside].concat());
    let negative_width = [[0x10].as_slice(), &[0xff; 9], &[1]].concat();
    let contents =
        [image(&field(9, "alt")), [image(&[]), field(9, "")].concat(), image(&negative_width)];
    for (index, content) in contents.iter().enumerate() {
        let id = field(1, index.to_string());
        let sent = [id, vec![0x10, 7, 0x18, 4], field(4, content), field(7, "chat")].concat();
        assert_eq!(server.send_protobuf(sent.clone()).await.status, 201);
        assert_eq!(server.take_bytes().await, sent);
        let logged = server.get(&format!("/v1/messages/{index}")).await.ok();
        assert_eq!(logged["image"]["url"], "u");
    }
}

#[tokio::test]
async fn a_made_id_and_timestamp_are_put_into_kept_bytes() {
    let server = Server::start();
    let accepted = server.send_protobuf([vec![0x18, 5], field(7, "chat")].concat()).await.json;
    let pulled = &server.take("chat").await[0];
    let received = common::Message::decode(&*bytes_in(pulled)).unwrap();
    assert_eq!(received.message_id, text(&accepted["id"]));
    assert!(received.timestamp > 0 && pulled["message"]["timestamp"] == received.timestamp);
}

#[tokio::test]
async fn a_json_senders_bad_bytes_do_not_stop_a_protobuf_worker() {
    let server = Server::start();
    let sent = json!({"id": "a", "to": "queue:chat", "timestamp": 7, "service": "SERVICE_A",
        "text": "hi", "protobuf": "////"});
    server.send(sent).await;
    assert_eq!(server.take_bytes().await, hello("a").encode_to_vec());
}

#[tokio::test]
async fn garbage_gets_a_clear_error() {
    let server = Server::start();
    let whole = hello("a").encode_to_vec();
    for (body, reason) in [
        (&whole[..whole.len() - 1], "cut short"),
        (&[], "empty"),
        (&[0xff; 40], "varint"),
        (&field(1, [0xff]), "message_id"),
        (&field(50, "x"), "none of"),
        (br#"{"to": "queue:chat"}"#, ""),
    ] {
        let refused = server.send_protobuf(body.to_vec()).await;
        refused.assert_problem(400, &["Protobuf common.Message", reason]);
    }
    let batch = [field(1, field(1, &whole)), field(1, field(1, [0xff]))].concat();
    answer(server.protobuf("/v1/batches", batch)).await.assert_problem(400, &["messages[1]"]);
    let too_many = field(1, field(1, &whole)).repeat(10_001);
    answer(server.protobuf("/v1/batches", too_many)).await.assert_problem(413, &["messages"]);
    let elsewhere = server.protobuf("/v1/queues/chat/pull", field(1, "other"));
    answer(elsewhere).await.assert_problem(422, &["queue"]);
    server.assert_nothing_is_ready("chat").await;
}

#[test]
fn damaged_bytes_never_panic() {
    let (mut random, routes) = (fastrand::Rng::with_seed(1), Routes::default());
    let mut refused = 0;
    for _ in 0..20_000 {
        let mut bytes = video("chat", 1);
        let place = random.usize(..bytes.len());
        bytes[place] = random.u8(..);
        bytes.truncate(random.usize(..2 * bytes.len()));
        let is_refused = protobuf::read_message(&bytes, &routes).is_err();
        assert_eq!(protobuf::read_batch(&field(1, field(1, bytes)), &routes).is_err(), is_refused);
        refused += usize::from(is_refused);
    }
    assert!((1..20_000).contains(&refused));
}

#[tokio::test]
async fn a_destination_is_routed_and_comes_back_as_it_was_written() {
    let server = Server::with_config("[routes]\nSTORAGE = 'queue:chat'");
    for word in ["chat", "queue:chat", "STORAGE"] {
        let sent = common::Message { destination: word.into(), ..hello(word) }.encode_to_vec();
        assert_eq!(server.send_protobuf(sent.clone()).await.status, 201);
        assert_eq!(server.take_bytes().await, sent);
    }
    let nowhere = common::Message { destination: String::new(), ..hello("a") };
    server.send_protobuf(nowhere.encode_to_vec()).await;
    assert_eq!(server.delivery("a").await["to"], "queue:default");
}

#[tokio::test]
async fn an_envelope_adds_what_the_message_lacks() {
    let server = Server::start();
    let envelope = v1::Envelope {
        message: hello("a").encode_to_vec(),
        to: vec!["queue:chat".into(), "inbox:ana".into()],
        order_key: "room".into(),
        ttl: "1h".into(),
        ack_to: "queue:acks".into(),
        title: "Hello".into(),
        data_json: r#"{"n": 1}"#.into(),
        r#type: "greeting".into(),
        ..Default::default()
    };
    let batch = |envelope| v1::SendRequest { messages: vec![envelope] }.encode_to_vec();
    let sent: v1::SendResponse =
        decoded(server.protobuf("/v1/batches", batch(envelope.clone()))).await;
    assert_eq!(sent.results, [v1::Accepted { id: "a".into(), duplicate: false }]);
    assert_eq!(server.take_protobuf().await.envelope.as_ref(), Some(&envelope));
    assert_eq!(server.inbox("ana", "").await, ["a"]);

    let bad =
        server.protobuf("/v1/batches", batch(v1::Envelope { ttl: "soon".into(), ..envelope }));
    answer(bad).await.assert_problem(422, &["messages[0].ttl"]);
}

#[tokio::test]
async fn a_webhook_gets_the_bytes_with_each_attempts_retry_count() {
    let endpoint = Endpoint::start(|index, _| http(["500 No", "200 OK"][index.min(1)], ""));
    let server = Server::with_config(&format!(
        "[routes]\nHOOK = 'hook'\n[destinations.hook]\nkind = 'webhook'\nurl = 'http://{}'\n\
         format = 'protobuf'\nretry = ['1ms']",
        endpoint.address
    ));
    assert_eq!(server.send_protobuf(video("HOOK", 0)).await.status, 201);
    for (request, retry_count) in endpoint.requests(2).await.iter().zip(0..) {
        assert_eq!(request.headers["content-type"], protobuf::CONTENT_TYPE);
        assert_eq!(request.body, video("HOOK", retry_count));
    }
}

#[test]
fn a_source_reads_protobuf_and_follows_the_routes() {
    let routes = Routes([("STORAGE".into(), "queue:files".into())].into());
    let options = tidings_engine::Options { routes, ..Default::default() };
    let reading: Reading = toml::from_str("format = 'protobuf'").unwrap();
    let decode = reading.decoder(&options).unwrap();
    assert_eq!(decode(&video("STORAGE", 0)).unwrap().to, ["queue:files".into()]);
    assert!(decode(&[0xff]).unwrap_err().contains("Protobuf"));
}

#[tokio::test]
async fn the_openapi_file_describes_the_protobuf_bodies() {
    let api = Server::start().get("/openapi.json").await.ok();
    for call in ["messages", "batches", "queues/{name}/pull", "queues/{name}/settle"] {
        let call = &api["paths"][format!("/v1/{call}")]["post"];
        for body in [&call["requestBody"], &call["responses"]["200"]] {
            assert_eq!(body["content"][protobuf::CONTENT_TYPE]["schema"]["format"], "binary");
        }
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ: run scripts/test-services"]
async fn the_bytes_go_from_one_broker_queue_to_another_unchanged() {
    let (url, from, to) = (shared_url(), unique("in"), unique("out"));
    let peer = Peer::connect(&url).await;
    peer.declare_queue(&from, &[]).await;
    peer.declare_queue(&to, &[]).await;
    let server = Server::with_config(&format!(
        "[routes]\nSTORAGE = 'out'\n\
         [sources.in]\nkind = 'rabbitmq'\nurl = '{url}'\nqueue = '{from}'\nformat = 'protobuf'\n{}",
        destination(&url, &format!("exchange = ''\nrouting_key = '{to}'\nformat = 'protobuf'"))
    ));
    peer.publish(&from, None, &[0xff]).await;
    peer.publish(&from, None, &video("STORAGE", 2)).await;
    assert_eq!(peer.take(&to, 1).await[0].data, video("STORAGE", 0));
    crate::rabbitmq_in::kept(&server, "").await;
    assert_eq!(server.logged("destination=source:in").await.len(), 1);
}

#[tokio::test]
async fn an_envelope_carries_terms_translations_and_required_both_ways() {
    let (server, _mock) = crate::preferences_api::mailing().await;
    let target = v1::Target {
        address: "mail".into(),
        recipient: "ana".into(),
        delay: "15m".into(),
        unless: "seen".into(),
        digest: "10m".into(),
    };
    let german = v1::Translation { text: "Hallo".into(), ..Default::default() };
    let sent = v1::Envelope {
        message: hello("m").encode_to_vec(),
        to: vec!["queue:chat".into(), "inbox:ana".into()],
        targets: vec![target.clone()],
        translations: [("de".into(), german)].into(),
        ..Default::default()
    };
    let send = |envelope| {
        server.protobuf("/v1/batches", v1::SendRequest { messages: vec![envelope] }.encode_to_vec())
    };
    let targets = vec![v1::Target { unless: "opened".into(), ..target.clone() }];
    let refused = answer(send(v1::Envelope { targets, ..sent.clone() })).await;
    refused.assert_problem(422, &["targets.unless"]);

    decoded::<v1::SendResponse>(send(sent.clone())).await;
    assert_eq!(server.take_protobuf().await.envelope.as_ref(), Some(&sent));
    assert_eq!(
        server.get("/v1/messages/m").await.ok()["to"][2],
        json!({"address": "mail", "recipient": "ana", "delay": "15m", "unless": "seen", "digest": "10m"})
    );

    let (message, targets) = (hello("urgent").encode_to_vec(), Vec::new());
    decoded::<v1::SendResponse>(send(v1::Envelope { message, targets, required: true, ..sent }))
        .await;
    assert!(server.take_protobuf().await.envelope.unwrap().required);
}
