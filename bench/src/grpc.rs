//! A queue message's whole life in Tidings over gRPC: send, pull, ack.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::watch;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};
use uuid::Uuid;

use self::proto::common::message_content::Content;
use self::proto::common::{Message, MessageContent, TextContent};
use self::proto::tidings::v1::tidings_client::TidingsClient;
use self::proto::tidings::v1::{Envelope, PullRequest, SendRequest, SettleRequest};
use crate::load::{Arrivals, Load};

mod proto {
    include!(concat!(env!("OUT_DIR"), "/proto.rs"));
}

const BATCH: usize = 500;
const WORKERS: usize = 3;
const PULL_BATCH: u32 = 1_000;
/// The server's limit for a request, which is also more than any pull holds.
const CALL_BYTES_MAX: usize = 16 << 20;

type Client = TidingsClient<InterceptedService<Channel, Bearer>>;

#[derive(Clone)]
struct Bearer(AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}

/// Returns the time from the first send until the server has answered every ack.
pub async fn run(url: &str, key: &str, load: Load) -> Result<Duration> {
    // Two connections, so that acks never wait behind sends.
    let (sender, worker) = (connect(url, key).await?, connect(url, key).await?);
    let queue = format!("bench-{:08x}", fastrand::u32(..));
    let (bodies, arrivals) = (load.bodies(), RefCell::new(Arrivals::new(load)));
    let finished = watch::Sender::new(false);

    let start = Instant::now();
    let workers = (0..WORKERS).map(|_| work(worker.clone(), &queue, &arrivals, &finished));
    tokio::try_join!(send(&sender, &queue, bodies, load), try_join_all(workers))?;
    Ok(start.elapsed())
}

async fn connect(url: &str, key: &str) -> Result<Client> {
    let bearer = Bearer(format!("Bearer {key}").parse().context("not an API key")?);
    let endpoint = Endpoint::from_shared(url.to_owned())?;
    let channel = endpoint.connect().await.with_context(|| format!("cannot reach {url}"))?;
    Ok(TidingsClient::with_interceptor(channel, bearer).max_decoding_message_size(CALL_BYTES_MAX))
}

async fn send(
    client: &Client,
    queue: &str,
    bodies: impl Iterator<Item = Vec<u8>>,
    load: Load,
) -> Result<()> {
    let batch = BATCH.min(load.in_flight).min(CALL_BYTES_MAX / 2 / load.body_bytes);
    let batches = stream::iter(bodies).chunks(batch).map(Ok);
    let sending = batches.try_for_each_concurrent(load.in_flight / batch, async |bodies| {
        let messages = bodies.into_iter().map(|body| envelope(queue, body));
        let request = SendRequest { messages: messages.collect::<Result<_>>()? };
        let results = client.clone().send(request).await?.into_inner().results;
        let has_duplicate = results.iter().any(|result| result.duplicate);
        ensure!(!has_duplicate, "the server took a new id for a duplicate");
        Ok(())
    });
    sending.await
}

fn envelope(queue: &str, body: Vec<u8>) -> Result<Envelope> {
    let text = Content::Text(TextContent { text: String::from_utf8(body)? });
    let message = Message {
        message_id: Uuid::new_v4().into(),
        content: Some(MessageContent { content: Some(text) }),
        destination: queue.to_owned(),
        ..Default::default()
    };
    Ok(Envelope { message: Some(message), ..Default::default() })
}

async fn work(
    mut client: Client,
    queue: &str,
    arrivals: &RefCell<Arrivals>,
    finished: &watch::Sender<bool>,
) -> Result<()> {
    let pull = PullRequest {
        queue: queue.to_owned(),
        max: PULL_BATCH,
        wait: "30s".into(),
        ..Default::default()
    };
    let mut is_finished = finished.subscribe();
    loop {
        let deliveries = tokio::select! {
            biased;
            _ = is_finished.wait_for(|is_finished| *is_finished) => return Ok(()),
            pulled = client.pull(pull.clone()) => pulled?.into_inner().deliveries,
        };
        let mut ack = Vec::with_capacity(deliveries.len());
        for delivery in deliveries {
            let content = delivery.envelope.and_then(|envelope| envelope.message?.content?.content);
            let Some(Content::Text(content)) = content else { bail!("a message has no text") };
            arrivals.borrow_mut().record(content.text.as_bytes())?;
            ack.push(delivery.token);
        }
        let settle = SettleRequest { queue: queue.to_owned(), ack, ..Default::default() };
        let stale = client.settle(settle).await?.into_inner().stale;
        ensure!(stale.is_empty(), "{} acks came too late", stale.len());
        if arrivals.borrow().complete() {
            finished.send_replace(true);
        }
    }
}
