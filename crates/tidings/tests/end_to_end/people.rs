//! Mail reaches people when they want it and in their language, once, though the server is killed.

use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde_json::{Value, json};

use crate::calls::{list, millis, text};
use crate::mock_outcomes::outage;
use crate::people_setup::{
    inbox_and_mail, mails_in, mails_to, new_mailbox, smtp_destination, start, subjects,
};
use crate::server::{Server, answer};
use crate::services::{Private, setting};

/// Kills the server while mail waits. The pause keeps a slow restart from outlasting that wait.
async fn across_a_kill(
    server: &mut Server,
    before: impl AsyncFnOnce(&Server),
    after: impl AsyncFnOnce(&Server),
) {
    server.post("/v1/destinations/mail/pause", json!({})).await.ok();
    before(server).await;
    server.kill_and_restart();
    after(server).await;
    server.post("/v1/destinations/mail/resume", json!({})).await.ok();
}

async fn mark(server: &Server, id: &str, state: &str) {
    server.post("/v1/inboxes/ana/mark", json!({"ids": [id], state: true})).await.ok();
}

fn waited_ms(delivery: &Value) -> i64 {
    millis(&delivery["updated_at"]) - millis(&delivery["created_at"])
}

#[tokio::test]
#[ignore = "needs Mailpit: run scripts/test-services"]
async fn mail_follows_only_what_was_not_noticed_in_the_inbox() {
    let (mut server, _templates) = start(&[]);
    let mailbox = server.sign_up("ana", json!({})).await;
    let send = async |server: &Server| {
        for (id, recipient, unless) in [
            ("missed", "ana", "read"),
            ("glanced", "ana", "read"),
            ("read", "ana", "read"),
            ("deleted", "ana", "read"),
            ("seen", "ana", "seen"),
            ("stranger", "bo", "read"),
        ] {
            let to = inbox_and_mail(recipient, json!({"delay": "2s", "unless": unless}));
            server.send(json!({"id": id, "to": to, "title": id})).await;
        }
    };
    let notice = async |server: &Server| {
        for (id, state) in [("glanced", "seen"), ("read", "read"), ("seen", "seen")] {
            mark(server, id, state).await;
        }
        server.delete("/v1/inboxes/ana/items/deleted").await.ok();
    };
    across_a_kill(&mut server, send, notice).await;

    for id in ["missed", "glanced"] {
        assert!(waited_ms(&server.last_ends_as(id, "delivered").await) >= 2_000);
    }
    for (id, reason) in [
        ("read", "read"),
        ("deleted", "read"),
        ("seen", "seen"),
        ("stranger", "no profile with an email"),
    ] {
        server.assert_skipped(id, reason).await;
    }
    assert_eq!(subjects(&mails_to(&mailbox).await), ["glanced", "missed"]);
}

#[tokio::test]
#[ignore = "needs Mailpit: run scripts/test-services"]
async fn a_category_muted_during_the_wait_sends_nothing_unless_it_is_required() {
    let (mut server, _templates) = start(&[]);
    let mailbox = server.sign_up("ana", json!({})).await;
    let send = async |server: &Server| {
        for (id, category, required) in
            [("offer", "news", false), ("terms", "news", true), ("bill", "billing", false)]
        {
            let to = inbox_and_mail("ana", json!({"delay": "2s"}));
            let message = json!({"id": id, "to": to, "title": id, "category": category, "required": required});
            server.send(message).await;
        }
        server.prefer("ana", json!({"muted": [{"category": "news", "destination": "mail"}]})).await;
    };
    across_a_kill(&mut server, send, async |_| {}).await;

    server.assert_skipped("offer", "muted").await;
    server.last_ends_as("terms", "delivered").await;
    server.last_ends_as("bill", "delivered").await;
    assert_eq!(subjects(&mails_to(&mailbox).await), ["bill", "terms"]);
    assert_eq!(server.inbox("ana", "").await, ["bill", "terms", "offer"]);
}

