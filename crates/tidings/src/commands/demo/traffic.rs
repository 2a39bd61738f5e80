//! A made-up shop: what it sends, and a worker that fails now and then.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tidings_client::{
    Address, Client, Failed, Handled, Leased, Message, Selection, Span, Status, Time, Worker,
};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::catcher::UNKNOWN_DOMAIN;

/// Whose bell the page shows.
pub const VISITOR: &str = "visitor";
const TICK: Duration = Duration::from_millis(250);
/// Whatever retention would keep for good ends after this long, so that the store levels off.
const LIFETIME: Span = Span::minutes(5);
/// Longer than an order's retries take.
const MENDED_AFTER: Span = Span::seconds(8);
const CUSTOMERS: u8 = 20;
const DESTINATIONS: [&str; 2] = ["queue:orders", "mail"];

/// What a button on the page sends.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sample {
    Notice,
    Later,
    Broadcast,
    Mail,
    Failure,
}

impl Sample {
    pub fn message(self) -> Message {
        let inbox = format!("inbox:{VISITOR}");
        match self {
            Self::Notice => message(&inbox, "Your order has shipped", "It arrives tomorrow."),
            Self::Later => Message {
                delay: Some(Span::seconds(5)),
                ..message(&inbox, "Your reminder", "You asked for this five seconds ago.")
            },
            Self::Broadcast => {
                message("broadcast", "Free shipping this week", "One message, for every inbox.")
            }
            Self::Mail => mail(&format!("{VISITOR}@example.com"), "Welcome to the shop"),
            Self::Failure => order(Trouble::Declined),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Order {
    number: u32,
    trouble: Trouble,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Trouble {
    None,
    Hiccup,
    Timeout,
    Declined,
    NoAddress,
}

pub async fn run(client: &Client) -> Result<()> {
    let worker = Worker::new(client.clone(), "orders").handle_all(8, fulfil);
    tokio::select! {
        outcome = worker.run_until(std::future::pending::<()>()) => Ok(outcome?),
        outcome = send(client) => outcome,
    }
}

async fn send(client: &Client) -> Result<()> {
    let welcome = "This came through Tidings. The buttons send more.";
    client.send(&message(&format!("inbox:{VISITOR}"), "Welcome", welcome)).await?;
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for tick in 0_u64.. {
        ticks.tick().await;
        match client.send_batch(&messages_at(tick)).await {
            Err(error) if !error.is_transient() => return Err(error.into()),
            _ => {}
        }
        if tick % 240 == 239 {
            tidy(client).await;
        }
    }
    Ok(())
}

/// Each kind of failure comes in the first seconds, so that there is something to look at.
fn messages_at(tick: u64) -> Vec<Message> {
    let swell = 2.0 + 1.5 * (tick as f64 / 40.0).sin();
    let usual = || order(if fastrand::u8(..30) == 0 { Trouble::Hiccup } else { Trouble::None });
    let mut messages: Vec<_> = (0..swell as u8 + fastrand::u8(..2)).map(|_| usual()).collect();
    let customer = customer(fastrand::u8(1..=CUSTOMERS));
    messages.push(message(&format!("inbox:{customer}"), "Order received", "We are packing it."));
    let rare = [
        (20, mail(&format!("{customer}@example.com"), "Your receipt")),
        (70, order(Trouble::Declined)),
        (110, order(Trouble::Timeout)),
        (170, mail(&format!("{customer}@{UNKNOWN_DOMAIN}"), "Your receipt")),
        (230, order(Trouble::NoAddress)),
    ];
    let due = rare.into_iter().filter(|(every, _)| tick.is_multiple_of(*every));
    messages.extend(due.map(|(_, message)| message));
    messages
}

/// Lets go of what retention would keep. The next round takes what a failed call leaves.
async fn tidy(client: &Client) {
    // An inbox drops its old items when it is looked at.
    for recipient in (1..=CUSTOMERS).map(customer).chain([VISITOR.to_owned()]) {
        let _ = client.counts(&recipient).await;
    }
    for destination in DESTINATIONS {
        let old = Selection {
            status: Some(Status::Dead),
            destination: Some(destination.into()),
            until: Some(ago(LIFETIME)),
            ..Selection::default()
        };
        let _ = client.cancel(&old).await;
    }
}

async fn fulfil(Leased { attempt, message, .. }: Leased) -> Handled {
    sleep(Duration::from_millis(fastrand::u64(5..60))).await;
    let order = message.data.and_then(|data| serde_json::from_str::<Order>(data.get()).ok());
    // An old one has been replayed, and whoever did that should see it succeed.
    let is_old = Time(message.timestamp) < ago(MENDED_AFTER);
    match order.filter(|_| !is_old).map_or(Trouble::None, |order| order.trouble) {
        Trouble::Hiccup if attempt == 1 => Err(Failed::retry("the stock database is busy")),
        Trouble::Timeout => Err(Failed::retry("the payment service did not answer in time")),
        Trouble::Declined => Err(Failed::reject("the card was declined")),
        Trouble::NoAddress => Err(Failed::reject("the order has no shipping address")),
        Trouble::None | Trouble::Hiccup => Ok(()),
    }
}

fn customer(number: u8) -> String {
    format!("customer-{number}")
}

fn ago(span: Span) -> Time {
    Time(Time::from(SystemTime::now()).0 - span.0)
}

fn message(to: &str, title: &str, text: &str) -> Message {
    let is_for_inboxes = matches!(Address::from(to).destination(), "inbox" | "broadcast");
    Message {
        title: Some(title.into()),
        text: Some(text.into()),
        service: Some("shop".into()),
        ttl: Some(LIFETIME),
        remove_after: is_for_inboxes.then_some(LIFETIME),
        ..Message::to(to)
    }
}

fn order(trouble: Trouble) -> Message {
    let number = fastrand::u32(100_000..1_000_000);
    Message {
        data: serde_json::value::to_raw_value(&Order { number, trouble }).ok(),
        ..message("queue:orders", &format!("Order {number}"), "Charge the card, and ship it.")
    }
}

fn mail(mailbox: &str, subject: &str) -> Message {
    let text = "Thank you. Tidings sent this over SMTP, to a mail server inside the demo.";
    Message {
        html: Some(format!(
            "<div style=\"font-family: sans-serif\"><h2>{subject}</h2><p>{text}</p></div>"
        )),
        ..message(&format!("mail:{mailbox}"), subject, text)
    }
}
