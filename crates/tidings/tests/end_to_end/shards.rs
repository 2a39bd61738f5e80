//! What MongoDB is asked to do for each call, as its own profiler tells it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use futures_util::TryStreamExt;
use mongodb::bson::{Bson, Document, doc};
use mongodb::{Client, Database};
use serde::Deserialize;
use serde_json::{Value, json};
use tidings_core::record::Key;

use crate::calls::{counts, list, pulled_ids};
use crate::database::with_database;
use crate::server::Server;
use crate::services::{Private, unique};

static SHARDS: LazyLock<Private> = LazyLock::new(|| Private::start(&["mongodb-shards"]));

/// The collections that grow with every message.
const LARGE: [&str; 4] = ["ids", "messages", "deliveries", "records"];
const PROFILE: &str = "system.profile";

/// A new database.
struct Watched {
    url: String,
    /// Its part on each shard, or the whole of it where there are none.
    parts: Vec<Database>,
    /// The node has looked around while it was watched.
    is_disturbed: std::cell::Cell<bool>,
}

/// A line of the profiler.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Operation {
    op: String,
    ns: String,
    command: Document,
    #[serde(default)]
    plan_summary: String,
    #[serde(default)]
    keys_examined: u64,
    #[serde(default)]
    docs_examined: u64,
    #[serde(skip)]
    part: usize,
}

impl Operation {
    fn collection(&self) -> &str {
        self.ns.split_once('.').map_or("", |(_, collection)| collection)
    }

    fn filter(&self) -> Option<&Document> {
        self.command.get_document("filter").ok()
    }

    fn is_write(&self) -> bool {
        ["bulkWrite", "insert", "update", "remove"].contains(&&*self.op)
    }

    /// What a node does every second, whether it is called or not.
    fn is_upkeep(&self) -> bool {
        let id = self.filter().and_then(|filter| filter.get("_id"));
        let passes = mongodb::bson::serialize_to_bson(&Key::passes()).unwrap();
        let is_retention = match self.collection() {
            "messages" => id.and_then(Bson::as_document).is_some_and(|id| id.contains_key("$gte")),
            _ => id.is_some_and(|id| *id == passes || *id == doc! {"$in": [passes]}.into()),
        };
        ["nodes", "news", "seats"].contains(&self.collection())
            || is_retention
            || self.is_look_around()
    }

    /// Comes with other reads, some of which cannot be told from those of a call.
    fn is_look_around(&self) -> bool {
        let is_on = |field| self.filter().is_some_and(|filter| filter.contains_key(field));
        is_on("in_timers") || is_on("alarm") || self.command.contains_key("dbStats")
    }
}

impl Watched {
    async fn on(servers: &Private) -> Self {
        let name = unique("watched");
        let url = with_database(&servers.setting("TIDINGS_TEST_MONGODB"), &name);
        let client = Client::with_uri_str(&url).await.unwrap();
        let mut parts = Vec::new();
        for shard in all::<Document>(&client.database("config"), "shards", doc! {}).await {
            let (_, host) = shard.get_str("host").unwrap().split_once('/').unwrap();
            let direct = Client::with_uri_str(format!("mongodb://{host}/?directConnection=true"));
            parts.push(direct.await.unwrap().database(&name));
        }
        if parts.is_empty() {
            parts.push(client.database(&name));
        }
        Self { url, parts, is_disturbed: false.into() }
    }

    fn node(&self) -> Server {
        Server::on_store(&self.url, "")
    }

    /// Everything but upkeep that MongoDB does during `calls`.
    async fn during<T>(&self, calls: impl Future<Output = T>) -> (T, Vec<Operation>) {
        for part in &self.parts {
            // A late line from the last watch makes the collection again, and too small.
            for tries in 1.. {
                part.collection::<Document>(PROFILE).drop().await.unwrap();
                match part.create_collection(PROFILE).capped(true).size(64 << 20).await {
                    Ok(()) => break,
                    Err(error) => assert!(tries < 5, "{error}"),
                }
            }
            part.run_command(doc! {"profile": 2}).await.unwrap();
        }
        let (outcome, mut operations) = (calls.await, Vec::new());
        for (index, part) in self.parts.iter().enumerate() {
            part.run_command(doc! {"profile": 0}).await.unwrap();
            let own = doc! {"command.profile": {"$exists": false}};
            let found = all::<Operation>(part, PROFILE, own).await;
            operations.extend(found.into_iter().map(|one| Operation { part: index, ..one }));
        }
        self.is_disturbed.update(|was| was || operations.iter().any(Operation::is_look_around));
        operations.retain(|one| !one.is_upkeep());
        assert!(!operations.is_empty(), "the profiler saw nothing");
        (outcome, operations)
    }

    async fn count(&self, part: usize, collection: &str, filter: Document) -> u64 {
        self.parts[part].collection::<Document>(collection).count_documents(filter).await.unwrap()
    }

