//! Waits for what the send log says about deliveries to a mock.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::calls::{list, text, texts};
use crate::server::Server;

/// The first delivery of a message that has ended.
pub async fn ended(server: &Server, id: &str) -> Value {
    server.ended(id).await["deliveries"][0].take()
}

pub fn outcomes(delivery: &Value) -> Vec<String> {
    texts(list(&delivery["history"]), "/outcome")
}

/// Why a destination is down, once it is. No call waits for that.
pub async fn outage(server: &Server, destination: &str) -> String {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        let all = server.get("/v1/destinations").await.ok();
        let is_down = |one: &&Value| one["name"] == destination && one["health"] == "down";
        if let Some(down) = list(&all["items"]).iter().find(is_down) {
            return text(&down["error"]).to_owned();
        }
        assert!(Instant::now() < deadline, "{destination} is not down: {all}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Whether `tidings check` passes with this server's configuration, and what it prints.
pub async fn check(server: &Server) -> (bool, String) {
    let output = tokio::process::Command::from(server.cli()).arg("check").output().await.unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}
