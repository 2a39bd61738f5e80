//! An alert goes out through a destination like any other message.

use serde_json::{Value, json};

use crate::server::Server;
use crate::webhook_mock::{Endpoint, http};

#[tokio::test]
async fn a_webhook_hears_once_that_a_backlog_starts_and_once_that_it_is_over() {
    let endpoint = Endpoint::start(|_, _| http("200 OK", ""));
    let server = Server::with_config(&format!(
        "[alerts]\nto = \"pager\"\nbacklog = 10\ndisk = 1.0\nmemory = 1.0
         [destinations.pager]\nkind = \"webhook\"\nurl = \"http://{}/\"",
        endpoint.address
    ));
    server.send_all(vec![json!({"to": "queue:jobs"}); 11]).await;
    endpoint.requests(1).await;
    server.ack("jobs", &server.pull("jobs", json!({"max": 11})).await).await;

    let requests = endpoint.requests(2).await;
    assert_eq!(requests.len(), 2);
    for (request, state) in requests.iter().zip(["firing", "cleared"]) {
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        assert_eq!([&body["data"]["name"], &body["data"]["state"]], ["backlog", state], "{body}");
    }
}