    /// Also returns how many commands reached the server to read or write. Commits are not among them.
    async fn round_trips<T>(&self, call: impl Future<Output = T>) -> (T, usize) {
        // The profiler has a line for each document of a bulk write, so those are counted apart.
        let writes = async || {
            let admin = self.parts[0].client().database("admin");
            let status = Bson::from(admin.run_command(doc! {"serverStatus": 1}).await.unwrap());
            let commands = ["metrics", "commands", "bulkWrite", "total"];
            let total = commands
                .iter()
                .fold(&status, |at, key| at.as_document().unwrap().get(key).unwrap());
            total.as_i64().unwrap() as usize
        };
        let before = writes().await;
        let (outcome, operations) = self.during(call).await;
        let reads = operations.iter().filter(|one| !one.is_write()).count();
        (outcome, reads + writes().await - before)
    }
}

async fn all<T>(database: &Database, collection: &str, filter: Document) -> Vec<T>
where
    T: serde::de::DeserializeOwned + Send + Sync,
{
    database.collection(collection).find(filter).await.unwrap().try_collect().await.unwrap()
}

/// Thousands of documents in each collection, among them a long queue, a long lane and a full inbox.
async fn crowd(node: &Server) {
    let message = |index: usize| match index % 2 {
        0 => json!({"to": ["queue:lanes", "inbox:acme:driver:0"], "order_key": "long"}),
        _ => json!({
            "to": ["queue:lanes", format!("inbox:acme:driver:{}", index % 400)],
            "order_key": (index % 400).to_string(),
            "ack_to": "queue:acks",
        }),
    };
    node.send_all((0..1_500).map(message)).await;
    node.send_all((0..500).map(|_| json!({"to": "queue:plain"}))).await;
}

#[tokio::test]
#[ignore = "needs MongoDB: scripts/test-services"]
async fn each_collection_spreads_over_both_shards() {
    let watched = Watched::on(&SHARDS).await;
    crowd(&watched.node()).await;
    for collection in LARGE {
        let first = watched.count(0, collection, doc! {}).await;
        let second = watched.count(1, collection, doc! {}).await;
        assert!(first.min(second) * 6 > first + second, "{collection}: {first} and {second}");
    }
    // A shard has a collection only if a range of its keys lives there.
    for part in &watched.parts {
        assert!(part.list_collection_names().await.unwrap().contains(&"message_parts".into()));
    }
}

#[tokio::test]
#[ignore = "needs MongoDB: scripts/test-services"]
async fn one_id_sent_to_two_nodes_at_once_counts_once() {
    const ROUNDS: usize = 60;
    let watched = Watched::on(&SHARDS).await;
    let (one, other) = (watched.node(), watched.node());
    for round in 0..ROUNDS {
        // Without the inbox, the id is all that the two transactions have in common.
        let to = &["queue:q", "inbox:ana"][..1 + round % 2];
        let message = json!({"id": format!("{round:02}"), "to": to, "timestamp": round + 1});
        let send = async |node: &Server| node.post("/v1/messages", message.clone()).await.status;
        let statuses = tokio::join!(send(&one), send(&other));
        assert!(matches!(statuses, (200, 201) | (201, 200)), "{statuses:?}");
    }
    let ids: Vec<_> = (0..ROUNDS).map(|round| format!("{round:02}")).collect();
    assert_eq!(pulled_ids(&one.take("q").await), ids);
    assert_eq!(other.counts("ana").await, counts(ROUNDS / 2, ROUNDS / 2, ROUNDS / 2));
}

#[tokio::test]
#[ignore = "needs MongoDB: scripts/test-services"]
async fn a_send_a_settle_and_an_inbox_page_reach_only_the_shards_that_hold_what_they_touch() {
    let watched = Watched::on(&SHARDS).await;
    let node = watched.node();
    let mut judged = 0;
    while judged < 8 {
        let recipient = unique("r");
        let send = node.send(json!({"to": ["queue:q", format!("inbox:{recipient}")]}));
        let ((), mut operations) = watched.during(send).await;
        let pulled = node.take("q").await;
        operations.extend(watched.during(node.ack("q", &pulled)).await.1);
        operations.extend(watched.during(node.inbox(&recipient, "")).await.1);
        if watched.is_disturbed.take() {
            continue;
        }
        judged += 1;
        for one in operations.iter().filter(|one| !one.command.contains_key("insert")) {
            let key = if one.collection() == "records" { "owner" } else { "_id" };
            let named = one.filter().and_then(|filter| filter.get(key));
            let named = named.unwrap_or_else(|| panic!("no shard is named by {one:?}"));
            let held = watched.count(one.part, one.collection(), doc! {key: named}).await;
            assert!(held > 0, "the shard holds nothing for {one:?}");
        }
    }
}

