//! Calls that several stories make, in plain JSON, so that they also pin the names on the wire.

use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};

use crate::server::{Answer, Server, answer};

/// For a wait that an event should end. Only a failing test sees it run out.
pub const LONG_WAIT: &str = "30s";

impl Answer {
    /// The JSON of an answer that must be a 200.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.json);
        self.json
    }

    #[track_caller]
    pub fn assert_problem(&self, status: u16, words: &[&str]) {
        let problem = &self.json;
        assert_eq!(self.status, status, "expected {words:?}, got {problem}");
        assert_eq!(self.headers[CONTENT_TYPE], "application/problem+json");
        assert_eq!(problem["status"], status);
        assert!(problem["type"].is_string() && problem["title"].is_string(), "{problem}");
        for word in words {
            assert!(text(&problem["detail"]).contains(word), "{word:?} is not in {problem}");
        }
    }
}

impl Server {
    /// Sends a batch in which something must be new.
    pub async fn send_all(&self, messages: impl IntoIterator<Item = Value>) {
        let messages = Vec::from_iter(messages);
        let answer = self.post("/v1/batches", json!({"messages": messages})).await;
        assert_eq!(answer.status, 201, "{}", answer.json);
    }

    pub async fn pull(&self, queue: &str, options: Value) -> Vec<Value> {
        let pulled = self.post(&format!("/v1/queues/{queue}/pull"), options).await.ok();
        list(&pulled["deliveries"]).to_vec()
    }

    /// Waits for at least one delivery.
    pub async fn take(&self, queue: &str) -> Vec<Value> {
        let pulled = self.pull(queue, json!({"wait": LONG_WAIT})).await;
        assert!(!pulled.is_empty(), "nothing came out of {queue}");
        pulled
    }

    pub async fn assert_nothing_is_ready(&self, queue: &str) {
        assert_eq!(self.pull(queue, json!({})).await, [] as [Value; 0]);
    }

    /// Returns the stale tokens.
    pub async fn settle(&self, queue: &str, answers: Value) -> Vec<Value> {
        let settled = self.post(&format!("/v1/queues/{queue}/settle"), answers).await.ok();
        list(&settled["stale"]).to_vec()
    }

    pub async fn ack(&self, queue: &str, pulled: &[Value]) {
        let stale = self.settle(queue, json!({"ack": texts(pulled, "/token")})).await;
        assert!(stale.is_empty(), "{stale:?}");
    }

    /// `verdict` is `retry` or `reject`.
    pub async fn fail(&self, queue: &str, verdict: &str, pulled: &Value, error: &str) {
        let failure = json!({"token": pulled["token"], "error": error});
        let stale = self.settle(queue, json!({verdict: [failure]})).await;
        assert!(stale.is_empty(), "{stale:?}");
    }

    /// The first delivery of a message, as it is now.
    pub async fn delivery(&self, id: &str) -> Value {
        self.get(&format!("/v1/messages/{id}")).await.ok()["deliveries"][0].take()
    }

    /// A message, once none of its deliveries is pending.
    pub async fn ended(&self, id: &str) -> Value {
        self.get(&format!("/v1/messages/{id}?wait={LONG_WAIT}")).await.ok()
    }

    /// Follows `next` to the end. `path` has a query already.
    pub async fn all_pages(&self, path: &str) -> Vec<Value> {
        let mut page = self.get(path).await.ok();
        let mut items = list(&page["items"]).to_vec();
        while let Some(next) = page["next"].as_str() {
            page = self.get(&format!("{path}&cursor={next}")).await.ok();
            items.extend_from_slice(list(&page["items"]));
            assert!(items.len() < 1_000_000, "the pages of {path} never end");
        }
        items
    }

    /// The message id of each delivery that matches, newest first.
    pub async fn logged(&self, query: &str) -> Vec<String> {
        texts(&self.all_pages(&format!("/v1/deliveries?{query}")).await, "/message_id")
    }

    /// The ids of an inbox's items, newest first.
    pub async fn inbox(&self, recipient: &str, query: &str) -> Vec<String> {
        texts(&self.all_pages(&format!("/v1/inboxes/{recipient}/items?{query}")).await, "/id")
    }

    pub async fn counts(&self, recipient: &str) -> Value {
        self.get(&format!("/v1/inboxes/{recipient}/counts")).await.ok()
    }

    /// Each call in the OpenAPI file. A parameter's name stands in for its value.
    pub async fn documented_calls(&self) -> Vec<(Method, String)> {
        let api = answer(self.request_without_key(Method::GET, "/openapi.json")).await.ok();
        let mut calls = Vec::new();
        for (path, methods) in api["paths"].as_object().unwrap() {
            for method in methods.as_object().unwrap().keys() {
                calls.push((method.to_uppercase().parse().unwrap(), path.replace(['{', '}'], "")));
            }
        }
        calls
    }

    /// Replays or cancels, and returns how many. A slow machine may get a job to follow.
    pub async fn sweep(&self, action: &str, filter: Value) -> Value {
        let answer = self.post(&format!("/v1/deliveries/{action}"), filter).await;
        if answer.status != 202 {
            return answer.ok()[if action == "replay" { "replayed" } else { "cancelled" }].take();
        }
        let path = format!("/v1/jobs/{}?wait={LONG_WAIT}", text(&answer.json["job"]));
        let mut job = self.get(&path).await.ok();
        assert_eq!(job["status"], "done");
        job["count"].take()
    }
}

#[track_caller]
pub fn list(json: &Value) -> &[Value] {
    json.as_array().expect("a list")
}

#[track_caller]
pub fn text(json: &Value) -> &str {
    json.as_str().expect("a string")
}

/// The string at a JSON pointer, from each value.
pub fn texts(values: &[Value], pointer: &str) -> Vec<String> {
    values.iter().map(|value| text(value.pointer(pointer).expect(pointer)).to_owned()).collect()
}

pub fn pulled_ids(pulled: &[Value]) -> Vec<String> {
    texts(pulled, "/message/id")
}

/// Milliseconds since 1970, from RFC 3339.
pub fn millis(time: &Value) -> i64 {
    text(time).parse::<tidings_client::Time>().unwrap().0
}

pub fn counts(total: usize, unread: usize, unseen: usize) -> Value {
    json!({"total": total, "unread": unread, "unseen": unseen})
}