#[tokio::test]
#[ignore = "needs Mailpit: run scripts/test-services"]
async fn quiet_hours_hold_mail_by_the_recipients_clock_and_do_not_hold_the_inbox() {
    let (mut server, _templates) = start(&[]);
    let zone = "Asia/Kathmandu";
    let mailbox = server.sign_up("ana", json!({"time_zone": zone})).await;
    let morning = Timestamp::from_second(Timestamp::now().as_second() + 6).unwrap();
    let [from, to] = [morning - SignedDuration::from_mins(2), morning]
        .map(|time| time.in_tz(zone).unwrap().strftime("%H:%M:%S").to_string());
    server.prefer("ana", json!({"quiet_hours": {"from": from, "to": to}})).await;
    for (id, required) in [("chatter", false), ("reset", true)] {
        let to = inbox_and_mail("ana", json!({}));
        server.send(json!({"id": id, "to": to, "title": id, "required": required})).await;
    }
    // The first was judged no later than the second.
    server.last_ends_as("reset", "delivered").await;
    assert_eq!(server.inbox("ana", "").await, ["reset", "chatter"]);
    server.kill_and_restart();

    let delivery = server.last_ends_as("chatter", "delivered").await;
    assert!(millis(&delivery["updated_at"]) >= morning.as_millisecond(), "{delivery}");
    assert_eq!(delivery["attempts"], 1);
    assert_eq!(subjects(&mails_to(&mailbox).await), ["chatter", "reset"]);
}

#[tokio::test]
#[ignore = "needs Mailpit: run scripts/test-services"]
async fn a_digest_is_one_mail_for_each_category_without_what_was_read_meanwhile() {
    let (mut server, _templates) = start(&[
        ("digest-comments/title.txt", "{{ count }} comments for {{ recipient.name }}"),
        ("digest-comments/text.txt", "{% for item in items %}{{ item.title }};{% endfor %}"),
    ]);
    let mailbox = server.sign_up("ana", json!({"name": "Ana"})).await;
    let messages = [
        ("c1", "comments"),
        ("l1", "likes"),
        ("c2", "comments"),
        ("l2", "likes"),
        ("c3", "comments"),
    ];
    let send = async |server: &Server| {
        let to = inbox_and_mail("ana", json!({"digest": "2s"}));
        let message =
            |(id, category)| json!({"id": id, "to": to, "title": id, "category": category});
        server.send_all(messages.map(message)).await;
    };
    across_a_kill(&mut server, send, async |server| mark(server, "c1", "read").await).await;

    server.assert_skipped("c1", "read").await;
    for (id, _) in &messages[1..] {
        let delivery = server.last_ends_as(id, "delivered").await;
        assert!(text(&delivery["history"][0]["answer"]).starts_with("in a digest of 2"));
        assert!(waited_ms(&delivery) >= 2_000);
    }
    let mails = mails_to(&mailbox).await;
    assert_eq!(subjects(&mails), ["2 comments for Ana", "l1 (+1)"]);
    assert_eq!(mails[0].text, "c2;c3;");
    assert_eq!(Vec::from_iter(mails[1].text.split_whitespace()), ["l1", "l2"]);
}

#[tokio::test]
#[ignore = "needs Mailpit: run scripts/test-services"]
async fn each_reads_one_broadcast_and_its_mail_in_their_own_language() {
    let (mut server, _templates) = start(&[
        ("sale/title.txt", "Sale: {{ off }}"),
        ("sale/text.txt", "Today only"),
        ("sale/zh/title.txt", "优惠：{{ off }}"),
        ("sale/zh/text.txt", "仅限今天"),
        ("sale/zh-TW/title.txt", "優惠：{{ off }}"),
    ]);
    let readers = [
        ("mei", "zh-TW", ["優惠：20", "仅限今天"]),
        ("lei", "zh-CN", ["优惠：20", "仅限今天"]),
        ("jan", "de", ["Sale: 20", "Today only"]),
    ];
    let (mut to, mut mailboxes) = (vec![json!("broadcast")], Vec::new());
    for (recipient, locale, _) in readers {
        mailboxes.push(server.sign_up(recipient, json!({"locale": locale})).await);
        to.push(json!({"address": "mail", "recipient": recipient, "delay": "2s"}));
    }
    let message = json!({"id": "m", "to": to, "template": "sale", "vars": {"off": 20}});
    across_a_kill(&mut server, async |server| server.send(message).await, async |_| {}).await;

    server.last_ends_as("m", "delivered").await;
    for ((recipient, _, words), mailbox) in readers.into_iter().zip(mailboxes) {
        let page = server.get(&format!("/v1/inboxes/{recipient}/items")).await.ok();
        let [item] = list(&page["items"]) else { panic!("{page}") };
        assert_eq!([&item["title"], &item["text"]], words);
        let mails = mails_to(&mailbox).await;
        assert_eq!(Vec::from_iter(mails.iter().map(|mail| [&mail.subject, &mail.text])), [words]);
    }
}

