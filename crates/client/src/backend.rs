//! What a worker and a sender need of Tidings, wherever it runs.

use crate::{Accepted, Client, Leased, Message, Pull, Result, Settle, Token};

/// A server, through a [`Client`], or with the feature `embedded` an engine in this program.
pub trait Backend: Clone + Send + Sync + 'static {
    /// Stores all of the messages or none. Answers in their order.
    fn send_batch(
        &self,
        messages: &[Message],
    ) -> impl Future<Output = Result<Vec<Accepted>>> + Send;

    /// Leases ready deliveries, oldest timestamp first.
    fn pull(&self, queue: &str, pull: &Pull) -> impl Future<Output = Result<Vec<Leased>>> + Send;

    /// Returns the tokens whose lease was over.
    fn settle(
        &self,
        queue: &str,
        settle: &Settle,
    ) -> impl Future<Output = Result<Vec<Token>>> + Send;
}

impl Backend for Client {
    async fn send_batch(&self, messages: &[Message]) -> Result<Vec<Accepted>> {
        Client::send_batch(self, messages).await
    }

    async fn pull(&self, queue: &str, pull: &Pull) -> Result<Vec<Leased>> {
        Client::pull(self, queue, pull).await
    }

    async fn settle(&self, queue: &str, settle: &Settle) -> Result<Vec<Token>> {
        Client::settle(self, queue, settle).await
    }
}
