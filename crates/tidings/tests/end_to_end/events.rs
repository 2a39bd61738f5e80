//! Reads server-sent events.

use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;

use crate::server::Server;

pub struct Events {
    response: Response,
    unread: Vec<u8>,
}

impl Server {
    pub async fn stream(&self, recipient: &str) -> Events {
        Events::open(self.request(Method::GET, &format!("/v1/inboxes/{recipient}/stream"))).await
    }
}

impl Events {
    pub async fn open(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()[CONTENT_TYPE], "text/event-stream");
        Self { response, unread: Vec::new() }
    }

    /// An event's name and data. `None` when the server has ended the stream.
    pub async fn next(&mut self) -> Option<(String, Value)> {
        let (mut name, mut data) = (String::new(), String::new());
        loop {
            let line = self.line().await?;
            match line.split_once(": ") {
                Some(("event", value)) => name = value.to_owned(),
                Some(("data", value)) => data += &format!("{value}\n"),
                _ if line.is_empty() && !data.is_empty() => {
                    return Some((name, serde_json::from_str(&data).unwrap()));
                }
                _ => assert!(line.is_empty() || line.starts_with(':'), "a stray line: {line}"),
            }
        }
    }

    /// The data of the next event, which must have this name.
    pub async fn expect(&mut self, expected: &str) -> Value {
        let (name, data) = self.next().await.expect("the stream ended");
        assert_eq!(name, expected, "{data}");
        data
    }

    async fn line(&mut self) -> Option<String> {
        // For a browser, a carriage return ends a line too.
        let is_end = |byte: &u8| matches!(byte, b'\r' | b'\n');
        let mut line = Vec::new();
        loop {
            if let Some(end) = self.unread.iter().position(is_end) {
                line.extend_from_slice(&self.unread[..end]);
                self.unread.drain(..=end);
                return Some(String::from_utf8(line).unwrap());
            }
            line.append(&mut self.unread);
            self.unread = self.response.chunk().await.unwrap()?.into();
        }
    }
}
