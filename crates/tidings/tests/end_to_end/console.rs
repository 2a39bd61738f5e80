//! The console's door: sessions, scopes and forms. `widget/test` has its pages, in a browser.

use reqwest::{Method, RequestBuilder, Response, redirect};
use serde_json::json;

use crate::preferences_api::{mail, mailing};
use crate::server::{KEY, Server};

const PAGES: [(&str, &str); 9] = [
    ("/console/log", "read"),
    ("/console/message?id=m", "read"),
    ("/console/dead", "read"),
    ("/console/jobs/1", "read"),
    ("/console/alerts", "read"),
    ("/console/suppressions", "read"),
    ("/console/inbox?recipient=ana", "inbox"),
    ("/console/send", "send"),
    ("/console/keys", "admin"),
];
const FORMS: [(&str, &str); 11] = [
    ("/console/send", "send"),
    ("/console/send/edit", "send"),
    ("/console/send/preview", "send"),
    ("/console/recall", "send"),
    ("/console/pause", "admin"),
    ("/console/resume-all", "admin"),
    ("/console/sweep", "admin"),
    ("/console/sweep/confirm", "admin"),
    ("/console/keys", "admin"),
    ("/console/keys/revoke", "admin"),
    ("/console/suppressions/clear", "admin"),
];

#[derive(Clone)]
struct Browser {
    http: reqwest::Client,
    url: String,
    origin: String,
    cookie: String,
    csrf: String,
}

impl Browser {
    async fn at_login(server: &Server) -> Self {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let http = http.redirect(redirect::Policy::none()).build().unwrap();
        let url = server.process.url.clone();
        let mut browser =
            Self { http, origin: url.clone(), url, cookie: String::new(), csrf: String::new() };
        let form = browser.get("/console/login").await;
        browser.keep_cookie(&form);
        browser.keep_token(form).await;
        browser
    }

    async fn logged_in(server: &Server, key: &str) -> Self {
        let mut browser = Self::at_login(server).await;
        browser.keep_cookie(&browser.post("/console/login", &format!("key={key}")).await);
        browser.keep_token(browser.get("/console/nowhere").await).await;
        browser
    }

    fn keep_cookie(&mut self, response: &Response) {
        self.cookie = header(response, "set-cookie").split(';').next().unwrap().to_owned();
    }

    async fn keep_token(&mut self, page: Response) {
        let html = page.text().await.unwrap();
        let (_, rest) = html.split_once(r#"name="csrf" value=""#).unwrap();
        self.csrf = rest.split('"').next().unwrap().to_owned();
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).header("cookie", &self.cookie)
    }

    async fn get(&self, path: &str) -> Response {
        self.request(Method::GET, path).send().await.unwrap()
    }

    fn form(&self, path: &str, fields: &str) -> RequestBuilder {
        let body = format!("csrf={}&{fields}", self.csrf);
        self.request(Method::POST, path).header("origin", &self.origin).body(body)
    }

    async fn post(&self, path: &str, fields: &str) -> Response {
        self.form(path, fields).send().await.unwrap()
    }
}

fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

fn asks_for_login(response: &Response) -> bool {
    header(response, "location").starts_with("/console/login")
}

