use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use tidings_core::delivery::Status;
use tidings_core::job::Action;
use tidings_core::time::Span;
use tidings_engine::connector::{Fetched, Inlet, Intake, Source};
use tidings_store::StoreError;
use tokio::sync::mpsc;

use crate::fixture::Fixture;

/// Hands its intake to the test.
struct ByHand(mpsc::UnboundedSender<Intake>);

#[async_trait]
impl Source for ByHand {
    async fn run(&self, intake: &Intake) -> Result<(), String> {
        self.0.send(intake.clone()).unwrap();
        intake.stopping().await;
        Ok(())
    }

    async fn check(&self) -> Result<String, String> {
        Ok(String::new())
    }
}

fn inlet(
    decode: fn(&[u8]) -> Result<tidings_core::message::Message, String>,
) -> (Inlet, mpsc::UnboundedReceiver<Intake>) {
    let (intakes, received) = mpsc::unbounded_channel();
    (Inlet { source: Arc::new(ByHand(intakes)), decode: Arc::new(decode) }, received)
}

async fn start() -> (Fixture, Intake) {
    let (inlet, mut intakes) =
        inlet(|bytes| serde_json::from_slice(bytes).map_err(|error| error.to_string()));
    (
        Fixture::with_options(|options| options.add_source("app", inlet)),
        intakes.recv().await.unwrap(),
    )
}

fn row(origin: &str, bytes: impl AsRef<[u8]>) -> Fetched {
    Fetched { origin: Some(origin.into()), bytes: bytes.as_ref().to_vec() }
}

/// The reasons of what was kept, oldest first, once each has been judged.
async fn reasons(tidings: &Fixture) -> Vec<String> {
    let mut reasons = Vec::new();
    for entry in tidings.log(json!({"destination": "source:app"})).await.iter().rev() {
        let log = tidings.engine.message(&entry.message_id, Some(Span::seconds(30))).await.unwrap();
        assert_eq!(log.deliveries[0].status(), Status::Dead);
        reasons.push(log.deliveries[0].last_error().unwrap().to_owned());
    }
    reasons
}

#[tokio::test]
async fn bad_rows_are_kept_once_with_their_reasons_and_the_others_go_on() {
    let (tidings, intake) = start().await;
    let rows = [
        row("1", r#"{"to": "queue:q"}"#),
        row("2", b"\xff{"),
        row("3", r#"{"to": "nowhere"}"#),
        row("4", r#"{"to": "queue:q", "id": "app:1", "text": "other"}"#),
        row(&"\n".repeat(255), r#"{"to": "queue:q"}"#),
        row("6", r#"{"to": "queue:q", "id": "own"}"#),
    ];
    for _ in 0..2 {
        intake.store(&rows).await.unwrap();
    }
    let ids = tidings.work().await;
    assert_eq!((ids.len(), ids[0].as_str(), ids[2].as_str()), (3, "app:1", "own"));
    let reasons = reasons(&tidings).await;
    assert_eq!(reasons.len(), 3);
    for (reason, word) in reasons.iter().zip(["expected", "nowhere", "taken"]) {
        assert!(reason.contains(word), "{word:?} is not in {reason:?}");
    }
}

#[tokio::test]
async fn a_replay_reads_the_kept_bytes_again() {
    let (mut tidings, intake) = start().await;
    intake.store(&[row("1", b"queue:q")]).await.unwrap();
    assert_eq!(reasons(&tidings).await.len(), 1);
    drop(intake);
    let (mended, _intakes) =
        inlet(|bytes| Ok(tidings_core::message::Message::to(str::from_utf8(bytes).unwrap())));
    tidings.options.add_source("app", mended);
    let tidings = tidings.restart().await;
    assert_eq!(tidings.sweep(Action::Replay, json!({"destination": "source:app"})).await, 1);
    assert_eq!(&*tidings.pull_with(json!({"wait": "30s"})).await[0].message.head.id, "app:1");
}

#[tokio::test]
async fn a_source_waits_while_the_store_cannot_write() {
    let (tidings, intake) = start().await;
    tidings.store.fail_commits(1, StoreError::Damaged("for a moment".into()));
    intake.store(&[row("1", r#"{"to": "queue:q"}"#)]).await.unwrap();
    assert_eq!(
        (tidings.store.failures_left(), tidings.work().await),
        (0, vec!["app:1".to_owned()])
    );
}
