//! Mail stops for those who unsubscribe, and for mailboxes that do not exist.

use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};

use crate::calls::{list, text, texts};
use crate::people_setup::{Mail, PUBLIC_URL, mails_to, new_mailbox, start, subjects};
use crate::server::{Server, answer};
use crate::smtp::mailing_to;
use crate::smtp_mock::{Act, DOT, MailServer};

fn mail(id: &str, mailbox: &str, category: &str) -> Value {
    json!({"id": id, "to": format!("mail:{mailbox}"), "title": id, "category": category})
}

async fn send_to_end(server: &Server, message: Value, status: &str) {
    server.send(message.clone()).await;
    server.last_ends_as(text(&message["id"]), status).await;
}

fn link_of(mail: &Mail) -> String {
    assert_eq!(mail.headers["List-Unsubscribe-Post"], json!(["List-Unsubscribe=One-Click"]));
    text(&mail.headers["List-Unsubscribe"][0]).replace(['<', '>', ' '], "")
}

/// As a mail program would, with the body that RFC 8058 gives. Returns the status.
async fn follow(server: &Server, method: Method, link: &str) -> u16 {
    let mut request =
        server.request_without_key(method.clone(), link.strip_prefix(PUBLIC_URL).unwrap());
    if method == Method::POST {
        request = request
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body("List-Unsubscribe=One-Click");
    }
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
#[ignore = "needs Mailpit: run scripts/test-services"]
async fn a_link_stops_its_own_mailbox_and_category_and_only_when_it_is_posted_unaltered() {
    let (mut server, _templates) = start(&[
        ("news/text.txt", "{{ unsubscribe_url }}"),
        ("news/body.html", "<a href=\"{{ unsubscribe_url }}\">Leave</a>"),
    ]);
    let (ana, bo) = (new_mailbox(), new_mailbox());
    let to = [format!("mail:{ana}"), format!("mail:{bo}")];
    let first = json!({"id": "1", "to": to, "title": "1", "category": "news", "template": "news"});
    send_to_end(&server, first, "delivered").await;
    let got = mails_to(&ana).await.remove(0);
    let link = link_of(&got);
    assert_eq!((&got.text, &got.html), (&link, &format!("<a href=\"{link}\">Leave</a>")));
    assert_ne!(link, link_of(&mails_to(&bo).await[0]));
    server.kill_and_restart();

    assert_eq!(follow(&server, Method::GET, &link).await, 200);
    for at in link.rfind('/').unwrap() + 1..link.len() {
        let mut altered = link.clone();
        altered.replace_range(at..=at, if &link[at..=at] == "A" { "B" } else { "A" });
        assert_eq!(follow(&server, Method::POST, &altered).await / 100, 4, "{altered}");
    }
    send_to_end(&server, mail("2", &ana, "news"), "delivered").await;

    assert_eq!(follow(&server, Method::POST, &link).await, 200);
    server.kill_and_restart();
    server.send(mail("3", &format!("Ana <{}>", ana.to_uppercase()), "news")).await;
    server.assert_skipped("3", "unsubscribed").await;
    let mut required = mail("4", &ana, "news");
    required["required"] = true.into();
    let no_category = json!({"id": "5", "to": to[0], "title": "5"});
    for message in [required, no_category, mail("6", &ana, "billing"), mail("7", &bo, "news")] {
        send_to_end(&server, message, "delivered").await;
    }
    let mails = mails_to(&ana).await;
    assert_eq!(subjects(&mails), ["1", "2", "4", "5", "6"]);
    for name in ["List-Unsubscribe", "List-Unsubscribe-Post"] {
        let has_it = Vec::from_iter(mails.iter().map(|mail| mail.headers.get(name).is_some()));
        assert_eq!(has_it, [true, true, false, false, true]);
    }
    assert_eq!(subjects(&mails_to(&bo).await), ["1", "7"]);
}

#[tokio::test]
#[ignore = "needs Mailpit: run scripts/test-services"]
async fn the_longest_link_fits_smtps_lines_and_shows_as_a_mute_that_can_be_lifted() {
    let (server, _templates) = start(&[]);
    let (recipient, category) = ("r".repeat(200), "c".repeat(200));
    let domain = vec!["d".repeat(60); 3].join(".");
    let mailbox = format!("{}{}.{domain}", "m".repeat(40), new_mailbox());
    let to = json!({"address": "mail", "recipient": recipient});
    let mail = |id| json!({"id": id, "to": [to], "title": id, "category": category});
    let path = format!("/v1/inboxes/{recipient}");
    let profile = server.request(Method::PATCH, &format!("{path}/profile"));
    answer(profile.json(&json!({"email": mailbox}))).await.ok();
    send_to_end(&server, mail("1"), "delivered").await;

    let got = mails_to(&mailbox).await.remove(0);
    let link = link_of(&got);
    assert!(link.len() > 998, "{}", link.len());
    let header = format!("List-Unsubscribe:_{}", text(&got.headers["List-Unsubscribe"][0]));
    assert!(header.split(' ').all(|line| line.len() <= 998), "{header}");
    assert_eq!(follow(&server, Method::POST, &link).await, 200);
    assert_eq!(
        server.get(&format!("{path}/preferences")).await.ok()["muted"],
        json!([{"category": category, "destination": "mail"}])
    );
    send_to_end(&server, mail("2"), "skipped").await;
    server.prefer(&recipient, json!({"muted": []})).await;
    send_to_end(&server, mail("3"), "delivered").await;
    assert_eq!(subjects(&mails_to(&mailbox).await), ["1", "3"]);
}

#[tokio::test]
async fn only_a_mailbox_that_does_not_exist_is_suppressed_until_cleared_or_replayed() {
    let mock = MailServer::start(|command, times| match (command, times) {
        ("RCPT TO:<gone@example.com>", 0) => {
            Act::Say("550-5.1.1 Check it\r\n550 5.1.1 again".into())
        }
        ("RCPT TO:<left@example.com>", 0) => Act::Say("550 No such user".into()),
        ("RCPT TO:<far@example.com>", 0) => Act::Say("550 5.7.1 relaying denied".into()),
        (DOT, 0) => Act::Say("550 5.1.1 no such user".into()),
        _ => Act::AsUsual,
    })
    .await;
    let mut server = mailing_to(&mock, "");
    let to = |id, user| mail(id, &format!("{user}@example.com"), "news");
    let suppressed = async |server: &Server| {
        texts(list(&server.get("/v1/suppressions").await.ok()["items"]), "/mailbox")
    };
    for user in ["gone", "left", "far", "late"] {
        send_to_end(&server, to(user, user), "dead").await;
    }
    server.kill_and_restart();
    assert_eq!(suppressed(&server).await, ["gone@example.com", "left@example.com"]);

    server.send(to("held", "Gone")).await;
    server.assert_skipped("held", "550 5.1.1").await;
    let mut required = to("required", "gone");
    required["required"] = true.into();
    send_to_end(&server, required, "delivered").await;

    server.delete("/v1/suppressions/gone@example.com").await.ok();
    send_to_end(&server, to("cleared", "gone"), "delivered").await;
    assert_eq!(server.sweep("replay", json!({"message_ids": ["left"]})).await, 1);
    server.last_ends_as("left", "delivered").await;
    assert_eq!(suppressed(&server).await, [""; 0]);
    let mails = mock.seen().mails;
    let subjects = Vec::from_iter(mails.iter().map(|mail| mail.header("Subject")));
    assert_eq!(subjects, ["late", "required", "cleared", "left"]);
}
