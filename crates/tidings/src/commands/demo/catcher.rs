//! A mail server that keeps the last few mails, and passes none on.

use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use mailin::{Action, Handler, Response, SessionBuilder, response};
use mailparse::MailHeaderMap;
use parking_lot::Mutex;
use serde::Serialize;
use tidings_client::Time;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

/// Mail for it is refused, so that the demo has bounces.
pub const UNKNOWN_DOMAIN: &str = "gone.example";
const MAILS_KEPT: usize = 30;
const MAIL_BYTES_MAX: usize = 256 << 10;
const LINE_BYTES_MAX: u64 = 4 << 10;
const CONNECTIONS_MAX: usize = 16;
const SILENCE_MAX: Duration = Duration::from_secs(300);

#[derive(Clone, Default)]
pub struct Catcher(Arc<Mutex<VecDeque<Mail>>>);

#[derive(Clone, Serialize)]
pub struct Mail {
    number: u64,
    at: Time,
    to: String,
    subject: String,
    text: Option<String>,
    html: Option<String>,
}

impl Catcher {
    pub fn newest_first(&self) -> VecDeque<Mail> {
        self.0.lock().clone()
    }

    pub async fn serve(&self, listener: TcpListener) -> Result<()> {
        let room = Arc::new(Semaphore::new(CONNECTIONS_MAX));
        loop {
            let place = room.clone().acquire_owned().await?;
            let (stream, peer) = listener.accept().await?;
            let catcher = self.clone();
            tokio::spawn(async move {
                // A failure is the sender's to report.
                let _ = catcher.converse(stream, peer.ip()).await;
                drop(place);
            });
        }
    }

    async fn converse(self, stream: TcpStream, peer: IpAddr) -> io::Result<()> {
        let receiver = Receiver { catcher: self, bytes: Vec::new() };
        let mut session = SessionBuilder::new("localhost").build(peer, receiver);
        let (mut stream, mut answer) = (BufReader::new(stream), session.greeting());
        loop {
            let mut line = Vec::new();
            let exchange = async {
                if answer.action != Action::NoReply {
                    stream.write_all(&answer.buffer()?).await?;
                }
                if answer.action != Action::Close {
                    (&mut stream).take(LINE_BYTES_MAX).read_until(b'\n', &mut line).await?;
                }
                io::Result::Ok(())
            };
            tokio::time::timeout(SILENCE_MAX, exchange).await??;
            if !line.ends_with(b"\n") {
                return Ok(());
            }
            answer = session.process(&line);
        }
    }

    fn keep(&self, bytes: &[u8]) -> Result<(), mailparse::MailParseError> {
        let mail = mailparse::parse_mail(bytes)?;
        let header = |name| mail.headers.get_first_value(name).unwrap_or_default();
        let body = |kind| mail.parts().find(|part| part.ctype.mimetype == kind)?.get_body().ok();
        let mut mails = self.0.lock();
        let number = mails.front().map_or(1, |last| last.number + 1);
        mails.truncate(MAILS_KEPT - 1);
        mails.push_front(Mail {
            number,
            at: SystemTime::now().into(),
            to: header("To"),
            subject: header("Subject"),
            text: body("text/plain"),
            html: body("text/html"),
        });
        Ok(())
    }
}

struct Receiver {
    catcher: Catcher,
    bytes: Vec<u8>,
}

impl Handler for Receiver {
    fn rcpt(&mut self, to: &str) -> Response {
        if to.ends_with(UNKNOWN_DOMAIN) { response::NO_MAILBOX } else { response::OK }
    }

    fn data(&mut self, line: &[u8]) -> io::Result<()> {
        if self.bytes.len() <= MAIL_BYTES_MAX {
            self.bytes.extend_from_slice(line);
        }
        Ok(())
    }

    fn data_end(&mut self) -> Response {
        match std::mem::take(&mut self.bytes) {
            bytes if bytes.len() > MAIL_BYTES_MAX => response::NO_STORAGE,
            bytes => {
                self.catcher.keep(&bytes).map_or(response::TRANSACTION_FAILED, |()| response::OK)
            }
        }
    }
}
