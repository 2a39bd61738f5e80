//! MongoDB's place in the suite, and what holds only where several write.

use tidings_store::{MongoStore, Store};

use crate::Backend;

pub struct Database(String);

impl Default for Database {
    fn default() -> Self {
        let url = std::env::var("TIDINGS_TEST_MONGODB")
            .expect("run this test with scripts/test-services");
        let (servers, options) = url.rsplit_once('/').unwrap();
        Self(format!("{servers}/conformance_{:x}{options}", fastrand::u64(..)))
    }
}

impl Backend for Database {
    fn open(&self) -> Box<dyn Store> {
        Box::new(MongoStore::open(&self.0).unwrap())
    }
}
