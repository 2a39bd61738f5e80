//! Hands one mail to the server, over a connection that is kept for the next.
//!
//! An attempt owns its connection, so one that is cut off takes the connection with it.

use std::time::Duration;

use lettre::Address;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::client::AsyncSmtpConnection;
use lettre::transport::smtp::commands::{Data, Mail, Rcpt, Rset};
use lettre::transport::smtp::extension::{Extension, MailBodyParameter, MailParameter};
use lettre::transport::smtp::response::{Response, Severity};
use parking_lot::Mutex;
use tidings_engine::connector::Report;
use tokio::time::{Instant, timeout};

use super::bounce::says_no_such_mailbox;
use super::relay::{Relay, reply_or_cause};
use crate::Context;

/// After a longer rest, a firewall may have dropped the connection without a word.
const IDLE_MAX: Duration = Duration::from_secs(60);
const CLOSING: u16 = 421;
const LOGIN_NEEDED: [u16; 2] = [530, 535];
const SENDER_REFUSED: [u16; 2] = [550, 553];

pub struct Transport {
    relay: Relay,
    sender: Address,
    /// With the time each was put back. There are never more than the destination's concurrency.
    idle: Mutex<Vec<(AsyncSmtpConnection, Instant)>>,
    timeout: Duration,
    /// For a reply that the attempt can do without.
    short_wait: Duration,
}

/// How a step went wrong.
enum Fault {
    /// A 4xx or a 5xx, with its text.
    Reply(u16, String),
    /// A reply which says that the recipient does not exist.
    NoMailbox(String),
    /// The conversation has broken off, or is out of step.
    Broken(String),
    NoUtf8,
}

impl Transport {
    pub fn new(relay: Relay, sender: Address, context: &Context) -> Self {
        let (timeout, short_wait) = (context.timeout.into(), context.connect_timeout() / 2);
        Self { relay, sender, idle: Mutex::default(), timeout, short_wait }
    }

    pub async fn send(&self, to: &Address, mail: &[u8]) -> Report {
        let deadline = Instant::now() + self.timeout;
        let needs_utf8 = !mail.is_ascii() || !to.user().is_ascii();
        let mut connection = match self.resume(needs_utf8).await {
            Some(connection) => connection,
            None => match self.in_time(self.begin(needs_utf8)).await {
                Ok(Ok(connection)) => connection,
                Ok(Err(report)) => return report,
                Err(silence) => return Report::Down(silence),
            },
        };
        let (report, is_clean) = match transfer(&mut connection, to, mail).await {
            Ok(reply) => (Report::Delivered(reply), true),
            Err(fault) => {
                let goes_on = matches!(fault, Fault::Reply(code, _) if code != CLOSING)
                    || matches!(fault, Fault::NoMailbox(_));
                // The refusal must be reported even if the server says no more.
                let wait = self.short_wait.min((deadline - Instant::now()) / 2);
                let reset = timeout(wait, connection.command(Rset));
                let is_clean = goes_on && reset.await.is_ok_and(|reply| completed(reply).is_ok());
                (fault.report(), is_clean)
            }
        };
        if is_clean && !matches!(report, Report::Down(_)) {
            self.idle.lock().push((connection, Instant::now()));
        }
        report
    }

    pub async fn check(&self) -> Result<String, String> {
        let mut connection = self.in_time(self.relay.open()).await??;
        let _ = timeout(self.short_wait, connection.quit()).await;
        Ok(self.relay.summary())
    }

    /// Starts a transaction on an idle connection. No mail can go out in this step, so whatever
    /// goes wrong, a new connection may try again.
    async fn resume(&self, needs_utf8: bool) -> Option<AsyncSmtpConnection> {
        let (mut connection, _) = {
            let mut idle = self.idle.lock();
            idle.retain(|(_, since)| since.elapsed() < IDLE_MAX);
            idle.pop()?
        };
        timeout(self.short_wait, self.name_sender(&mut connection, needs_utf8)).await.ok()?.ok()?;
        Some(connection)
    }

