//! A mail server on loopback that behaves, except where its test says otherwise.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::mock_tls::{Certificate, Stream, plain};

/// What a script sees in place of a command, when a client connects and when it ends a mail.
pub const CONNECT: &str = "(connect)";
pub const DOT: &str = ".";

pub enum Act {
    AsUsual,
    Say(String),
    SayAndHangUp(&'static str),
    Silence,
}

#[derive(Clone)]
pub enum Security {
    Plain,
    StartTls(Certificate),
    Tls(Certificate),
}

#[derive(Debug, Clone, Default)]
pub struct Mail {
    /// Counts from 1.
    pub connection: usize,
    pub is_encrypted: bool,
    /// `user:password`.
    pub login: String,
    pub recipients: Vec<String>,
    pub source: String,
}

#[derive(Debug, Clone, Default)]
pub struct Seen {
    pub commands: Vec<String>,
    /// Each that came whole, whatever the reply was.
    pub mails: Vec<Mail>,
    pub closed: usize,
}

/// Gets a command, and how many times the same one came before.
type Script = dyn Fn(&str, usize) -> Act + Send + Sync;

pub struct MailServer {
    pub address: String,
    seen: watch::Sender<Seen>,
}

impl Mail {
    pub fn header(&self, name: &str) -> &str {
        self.source.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap()
    }
}

impl MailServer {
    pub async fn start(script: impl Fn(&str, usize) -> Act + Send + Sync + 'static) -> Self {
        Self::with(Security::Plain, script).await
    }

    pub async fn with(
        security: Security,
        script: impl Fn(&str, usize) -> Act + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (script, seen) = (Arc::new(script), watch::Sender::<Seen>::default());
        let server =
            Self { address: listener.local_addr().unwrap().to_string(), seen: seen.clone() };
        tokio::spawn(async move {
            for connection in 1.. {
                let stream = plain(listener.accept().await.unwrap().0);
                let (script, seen, security) = (script.clone(), seen.clone(), security.clone());
                tokio::spawn(async move {
                    let _ = converse(stream, connection, &security, &*script, &seen).await;
                    seen.send_modify(|seen| seen.closed += 1);
                });
            }
        });
        server
    }

    pub async fn once(&self, holds: impl FnMut(&Seen) -> bool) -> Seen {
        let mut seen = self.seen.subscribe();
        let waited = tokio::time::timeout(Duration::from_secs(30), seen.wait_for(holds)).await;
        waited.unwrap_or_else(|_| panic!("{:?}", self.seen())).unwrap().clone()
    }

    pub fn seen(&self) -> Seen {
        self.seen.borrow().clone()
    }
}

async fn converse(
    mut stream: Stream,
    connection: usize,
    security: &Security,
    script: &Script,
    seen: &watch::Sender<Seen>,
) -> io::Result<()> {
    let mut mail = Mail { connection, ..Mail::default() };
    if let Security::Tls(certificate) = security {
        (stream, mail.is_encrypted) = (certificate.secure(stream).await?, true);
    }
    let (mut command, mut is_in_transaction) = (CONNECT.to_owned(), false);
    loop {
        let times = seen.borrow().commands.iter().filter(|earlier| **earlier == command).count();
        seen.send_modify(|seen| seen.commands.push(command.clone()));
        let usual = match (command.split(' ').next().unwrap(), security) {
            (CONNECT | "STARTTLS", _) => "220 ready",
            ("EHLO", Security::StartTls(_)) if !mail.is_encrypted => "250-mock\r\n250 STARTTLS",
            ("EHLO", _) => "250-mock\r\n250 AUTH PLAIN",
            ("AUTH", _) => "235 welcome",
            ("MAIL", _) if is_in_transaction => "503 nested MAIL",
            ("DATA", _) => "354 go on",
            (DOT, _) => "250 queued",
            _ => "250 ok",
        };
        let (reply, hangs_up) = match script(&command, times) {
            Act::AsUsual => (format!("{usual}\r\n"), false),
            Act::Say(reply) => (format!("{reply}\r\n"), false),
            Act::SayAndHangUp(bytes) => (bytes.to_owned(), true),
            Act::Silence => (String::new(), false),
        };
        stream.write_all(reply.as_bytes()).await?;
        stream.flush().await?;
        if hangs_up {
            return Ok(());
        }
        if let ("STARTTLS", Security::StartTls(certificate)) = (&*command, security) {
            (stream, mail.is_encrypted) = (certificate.secure(stream).await?, true);
        } else if let Some(login) = command.strip_prefix("AUTH PLAIN ") {
            let login = String::from_utf8(STANDARD.decode(login).unwrap()).unwrap();
            mail.login = login[1..].replace('\0', ":");
        } else if let Some(recipient) = command.strip_prefix("RCPT TO:") {
            mail.recipients.push(recipient.trim_matches(['<', '>']).to_owned());
        } else if command.starts_with("MAIL") {
            is_in_transaction = reply.starts_with('2');
        } else if [DOT, "RSET"].contains(&&*command) {
            (is_in_transaction, mail.recipients, mail.source) = Default::default();
        }
        command = line(&mut stream).await?;
        if reply.starts_with("354") {
            while command != DOT {
                mail.source += command.strip_prefix('.').unwrap_or(&command);
                mail.source += "\r\n";
                command = line(&mut stream).await?;
            }
            seen.send_modify(|seen| seen.mails.push(mail.clone()));
        }
    }
}

async fn line(stream: &mut Stream) -> io::Result<String> {
    let mut line = String::new();
    stream.read_line(&mut line).await?;
    line.strip_suffix("\r\n").map(str::to_owned).ok_or(io::ErrorKind::UnexpectedEof.into())
}
