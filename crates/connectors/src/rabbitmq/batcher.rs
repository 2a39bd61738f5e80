//! The task that holds a destination's connection, and publishes one batch at a time on it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::join_all;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel, Confirmation, Connection};
use tidings_engine::connector::Report;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use super::broker::Broker;
use super::confirms::{Confirm, Fate, Label, fates};
use super::topology::Topology;

const BATCH_MAX: usize = 1_000;
/// A larger message goes alone, so that one over the broker's limit fails no other.
const BATCH_BYTES_MAX: usize = 1 << 20;
/// How often a batch that is not confirmed yet looks for the reason.
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct Target {
    pub broker: Broker,
    pub topology: Topology,
    /// All but the id.
    pub properties: BasicProperties,
    pub timeout: Duration,
}

pub struct Publish {
    pub id: ShortString,
    pub routing_key: ShortString,
    pub body: Vec<u8>,
    pub reply: oneshot::Sender<Report>,
}

impl Publish {
    fn label(&self) -> Label<'_> {
        (self.id.as_str(), self.routing_key.as_str())
    }

    fn answer(self, report: Report) {
        // Nobody listens once the attempt has timed out.
        let _ = self.reply.send(report);
    }
}

/// The task connects at the first publish, and ends when the sender is dropped.
pub fn start(target: Arc<Target>) -> mpsc::Sender<Publish> {
    let (sender, waiting) = mpsc::channel(BATCH_MAX);
    tokio::spawn(Batcher { target, waiting, next: None, connection: None, channel: None }.run());
    sender
}

struct Batcher {
    target: Arc<Target>,
    waiting: mpsc::Receiver<Publish>,
    /// Taken from `waiting`, and still ahead of all that is there.
    next: Option<Publish>,
    connection: Option<Connection>,
    channel: Option<Channel>,
}

impl Batcher {
    async fn run(mut self) {
        loop {
            if self.next.is_none() {
                let Some(publish) = self.waiting.recv().await else { return };
                self.next = Some(publish);
            }
            match self.open().await {
                Ok(channel) => self.publish_batch(&channel).await,
                Err(problem) => self.turn_away(&problem),
            }
        }
    }

    /// A blocked connection is kept: a new one would learn of the alarm only by publishing.
    async fn open(&mut self) -> Result<Channel, String> {
        if self.is_blocked() {
            return Err(self.alarm());
        }
        let connection = self.connection.take().filter(|one| one.status().connected());
        let channel = self.channel.take().filter(|one| one.status().connected());
        let Target { broker, topology, .. } = &*self.target;
        let opening = async {
            let connection = match (connection, channel) {
                (Some(connection), Some(channel)) => return Ok((connection, channel)),
                (Some(connection), None) => connection,
                (None, _) => broker.connect().await?,
            };
            topology.declare(&connection).await?;
            let channel = connection.create_channel().await?;
            channel.confirm_select(ConfirmSelectOptions::default()).await?;
            Ok((connection, channel))
        };
        let (connection, channel) = broker.ask(opening).await?;
        self.connection = Some(connection);
        Ok(self.channel.insert(channel).clone())
    }

    fn is_blocked(&self) -> bool {
        let status = self.connection.as_ref().map(Connection::status);
        status.is_some_and(|status| status.connected() && status.blocked())
    }

    fn alarm(&self) -> String {
        format!("{} blocks publishers: it has a memory or disk alarm", self.target.broker)
    }

    /// Skips the attempts that have timed out.
    fn take_waiting(&mut self) -> Option<Publish> {
        let behind = std::iter::from_fn(|| self.waiting.try_recv().ok());
        self.next.take().into_iter().chain(behind).find(|publish| !publish.reply.is_closed())
    }

    fn turn_away(&mut self, problem: &str) {
        while let Some(publish) = self.take_waiting() {
            publish.answer(Report::Down(problem.to_owned()));
        }
    }

