//! Scoped keys: what each opens, and that a revoked one opens nothing.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use prost::Message;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;
use tidings_client::{Client, Scope};
use tidings_wire::protobuf::{common, v1};
use tonic::Code;

use crate::calls::{LONG_WAIT, pulled_ids};
use crate::events::Events;
use crate::first_start::{LOG_FILE, serve};
use crate::grpc::call;
use crate::protobuf::hello;
use crate::server::{Answer, KEY, Process, Server, answer, files_under};

const OPEN: [&str; 5] = [
    "GET /healthz",
    "GET /readyz",
    "GET /widget.js",
    "GET /unsubscribe/token",
    "POST /unsubscribe/token",
];

/// Every other call in the OpenAPI file, under the scope that it needs.
const KEYED: [(Scope, &[&str]); 5] = [
    (
        Scope::Send,
        &[
            "POST /v1/messages",
            "POST /v1/batches",
            "PATCH /v1/messages/id",
            "DELETE /v1/messages/id",
            "POST /v1/templates/name/preview",
        ],
    ),
    (Scope::Work, &["POST /v1/queues/name/pull", "POST /v1/queues/name/settle"]),
    (
        Scope::Inbox,
        &[
            "GET /v1/inboxes/recipient/items",
            "GET /v1/inboxes/recipient/items/id",
            "DELETE /v1/inboxes/recipient/items/id",
            "GET /v1/inboxes/recipient/counts",
            "POST /v1/inboxes/recipient/poll",
            "POST /v1/inboxes/recipient/mark",
            "GET /v1/inboxes/recipient/stream",
            "POST /v1/inboxes/recipient/token",
            "GET /v1/inboxes/recipient/profile",
            "PATCH /v1/inboxes/recipient/profile",
            "GET /v1/inboxes/recipient/preferences",
            "PUT /v1/inboxes/recipient/preferences",
            "GET /v1/inboxes/recipient/preferences/choices",
            "GET /v1/inboxes/recipient/topics",
            "PUT /v1/inboxes/recipient/topics/topic",
            "DELETE /v1/inboxes/recipient/topics/topic",
            "DELETE /v1/inboxes/recipient",
        ],
    ),
    (
        Scope::Read,
        &[
            "GET /v1/messages/id",
            "GET /v1/deliveries",
            "GET /v1/causes",
            "GET /v1/jobs/id",
            "GET /v1/destinations",
            "GET /v1/services",
            "GET /v1/alerts",
            "GET /v1/suppressions",
            "GET /metrics",
        ],
    ),
    (
        Scope::Admin,
        &[
            "POST /v1/deliveries/replay",
            "POST /v1/deliveries/cancel",
            "POST /v1/destinations/name/pause",
            "POST /v1/destinations/name/resume",
            "POST /v1/destinations/resume",
            "DELETE /v1/suppressions/mailbox",
            "GET /v1/keys",
            "POST /v1/keys",
            "DELETE /v1/keys/name",
            "GET /v1/backup",
        ],
    ),
];

async fn key_with(server: &Server, scopes: &[Scope]) -> String {
    server.client.add_key(&format!("{scopes:?}"), scopes).await.unwrap().key
}

async fn a_key_for_each_scope(server: &Server) -> Vec<(Scope, String)> {
    let mut keys = Vec::new();
    for scope in Scope::ALL {
        keys.push((scope, key_with(server, &[scope]).await));
    }
    keys
}

fn quoted(scope: Scope) -> String {
    json!(scope).to_string().replace('"', "`")
}

async fn call_with(server: &Server, key: &str, method: Method, path: &str) -> Answer {
    answer(server.request_without_key(method, path).bearer_auth(key)).await
}

#[tokio::test]
async fn each_call_opens_to_its_scope_and_to_admin_only() {
    let server = Server::start();
    let documented = server.documented_calls().await;
    let documented = documented.iter().map(|(method, path)| format!("{method} {path}"));
    let listed = KEYED.iter().flat_map(|(_, calls)| *calls).chain(&OPEN).map(ToString::to_string);
    assert_eq!(BTreeSet::from_iter(documented), BTreeSet::from_iter(listed));

    let keys = a_key_for_each_scope(&server).await;
    for (needed, calls) in KEYED {
        for (method, path) in calls.iter().filter_map(|call| call.split_once(' ')) {
            let request = || server.request_without_key(method.parse().unwrap(), path);
            answer(request()).await.assert_problem(401, &["Authorization"]);
            for (held, key) in &keys {
                let status = request().bearer_auth(key).send().await.unwrap().status().as_u16();
                let case = format!("{method} {path} with {held:?}: {status}");
                if [needed, Scope::Admin].contains(held) {
                    assert!(matches!(status, 200 | 404 | 422), "{case}");
                } else {
                    assert_eq!(status, 403, "{case}");
                    answer(request().bearer_auth(key))
                        .await
                        .assert_problem(403, &[&quoted(needed)]);
                }
            }
        }
    }
}

