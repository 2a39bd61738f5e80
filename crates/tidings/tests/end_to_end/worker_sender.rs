//! The Rust client's batching sender.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::Signal;
use tidings_client::{
    Accepted, Backend, Client, Error, Leased, Message, Pull, Result, Sender, Settle, Token,
};
use tokio::sync::Notify;

use crate::server::Server;
use crate::worker::in_time;

/// Notes each batch's size, and loses the answer to the first.
#[derive(Clone)]
struct Lossy {
    client: Client,
    sizes: Arc<Mutex<Vec<usize>>>,
    failed: Arc<Notify>,
}

impl Lossy {
    fn new(server: &Server) -> Self {
        Self { client: server.client.clone(), sizes: Arc::default(), failed: Arc::default() }
    }
}

impl Backend for Lossy {
    async fn send_batch(&self, messages: &[Message]) -> Result<Vec<Accepted>> {
        let mut answer = self.client.send_batch(messages).await;
        let mut sizes = self.sizes.lock().unwrap();
        if sizes.is_empty() {
            let source = serde_json::from_str::<()>("Bad Gateway").unwrap_err();
            answer = Err(Error::Unreadable { status: 502, source });
        }
        sizes.push(messages.len());
        if answer.is_err() {
            self.failed.notify_one();
        }
        answer
    }

    async fn pull(&self, queue: &str, pull: &Pull) -> Result<Vec<Leased>> {
        self.client.pull(queue, pull).await
    }

    async fn settle(&self, queue: &str, settle: &Settle) -> Result<Vec<Token>> {
        self.client.settle(queue, settle).await
    }
}

#[tokio::test]
async fn a_lost_answer_and_a_restart_lose_and_double_nothing() {
    let mut server = Server::start();
    let lossy = Lossy::new(&server);
    let sender = Sender::new(lossy.clone());
    let sends = (0..500).map(|_| {
        let sender = sender.clone();
        tokio::spawn(async move { sender.send(Message::to("queue:q")).await.unwrap().id })
    });
    let sends = join_all(sends);
    in_time(lossy.failed.notified()).await;
    server.process.end(Signal::KILL);
    in_time(lossy.failed.notified()).await;
    server.start_on_same_port();

    let ids: HashSet<_> = sends.await.into_iter().map(|id| id.unwrap().to_string()).collect();
    let logged = server.logged("destination=queue:q").await;
    assert_eq!(logged.len(), 500);
    assert_eq!(HashSet::from_iter(logged), ids);
    assert!(lossy.sizes.lock().unwrap().iter().any(|&size| size > 10));
}

#[tokio::test]
async fn a_bad_message_fails_alone_and_the_rest_keep_their_order() {
    let server = Server::start();
    let sender = Sender::new(server.client.clone());
    let sends = (0..20).map(|number| {
        let to = if number == 7 { "nowhere:x" } else { "queue:q" };
        sender.send(Message { id: Some(number.to_string()), ..Message::to(to) })
    });
    let mut answers = join_all(sends).await;
    assert!(matches!(answers.remove(7), Err(Error::Refused(problem)) if problem.status == 422));
    let ids = Vec::from_iter(answers.into_iter().rev().map(|one| one.unwrap().id.to_string()));
    assert_eq!(server.logged("destination=queue:q").await, ids);
}

#[tokio::test]
async fn a_send_gives_up_at_its_deadline_and_names_the_id() {
    let mut server = Server::start();
    server.process.end(Signal::KILL);
    let sender = Sender::new(server.client.clone()).deadline(Duration::from_millis(100));
    let answer = in_time(sender.send(Message::to("queue:q"))).await;
    assert!(matches!(answer, Err(Error::Unconfirmed { id }) if id.len() == 36));
}