    /// Starts a transaction on a new connection.
    async fn begin(&self, needs_utf8: bool) -> Result<AsyncSmtpConnection, Report> {
        let mut connection = self.relay.open().await.map_err(Report::Down)?;
        let Err(fault) = self.name_sender(&mut connection, needs_utf8).await else {
            return Ok(connection);
        };
        // The server has seen nothing of the mail yet, except whether it needs UTF-8.
        let may_be_the_mail = needs_utf8 && self.sender.user().is_ascii();
        Err(match fault {
            Fault::Reply(code @ 500.., reply)
                if !may_be_the_mail || SENDER_REFUSED.contains(&code) =>
            {
                Report::Down(format!("the sender {} is refused: {reply}", self.sender))
            }
            Fault::Broken(cause) | Fault::Reply(CLOSING, cause) => Report::Down(cause),
            Fault::NoUtf8 if !may_be_the_mail => {
                Report::Down("`from` is not ASCII, and the server has no SMTPUTF8".into())
            }
            fault => fault.report(),
        })
    }

    /// Gives up before the attempt does, so that a server which never greets is found to be down.
    async fn in_time<T>(&self, opening: impl Future<Output = T>) -> Result<T, String> {
        let silence = |_| format!("cannot connect to {}: timed out", self.relay.name);
        timeout(self.timeout / 2, opening).await.map_err(silence)
    }

    async fn name_sender(
        &self,
        connection: &mut AsyncSmtpConnection,
        needs_utf8: bool,
    ) -> Result<(), Fault> {
        let mut parameters = Vec::new();
        if needs_utf8 {
            if !connection.server_info().supports_feature(Extension::SmtpUtfEight) {
                return Err(Fault::NoUtf8);
            }
            parameters.push(MailParameter::SmtpUtfEight);
            parameters.push(MailParameter::Body(MailBodyParameter::EightBitMime));
        }
        let reply = connection.command(Mail::new(Some(self.sender.clone()), parameters)).await;
        completed(reply).map(drop)
    }
}

async fn transfer(
    connection: &mut AsyncSmtpConnection,
    to: &Address,
    mail: &[u8],
) -> Result<String, Fault> {
    let reply = connection.command(Rcpt::new(to.clone(), Vec::new())).await;
    completed(reply).map_err(|fault| match fault {
        Fault::Reply(code, reply) if says_no_such_mailbox(code, &reply) => Fault::NoMailbox(reply),
        other => other,
    })?;
    expect(Severity::PositiveIntermediate, connection.command(Data).await)?;
    completed(connection.message(mail).await)
}

fn completed(reply: Result<Response, Error>) -> Result<String, Fault> {
    expect(Severity::PositiveCompletion, reply)
}

fn expect(severity: Severity, reply: Result<Response, Error>) -> Result<String, Fault> {
    let reply = reply.map_err(|error| match error.status() {
        Some(code) => Fault::Reply(code.into(), reply_or_cause(&error)),
        None => Fault::Broken(format!("the connection broke: {}", reply_or_cause(&error))),
    })?;
    let text = format!("{} {}", reply.code(), Vec::from_iter(reply.message()).join(" "));
    if reply.code().severity == severity {
        Ok(text)
    } else {
        Err(Fault::Broken(format!("a reply out of turn: {text}")))
    }
}

impl Fault {
    fn report(self) -> Report {
        match self {
            Self::Reply(code, reply) if LOGIN_NEEDED.contains(&code) => Report::Down(reply),
            Self::NoMailbox(reply) => Report::Bounced(reply),
            Self::Reply(500.., reply) => Report::Refused(reply),
            Self::Reply(_, text) | Self::Broken(text) => Report::Failed(text),
            Self::NoUtf8 => Report::Refused(
                "a mailbox is not ASCII before its @, and the server has no SMTPUTF8".into(),
            ),
        }
    }
}