#[tokio::test]
async fn each_grpc_method_opens_to_its_scope_and_to_admin_only() {
    let server = Server::start();
    let keys = a_key_for_each_scope(&server).await;
    for (method, needed) in [("Send", Scope::Send), ("Pull", Scope::Work), ("Settle", Scope::Work)]
    {
        let path = format!("/tidings.v1.Tidings/{method}");
        let keyless = call::<()>(&server, None, &path, ()).await;
        assert_eq!(keyless.unwrap_err().code(), Code::Unauthenticated);
        for (held, key) in &keys {
            let refusal = call::<()>(&server, Some(key), &path, ()).await.err();
            let refusal = refusal.filter(|status| status.code() != Code::InvalidArgument);
            assert_eq!(
                refusal.is_none(),
                [needed, Scope::Admin].contains(held),
                "{method} {held:?}"
            );
            if let Some(status) = refusal {
                assert_eq!(status.code(), Code::PermissionDenied);
                assert!(status.message().contains(&quoted(needed)), "{status}");
            }
        }
    }
}

#[tokio::test]
async fn a_broadcast_or_topic_needs_its_scope_by_every_way_in() {
    let server = Server::with_config("[routes]\nEVERYONE = \"broadcast\"");
    let bare = |to: &str| common::Message { destination: to.into(), ..hello("") }.encode_to_vec();
    let batch = |envelope| v1::SendRequest { messages: vec![envelope] };
    let batches = [
        batch(v1::Envelope { message: bare("EVERYONE"), ..Default::default() }),
        batch(v1::Envelope {
            message: bare(""),
            to: vec!["topic:ops".into()],
            ..Default::default()
        }),
    ];
    for scopes in [&[Scope::Send][..], &[Scope::Send, Scope::Broadcast]] {
        let (key, is_allowed) = (key_with(&server, scopes).await, scopes.len() == 2);
        let post = |path| server.request_without_key(Method::POST, path).bearer_auth(&key);
        let protobuf = |path, body| {
            let request = post(path).header("content-type", "application/x-protobuf");
            request.header("accept", "application/json").body(body)
        };
        let mixed = json!({"messages": [{"to": "inbox:a"}, {"to": "broadcast:driver"}]});
        for request in [
            post("/v1/messages").json(&json!({"to": "broadcast"})),
            post("/v1/messages").json(&json!({"to": ["inbox:a", "topic:ops"]})),
            post("/v1/batches").json(&mixed),
            protobuf("/v1/messages", bare("topic:ops")),
            protobuf("/v1/messages", bare("EVERYONE")),
            protobuf("/v1/batches", batches[0].encode_to_vec()),
            protobuf("/v1/batches", batches[1].encode_to_vec()),
        ] {
            match answer(request).await {
                sent if is_allowed => assert_eq!(sent.status, 201, "{sent:?}"),
                refused => refused.assert_problem(403, &["`broadcast`"]),
            }
        }
        for batch in batches.clone() {
            let sent = call::<()>(&server, Some(&key), "/tidings.v1.Tidings/Send", batch).await;
            let refusal = sent.err().map(|status| status.code());
            assert_eq!(refusal, (!is_allowed).then_some(Code::PermissionDenied));
        }
        assert_eq!(server.logged("").await.is_empty(), !is_allowed);
    }
}

#[tokio::test]
async fn a_recall_gives_a_sender_no_more_than_its_scopes_do() {
    let server = Server::start();
    server.send(json!({"id": "one", "to": "inbox:a", "text": "private"})).await;
    server.send(json!({"id": "all", "to": ["inbox:a", "broadcast"], "text": "news"})).await;
    let sender = key_with(&server, &[Scope::Send]).await;
    let recalled = call_with(&server, &sender, Method::DELETE, "/v1/messages/one").await.ok();
    assert!(!recalled.to_string().contains("private"), "{recalled}");
    let refused = call_with(&server, &sender, Method::DELETE, "/v1/messages/all").await;
    refused.assert_problem(403, &["`broadcast`"]);
    assert_eq!(server.inbox("a", "").await, ["all"]);

    let wider = key_with(&server, &[Scope::Send, Scope::Broadcast, Scope::Read]).await;
    let recalled = call_with(&server, &wider, Method::DELETE, "/v1/messages/all").await.ok();
    assert_eq!(recalled["text"], "news");
    assert!(server.inbox("a", "").await.is_empty());
}

