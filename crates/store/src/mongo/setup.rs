//! Connects, refuses a server that cannot keep the promises, and makes the collections.

use std::sync::Arc;
use std::time::Duration;

use mongodb::bson::{Document, doc};
use mongodb::error::ErrorKind;
use mongodb::options::{ClientOptions, ReadPreference, WriteConcern};
use mongodb::{Client, Database};
use serde::{Deserialize, Serialize};

use super::PARALLEL_READS;
use super::documents::{DELIVERIES, IDS, LIST_FIELDS, MESSAGES, PARTS, RECORDS};
use super::link::{Driven, Driver, Link, PRIMARY_WAIT, code};
use super::news::{self, NEWS};
use crate::{FORMAT, Result, StoreError};

const META: &str = "meta";
const DEFAULT_DATABASE: &str = "tidings";
/// That of MongoDB 8.0, the first to write to several collections in one command.
const WIRE_VERSION_MIN: i32 = 25;
const NAMESPACE_EXISTS: i32 = 48;

const BAD_URL: &str = "the URL cannot be read. Write mongodb://USER:PASSWORD@HOST:PORT/DATABASE, with each of `:/?#[]@%` in the user or password percent-encoded";
const STANDALONE: &str = "this MongoDB is a standalone server, which has no transactions. To make it a replica set of one member, start mongod with `--replSet rs0`, then run `mongosh --eval 'rs.initiate()'`";

/// Each collection that grows, and the field whose hash chooses a document's shard.
const SHARD_KEYS: [(&str, &str); 5] =
    [(IDS, "_id"), (MESSAGES, "_id"), (PARTS, "_id"), (DELIVERIES, "_id"), (RECORDS, "owner")];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hello {
    set_name: Option<String>,
    msg: Option<String>,
    #[serde(default)]
    isreplicaset: bool,
    max_wire_version: i32,
}

/// Written last, so that a set-up that was cut short is done again.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
struct Meta {
    format: i64,
    #[serde(default)]
    is_sharded: bool,
}

pub fn connect(url: &str) -> Result<Link> {
    let (driver, url) = (Driver::start()?, url.to_owned());
    let db = driver.finish(database(url))??;
    let asked = db.clone();
    let is_sharded = driver.finish(async move { check_server(&asked).await })??;
    let link = Link { db, is_sharded, driver, is_cut_off: Arc::default() };

    let meta = link.db.collection::<Meta>(META);
    let (wanted, asked) = (Meta { format: FORMAT, is_sharded }, meta.clone());
    match link.wait(async move { asked.find_one(doc! {"_id": "store"}).await })? {
        Some(found) if found == wanted => return Ok(link),
        Some(Meta { format, .. }) if format != FORMAT => {
            return Err(StoreError::Format { found: format, known: FORMAT });
        }
        _ => {}
    }
    for (db, command) in commands(&link) {
        link.wait(run(db, command))?;
    }
    link.wait(async move { meta.replace_one(doc! {"_id": "store"}, wanted).upsert(true).await })?;
    Ok(link)
}

async fn database(url: String) -> Result<Database> {
    let mut options = ClientOptions::parse(&url).await.map_err(|error| {
        let reason = error.kind.to_string();
        // The parser quotes what it takes for a host or an option, which may be part of a password.
        let may_quote_password =
            url.contains('@') && !matches!(*error.kind, ErrorKind::DnsResolve { .. });
        StoreError::Unusable(if may_quote_password { BAD_URL.into() } else { reason })
    })?;
    // No URL turns these off: accepted means on the disks of a majority.
    let mut majority = WriteConcern::majority();
    (majority.journal, majority.w_timeout) = (Some(true), Some(PRIMARY_WAIT));
    options.write_concern = Some(majority);
    options.selection_criteria = Some(ReadPreference::Primary.into());
    options.read_concern = None;
    options.app_name.get_or_insert_with(|| "tidings".into());
    options.server_selection_timeout.get_or_insert(PRIMARY_WAIT);
    options.connect_timeout.get_or_insert(Duration::from_secs(5));
    // How soon a primary that has gone silent is noticed.
    options.heartbeat_freq.get_or_insert(Duration::from_secs(2));
    options.max_pool_size.get_or_insert(PARALLEL_READS as u32 + 8);
    let name = options.default_database.clone().unwrap_or_else(|| DEFAULT_DATABASE.into());
    Ok(Client::with_options(options)?.database(&name))
}

/// Returns whether it is a sharded cluster.
async fn check_server(db: &Database) -> Result<bool> {
    let unusable = |reason: &str| Err(StoreError::Unusable(reason.into()));
    let hello: Hello = match db.run_command(doc! {"hello": 1}).await {
        Ok(answer) => mongodb::bson::deserialize_from_document(answer)?,
        // Whoever starts Tidings is helped by the driver's account of each server.
        Err(error) => {
            let advice = match *error.kind {
                ErrorKind::Authentication { .. } => {
                    "check the user, the password, and that `authSource=` in the URL names the database that the user was made in"
                }
                _ => "check the hosts and ports, the name after `replicaSet=`, and `tls=`",
            };
            return unusable(&format!("{advice}. The driver says: {}", error.kind));
        }
    };
    let is_sharded = hello.msg.as_deref() == Some("isdbgrid");
    if hello.max_wire_version < WIRE_VERSION_MIN {
        unusable("this MongoDB is older than 8.0, which Tidings needs")
    } else if hello.set_name.is_none() && hello.isreplicaset {
        unusable("this replica set has not been started; run `mongosh --eval 'rs.initiate()'`")
    } else if hello.set_name.is_none() && !is_sharded {
        unusable(STANDALONE)
    } else {
        Ok(is_sharded)
    }
}

/// Each may be run again, and by several nodes at once. A transaction cannot be left to make what it needs.
fn commands(link: &Link) -> Vec<(Database, Document)> {
    let where_present = |field: &str| doc! {"name": field, "key": {field: 1}, "partialFilterExpression": {field: {"$exists": true}}};
    let mut commands: Vec<_> = SHARD_KEYS.iter().map(|(name, _)| doc! {"create": name}).collect();
    commands.extend([
        doc! {"createIndexes": DELIVERIES, "indexes": LIST_FIELDS.map(where_present).to_vec()},
        doc! {"createIndexes": RECORDS, "indexes": [where_present("alarm")]},
        doc! {"create": NEWS, "capped": true, "size": news::KEPT_BYTES},
        // A cursor waits for more only in a collection that is not empty.
        doc! {"insert": NEWS, "documents": [{}]},
    ]);
    let mut commands: Vec<_> = commands.into_iter().map(|one| (link.db.clone(), one)).collect();
    for (name, field) in SHARD_KEYS.into_iter().filter(|_| link.is_sharded) {
        let (key, namespace) = (doc! {field: "hashed"}, format!("{}.{name}", link.db.name()));
        let index = doc! {"createIndexes": name, "indexes": [{"name": format!("{field}_hashed"), "key": &key}]};
        let shard = doc! {"shardCollection": namespace, "key": key};
        let admin = link.db.client().database("admin");
        commands.extend([(link.db.clone(), index), (admin, shard)]);
    }
    commands
}

async fn run(db: Database, command: Document) -> Driven<()> {
    match db.run_command(command).await {
        Err(error) if code(&error) != Some(NAMESPACE_EXISTS) => Err(error),
        _ => Ok(()),
    }
}
