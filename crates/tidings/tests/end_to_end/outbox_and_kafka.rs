//! What the stories of the optional connectors share.

use std::time::Duration;

use serde_json::Value;

use crate::calls::list;
use crate::server::{Server, tidings};

/// Asks again until there is an answer.
pub async fn until<T>(what: &str, look: impl AsyncFn() -> Option<T>) -> T {
    for _ in 0..1_200 {
        if let Some(found) = look().await {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("waited in vain until {what}");
}

/// Waits for a dead delivery of the source `app`.
pub async fn dead(server: &Server) -> Value {
    let path = "/v1/deliveries?status=dead&destination=source:app";
    until("one is dead", async || list(&server.get(path).await.ok()["items"]).first().cloned())
        .await
}

/// Why a destination or a source is down, if it is.
pub async fn outage(server: &Server, name: &str) -> Option<String> {
    let all = server.get("/v1/destinations").await.ok();
    let one = list(&all["items"]).iter().find(|one| one["name"] == name)?;
    one["error"].as_str().map(str::to_owned)
}

/// What `tidings check` prints for a file that it must not pass.
pub fn refusal(config: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("tidings.toml"), config).unwrap();
    let check = tidings(folder.path()).arg("check").output().unwrap();
    assert!(!check.status.success(), "{config}");
    String::from_utf8([check.stdout, check.stderr].concat()).unwrap()
}
