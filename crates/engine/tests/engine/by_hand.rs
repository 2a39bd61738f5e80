//! A connector that the test answers by hand.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tidings_core::delivery::Delivery;
use tidings_core::invalid::Invalid;
use tidings_core::message::Message;
use tidings_core::pace::Pace;
use tidings_core::policy::Policy;
use tidings_core::target::Target;
use tidings_core::time::Span;
use tidings_engine::Options;
use tidings_engine::connector::{Connector, Outlet, Parcel, Report};
use tokio::sync::{mpsc, oneshot};

use crate::fixture::{Fixture, parse};

struct ByHand(mpsc::UnboundedSender<Call>);

pub struct Call {
    pub parcel: Parcel,
    pub report: oneshot::Sender<Report>,
}

pub struct FarSide(mpsc::UnboundedReceiver<Call>);

#[async_trait]
impl Connector for ByHand {
    fn admit(&self, to: &Target, message: &Message) -> Result<Vec<String>, Invalid> {
        if to.place() == Some("bad") {
            Err(Invalid::new("to", "bad place"))
        } else {
            Ok(message.cc.clone())
        }
    }

    async fn send(&self, parcel: &Parcel) -> Report {
        let (report, reported) = oneshot::channel();
        self.0.send(Call { parcel: parcel.clone(), report }).unwrap();
        reported.await.expect("a connector's bug")
    }

    async fn check(&self) -> Result<String, String> {
        Ok(String::new())
    }
}

impl FarSide {
    pub async fn next(&mut self) -> Call {
        tokio::time::timeout(Duration::from_secs(30), self.0.recv()).await.unwrap().unwrap()
    }

    /// Answers the next call, which must be for this message and attempt.
    pub async fn answer(&mut self, id: &str, attempt: u32, report: Report) {
        let call = self.next().await;
        assert_eq!((&*call.parcel.stored.head.id, call.parcel.attempt), (id, attempt));
        call.report.send(report).unwrap();
    }

    /// Answers the next call, whatever it is for.
    pub async fn take(&mut self, report: Report) -> Parcel {
        let call = self.next().await;
        call.report.send(report).unwrap();
        call.parcel
    }

    pub fn is_silent(&self) -> bool {
        self.0.is_empty()
    }
}

pub fn ok() -> Report {
    Report::Delivered("250 ok".into())
}

pub fn outlet(concurrency: u16, timeout: Span) -> (Outlet, FarSide) {
    let (calls, received) = mpsc::unbounded_channel();
    let pace = Pace { concurrency: concurrency.try_into().unwrap(), rate: None, timeout };
    (Outlet { connector: Arc::new(ByHand(calls)), pace }, FarSide(received))
}

/// With the destination `mail`, which sends one at a time, and Ana's mailbox in her profile.
pub async fn with_mail(policy: Value, configure: impl FnOnce(&mut Options)) -> (Fixture, FarSide) {
    let (outlet, far) = outlet(1, Span::minutes(1));
    let tidings = Fixture::with_options(|options| {
        options.add_destination("mail", Policy { is_mail: true, ..parse(policy) }, outlet);
        options.public_url = Some("https://example.com/".into());
        configure(options);
    });
    tidings.set_profile("ana", serde_json::json!({"email": "ana@example.com"})).await;
    (tidings, far)
}

/// The message's first delivery, once all have ended.
pub async fn ended(tidings: &Fixture, id: &str) -> Delivery {
    tidings.engine.message(id, Some(Span::seconds(30))).await.unwrap().deliveries.remove(0)
}

/// For what no long poll waits for.
pub async fn until(mut is_so: impl AsyncFnMut() -> bool) {
    let looks = async {
        while !is_so().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), looks).await.expect("it never came about");
}

/// The message's first delivery, once its history has so many lines.
pub async fn logged(tidings: &Fixture, id: &str, lines: usize) -> Delivery {
    until(async || tidings.delivery(id).await.history.len() >= lines).await;
    tidings.delivery(id).await
}