async fn key_with(server: &Server, scope: &str) -> String {
    let made = server.post("/v1/keys", json!({"name": scope, "scopes": [scope]})).await;
    made.json["key"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn each_page_and_form_needs_a_login_and_its_scope() {
    let server = Server::start();
    let stranger = Browser::at_login(&server).await;
    assert!(asks_for_login(&stranger.get("/console").await));
    for (path, _) in PAGES {
        assert!(asks_for_login(&stranger.get(path).await), "{path}");
    }
    for (path, _) in FORMS {
        assert!(asks_for_login(&stranger.post(path, "").await), "{path}");
    }
    for key in ["wrong".to_owned(), key_with(&server, "work").await] {
        let refusal = stranger.post("/console/login", &format!("key={key}")).await;
        assert_eq!((refusal.status().as_u16(), header(&refusal, "set-cookie")), (403, ""));
    }

    for scope in ["read", "inbox", "send", "admin"] {
        let browser = Browser::logged_in(&server, &key_with(&server, scope).await).await;
        let is_closed = |needed| scope != needed && scope != "admin";
        assert_eq!(browser.get("/console").await.status() != 200, is_closed("read"), "{scope}");
        for (path, needed) in PAGES {
            assert_eq!(
                browser.get(path).await.status() == 403,
                is_closed(needed),
                "{scope} {path}"
            );
        }
        for (path, needed) in FORMS {
            let status = browser.post(path, "").await.status();
            assert_eq!(status == 403, is_closed(needed), "{scope} {path}");
        }
        let broadcast = browser.post("/console/send", "to=broadcast").await;
        assert_eq!(broadcast.status() == 403, is_closed("broadcast"), "{scope}");
    }
}

#[tokio::test]
async fn each_form_needs_its_own_sessions_token_and_the_consoles_origin() {
    let server = Server::start();
    let (own, other) =
        (Browser::logged_in(&server, KEY).await, Browser::logged_in(&server, KEY).await);
    let forms = FORMS.map(|(path, _)| path).into_iter().chain(["/console/logout"]);
    let login = (Browser::at_login(&server).await, "/console/login");
    for (browser, path) in forms.map(|path| (own.clone(), path)).chain([login]) {
        let fields = format!("key={KEY}");
        for forged in [
            Browser { csrf: String::new(), ..browser.clone() },
            Browser { csrf: other.csrf.clone(), ..browser.clone() },
            Browser { origin: "http://shop.example".into(), ..browser.clone() },
            Browser { origin: "null".into(), ..browser.clone() },
        ] {
            assert_eq!(forged.post(path, &fields).await.status(), 403, "{path}");
        }
        assert_ne!(browser.post(path, &fields).await.status(), 403, "{path}");
    }
}

#[tokio::test]
async fn a_session_outlasts_a_restart_but_not_its_key_and_opens_only_the_console() {
    let mut server = Server::start();
    let mut browser = Browser::logged_in(&server, &key_with(&server, "admin").await).await;
    server.kill_and_restart();
    browser.url = server.process.url.clone();
    assert_eq!(browser.get("/console").await.status(), 200);
    assert_eq!(browser.get("/v1/destinations").await.status(), 401);

    let cut =
        Browser { cookie: browser.cookie[..browser.cookie.len() - 1].into(), ..browser.clone() };
    assert!(asks_for_login(&cut.get("/console").await));
    server.delete("/v1/keys/admin").await;
    assert!(asks_for_login(&browser.get("/console").await));
}

#[tokio::test]
async fn a_login_sets_a_guarded_cookie_and_leads_only_into_the_console() {
    let server = Server::start();
    let browser = Browser::at_login(&server).await;
    for (protocol, next, expected) in
        [("http", "/console/dead", "/console/dead"), ("https", "//shop.example", "/console")]
    {
        let form = browser.form("/console/login", &format!("key={KEY}&next={next}"));
        let answer = form.header("x-forwarded-proto", protocol).send().await.unwrap();
        let cookie = header(&answer, "set-cookie");
        assert!(cookie.contains("; Path=/console; Max-Age=43200; HttpOnly; SameSite=Strict"));
        assert_eq!(cookie.ends_with("; Secure"), protocol == "https");
        assert_eq!(header(&answer, "location"), expected);
    }

    let page = browser.get("/console/login").await;
    let policy = header(&page, "content-security-policy");
    assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
    assert_eq!(header(&page, "cache-control"), "no-store");
}

#[tokio::test]
async fn a_suppressed_mailbox_is_found_by_its_start_and_cleared() {
    let (server, _mock) = mailing().await;
    for user in ["gone1", "gone2", "gone3"] {
        mail(&server, user, user).await;
    }
    let browser = Browser::logged_in(&server, KEY).await;
    let page = browser.get("/console/suppressions?search=Gone2").await.text().await.unwrap();
    assert!(page.contains("gone2@") && !page.contains("gone1@") && !page.contains("gone3@"));
    assert!(page.contains("no such") && !page.contains("<b>user"));
    browser.post("/console/suppressions/clear", "mailbox=gone2%40example.com").await;
    let page = browser.get("/console/suppressions").await.text().await.unwrap();
    assert!(page.contains("gone1@") && !page.contains("gone2@") && page.contains("gone3@"));
}

#[tokio::test]
async fn the_pages_show_whom_a_mail_was_for_and_why_it_was_skipped() {
    let (server, _mock) = mailing().await;
    crate::cli::text(&server, "inbox ana profile --email ana@example.com --locale de-AT");
    crate::cli::text(&server, "inbox bo profile --email bo@example.com");
    crate::cli::text(&server, r#"inbox bo preferences '{"muted": [{"category": "news"}]}'"#);
    let to = ["ana", "bo"].map(|name| json!({"address": "mail", "recipient": name}));
    let german = json!({"de": {"text": "Hallo"}});
    server
        .send(
            json!({"id": "m", "to": to, "text": "Hi", "category": "news", "translations": german}),
        )
        .await;
    server.ended("m").await;
    let browser = Browser::logged_in(&server, KEY).await;
    for (path, words) in [
        (
            "message?id=m",
            &["ana@example.com", "Skipped", "has muted", "de text: Hallo", "recipient"][..],
        ),
        ("log", &["ana@example.com", "</span> bo", "has muted"]),
        ("inbox?recipient=ana", &["ana@example.com", "de-AT"]),
        ("inbox?recipient=bo", &["muted <b>news"]),
    ] {
        let page = browser.get(&format!("/console/{path}")).await.text().await.unwrap();
        words.iter().for_each(|word| assert!(page.contains(word), "{word} is not in {page}"));
    }
}

#[tokio::test]
async fn retry_now_ends_the_wait_of_one_recipients_delivery_or_of_a_destinations() {
    let server = Server::with_config("queues.q.retry = ['1h']");
    let to = ["ana", "bo", "cy"].map(|name| json!({"address": "queue:q", "recipient": name}));
    server.send(json!({"id": "m", "to": to})).await;
    for pulled in server.take("q").await {
        server.fail("q", "retry", &pulled, "closed").await;
    }
    let browser = Browser::logged_in(&server, KEY).await;
    assert_eq!(header(&browser.get("/").await, "location"), "/console");
    let page = browser.get("/console/message?id=m").await.text().await.unwrap();
    assert!(page.contains("Retry now") && page.contains(r#"name="recipient" value="bo""#));
    assert!(browser.get("/console").await.text().await.unwrap().contains("Retry now"));

    for (fields, count) in [("id=m&to=queue:q&recipient=bo", 1), ("destination=queue:q", 2)] {
        let answer = browser.post("/console/sweep", &format!("action=Hasten&{fields}")).await;
        assert_eq!(answer.status(), 303);
        assert_eq!(server.take("q").await.len(), count, "{fields}");
    }
}
