//! Webhooks, against endpoints that answer well, badly or not at all.

use std::collections::HashSet;
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::calls::text;
use crate::mock_outcomes::{check, ended, outage, outcomes};
use crate::mock_tls::Certificate;
use crate::server::Server;
use crate::services::setting;
use crate::webhook_mock::{Endpoint, Request, closed_port, http};

const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
const NEXT_SECRET: &str = "whsec_dGhlIG5leHQgc2VjcmV0IGZvciB0aGVzZSB0ZXN0cw==";

fn webhook(name: &str, url: &str, more: &str) -> String {
    format!("[destinations.{name}]\nkind = 'webhook'\nurl = '{url}'\n{more}\n")
}

/// A server with the destination `hook`.
fn posting_to(endpoint: &Endpoint, path: &str, more: &str) -> Server {
    Server::with_config(&webhook("hook", &format!("http://{}{path}", endpoint.address), more))
}

async fn deliver(server: &Server, id: &str) -> Value {
    server.send(json!({"id": id, "to": "hook", "text": "hi"})).await;
    ended(server, id).await
}

fn ok(_: usize, _: &Request) -> String {
    http("200 OK", "thanks")
}

#[tokio::test]
async fn the_message_is_posted_and_the_answer_logged() {
    let endpoint = Endpoint::start(ok);
    let more = format!("secret = '{SECRET}'\nheaders = {{ X-Team = 'hr' }}");
    let server = posting_to(&endpoint, "/in/{id}", &more);

    let delivery = deliver(&server, "order-1").await;
    assert_eq!(delivery["status"], "delivered");
    assert_eq!(delivery["history"][0]["answer"], "HTTP 200 OK: thanks");
    let Request { target, headers, body, .. } = &endpoint.requests(1).await[0];
    let body: Value = serde_json::from_slice(body).unwrap();
    assert_eq!([target, text(&body["id"]), text(&body["text"])], ["/in/order-1", "order-1", "hi"]);
    assert_eq!(
        ["webhook-id", "content-type", "x-team"].map(|name| &headers[name]),
        ["order-1", "application/json", "hr"]
    );
    assert!(headers["webhook-signature"].starts_with("v1,"));
}

