//! What an operator's tools read: metrics, alerts and causes of death.

use std::process::Command;
use std::time::Duration;

use reqwest::Method;
use serde_json::json;
use tidings_client::AlertName;

use crate::server::Server;

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/prometheus-rules.yml");
const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/monitoring.md");

impl Server {
    pub async fn metrics(&self) -> String {
        let response = self.request(Method::GET, "/metrics").send().await.unwrap();
        response.error_for_status().unwrap().text().await.unwrap()
    }

    /// Returns the page on which the series first has this value.
    pub async fn await_metric(&self, series: &str, wanted: f64) -> String {
        for _ in 0..1_000 {
            let page = self.metrics().await;
            if value(&page, series) == Some(wanted) {
                return page;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        panic!("{series} never became {wanted}");
    }
}

fn value(page: &str, series: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

/// Of six jobs one is delivered, one is to be retried, two are dead, one is held and one is new.
/// An alert is firing.
async fn busy_server() -> Server {
    let server = Server::with_config("[alerts]\nbacklog = 2\n[queues.jobs]\nretry = [\"1h\"]");
    let an_hour_ago = tidings_client::Time::from(std::time::SystemTime::now()).0 - 3_600_000;
    server.send_all(vec![json!({"to": "queue:jobs", "timestamp": an_hour_ago}); 6]).await;
    let pulled = server.pull("jobs", json!({"max": 5, "lease": "1h"})).await;
    server.ack("jobs", &pulled[..1]).await;
    server.fail("jobs", "retry", &pulled[1], "later").await;
    for one in &pulled[2..4] {
        server.fail("jobs", "reject", one, "no such user").await;
    }
    server.client.pause(r#"queue:a "b\"#).await.unwrap();
    server.await_metric(r#"tidings_alerts_firing{name="backlog"}"#, 1.0).await;
    server
}

#[tokio::test]
async fn the_metrics_count_what_happened_and_outlast_a_restart() {
    let mut server = busy_server().await;
    let _stream = server.stream("alice").await;
    let page = server.await_metric("tidings_streams", 1.0).await;
    assert!(value(&page, "tidings_commit_duration_seconds_count") > Some(0.0));
    assert!(value(&page, "tidings_connections") >= Some(2.0));
    let paused = r#"tidings_destination_paused{destination="queue:a \"b\\"}"#;
    assert_eq!(value(&page, paused), Some(1.0));

    server.kill_and_restart();
    for page in [page, server.metrics().await] {
        let at_jobs = |name, labels| {
            value(&page, &format!(r#"tidings_{name}{{destination="queue:jobs"{labels}}}"#))
        };
        for (name, count) in [
            ("accepted_total", 6),
            ("delivered_total", 1),
            ("attempts_total", 4),
            ("retries_total", 1),
            ("deaths_total", 2),
            ("pending", 3),
            ("dead", 2),
            ("destination_up", 1),
            ("destination_paused", 0),
        ] {
            assert_eq!(at_jobs(name, ""), Some(count.into()), "{name}");
        }
        assert!(at_jobs("oldest_pending_seconds", "") > Some(0.0));
        assert_eq!(at_jobs("delivery_latency_seconds_bucket", r#",le="600""#), Some(1.0));
        assert_eq!(at_jobs("end_to_end_latency_seconds_bucket", r#",le="600""#), Some(0.0));
        assert_eq!(at_jobs("end_to_end_latency_seconds_bucket", r#",le="86400""#), Some(1.0));
        let sum = at_jobs("end_to_end_latency_seconds_sum", "").unwrap();
        assert!((3_600.0..4_200.0).contains(&sum), "{sum}");
    }
}

#[tokio::test]
async fn alerts_and_causes_are_listed_and_one_call_resumes_all() {
    let server = busy_server().await;
    let alerts = server.client.alerts().await.unwrap();
    assert!(alerts.iter().any(|alert| alert.name == AlertName::Backlog), "{alerts:?}");
    let [cause] = server.client.causes().await.unwrap().try_into().unwrap();
    assert_eq!((cause.destination.as_str(), cause.count), ("queue:jobs", 2));
    assert_eq!(cause.example_error, "no such user");

    server.client.pause("queue:jobs").await.unwrap();
    let resumed = server.client.resume_all().await.unwrap();
    assert!(resumed.len() >= 2 && resumed.iter().all(|one| !one.paused), "{resumed:?}");
}

#[tokio::test]
async fn past_a_thousand_destinations_the_rest_share_one_label() {
    let server = Server::start();
    server.send_all((0..1_050).map(|number| json!({"to": format!("queue:{number}")}))).await;
    let page = server.metrics().await;
    let pending = page.lines().filter(|line| line.starts_with("tidings_pending{"));
    let pending = Vec::from_iter(pending.map(|line| line.rsplit_once(' ').unwrap().1));
    assert_eq!(pending.len(), 1_001);
    assert_eq!(pending.iter().map(|count| count.parse::<u32>().unwrap()).sum::<u32>(), 1_050);
    assert!(value(&page, r#"tidings_pending{destination="(other)"}"#) >= Some(50.0));
}

#[tokio::test]
async fn the_manual_names_every_metric_and_the_rules_use_no_other() {
    let page = busy_server().await.metrics().await;
    let [manual, rules] = [MANUAL, RULES].map(|file| std::fs::read_to_string(file).unwrap());
    for line in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        let name = line.split(' ').next().unwrap();
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
    let words = rules.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    for name in words.filter(|word| word.starts_with("tidings_")) {
        assert!(manual.contains(&format!("`{}`", name.trim_end_matches("_bucket"))), "{name}");
    }
}

#[tokio::test]
#[ignore = "needs promtool: run scripts/test-services"]
async fn promtool_accepts_the_metrics_and_the_rules() {
    let server = busy_server().await;
    let page = server.folder.path().join("metrics");
    std::fs::write(&page, server.metrics().await).unwrap();
    for arguments in [&["check", "metrics"][..], &["check", "rules", RULES]] {
        let page = std::fs::File::open(&page).unwrap();
        let output = Command::new("promtool").args(arguments).stdin(page).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}
