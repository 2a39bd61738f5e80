//! The seam's reads, each in a round trip or two however much it is asked for.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashMap;
use indexmap::IndexMap;
use mongodb::bson::{Bson, Document, doc, serialize_to_bson};
use mongodb::options::{FindOptions, Hint};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tidings_core::Name;
use tidings_core::delivery::Delivery;
use tidings_core::index::{Entry, Order, Scan};
use tidings_core::number::Number;
use tidings_core::record::{Key, Record, RecordScan};
use tidings_core::stored::{Head, StoredMessage};
use tidings_core::time::Time;

use super::documents::{self, DELIVERIES, IDS, Id, Kept, MESSAGES, Message, PARTS, Part, RECORDS};
use super::link::Session;
use crate::{Result, Snapshot};

/// Keeps a query well below MongoDB's 16 MiB.
const KEYS_FOR_EACH_QUERY: usize = 10_000;
/// Up to this many ranges, a query for each costs less than one pipeline for all.
pub const FEW_RANGES: usize = 2;

#[derive(Deserialize)]
struct Headed {
    head: Head,
}

/// A delivery's place in one list, under that list's field.
type Placed = BTreeMap<Name, String>;

/// A bounded read of the index on one field.
struct Range<'a> {
    shape: Shape,
    first: Bson,
    last: Bson,
    /// Chooses the shard.
    owner: Option<&'a str>,
}

/// What the ranges of one pipeline have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    collection: &'static str,
    field: &'static str,
    order: Order,
    limit: usize,
}

#[derive(Deserialize)]
struct Found<T> {
    range: usize,
    found: T,
}