#[tokio::test]
async fn what_could_never_be_posted_is_refused_at_accept() {
    let endpoint = Endpoint::start(ok);
    let server = posting_to(&endpoint, "/", "format = 'data'");
    let refusal = server.post("/v1/messages", json!({"to": "hook:path", "data": 1})).await;
    refusal.assert_problem(422, &["to", "colon"]);
    server.post("/v1/messages", json!({"to": "hook"})).await.assert_problem(422, &["data"]);

    server.send(json!({"to": "hook", "data": {"a": 1}})).await;
    assert_eq!(endpoint.requests(1).await[0].body, br#"{"a":1}"#);
}

#[tokio::test]
#[ignore = "needs Python's standardwebhooks: run scripts/test-services"]
async fn the_standards_own_library_verifies_each_secret_and_no_other() {
    const VERIFY: &str = r#"
import json, sys
from standardwebhooks import Webhook, WebhookVerificationError
secret, body, headers = sys.argv[1:]
try:
    print(Webhook(secret).verify(body, json.loads(headers))["id"], end="")
except WebhookVerificationError:
    print("refused", end="")
"#;
    let endpoint = Endpoint::start(ok);
    let server = posting_to(&endpoint, "/", &format!("secret = ['{SECRET}', '{NEXT_SECRET}']"));
    for (index, id) in ["plain-1", "v1.2 欢迎/é"].into_iter().enumerate() {
        server.send(json!({"id": id, "to": "hook", "text": "¥200\n“quoted”"})).await;
        let request = endpoint.requests(index + 1).await.remove(index);
        let body = String::from_utf8(request.body).unwrap();
        let verify = |secret: &str, body: &str| {
            let mut python = Command::new(setting("TIDINGS_TEST_PYTHON"));
            python.args([
                "-Xutf8",
                "-c",
                VERIFY,
                secret,
                body,
                &json!(request.headers).to_string(),
            ]);
            let output = python.output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            String::from_utf8(output.stdout).unwrap()
        };
        assert_eq!([verify(SECRET, &body), verify(NEXT_SECRET, &body)], [id, id]);
        assert_eq!(verify(&SECRET.replace('M', "N"), &body), "refused");
        assert_eq!(verify(SECRET, &body.replace("¥200", "¥900")), "refused");
    }
}

#[tokio::test]
async fn an_id_stays_one_segment_of_the_path_and_one_header() {
    let endpoint = Endpoint::start(ok);
    let server = posting_to(&endpoint, "/ack/{id}/done?id={id}", "");
    let ids = [
        ("../../up", "..%2F..%2Fup"),
        ("..\\up", "..%5Cup"),
        ("%2e%2e", "%252e%252e"),
        ("a?b=c&d#e", "a%3Fb%3Dc%26d%23e"),
        ("//a@b:1", "%2F%2Fa%40b%3A1"),
        (" 欢 ", "%20%E6%AC%A2%20"),
        ("{id}", "%7Bid%7D"),
        ("a.b", "a.b"),
        ("a%2Eb", "a%252Eb"),
        ("a_b", "a_b"),
    ];
    let mut seen = HashSet::new();
    for (index, (id, encoded)) in ids.into_iter().enumerate() {
        server.send(json!({"id": id, "to": "hook"})).await;
        let request = endpoint.requests(index + 1).await.remove(index);
        assert_eq!(request.target, format!("/ack/{encoded}/done?id={encoded}"));
        let header = &request.headers["webhook-id"];
        assert!(header.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'.'), "{header}");
        assert!(seen.insert(header.clone()), "{header} stands for two ids");
    }
    for id in [".", ".."] {
        let refusal = server.post("/v1/messages", json!({"id": id, "to": "hook"})).await;
        refusal.assert_problem(422, &["id"]);
    }
}

#[tokio::test]
async fn all_but_2xx_is_retried_as_the_same_request_and_no_redirect_is_followed() {
    let endpoint = Endpoint::start(|index, _| {
        let moved = "307 Temporary Redirect\r\nlocation: /moved";
        http([moved, "400 Bad Request", "410 Gone", "500 Oops", "202 Accepted"][index], "")
    });
    let server = posting_to(&endpoint, "/in", "retry = ['1ms', '1ms', '1ms', '1ms']");

    let delivery = deliver(&server, "m.1").await;
    assert_eq!(outcomes(&delivery), ["failed", "failed", "failed", "failed", "delivered"]);
    assert!(text(&delivery["history"][0]["error"]).contains("307"), "{delivery}");
    let requests = endpoint.requests(5).await;
    for request in &requests {
        assert_eq!([&request.target, &request.headers["webhook-id"]], ["/in", "m%2E1"]);
        assert_eq!(request.body, requests[0].body);
    }
}

#[tokio::test]
async fn an_endpoint_that_asks_for_a_rest_gets_it() {
    let endpoint = Endpoint::start(|index, request| match index {
        0 => http("503 Busy\r\nretry-after: 1", ""),
        1 => {
            let date = httpdate::fmt_http_date(request.at + Duration::from_secs(2));
            http(&format!("503 Busy\r\nretry-after: {date}"), "")
        }
        2 => http("429 Too Many Requests", ""),
        _ => http("200 OK", ""),
    });
    let server = posting_to(&endpoint, "/", "retry = ['1ms', '1ms', '1ms']");

    assert_eq!(deliver(&server, "m").await["status"], "delivered");
    let requests = endpoint.requests(4).await;
    for pair in requests.windows(2) {
        assert!(pair[1].at >= pair[0].at + Duration::from_millis(990), "{pair:?}");
    }
    let stamp = |index: usize| requests[index].headers["webhook-timestamp"].parse::<u64>().unwrap();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert!(stamp(0) < stamp(3) && stamp(3) <= now);
}