#[tokio::test]
#[ignore = "needs Mailpit: run scripts/test-services"]
async fn the_fallback_takes_mail_while_the_first_server_is_down_and_no_longer() {
    let first = Private::start(&["mailpit"]);
    let mut server = Server::with_config(&format!(
        "{}fallback = 'spare'\nretry = ['1s']\n{}",
        smtp_destination("mail", &first.setting("TIDINGS_TEST_SMTP")),
        smtp_destination("spare", &setting("TIDINGS_TEST_SMTP"))
    ));
    let mailbox = new_mailbox();
    let mail = |id: &str| json!({"id": id, "to": format!("mail:{mailbox}"), "title": id});
    let goes_through_spare = async |server: &Server, id: &str| {
        let delivery = server.last_ends_as(id, "delivered").await;
        text(&list(&delivery["history"]).last().unwrap()["answer"]).starts_with("through spare")
    };
    first.kill("mailpit");
    server.send(mail("a")).await;
    assert!(goes_through_spare(&server, "a").await);
    outage(&server, "mail").await;
    across_a_kill(&mut server, async |server| server.send(mail("b")).await, async |_| {}).await;
    assert!(goes_through_spare(&server, "b").await);

    first.start_again("mailpit");
    let mut by_spare = vec!["a".to_owned(), "b".to_owned()];
    let by_first = loop {
        let id = format!("c{:03}", by_spare.len());
        server.send(mail(&id)).await;
        if !goes_through_spare(&server, &id).await {
            break id;
        }
        by_spare.push(id);
        assert!(by_spare.len() < 50, "the first server is not used again");
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    };
    assert_eq!(subjects(&mails_to(&mailbox).await), by_spare);
    let mails = mails_in(&first.setting("TIDINGS_TEST_MAILPIT"), &mailbox).await;
    assert_eq!(subjects(&mails), [by_first]);
}

#[tokio::test]
#[ignore = "needs Mailpit: run scripts/test-services"]
async fn a_correction_shows_live_and_outlasts_a_kill_and_the_waiting_mail_has_it() {
    let (mut server, _templates) = start(&[]);
    let mailbox = server.sign_up("ana", json!({})).await;
    let correct = async |server: &Server| {
        let to = inbox_and_mail("ana", json!({"delay": "2s"}));
        server.send(json!({"id": "m", "to": to, "title": "5 minutes away"})).await;
        let mut events = server.stream("ana").await;
        let mut item = events.expect("snapshot").await["items"][0].take();
        let correction = json!({"title": "2 minutes away"});
        answer(server.request(Method::PATCH, "/v1/messages/m").json(&correction)).await.ok();
        item["title"] = correction["title"].clone();
        assert_eq!(events.expect("item").await["item"], item);
    };
    across_a_kill(&mut server, correct, async |_| {}).await;

    let snapshot = server.stream("ana").await.expect("snapshot").await;
    assert_eq!(snapshot["items"][0]["title"], "2 minutes away");
    assert_eq!(snapshot["counts"]["total"], 1);
    server.last_ends_as("m", "delivered").await;
    assert_eq!(subjects(&mails_to(&mailbox).await), ["2 minutes away"]);
}
