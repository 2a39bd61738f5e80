//! gRPC, on the port that serves HTTP.

use std::process::Command;

use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use serde_json::{Value, json};
use tidings_wire::protobuf::common::message_content::Content;
use tidings_wire::protobuf::{common, v1};
use tokio::net::TcpStream;
use tonic::{Code, Request, Result};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tonic_prost::ProstCodec;

use crate::protobuf::{hello, video};
use crate::server::{KEY, Server};
use crate::services::setting;

fn address(server: &Server) -> &str {
    server.process.url.trim_start_matches("http://")
}

pub async fn call<A: Message + Default + 'static>(
    server: &Server,
    key: Option<&str>,
    method: &str,
    message: impl Message + 'static,
) -> Result<A> {
    let socket = TokioIo::new(TcpStream::connect(address(server)).await.unwrap());
    let (mut sender, connection) = http2::handshake(TokioExecutor::new(), socket).await.unwrap();
    tokio::spawn(connection);
    let channel = tower::service_fn(|request: hyper::Request<tonic::body::Body>| {
        sender.send_request(request)
    });
    let mut request = Request::new(message);
    if let Some(key) = key {
        request.metadata_mut().insert("authorization", format!("Bearer {key}").parse().unwrap());
    }
    let mut client = tonic::client::Grpc::with_origin(channel, server.process.url.parse().unwrap());
    let answer = client.unary(request, method.parse().unwrap(), ProstCodec::default()).await;
    answer.map(tonic::Response::into_inner)
}

async fn send(server: &Server, messages: Vec<Vec<u8>>) -> Result<v1::SendResponse> {
    let envelope = |message| v1::Envelope { message, ..Default::default() };
    let request = v1::SendRequest { messages: messages.into_iter().map(envelope).collect() };
    call(server, Some(KEY), "/tidings.v1.Tidings/Send", request).await
}

#[tokio::test]
async fn a_message_is_sent_pulled_and_settled() {
    let server = Server::start();
    let sent = send(&server, vec![hello("a").encode_to_vec(), video("chat", 0)]).await.unwrap();
    assert_eq!(sent.results[1], v1::Accepted { id: "video".into(), duplicate: false });

    let pull =
        v1::PullRequest { queue: "chat".into(), types: vec!["5".into()], ..Default::default() };
    let pulled: v1::PullResponse =
        call(&server, Some(KEY), "/tidings.v1.Tidings/Pull", pull).await.unwrap();
    let [delivery] = pulled.deliveries.try_into().unwrap();
    assert_eq!((delivery.attempt, delivery.envelope.unwrap().message), (1, video("chat", 0)));

    let ack = vec![delivery.token];
    let settle = v1::SettleRequest { queue: "chat".into(), ack, ..Default::default() };
    let settled: v1::SettleResponse =
        call(&server, Some(KEY), "/tidings.v1.Tidings/Settle", settle).await.unwrap();
    assert!(settled.stale.is_empty());
    assert_eq!(server.delivery("video").await["status"], "delivered");
}

#[tokio::test]
async fn every_call_needs_the_key() {
    let server = Server::start();
    for method in ["Send", "Pull", "Settle"] {
        let path = format!("/tidings.v1.Tidings/{method}");
        for key in [None, Some("wrong")] {
            let refused = call::<()>(&server, key, &path, ()).await;
            assert_eq!(refused.unwrap_err().code(), Code::Unauthenticated);
        }
    }
}

#[tokio::test]
async fn an_error_has_its_status_and_names_its_cause() {
    let server = Server::start();
    send(&server, vec![hello("a").encode_to_vec()]).await.unwrap();
    let changed = common::Message { source: "other".into(), ..hello("a") }.encode_to_vec();
    for (message, code, words) in [
        (vec![0xff], Code::InvalidArgument, "common.Message at messages[0]"),
        (video("nowhere:x", 0), Code::InvalidArgument, "nowhere"),
        (changed, Code::AlreadyExists, "messages[0]"),
        (vec![0; 17 << 20], Code::ResourceExhausted, "16 MiB"),
    ] {
        let status = send(&server, vec![message]).await.unwrap_err();
        assert!(status.code() == code && status.message().contains(words), "{status:?}");
    }
}

#[tokio::test]
async fn a_batch_may_be_larger_than_the_usual_4_mib() {
    let content = Some(Content::Text(common::TextContent { text: "x".repeat(900_000) }));
    let large = common::Message { content: Some(common::MessageContent { content }), ..hello("") };
    let sent = send(&Server::start(), vec![large.encode_to_vec(); 6]).await.unwrap();
    assert_eq!(sent.results.len(), 6);
}

#[tokio::test]
async fn health_needs_no_key() {
    let server = Server::start();
    let check = async |service: &str| {
        let request = HealthCheckRequest { service: service.into() };
        call::<HealthCheckResponse>(&server, None, "/grpc.health.v1.Health/Check", request).await
    };
    for service in ["", "tidings.v1.Tidings"] {
        assert_eq!(check(service).await.unwrap().status(), ServingStatus::Serving);
    }
    assert_eq!(check("other").await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn grpcurl_lists_and_calls_the_service() {
    let server = Server::start();
    let grpcurl = |options: &[&str], subject: &str| {
        let mut command = Command::new(setting("TIDINGS_TEST_GRPCURL"));
        command.args(["-plaintext", "-max-time", "30"]).args(options);
        let output = command.args([address(&server), subject]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let call = |method: &str, request: Value| -> Value {
        let options = ["-H", &format!("authorization: Bearer {KEY}"), "-d", &request.to_string()];
        serde_json::from_str(&grpcurl(&options, &format!("tidings.v1.Tidings/{method}"))).unwrap()
    };
    assert!(grpcurl(&[], "list").lines().any(|service| service == "tidings.v1.Tidings"));
    assert!(grpcurl(&[], "grpc.health.v1.Health/Check").contains(r#""SERVING""#));

    let message = json!({"messageId": "a", "timestamp": "7", "destination": "chat",
        "content": {"text": {"text": "hi"}}});
    assert_eq!(call("Send", json!({"messages": [{"message": message}]}))["results"][0]["id"], "a");
    let pulled = call("Pull", json!({"queue": "chat"}));
    assert_eq!(pulled["deliveries"][0]["envelope"]["message"], message);
}