#[tokio::test]
async fn the_log_gets_the_start_of_an_answer_and_no_secret() {
    let endpoint = Endpoint::start(|_, request| {
        let (target, key) = (&request.target, &request.headers["authorization"]);
        http("404 Not Found", &format!("no {target}\nfor {key} {}", "é".repeat(500_000)))
    });
    let more = "retry = []\nheaders = { Authorization = 'Bearer header-token' }";
    let server = posting_to(&endpoint, "/in?key=query-token", more);

    let delivery = deliver(&server, "m").await;
    let error = text(&delivery["last_error"]);
    assert_eq!(delivery["status"], "dead");
    assert!(error.starts_with("HTTP 404 Not Found: no /in?key=*** for Bearer *** éé"), "{error}");
    assert!(error.chars().count() < 400);
}

#[tokio::test]
async fn a_2xx_delivers_even_if_its_body_never_ends() {
    let endpoint = Endpoint::start(|_, _| "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nso".into());
    let server = posting_to(&endpoint, "/", "timeout = '2s'\nretry = []");
    assert_eq!(deliver(&server, "m").await["history"][0]["answer"], "HTTP 200 OK: so");
}

#[tokio::test]
async fn an_endpoint_that_never_answers_holds_up_no_other() {
    let (silent, sound) = (Endpoint::start(|_, _| String::new()), Endpoint::start(ok));
    let (silent_url, url) =
        (format!("http://{}", silent.address), format!("http://{}", sound.address));
    let server = Server::with_config(
        &(webhook("stuck", &silent_url, "timeout = '10m'\nconcurrency = 8")
            + &webhook("impatient", &silent_url, "timeout = '1s'\nretry = []")
            + &webhook("hook", &url, "")),
    );
    server.send_all((0..200).map(|_| json!({"to": "stuck"}))).await;
    silent.requests(8).await;

    server.send_all((0..200).map(|_| json!({"to": "hook"}))).await;
    sound.requests(200).await;
    assert_eq!(silent.requests(8).await.len(), 8);

    server.send(json!({"id": "late", "to": "impatient"})).await;
    let delivery = ended(&server, "late").await;
    assert_eq!(delivery["status"], "dead");
    assert!(text(&delivery["last_error"]).contains("timed out"), "{delivery}");
}

#[tokio::test]
async fn an_outage_spends_no_attempt_and_shows_no_secret() {
    let port = closed_port();
    let url = format!("http://ana:hunter2@{}/hunter2?key=hunter2", port.local_addr().unwrap());
    let server = Server::with_config(&webhook("hook", &url, "retry = []"));
    server.send_all((0..5).map(|n| json!({"id": format!("m{n}"), "to": "hook"}))).await;
    let error = outage(&server, "hook").await;
    assert!(error.contains("refused") && !error.contains("hunter2"), "{error}");

    let endpoint = Endpoint::on(port, None, ok);
    for n in 0..5 {
        let delivery = ended(&server, &format!("m{n}")).await;
        assert_eq!((text(&delivery["status"]), &delivery["attempts"]), ("delivered", &json!(1)));
    }
    let requests = endpoint.requests(5).await;
    assert_eq!(requests.len(), 5);
    assert_eq!(requests[0].headers["authorization"], "Basic YW5hOmh1bnRlcjI=");
}

#[tokio::test]
async fn https_needs_a_certificate_that_is_trusted() {
    let (certificate, another) = (Certificate::of("127.0.0.1"), Certificate::of("127.0.0.1"));
    let endpoint = Endpoint::on(closed_port(), Some(certificate.clone()), ok);
    let url = format!("https://{}", endpoint.address);
    let server = Server::with_config(
        &(webhook("hook", &url, &certificate.ca_file())
            + &webhook("wary", &url, &another.ca_file())),
    );
    server.send(json!({"to": "wary"})).await;
    let error = outage(&server, "wary").await;
    assert!(error.contains("certificate"), "{error}");

    let (passes, said) = check(&server).await;
    assert!(!passes && said.contains("connected to") && said.contains("certificate"), "{said}");

    assert_eq!(deliver(&server, "m").await["status"], "delivered");
    assert_eq!(endpoint.requests(1).await.len(), 1);
}