async fn assert_hot_calls_examine_little(watched: Watched) {
    let node = watched.node();
    crowd(&node).await;
    for to in ["broadcast", "broadcast:acme", "broadcast:acme:driver"] {
        node.send(json!({"to": to, "title": "News"})).await;
    }
    let calls = async {
        let in_lane = |key: &str| {
            let to = ["queue:lanes", &format!("inbox:acme:driver:{key}")];
            json!({"to": to, "order_key": key, "timestamp": 1})
        };
        node.send(in_lane("long")).await;
        node.send_all(["long", "0", "1", "3", "5"].map(in_lane)).await;
        for queue in ["plain", "lanes", "lanes"] {
            let pulled = node.pull(queue, json!({"max": 10})).await;
            assert_eq!(pulled.len(), 10);
            node.ack(queue, &pulled).await;
        }
        for query in ["", "&unread=true"] {
            let page = node.get(&format!("/v1/inboxes/acme:driver:0/items?limit=10{query}")).await;
            assert_eq!(list(&page.ok()["items"]).len(), 10);
        }
    };
    let ((), operations) = watched.during(calls).await;
    assert!(operations.iter().any(|one| one.command.contains_key("pipeline")));
    for one in operations {
        let examined = one.keys_examined.max(one.docs_examined);
        assert!(!one.plan_summary.contains("COLLSCAN") && examined <= 100, "{one:?}");
    }
}

#[tokio::test]
#[ignore = "needs MongoDB: scripts/test-services"]
async fn no_hot_call_scans_a_collection_on_shards() {
    assert_hot_calls_examine_little(Watched::on(&SHARDS).await).await;
}

#[tokio::test]
#[ignore = "needs MongoDB: scripts/test-services"]
async fn no_hot_call_scans_a_collection_on_a_replica_set() {
    let servers = Private::start(&["mongodb"]);
    assert_hot_calls_examine_little(Watched::on(&servers).await).await;
}

#[tokio::test]
#[ignore = "needs MongoDB: scripts/test-services"]
async fn sends_through_two_nodes_write_no_document_in_common() {
    let watched = Watched::on(&SHARDS).await;
    let mut written = Vec::new();
    for (index, node) in [watched.node(), watched.node()].iter().enumerate() {
        let to = ["queue:q", &format!("inbox:{index}")];
        let send = node.send(json!({"to": to, "service": "shop", "order_key": index.to_string()}));
        let ((), operations) = watched.during(send).await;
        // An insert has no filter, and cannot be repeated.
        let replaced = operations.iter().filter(|one| one.is_write()).filter_map(Operation::filter);
        written.push(replaced.map(Document::to_string).collect::<BTreeSet<_>>());
    }
    assert!(!written[0].is_empty() && written[0].is_disjoint(&written[1]), "{written:?}");
}

#[tokio::test]
#[ignore = "needs MongoDB: scripts/test-services"]
async fn a_larger_group_takes_no_more_round_trips() {
    const TRIPS_MAX: usize = 9;
    // On a slow machine, a large group lasts until the next look for timers every time.
    const UPKEEP_TRIPS: usize = 12;
    let servers = Private::start(&["mongodb"]);
    let watched = Watched::on(&servers).await;
    let node = watched.node();
    let trips = async |size: usize, lanes: bool, inboxes: bool, acks: bool| {
        let queue = unique("q");
        let message = |index: usize| -> Value {
            let to = [format!("queue:{queue}"), format!("inbox:{queue}-{index}")];
            json!({
                "to": to[..1 + usize::from(inboxes)],
                "order_key": lanes.then(|| index.to_string()),
                "ack_to": acks.then(|| format!("queue:{queue}-acks")),
            })
        };
        let ((), send) = watched.round_trips(node.send_all((0..size).map(message))).await;
        // What a settle lets go next.
        node.send_all((0..size).map(message)).await;
        let (pulled, pull) = watched.round_trips(node.pull(&queue, json!({"max": size}))).await;
        assert_eq!(pulled.len(), size);
        let ((), settle) = watched.round_trips(node.ack(&queue, &pulled)).await;
        let ((), page) =
            watched.round_trips(async { drop(node.inbox(&format!("{queue}-0"), "").await) }).await;
        [send, pull, settle, page]
    };
    // What the node does by itself only ever adds to a count.
    let trips = async |size, lanes, inboxes, acks| {
        let mut fewest = [usize::MAX; 4];
        for _ in 0..4 {
            let counted = trips(size, lanes, inboxes, acks).await;
            fewest = std::array::from_fn(|call| fewest[call].min(counted[call]));
        }
        fewest
    };
    let (no, yes) = (false, true);
    for kind @ (lanes, inboxes, acks) in
        [(no, no, no), (yes, no, no), (no, yes, no), (no, no, yes), (yes, yes, yes)]
    {
        let two = trips(2, lanes, inboxes, acks).await;
        let ten = trips(10, lanes, inboxes, acks).await;
        let many = trips(500, lanes, inboxes, acks).await;
        let is_no_more = many.iter().zip(ten).all(|(many, ten)| *many <= ten + UPKEEP_TRIPS);
        assert!(is_no_more, "{kind:?}: {ten:?} and {many:?}");
        // Two lanes are read with a query each, and more with one pipeline for all.
        assert!(lanes || ten == two, "{kind:?}: {two:?} and {ten:?}");
        assert!(two.iter().chain(&ten).all(|&trips| trips <= TRIPS_MAX), "{two:?} {ten:?}");
    }
}
