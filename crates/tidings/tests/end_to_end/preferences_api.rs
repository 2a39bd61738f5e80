//! The calls and commands for preferences, corrections, unsubscribe links and suppressed mailboxes.

use reqwest::Method;
use serde_json::{Value, json};
use tidings_client::Scope;

use crate::calls::{list, text, texts};
use crate::cli;
use crate::server::{Answer, Server, answer};
use crate::smtp_mock::{Act, MailServer};

const PREFERENCES: &str = "/v1/inboxes/ana/preferences";
const PUBLIC_URL: &str = "https://example.com/notify";

/// Its mail server knows no mailbox that starts with `gone`.
pub async fn mailing() -> (Server, MailServer) {
    let mock = MailServer::start(|command, _| match command.starts_with("RCPT TO:<gone") {
        true => Act::Say("550 5.1.1 no such <b>user".into()),
        false => Act::AsUsual,
    })
    .await;
    let mail = format!("kind = 'smtp'\nurl = 'smtp://{}'\nfrom = 'hr@example.com'", mock.address);
    (
        Server::with_config(&format!("public_url = '{PUBLIC_URL}'\n[destinations.mail]\n{mail}")),
        mock,
    )
}

/// Returns the status in which it ends.
pub async fn mail(server: &Server, id: &str, user: &str) -> Value {
    let to = format!("mail:{user}@example.com");
    server.send(json!({"id": id, "to": to, "text": "Hi", "category": "<i>news"})).await;
    server.ended(id).await["deliveries"][0]["status"].take()
}

async fn call(server: &Server, method: Method, path: &str, body: Value) -> Answer {
    answer(server.request(method, path).json(&body)).await
}

/// The path of the link in a first mail to Ana.
async fn link(server: &Server, mock: &MailServer) -> String {
    assert_eq!(mail(server, "first", "ana").await, "delivered");
    let source = mock.seen().mails.remove(0).source;
    source.split_once(PUBLIC_URL).unwrap().1.split('>').next().unwrap().to_owned()
}

