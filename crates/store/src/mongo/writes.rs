//! Turns a set of changes into one bulk write.

use mongodb::Namespace;
use mongodb::bson::{Bson, Document, doc, serialize_to_bson};
use mongodb::options::{
    DeleteManyModel, DeleteOneModel, InsertOneModel, ReplaceOneModel, WriteModel,
};
use tidings_core::number::Number;
use tidings_core::record::Key;

use super::documents::{self, DELIVERIES, IDS, Id, MESSAGES, PARTS, RECORDS};
use super::link::Link;
use crate::{Changes, Result};

/// No body is long enough for more.
const PARTS_MAX: usize = 8;

struct Models<'a> {
    link: &'a Link,
    all: Vec<WriteModel>,
}

/// MongoDB takes inserts that follow each other into one collection as one batch.
pub fn models(link: &Link, changes: &Changes, revision: i64) -> Result<Vec<WriteModel>> {
    let mut models = Models { link, all: Vec::new() };
    for head in changes.new_messages.iter().map(|message| &message.head) {
        let id = Id { id: head.id.to_string(), message: head.number };
        models.insert(IDS, documents::exactly(&id)?);
    }
    for message in &changes.new_messages {
        let (message, parts) = documents::message(message);
        models.insert(MESSAGES, documents::exactly(&message)?);
        for part in parts {
            models.insert(PARTS, documents::exactly(&part)?);
        }
    }
    let mut needless_parts = Vec::new();
    for message in &changes.replaced_messages {
        let (message, parts) = documents::message(message);
        needless_parts.extend(part_names(message.number).skip(parts.len()));
        models.replace(MESSAGES, by_number(message.number), documents::exactly(&message)?, false);
        for part in parts {
            models.replace(PARTS, doc! {"_id": &part.name}, documents::exactly(&part)?, true);
        }
    }
    let long =
        changes.removed_deliveries.iter().filter(|(one, _)| documents::has_parts(one.body_bytes));
    needless_parts.extend(long.flat_map(|(one, _)| part_names(one.message)));
    models.delete_all(PARTS, needless_parts);
    let removed = changes.removed_messages.iter();
    models.delete_all(IDS, removed.clone().map(|head| (*head.id).into()).collect());
    models.delete_all(MESSAGES, removed.map(|head| documents::number(head.number)).collect());
    let removed = changes.removed_deliveries.iter();
    models.delete_all(DELIVERIES, removed.map(|(one, _)| documents::number(one.number)).collect());
    for change in changes.deliveries.iter().filter(|change| change.before.is_none()) {
        models.insert(DELIVERIES, documents::delivery(change.delivery, revision)?);
    }
    for change in changes.deliveries.iter().filter(|change| change.before.is_some()) {
        let document = documents::delivery(change.delivery, revision)?;
        models.replace(DELIVERIES, by_number(change.delivery.number), document, false);
    }
    for change in &changes.records {
        let filter = models.by_key(change.key)?;
        match change.record {
            Some(record) => models.replace(
                RECORDS,
                filter,
                documents::record(change.key, record, revision)?,
                true,
            ),
            None => models.delete(RECORDS, filter),
        }
    }
    Ok(models.all)
}

fn part_names(message: Number) -> impl Iterator<Item = Bson> {
    (0..PARTS_MAX).map(move |index| documents::part_name(message, index).into())
}

fn by_number(number: Number) -> Document {
    doc! {"_id": documents::number(number)}
}

impl Models<'_> {
    fn namespace(&self, collection: &str) -> Namespace {
        Namespace::new(self.link.db.name(), collection)
    }

    fn by_key(&self, key: &Key) -> Result<Document> {
        let mut filter = doc! {"_id": serialize_to_bson(key)?};
        // The owner names the shard. Without shards, `_id` alone spares MongoDB a query plan.
        if self.link.is_sharded {
            filter.insert("owner", key.owner.as_str());
        }
        Ok(filter)
    }

    fn insert(&mut self, collection: &str, document: Document) {
        let model = InsertOneModel::builder().namespace(self.namespace(collection));
        self.all.push(model.document(document).build().into());
    }

    fn replace(&mut self, collection: &str, filter: Document, document: Document, upsert: bool) {
        let model = ReplaceOneModel::builder().namespace(self.namespace(collection));
        self.all.push(model.filter(filter).replacement(document).upsert(upsert).build().into());
    }

    fn delete(&mut self, collection: &str, filter: Document) {
        let model = DeleteOneModel::builder().namespace(self.namespace(collection));
        self.all.push(model.filter(filter).build().into());
    }

    fn delete_all(&mut self, collection: &str, ids: Vec<Bson>) {
        if !ids.is_empty() {
            let model = DeleteManyModel::builder().namespace(self.namespace(collection));
            self.all.push(model.filter(doc! {"_id": {"$in": ids}}).build().into());
        }
    }
}