#[tokio::test]
async fn a_key_needs_a_free_name_and_known_scopes() {
    let server = Server::start();
    let made = server.post("/v1/keys", json!({"name": "shop", "scopes": ["send"]})).await;
    assert_eq!((made.status, made.headers["cache-control"].as_bytes()), (201, &b"no-store"[..]));
    let listed = json!({"name": "shop", "scopes": ["send"], "created_at": made.json["created_at"]});
    assert_eq!(server.get("/v1/keys").await.ok(), json!({"items": [listed]}));
    for (request, status, word) in [
        (json!({"name": "shop", "scopes": ["read"]}), 409, "shop"),
        (json!({"name": "", "scopes": ["read"]}), 422, "name"),
        (json!({"name": "other", "scopes": []}), 422, "scopes"),
        (json!({"name": "other", "scopes": ["root"]}), 422, "root"),
    ] {
        server.post("/v1/keys", request).await.assert_problem(status, &[word]);
    }
    server.delete("/v1/keys/other").await.assert_problem(404, &["other"]);
}

async fn assert_revoking_ends_all(revoking: &Server, serving: &Server) {
    let key = revoking.client.add_key("app", &[Scope::Work, Scope::Inbox]).await.unwrap().key;
    let with_key = |method, path| serving.request_without_key(method, path).bearer_auth(&key);
    let mut events = Events::open(with_key(Method::GET, "/v1/inboxes/a/stream")).await;
    events.expect("snapshot").await;
    let pull = with_key(Method::POST, "/v1/queues/jobs/pull").json(&json!({"wait": LONG_WAIT}));
    let grpc_pull =
        v1::PullRequest { queue: "jobs".into(), wait: LONG_WAIT.into(), ..Default::default() };
    let grpc_pull = call::<()>(serving, Some(&key), "/tidings.v1.Tidings/Pull", grpc_pull);
    let (pulled, grpc_pulled, ()) = tokio::join!(answer(pull), grpc_pull, async {
        serving.await_metric("tidings_waiting_pulls", 2.0).await;
        revoking.client.revoke_key("app").await.unwrap();
        let refused = answer(with_key(Method::GET, "/v1/inboxes/a/counts")).await;
        refused.assert_problem(401, &["Authorization"]);
    });
    pulled.assert_problem(401, &["revoked"]);
    assert_eq!(grpc_pulled.unwrap_err().code(), Code::Unauthenticated);
    assert_eq!(tokio::time::timeout(Duration::from_secs(20), events.next()).await, Ok(None));

    revoking.send(json!({"id": "later", "to": "queue:jobs"})).await;
    assert_eq!(pulled_ids(&serving.take("jobs").await), ["later"]);
}

#[tokio::test]
async fn revoking_a_key_refuses_it_at_once_and_ends_its_streams_and_long_polls() {
    let server = Server::start();
    assert_revoking_ends_all(&server, &server).await;
}

#[cfg(feature = "mongodb")]
#[tokio::test]
#[ignore = "needs MongoDB: run scripts/test-services"]
async fn a_key_revoked_on_one_node_of_a_cluster_is_refused_at_once_on_another() {
    let (_database, [revoking, serving]) = crate::cluster::nodes("");
    assert_revoking_ends_all(&revoking, &serving).await;
}

#[tokio::test]
async fn a_key_outlasts_a_restart_and_is_in_no_file_log_or_backup() {
    let folder = tempfile::tempdir().unwrap();
    let start = || {
        Process::start(serve(folder.path()).args(["--log", "debug"]).env("TIDINGS_API_KEY", KEY))
    };
    let mut server = start();
    let admin = Client::new(&server.url, KEY).unwrap();
    let key = admin.add_key("dashboard", &[Scope::Read]).await.unwrap().key;
    let reader = Client::new(&server.url, &key).unwrap();
    assert!(reader.alerts().await.is_ok() && reader.keys().await.is_err());
    let (mut backup, mut written) = (admin.backup().await.unwrap(), Vec::new());
    while let Some(chunk) = backup.chunk().await.unwrap() {
        written.extend(chunk);
    }
    server.end(Signal::KILL);

    assert!(fs::read_to_string(folder.path().join(LOG_FILE)).unwrap().contains("dashboard"));
    written.extend(files_under(folder.path()).iter().flat_map(|file| fs::read(file).unwrap()));
    assert!(!String::from_utf8_lossy(&written).contains(&key[8..]));
    let server = start();
    Client::new(&server.url, &key).unwrap().alerts().await.unwrap();
}
