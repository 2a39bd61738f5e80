//! One method for each call of the API.

use reqwest::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tidings_wire::*;

use crate::Result;
use crate::transport::{Client, answer};

/// How far a replay or a cancel has come.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub enum Swept {
    /// It is done, for this many deliveries.
    #[serde(rename = "replayed", alias = "cancelled")]
    Count(u64),
    /// They are many. Follow this id with [`Client::job`].
    #[serde(rename = "job")]
    Job(String),
}

impl Client {
    /// Returns once the message is on disk.
    pub async fn send(&self, message: &Message) -> Result<Accepted> {
        self.send_as(message).await
    }

    /// [`Client::send`] for a type of your own that has a message's JSON form, and may borrow.
    pub async fn send_as(&self, message: &impl Serialize) -> Result<Accepted> {
        answer(self.post(&["messages"])?.json(message)).await
    }

    /// Stores all of the messages or none. Answers in their order.
    pub async fn send_batch(&self, messages: &[Message]) -> Result<Vec<Accepted>> {
        self.send_batch_as(messages).await
    }

    /// [`Client::send_batch`] for a type of your own, as in [`Client::send_as`].
    pub async fn send_batch_as(&self, messages: &[impl Serialize]) -> Result<Vec<Accepted>> {
        #[derive(Serialize)]
        struct Borrowed<'a, M> {
            messages: &'a [M],
        }

