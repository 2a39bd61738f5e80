//! The files of `examples/ride-hailing`, run as they are.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use reqwest::Method;

use crate::server::{KEY, Server, answer};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/ride-hailing");

fn start_server() -> Server {
    Server::with_config(&std::fs::read_to_string(format!("{FOLDER}/tidings.toml")).unwrap())
}

fn run(server: &Server, program: &str, file: &str) -> Command {
    let mut command = Command::new(program);
    command.arg(format!("{FOLDER}/{file}")).env("no_proxy", "*");
    command.env("TIDINGS_URL", &server.process.url).env("TIDINGS_API_KEY", KEY);
    command
}

/// The example's back end. It is killed when this is dropped.
struct App(Child);

impl Drop for App {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs bash, curl and jq"]
fn the_story_gets_every_answer_that_it_expects() {
    let server = start_server();
    let told = run(&server, "bash", "story.sh").output().expect("bash must be installed");
    assert!(told.status.success() && told.stdout.ends_with(b"The end\n"), "{told:?}");

    let again = run(&server, "bash", "story.sh").output().unwrap();
    assert!(!again.status.success() && again.stderr.starts_with(b"WRONG"), "{again:?}");
}

#[tokio::test]
#[ignore = "needs python3"]
async fn the_app_gives_the_browser_a_bell_and_a_token_for_one_inbox() {
    let server = start_server();
    let app = run(&server, "python3", "app.py").arg("0").stdout(Stdio::piped()).spawn();
    let mut app = App(app.expect("python3 must be installed"));
    let greeting = BufReader::new(app.0.stdout.take().unwrap()).lines().next();
    let greeting = greeting.expect("the app did not start").unwrap();
    let url = greeting.strip_prefix("Open ").unwrap();
    let browser = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();

    let page = browser.get(url).send().await.unwrap().text().await.unwrap();
    let tidings = &server.process.url;
    assert!(page.contains(&format!(r#"<script src="{tidings}/widget.js">"#)), "{page}");
    assert!(page.contains(&format!(r#"server="{tidings}" recipient="driver:42""#)), "{page}");
    assert!(!page.contains(KEY));

    let made = answer(browser.get(format!("{url}/inbox-token"))).await.json;
    for (recipient, status) in [("driver:42", 200), ("driver:43", 403)] {
        let items =
            server.request_without_key(Method::GET, &format!("/v1/inboxes/{recipient}/items"));
        assert_eq!(answer(items.bearer_auth(made["token"].as_str().unwrap())).await.status, status);
    }
}
