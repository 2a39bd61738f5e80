//! `tidings bench`, at sizes that measure nothing.

use serde_json::json;

use crate::cli::{answer, error};
use crate::server::Server;

const QUICK_RETRY: &str = "[queues.q]\nretry = [\"1ms\"]";

#[tokio::test]
async fn messages_are_spread_over_the_queues_and_each_queue_is_worked() {
    let server = Server::start();
    let figures = answer(&server, "bench --messages 50 --queue q --queues 5 --workers 1 --batch 7");
    assert_eq!(figures["messages"], 50);
    let mut queues = server.client.destinations().await.unwrap();
    queues.retain(|queue| queue.name.starts_with("queue:q-"));
    assert_eq!(queues.iter().map(|queue| queue.delivered).collect::<Vec<_>>(), [10; 5]);
}

#[tokio::test]
async fn with_failures_each_message_is_acked_or_dead() {
    let server = Server::with_config(QUICK_RETRY);
    let mut dead = 0;
    for lanes in ["", "--order-keys 5", "--order-keys 5 --shuffle"] {
        let line = format!("bench --messages 100 --batch 10 --queue q --fail 0.5 {lanes}");
        dead += answer(&server, &line)["dead"].as_u64().unwrap();
    }
    let queues = server.client.destinations().await.unwrap();
    let queue = queues.iter().find(|queue| queue.name == "queue:q").unwrap();
    assert!(dead > 0);
    assert_eq!((queue.pending, queue.delivered, queue.dead), (0, 300 - dead, dead));
}

#[tokio::test]
async fn shuffled_messages_have_timestamps_of_their_own() {
    let server = Server::start();
    answer(&server, "bench --messages 50 --queue q --workers 0 --shuffle --body-bytes 20");
    let pulled = server.client.pull("q", &Default::default()).await.unwrap();
    assert!(pulled.iter().all(|leased| leased.message.text.as_ref().unwrap().len() == 20));
    assert!(!pulled.is_sorted_by_key(|leased| &leased.message.text));
}

#[test]
fn an_open_loop_keeps_to_its_schedule_and_reports_latency() {
    let figures = answer(&Server::start(), "bench --rate 20 --seconds 1 --batch 1 --order-keys 2");
    let figure = |name: &str| figures[name].as_f64().unwrap();
    assert_eq!(figures["messages"], 20);
    assert!(figure("seconds") >= 0.95, "the last send is not due before then");
    assert!(["p50_ms", "p99_ms", "max_ms"].map(figure).is_sorted() && figure("p50_ms") > 0.0);
}

#[tokio::test]
async fn a_foreign_message_or_flags_that_make_no_sense_fail_the_run() {
    let server = Server::start();
    server.send(json!({"to": "queue:q", "title": "Hello"})).await;
    for (flags, problem) in [
        ("--messages 5 --queue q", "not of this run"),
        ("--fail 10", "from 0 to 1"),
        ("--rate 5", "--seconds"),
        ("--rate 4000000000 --seconds 2", "too many messages"),
    ] {
        let said = error(&server, &format!("bench {flags}"));
        assert!(said.contains(problem), "{said}");
    }
}