impl Snapshot for Session<'_> {
    fn heads_by_id(&mut self, ids: &[&str]) -> Result<Vec<Option<Head>>> {
        let taken: Vec<Id> = self.by_ids(IDS, ids.iter().map(|&id| id.into()), None)?;
        let heads = self.heads(&taken.iter().map(|id| id.message).collect::<Vec<_>>())?;
        let heads = heads.iter().flatten().map(|head| (&*head.id, head.clone()));
        Ok(in_order(ids, heads))
    }

    fn heads(&mut self, numbers: &[Number]) -> Result<Vec<Option<Head>>> {
        let found: Vec<Headed> = self.by_ids(MESSAGES, as_ids(numbers), Some(doc! {"head": 1}))?;
        Ok(in_order(numbers, found.into_iter().map(|one| (one.head.number, one.head))))
    }

    fn heads_from(&mut self, first: Number, limit: usize) -> Result<Vec<Head>> {
        let shape = Shape { collection: MESSAGES, field: "_id", order: Order::Ascending, limit };
        let filter = doc! {"_id": {"$gte": documents::number(first)}};
        let found: Vec<Headed> = self.sorted(shape, filter, doc! {"head": 1})?;
        Ok(found.into_iter().map(|one| one.head).collect())
    }

    fn messages(&mut self, numbers: &[Number]) -> Result<Vec<Option<StoredMessage>>> {
        let found: Vec<Message> = self.by_ids(MESSAGES, as_ids(numbers), None)?;
        let part_names = |one: &Message| {
            let number = one.number;
            (0..one.parts as usize).map(move |index| documents::part_name(number, index))
        };
        let parts: Vec<Part> =
            self.by_ids(PARTS, found.iter().flat_map(part_names).map(Bson::from), None)?;
        let parts: HashMap<_, _> = parts.into_iter().map(|part| (part.name, part.body)).collect();
        let whole = found.into_iter().map(|mut one| {
            let rest = part_names(&one).filter_map(|name| parts.get(&name).map(String::as_str));
            one.body.extend(rest);
            (one.number, StoredMessage::from_unchecked(one.head, one.checksum, one.body.into()))
        });
        Ok(in_order(numbers, whole))
    }

    fn deliveries(&mut self, numbers: &[Number]) -> Result<Vec<Option<Delivery>>> {
        let found: Vec<Delivery> = self.by_ids(DELIVERIES, as_ids(numbers), None)?;
        Ok(in_order(numbers, found.into_iter().map(|one| (one.number, one))))
    }

    fn scan(&mut self, scans: &[Scan]) -> Result<Vec<Vec<Entry>>> {
        let ranges = scans.iter().map(|&Scan { list, ref range, order, limit }| Range {
            shape: Shape { collection: DELIVERIES, field: documents::field_of(list), order, limit },
            first: documents::place(list, *range.start()).into(),
            last: documents::place(list, *range.end()).into(),
            owner: None,
        });
        let lists = self.ranges::<Placed>(ranges.collect(), |field| doc! {"_id": 0, field: 1})?;
        let entries = |list: Vec<Placed>| {
            list.iter().flat_map(Placed::values).map(|place| documents::entry_at(place)).collect()
        };
        lists.into_iter().map(entries).collect()
    }

    fn records(&mut self, keys: &[Key]) -> Result<Vec<Option<Record>>> {
        let mut found: Vec<Kept> = Vec::new();
        for keys in keys.chunks(KEYS_FOR_EACH_QUERY) {
            let mut filter = doc! {"_id": {"$in": serialize_to_bson(keys)?}};
            if self.link.is_sharded {
                let owners: Vec<_> = keys.iter().map(|key| key.owner.as_str()).collect();
                filter.insert("owner", doc! {"$in": owners});
            }
            found.extend(self.find(RECORDS, filter, by_index_on("_id"))?);
        }
        Ok(in_order(keys, found.into_iter().map(|one| (one.key, one.record))))
    }

    fn scan_records(&mut self, scans: &[RecordScan]) -> Result<Vec<Vec<(Key, Record)>>> {
        let is_sharded = self.link.is_sharded;
        let ranges =
            scans.iter().map(|&RecordScan { space, ref owner, ref slots, order, limit }| {
                let id = |slot| serialize_to_bson(&Key { space, owner: owner.clone(), slot });
                Ok(Range {
                    shape: Shape { collection: RECORDS, field: "_id", order, limit },
                    first: id(slots.start().clone())?,
                    last: id(slots.end().clone())?,
                    owner: is_sharded.then_some(owner),
                })
            });
        let found = self.ranges(ranges.collect::<Result<_>>()?, |_| doc! {"record": 1})?;
        Ok(found.into_iter().map(pairs).collect())
    }

    fn records_after(&mut self, after: Option<&Key>, limit: usize) -> Result<Vec<(Key, Record)>> {
        let shape = Shape { collection: RECORDS, field: "_id", order: Order::Ascending, limit };
        let after = after.map(serialize_to_bson).transpose()?;
        let filter = after.map(|after| doc! {"_id": {"$gt": after}}).unwrap_or_default();
        self.sorted(shape, filter, doc! {"record": 1}).map(pairs)
    }

    fn alarms(&mut self, until: Time, limit: usize) -> Result<Vec<Key>> {
        let shape = Shape { collection: RECORDS, field: "alarm", order: Order::Ascending, limit };
        let found: Vec<Kept> =
            self.sorted(shape, doc! {"alarm": {"$lte": until.0}}, doc! {"record": 1})?;
        Ok(found.into_iter().map(|one| one.key).collect())
    }
}