async fn visit(server: &Server, method: Method, path: &str, body: &str) -> (u16, String) {
    let request = server.request_without_key(method, path).body(body.to_owned());
    let response = request.send().await.unwrap();
    let headers = response.headers();
    assert_eq!(headers["content-type"], "text/html; charset=utf-8");
    assert_eq!(headers["cache-control"], "no-store");
    assert_eq!(headers["referrer-policy"], "no-referrer");
    assert_eq!(headers["x-robots-tag"], "noindex");
    assert!(!headers.contains_key("set-cookie"));
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn preferences_are_replaced_whole_and_bad_ones_change_nothing() {
    let (server, _mock) = mailing().await;
    server.send(json!({"id": "all", "to": "broadcast"})).await;
    let none = json!({"muted": [], "quiet_hours": null});
    assert_eq!(server.get(PREFERENCES).await.ok(), none);
    let choices = server.get(&format!("{PREFERENCES}/choices")).await.ok();
    assert_eq!(choices, json!({"destinations": ["inbox", "mail"]}));

    let wanted = json!({"muted": [{"category": "news", "destination": "mail"}],
        "quiet_hours": {"from": "22:00", "to": "07:00", "time_zone": null}});
    assert_eq!(call(&server, Method::PUT, PREFERENCES, wanted.clone()).await.ok(), wanted);
    for (bad, word) in [
        (json!({"mute": []}), "mute"),
        (json!({"muted": "news"}), "muted"),
        (json!({"muted": [{"destination": "email"}]}), "muted.destination"),
        (json!({"quiet_hours": {"from": "25:00", "to": "07:00"}}), "quiet_hours.from"),
        (json!({"quiet_hours": {"from": "22:00"}}), "`to`"),
    ] {
        call(&server, Method::PUT, PREFERENCES, bad).await.assert_problem(422, &[word]);
    }
    assert_eq!(cli::answer(&server, "inbox ana preferences"), wanted);
    assert!(cli::error(&server, "inbox ana preferences '{\"mute\": 1}'").contains("mute"));
    assert_eq!(cli::answer(&server, "inbox ana preferences {}"), none);
    assert_eq!(server.get("/v1/messages/all").await.ok()["collected"], 0);
}

#[tokio::test]
async fn a_correction_changes_the_fields_that_it_names() {
    let server = Server::start();
    server
        .send(json!({"id": "m", "to": "inbox:ana", "title": "5", "text": "t", "url": "/a"}))
        .await;
    server.send(json!({"id": "queued", "to": "queue:q"})).await;
    assert_eq!(cli::answer(&server, "correct m --title '2 min' --url ''")["title"], "2 min");
    for (id, bad, status, word) in [
        ("m", json!({"to": "inbox:bo"}), 422, "to"),
        ("m", json!({"title": 2}), 422, "title"),
        ("m", json!({"text": "x".repeat(100_000)}), 413, "64 KiB"),
        ("queued", json!({"title": "2"}), 422, "inbox"),
        ("other", json!({"title": "2"}), 404, "other"),
    ] {
        let refused = call(&server, Method::PATCH, &format!("/v1/messages/{id}"), bad).await;
        refused.assert_problem(status, &[word]);
    }
    assert!(cli::error(&server, "correct m").contains("--title"));
    assert!(cli::error(&server, "correct m --data {").contains("--data"));
    let item = server.get("/v1/inboxes/ana/items/m").await.ok();
    assert_eq!(json!([item["title"], item["text"], item["url"]]), json!(["2 min", "t", null]));
}

#[tokio::test]
async fn a_key_that_only_sends_corrects_no_broadcast_and_reads_no_content() {
    let server = Server::start();
    server.send(json!({"id": "one", "to": "inbox:ana", "text": "private"})).await;
    server.send(json!({"id": "all", "to": "broadcast", "title": "Old"})).await;
    let key = server.client.add_key("shop", &[Scope::Send]).await.unwrap().key;
    let correct = |id| {
        let request = server.request_without_key(Method::PATCH, &format!("/v1/messages/{id}"));
        answer(request.bearer_auth(&key).json(&json!({"title": "New"})))
    };
    assert!(!correct("one").await.ok().to_string().contains("private"));
    correct("all").await.assert_problem(403, &["`broadcast`"]);
    let items = server.all_pages("/v1/inboxes/ana/items?").await;
    assert_eq!(texts(&items, "/title"), ["Old", "New"]);
}

#[tokio::test]
async fn a_get_only_shows_the_page_any_post_unsubscribes_and_the_button_undoes_it() {
    let (server, mock) = mailing().await;
    let link = link(&server, &mock).await;
    let (status, page) = visit(&server, Method::GET, &format!("{link}?utm_source=x"), "").await;
    assert!(status == 200 && page.contains("ana@example.com") && page.contains("i&#62;news"));
    assert!(page.contains("<form method=\"post\"><button>Unsubscribe") && !page.contains("<i>"));
    assert_eq!(mail(&server, "second", "ana").await, "delivered");

    let multipart = "--b\r\nContent-Disposition: form-data; name=\"List-Unsubscribe\"\r\n\r\nOne-Click\r\n--b--\r\n";
    for body in ["List-Unsubscribe=One-Click", multipart, "", &"x".repeat(9_000)] {
        let (status, page) = visit(&server, Method::POST, &link, body).await;
        assert!(status == 200 && page.contains(r#"name="subscribe" value="again""#), "{page}");
        assert_eq!(visit(&server, Method::GET, &link, "").await.1, page);
        assert_eq!(mail(&server, &format!("off-{}", body.len()), "ana").await, "skipped");
        visit(&server, Method::POST, &link, "subscribe=again").await;
        assert_eq!(mail(&server, &format!("on-{}", body.len()), "ana").await, "delivered");
    }
}

#[tokio::test]
async fn an_altered_link_gets_a_plain_404_and_does_nothing() {
    let (server, mock) = mailing().await;
    let link = link(&server, &mock).await;
    for altered in [&link[..link.len() - 4], &format!("{link}AAAA"), "/unsubscribe/%ff"] {
        for method in [Method::GET, Method::POST] {
            let (status, page) = visit(&server, method, altered, "").await;
            assert!(status == 404 && !page.contains("<form") && !page.contains("ana@"), "{page}");
        }
    }
    assert_eq!(mail(&server, "second", "ana").await, "delivered");
}

#[tokio::test]
async fn suppressed_mailboxes_are_listed_in_pages_and_cleared_one_by_one() {
    let (server, _mock) = mailing().await;
    for user in ["gone3", "gone1", "gone2"] {
        assert_eq!(mail(&server, user, user).await, "dead");
    }
    let all = server.all_pages("/v1/suppressions?limit=2").await;
    assert_eq!(texts(&all, "/mailbox"), [1, 2, 3].map(|n| format!("gone{n}@example.com")));
    assert_eq!(cli::answer(&server, "suppressions --all --limit 1")["items"], json!(all));
    assert_eq!(mail(&server, "while", "gone2").await, "skipped");

    cli::text(&server, "suppressions clear Gone2@example.com");
    assert!(!cli::text(&server, "suppressions").contains("gone2"));
    server.delete("/v1/suppressions/gone2@example.com").await.assert_problem(404, &["gone2"]);
    assert_eq!(mail(&server, "after", "gone2").await, "dead");
    server.get("/v1/suppressions?limit=0").await.assert_problem(422, &["limit"]);
    server.get("/v1/suppressions?page=2").await.assert_problem(400, &["page"]);
    for odd in ["%00", &"z".repeat(5_000), "%F4%8F%BF%BFz"] {
        server.get(&format!("/v1/suppressions?cursor={odd}")).await.ok();
        server.delete(&format!("/v1/suppressions/{odd}")).await.assert_problem(404, &[]);
    }
}

#[tokio::test]
async fn the_command_line_takes_an_address_as_an_object_and_shows_whom_it_reached() {
    let (server, _mock) = mailing().await;
    cli::text(&server, "inbox ana profile --email ana@example.com");
    cli::text(&server, "inbox bo profile --email bo@example.com");
    cli::text(&server, r#"inbox bo preferences '{"muted": [{}]}'"#);
    let to = |name| format!(r#"--to '{{"address": "mail", "recipient": "{name}"}}'"#);
    let shown = cli::text(&server, &format!("send {} {} --text Hi --wait", to("ana"), to("bo")));
    for words in ["mail for ana at ana@example.com", "mail for bo", "skipped", "muted"] {
        assert!(shown.contains(words), "{shown}");
    }
    assert!(cli::error(&server, r#"send --to '{"adress": "mail"}'"#).contains("adress"));

    std::fs::write(server.folder.path().join("list"), "User,Also\nana,inbox:ana\n").unwrap();
    let line =
        format!("send --csv list --dry-run --text Hi --to '{{{{ also }}}}' {}", to("{{ user }}"));
    let message: Value = serde_json::from_str(&cli::text(&server, &line)).unwrap();
    assert_eq!(message["to"], json!(["inbox:ana", {"address": "mail", "recipient": "ana"}]));
}

#[tokio::test]
async fn the_openapi_file_describes_both_forms_of_an_address() {
    let server = Server::start();
    let api = server.get("/openapi.json").await.ok();
    let [plain, object] = list(&api["components"]["schemas"]["Target"]["oneOf"]) else { panic!() };
    assert_eq!((text(&plain["type"]), &object["required"]), ("string", &json!(["address"])));
    assert!(!api["components"]["schemas"]["Correction"].to_string().contains("\"default\""));
    assert_eq!(api["paths"]["/healthz"]["get"]["responses"]["200"]["description"], "OK");
    for reference in api.to_string().split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(api.pointer(pointer).is_some(), "{pointer}");
    }
}
