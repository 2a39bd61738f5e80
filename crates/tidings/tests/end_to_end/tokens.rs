//! A browser holds a recipient's token, which opens one inbox and nothing else.

use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::calls::{counts, millis, text};
use crate::events::Events;
use crate::server::{Answer, KEY, Server, answer};

const SECRET: &str = "a secret of at least thirty-two bytes";
const ALLOW_ORIGIN: &str = "access-control-allow-origin";
const ORIGIN: &str = "https://app.example.com";

/// The calls under an inbox that its token opens.
const OWN_CALLS: [(Method, &str); 10] = [
    (Method::GET, "items"),
    (Method::GET, "items/id"),
    (Method::GET, "counts"),
    (Method::GET, "stream"),
    (Method::POST, "poll"),
    (Method::POST, "mark"),
    (Method::GET, "preferences"),
    (Method::PUT, "preferences"),
    (Method::GET, "preferences/choices"),
    (Method::DELETE, "items/id"),
];

fn own_calls(recipient: &str) -> [(Method, String); 10] {
    OWN_CALLS.map(|(method, path)| (method, format!("/v1/inboxes/{recipient}/{path}")))
}

/// Every call in the OpenAPI file that needs a key, on Alice's inbox where it names one.
async fn keyed_calls(server: &Server) -> Vec<(Method, String)> {
    let mut calls = server.documented_calls().await;
    calls.iter_mut().for_each(|(_, path)| *path = path.replace("/recipient", "/alice"));
    calls.retain(|call| call.1.starts_with("/v1/") && !own_calls("alice").contains(call));
    assert!(calls.contains(&(Method::POST, "/v1/inboxes/alice/token".into())));
    calls
}

async fn token_for(server: &Server, recipient: &str) -> String {
    let made = server.post(&format!("/v1/inboxes/{recipient}/token"), json!({})).await.ok();
    text(&made["token"]).to_owned()
}

fn call(server: &Server, method: Method, path: &str) -> RequestBuilder {
    let request = server.request_without_key(method, path).header("origin", ORIGIN);
    if path.ends_with("/mark") {
        request.json(&json!({"all": true, "read": true}))
    } else {
        request
    }
}

async fn counts_with(server: &Server, token: &str) -> Answer {
    answer(call(server, Method::GET, "/v1/inboxes/alice/counts").bearer_auth(token)).await
}

async fn preflight(server: &Server, method: &Method, path: &str) -> Answer {
    let request = call(server, Method::OPTIONS, path)
        .header("access-control-request-method", method.as_str())
        .header("access-control-request-headers", "authorization,content-type");
    answer(request).await
}

fn now_millis() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

fn claims(seconds_left: i64) -> Value {
    json!({"sub": "alice", "exp": now_millis() / 1_000 + seconds_left})
}

fn sign(algorithm: Algorithm, claims: &Value, secret: &str) -> String {
    let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
    jsonwebtoken::encode(&Header::new(algorithm), claims, &key).unwrap()
}

#[tokio::test]
async fn a_token_opens_its_own_inbox_from_any_origin_and_no_other_inbox() {
    let server = Server::start();
    server.send(json!({"id": "id", "to": "broadcast"})).await;
    let token = token_for(&server, "driver:42").await;
    for other in ["driver", "driver:4", "driver:42:1", "Driver:42"] {
        for (method, path) in own_calls(other) {
            let refused = answer(call(&server, method, &path).bearer_auth(&token)).await;
            refused.assert_problem(403, &["another recipient"]);
        }
        assert_eq!(server.counts(other).await, counts(1, 1, 1));
    }
    for (method, path) in own_calls("driver%3A42") {
        let response = call(&server, method, &path).bearer_auth(&token).send().await.unwrap();
        assert_eq!(response.status(), 200, "{path}");
        assert_eq!(response.headers()[ALLOW_ORIGIN], "*");
        assert_eq!(response.headers()["cache-control"], "no-store");
    }
    assert_eq!(server.counts("driver:42").await, counts(0, 0, 0));
}

#[tokio::test]
async fn an_item_id_that_spells_the_tokens_recipient_opens_no_other_inbox() {
    let server = Server::start();
    server.send(json!({"id": "alice", "to": "inbox:bob"})).await;
    let token = token_for(&server, "alice").await;
    for (path, status) in
        [("/v1/inboxes/bob/items/alice", 403), ("/v1/inboxes/alice/items/alice", 404)]
    {
        assert_eq!(
            answer(call(&server, Method::GET, path).bearer_auth(&token)).await.status,
            status
        );
    }
}

#[tokio::test]
async fn every_other_call_refuses_a_token_and_allows_no_other_origin() {
    let server = Server::start();
    let token = token_for(&server, "alice").await;
    for (method, path) in keyed_calls(&server).await {
        let refused = answer(call(&server, method.clone(), &path).bearer_auth(&token)).await;
        assert_eq!(refused.status, 403, "{method} {path}");
        let with_key = call(&server, method.clone(), &path).bearer_auth(KEY).send().await.unwrap();
        let preflight = preflight(&server, &method, &path).await;
        for headers in [&refused.headers, with_key.headers(), &preflight.headers] {
            assert!(!headers.contains_key(ALLOW_ORIGIN), "{method} {path}");
        }
    }
}