        let request = self.post(&["batches"])?.json(&Borrowed { messages });
        Ok(answer::<BatchResults>(request).await?.results)
    }

    /// Fills in a template, and sends nothing.
    pub async fn preview(&self, template: &str, preview: &Preview) -> Result<Rendered> {
        answer(self.post(&["templates", template, "preview"])?.json(preview)).await
    }

    /// With `wait`, answers once every delivery has ended.
    pub async fn message(&self, id: &str, wait: Option<Span>) -> Result<MessageStatus> {
        answer(self.request(Method::GET, &["messages", id], wait)?.query(&Wait { wait })).await
    }

    /// Cancels what is pending or dead, and takes the message back from inboxes.
    pub async fn recall(&self, id: &str) -> Result<MessageStatus> {
        answer(self.delete(&["messages", id])?).await
    }

    /// Changes what the message says, in every inbox that has it.
    pub async fn correct(&self, id: &str, correction: &Correction) -> Result<MessageStatus> {
        answer(self.request(Method::PATCH, &["messages", id], None)?.json(correction)).await
    }

    /// By mailbox.
    pub async fn suppressions(&self, query: &SuppressionQuery) -> Result<Page<Suppression>> {
        answer(self.get(&["suppressions"])?.query(query)).await
    }

    /// Lets mail go to the mailbox again.
    pub async fn clear_suppression(&self, mailbox: &str) -> Result<Suppression> {
        answer(self.delete(&["suppressions", mailbox])?).await
    }

    /// Newest first.
    pub async fn deliveries(&self, query: &LogQuery) -> Result<Page<Delivery>> {
        answer(self.get(&["deliveries"])?.query(query)).await
    }

    pub async fn replay(&self, selection: &Selection) -> Result<Swept> {
        answer(self.post(&["deliveries", "replay"])?.json(selection)).await
    }

    pub async fn cancel(&self, selection: &Selection) -> Result<Swept> {
        answer(self.post(&["deliveries", "cancel"])?.json(selection)).await
    }

    /// With `wait`, answers once the job is done.
    pub async fn job(&self, id: &str, wait: Option<Span>) -> Result<Job> {
        answer(self.request(Method::GET, &["jobs", id], wait)?.query(&Wait { wait })).await
    }

    pub async fn destinations(&self) -> Result<Vec<Destination>> {
        Ok(answer::<List<Destination>>(self.get(&["destinations"])?).await?.items)
    }

    pub async fn services(&self) -> Result<Vec<Service>> {
        Ok(answer::<List<Service>>(self.get(&["services"])?).await?.items)
    }

    pub async fn pause(&self, destination: &str) -> Result<Destination> {
        answer(self.post(&["destinations", destination, "pause"])?).await
    }

    pub async fn resume(&self, destination: &str) -> Result<Destination> {
        answer(self.post(&["destinations", destination, "resume"])?).await
    }

    /// Returns every destination.
    pub async fn resume_all(&self) -> Result<Vec<Destination>> {
        Ok(answer::<List<Destination>>(self.post(&["destinations", "resume"])?).await?.items)
    }

    /// Those that are firing, oldest first.
    pub async fn alerts(&self) -> Result<Vec<Alert>> {
        Ok(answer::<List<Alert>>(self.get(&["alerts"])?).await?.items)
    }

    /// Why deliveries are dead, the most frequent cause first.
    pub async fn causes(&self) -> Result<Vec<Cause>> {
        Ok(answer::<List<Cause>>(self.get(&["causes"])?).await?.items)
    }

    pub async fn keys(&self) -> Result<Vec<KeyInfo>> {
        Ok(answer::<List<KeyInfo>>(self.get(&["keys"])?).await?.items)
    }

    /// The answer is the only place where the key is ever shown.
    pub async fn add_key(&self, name: &str, scopes: &[Scope]) -> Result<NewKey> {
        let request =
            KeyRequest { name: name.to_owned(), scopes: scopes.iter().copied().collect() };
        answer(self.post(&["keys"])?.json(&request)).await
    }

    /// Once this returns, no node takes the key.
    pub async fn revoke_key(&self, name: &str) -> Result<KeyInfo> {
        answer(self.delete(&["keys", name])?).await
    }

    /// Leases ready deliveries, oldest timestamp first.
    pub async fn pull(&self, queue: &str, pull: &Pull) -> Result<Vec<Leased>> {
        self.pull_as(queue, pull).await
    }

    /// [`Client::pull`] into a type of your own, with only those fields of [`Leased`] that you need.
    pub async fn pull_as<D: DeserializeOwned>(&self, queue: &str, pull: &Pull) -> Result<Vec<D>> {
        #[derive(Deserialize)]
        struct Chosen<D> {
            deliveries: Vec<D>,
        }

        let request = self.request(Method::POST, &["queues", queue, "pull"], pull.wait)?.json(pull);
        Ok(answer::<Chosen<D>>(request).await?.deliveries)
    }

    /// Returns the tokens whose lease was over.
    pub async fn settle(&self, queue: &str, settle: &Settle) -> Result<Vec<Token>> {
        Ok(answer::<Settled>(self.post(&["queues", queue, "settle"])?.json(settle)).await?.stale)
    }

    /// Newest first.
    pub async fn items(&self, recipient: &str, query: &ItemQuery) -> Result<InboxPage> {
        answer(self.get(&["inboxes", recipient, "items"])?.query(query)).await
    }

    pub async fn item(&self, recipient: &str, id: &str) -> Result<Item> {
        answer(self.get(&["inboxes", recipient, "items", id])?).await
    }

    pub async fn counts(&self, recipient: &str) -> Result<Counts> {
        answer(self.get(&["inboxes", recipient, "counts"])?).await
    }

    /// The oldest unseen items, now marked seen.
    pub async fn poll(&self, recipient: &str) -> Result<Polled> {
        answer(self.post(&["inboxes", recipient, "poll"])?).await
    }

    pub async fn topics(&self, recipient: &str) -> Result<Vec<String>> {
        Ok(answer::<List<String>>(self.get(&["inboxes", recipient, "topics"])?).await?.items)
    }

    /// Returns the recipient's topics.
    pub async fn set_subscribed(
        &self,
        recipient: &str,
        topic: &str,
        is_subscribed: bool,
    ) -> Result<Vec<String>> {
        let method = if is_subscribed { Method::PUT } else { Method::DELETE };
        let request = self.request(method, &["inboxes", recipient, "topics", topic], None)?;
        Ok(answer::<List<String>>(request).await?.items)
    }

    pub async fn profile(&self, recipient: &str) -> Result<Profile> {
        answer(self.get(&["inboxes", recipient, "profile"])?).await
    }

    pub async fn patch_profile(&self, recipient: &str, patch: &ProfilePatch) -> Result<Profile> {
        answer(self.request(Method::PATCH, &["inboxes", recipient, "profile"], None)?.json(patch))
            .await
    }

    pub async fn preferences(&self, recipient: &str) -> Result<Preferences> {
        answer(self.get(&["inboxes", recipient, "preferences"])?).await
    }

    /// Replaces them all.
    pub async fn set_preferences(
        &self,
        recipient: &str,
        preferences: &Preferences,
    ) -> Result<Preferences> {
        let request = self.request(Method::PUT, &["inboxes", recipient, "preferences"], None)?;
        answer(request.json(preferences)).await
    }

    /// The destinations that a panel of preferences should offer.
    pub async fn choices(&self, recipient: &str) -> Result<Choices> {
        answer(self.get(&["inboxes", recipient, "preferences", "choices"])?).await
    }

    /// A token that opens this one inbox, for its owner's browser or app.
    pub async fn token(&self, recipient: &str, expires_in: Option<Span>) -> Result<InboxToken> {
        let request = TokenRequest { expires_in: expires_in.map(Lifetime::Span) };
        answer(self.post(&["inboxes", recipient, "token"])?.json(&request)).await
    }

    /// Erases the recipient. The job is done, unless that takes more than five minutes.
    pub async fn erase(&self, recipient: &str) -> Result<Job> {
        answer(self.request(Method::DELETE, &["inboxes", recipient], Some(Span::minutes(5)))?).await
    }

    pub async fn mark(&self, recipient: &str, mark: &Mark) -> Result<Counts> {
        Ok(answer::<WithCounts>(self.post(&["inboxes", recipient, "mark"])?.json(mark))
            .await?
            .counts)
    }

    pub async fn delete_item(&self, recipient: &str, id: &str) -> Result<Counts> {
        Ok(answer::<WithCounts>(self.delete(&["inboxes", recipient, "items", id])?).await?.counts)
    }
}