    fn gather(&mut self) -> Vec<Publish> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while let Some(publish) = self.take_waiting() {
            bytes += publish.body.len();
            if batch.len() == BATCH_MAX || (bytes > BATCH_BYTES_MAX && !batch.is_empty()) {
                self.next = Some(publish);
                break;
            }
            batch.push(publish);
        }
        batch
    }

    async fn publish_batch(&mut self, channel: &Channel) {
        let (batch, target) = (self.gather(), self.target.clone());
        let publishing = join_all(batch.iter().map(|one| target.publish(channel, one)));
        let Some(answers) = self.watch(publishing).await else {
            (self.channel, self.connection) = (None, None);
            let problem = format!("{}: no confirm came", target.broker);
            return batch.into_iter().for_each(|one| one.answer(Report::Failed(problem.clone())));
        };
        let confirms: Vec<_> = std::iter::zip(&batch, &answers)
            .map(|(publish, answer)| (publish.label(), answer.as_ref().ok().and_then(confirm)))
            .collect();
        let fates = fates(&confirms);
        // Those behind a refused publish say only that the channel is closed.
        let errors = answers.iter().filter_map(|answer| answer.as_ref().err());
        let cause = errors.min_by_key(|error| !error.is_amqp_error());
        for (publish, fate) in std::iter::zip(batch, fates) {
            if fate == Fate::Unknown || (fate == Fate::Returned && target.declares(&publish)) {
                // The next channel holds no stray return, and declares again what was deleted.
                self.channel = None;
            }
            let report = target.report(&publish, fate, cause);
            publish.answer(report);
        }
    }

    /// Waits for a batch's confirms, however long an alarm lasts. While the batch is stuck, those
    /// behind it are turned away before they spend an attempt.
    async fn watch<T>(&mut self, publishing: impl Future<Output = T>) -> Option<T> {
        let (mut publishing, mut since) = (pin!(publishing), Instant::now());
        while since.elapsed() < self.target.timeout {
            if let Ok(answers) = timeout(LOOK_EVERY, &mut publishing).await {
                return Some(answers);
            }
            if self.is_blocked() {
                since = Instant::now();
                self.turn_away(&self.alarm());
            } else if since.elapsed() > self.target.timeout / 2 {
                self.turn_away(&format!("{} does not confirm what it gets", self.target.broker));
            }
        }
        None
    }
}

impl Target {
    async fn publish(&self, channel: &Channel, publish: &Publish) -> lapin::Result<Confirmation> {
        let mandatory = BasicPublishOptions { mandatory: true, immediate: false };
        let (exchange, key) = (self.topology.exchange.clone(), publish.routing_key.clone());
        let properties = self.properties.clone().with_message_id(publish.id.clone());
        let written = channel.basic_publish(exchange, key, mandatory, &publish.body, properties);
        written.try_flatten().await
    }

    fn declares(&self, publish: &Publish) -> bool {
        self.topology.declared_queue.is_some() && publish.routing_key == self.topology.routing_key
    }

    fn report(&self, publish: &Publish, fate: Fate, cause: Option<&lapin::Error>) -> Report {
        let (exchange, key) = (self.topology.exchange_in_words(), publish.routing_key.as_str());
        Report::Failed(match fate {
            Fate::Taken => return Report::Delivered(format!("confirmed by {exchange}")),
            Fate::Returned => {
                format!("unroutable: no queue is bound to {exchange} for the routing key {key:?}")
            }
            Fate::Nacked => format!(
                "nacked: a queue behind {exchange} and the routing key {key:?} is full or failing"
            ),
            Fate::Unknown => {
                let cause = cause.map(|error| format!(": {}", self.broker.explain(error)));
                format!("not confirmed by {exchange}{}", cause.unwrap_or_default())
            }
        })
    }
}

fn confirm(confirmation: &Confirmation) -> Option<Confirm<'_>> {
    let (Confirmation::Ack(returned) | Confirmation::Nack(returned)) = confirmation else {
        return None;
    };
    let carries = returned.as_ref().map(|message| {
        let id = message.properties.message_id().as_ref().map_or("", ShortString::as_str);
        (id, message.routing_key.as_str())
    });
    Some(Confirm { is_ack: confirmation.is_ack(), carries })
}