impl Session<'_> {
    fn by_ids<T: DeserializeOwned + Send + Sync + 'static>(
        &mut self,
        collection: &'static str,
        ids: impl Iterator<Item = Bson>,
        fields: Option<Document>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        for ids in ids.collect::<Vec<_>>().chunks(KEYS_FOR_EACH_QUERY) {
            let mut options = by_index_on("_id");
            options.projection = fields.clone();
            found.extend(self.find(collection, doc! {"_id": {"$in": ids}}, options)?);
        }
        Ok(found)
    }

    fn sorted<T: DeserializeOwned + Send + Sync + 'static>(
        &mut self,
        shape: Shape,
        filter: Document,
        fields: Document,
    ) -> Result<Vec<T>> {
        // To MongoDB, a limit of 0 is none.
        if shape.limit == 0 {
            return Ok(Vec::new());
        }
        let mut options = by_index_on(shape.field);
        (options.sort, options.limit) = (Some(shape.sort()), Some(shape.limit()));
        options.projection = Some(fields);
        self.find(shape.collection, filter, options)
    }

    /// `fields` says what to fetch, given the field that a range is on.
    fn ranges<T: DeserializeOwned + Send + Sync + 'static>(
        &mut self,
        ranges: Vec<Range>,
        fields: impl Fn(&str) -> Document,
    ) -> Result<Vec<Vec<T>>> {
        let mut answers: Vec<Vec<T>> = ranges.iter().map(|_| Vec::new()).collect();
        let mut by_shape = IndexMap::<_, Vec<_>, foldhash::fast::RandomState>::default();
        for (index, range) in
            ranges.into_iter().enumerate().filter(|(_, range)| range.shape.limit > 0)
        {
            by_shape.entry(range.shape).or_default().push((index, range));
        }
        for (shape, ranges) in by_shape {
            if ranges.len() <= FEW_RANGES {
                for (index, Range { first, last, owner, .. }) in ranges {
                    let mut filter = doc! {shape.field: {"$gte": first, "$lte": last}};
                    filter.extend(owner.map(|owner| ("owner".to_owned(), owner.into())));
                    answers[index] = self.sorted(shape, filter, fields(shape.field))?;
                }
                continue;
            }
            for ranges in ranges.chunks(KEYS_FOR_EACH_QUERY) {
                for Found { range, found } in
                    self.aggregate(shape.pipeline(ranges, fields(shape.field)))?
                {
                    answers[range].push(found);
                }
            }
        }
        Ok(answers)
    }
}

impl Shape {
    fn sort(self) -> Document {
        doc! {self.field: if self.order == Order::Ascending { 1 } else { -1 }}
    }

    fn limit(self) -> i64 {
        self.limit.min(i32::MAX as usize) as i64
    }

    /// Joins each range to what it finds. `$unionWith`, the plainer way, is not allowed in a transaction.
    fn pipeline(self, ranges: &[(usize, Range)], fields: Document) -> Vec<Document> {
        let inputs = ranges.iter().map(|(index, Range { first, last, owner, .. })| {
            doc! {"range": *index as i64, "first": first, "last": last, "owner": owner}
        });
        let path = format!("${}", self.field);
        let within = doc! {"$and": [{"$gte": [&path, "$$first"]}, {"$lte": [&path, "$$last"]}]};
        let mut lookup = doc! {
            "from": self.collection,
            "let": {"first": "$first", "last": "$last"},
            "pipeline": [
                // `$exists` lets MongoDB use an index that leaves out the documents without the field.
                {"$match": {self.field: {"$exists": true}, "$expr": within}},
                {"$sort": self.sort()},
                {"$limit": self.limit()},
                {"$project": fields},
            ],
            "as": "found",
        };
        if ranges.iter().all(|(_, range)| range.owner.is_some()) {
            lookup.extend(doc! {"localField": "owner", "foreignField": "owner"});
        }
        vec![
            // As a literal, a name that starts with `$` is not taken for a field.
            doc! {"$documents": {"$literal": inputs.collect::<Vec<_>>()}},
            doc! {"$lookup": lookup},
            doc! {"$unwind": "$found"},
            doc! {"$project": {"range": 1, "found": 1}},
        ]
    }
}

fn by_index_on(field: &str) -> FindOptions {
    FindOptions::builder().hint(Hint::Keys(doc! {field: 1})).build()
}

fn as_ids(numbers: &[Number]) -> impl Iterator<Item = Bson> {
    numbers.iter().copied().map(documents::number)
}

fn pairs(found: Vec<Kept>) -> Vec<(Key, Record)> {
    found.into_iter().map(|one| (one.key, one.record)).collect()
}

fn in_order<K: Hash + Eq, V: Clone>(
    keys: &[K],
    found: impl Iterator<Item = (K, V)>,
) -> Vec<Option<V>> {
    let found: HashMap<K, V> = found.collect();
    keys.iter().map(|key| found.get(key).cloned()).collect()
}