#[tokio::test]
async fn a_token_that_the_application_signed_opens_the_inbox_and_a_bad_one_nothing() {
    let server = Server::with_token_secret(SECRET);
    let signed = |claims| sign(Algorithm::HS256, &claims, SECRET);
    let good = signed(claims(600));
    counts_with(&server, &good).await.ok();

    let part = |json: Value| BASE64_URL_SAFE_NO_PAD.encode(json.to_string());
    let (content, signature) = good.rsplit_once('.').unwrap();
    let (header, payload) = content.split_once('.').unwrap();
    let bad = [
        ("expired", signed(claims(-1))),
        ("with no exp", signed(json!({"sub": "alice"}))),
        ("with no sub", signed(json!({"exp": claims(600)["exp"]}))),
        ("with exp in milliseconds", signed(json!({"sub": "alice", "exp": now_millis()}))),
        ("unsigned", format!("{content}.")),
        ("of alg none", format!("{}.{payload}.", part(json!({"alg": "none", "typ": "JWT"})))),
        ("altered", format!("{header}.{}.{signature}", part(claims(6_000)))),
        ("of another algorithm", sign(Algorithm::HS512, &claims(600), SECRET)),
        ("of another secret", sign(Algorithm::HS256, &claims(600), KEY)),
        ("of another server", token_for(&Server::start(), "alice").await),
    ];
    for (kind, token) in bad {
        let in_url = call(&server, Method::GET, &format!("/v1/inboxes/alice/stream?token={token}"));
        let in_header = own_calls("alice")
            .map(|(method, path)| call(&server, method, &path).bearer_auth(&token));
        for request in in_header.into_iter().chain([in_url]) {
            assert_eq!(request.send().await.unwrap().status(), 401, "a token {kind}");
        }
    }
}

#[tokio::test]
async fn a_token_survives_a_restart_and_no_other_store_takes_it() {
    let mut server = Server::start();
    let token = token_for(&server, "alice").await;
    server.kill_and_restart();
    counts_with(&server, &token).await.ok();
    counts_with(&Server::start(), &token).await.assert_problem(401, &["secret"]);
}

#[tokio::test]
async fn only_the_stream_takes_a_token_in_its_url_and_never_the_key() {
    let server = Server::start();
    let (token, for_bob) = (token_for(&server, "alice").await, token_for(&server, "bob").await);
    let status = async |method, path: &str, token: &str| {
        call(&server, method, path).query(&[("token", token)]).send().await.unwrap().status()
    };
    for (method, path) in own_calls("alice") {
        let expected = if path.ends_with("/stream") { 200 } else { 401 };
        assert_eq!(status(method.clone(), &path, &token).await, expected, "{path}");
        assert_eq!(status(method, &path, KEY).await, 401, "{path}");
    }
    assert_eq!(status(Method::GET, "/v1/inboxes/alice/items/stream", &token).await, 401);
    assert_eq!(status(Method::GET, "/v1/inboxes/alice/stream", &for_bob).await, 403);
}

#[tokio::test]
async fn a_stream_ends_when_its_token_expires() {
    let server = Server::start();
    let made = server.post("/v1/inboxes/alice/token", json!({"expires_in": "2s"})).await.ok();
    let token = text(&made["token"]);
    let path = format!("/v1/inboxes/alice/stream?token={token}");
    let mut events = Events::open(call(&server, Method::GET, &path)).await;
    events.expect("snapshot").await;
    assert_eq!(events.next().await, None);
    assert!(now_millis() >= millis(&made["expires_at"]));
    counts_with(&server, token).await.assert_problem(401, &["expired"]);
}

#[tokio::test]
async fn a_preflight_needs_no_token_and_allows_no_cookies() {
    let server = Server::start();
    for (method, path) in own_calls("alice") {
        let Answer { status, headers, .. } = preflight(&server, &method, &path).await;
        let allowed = |name| headers[format!("access-control-allow-{name}")].to_str().unwrap();
        assert_eq!((status, allowed("origin")), (200, "*"), "{method} {path}");
        assert!(allowed("methods").contains(method.as_str()));
        assert_eq!(allowed("headers"), "authorization,content-type");
        assert!(!headers.contains_key("access-control-allow-credentials"));
    }
}

#[tokio::test]
async fn a_page_of_another_origin_can_read_its_errors() {
    let server = Server::start();
    let token = token_for(&server, "alice").await;
    for (method, path, token, status) in [
        (Method::GET, "alice/items?limit=x", &*token, 400),
        (Method::GET, "alice/items", "wrong", 401),
        (Method::GET, "bob/items", &token, 403),
        (Method::GET, "alice/items/none", &token, 404),
        (Method::PUT, "alice/items", &token, 405),
    ] {
        let refused =
            answer(call(&server, method, &format!("/v1/inboxes/{path}")).bearer_auth(token)).await;
        refused.assert_problem(status, &[]);
        assert_eq!(refused.headers[ALLOW_ORIGIN], "*", "{status}");
    }
}

#[tokio::test]
async fn the_widget_is_a_script_that_any_origin_can_load_and_cache() {
    let server = Server::start();
    let get = || call(&server, Method::GET, "/widget.js");
    let response = get().send().await.unwrap();
    let headers = response.headers().clone();
    assert_eq!(headers["content-type"], "text/javascript; charset=utf-8");
    assert_eq!(headers[ALLOW_ORIGIN], "*");
    assert!(response.text().await.unwrap().contains("tidings-inbox"));
    for (tag, status) in [(headers["etag"].to_str().unwrap(), 304), ("\"older\"", 200)] {
        assert_eq!(get().header("if-none-match", tag).send().await.unwrap().status(), status);
    }
}
