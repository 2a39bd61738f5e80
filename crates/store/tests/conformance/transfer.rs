//! Export, which needs nothing but the seam.

use tidings_core::record::Key;
use tidings_store::transfer::Export;

use crate::Backend;
use crate::samples::{add, commit, lane, named, put};

pub fn an_export_cut_at_any_byte_goes_on_to_the_same_bytes(backend: &impl Backend) {
    let store = backend.open();
    commit(&*store, |transaction| {
        add(transaction, [named("a")]);
        put(transaction, &Key::lane("queue:q", "k"), Some(&lane(Some(5))));
    });
    let finish = |mut file: Vec<u8>| {
        let export = Export::after(&*store, &mut &file[..]).unwrap();
        file.truncate(export.whole_bytes as usize);
        let moved = export.finish(&mut file, drop).unwrap();
        (file, moved)
    };
    let whole = finish(Vec::new());
    assert_eq!((whole.1.messages, whole.1.deliveries), (1, 1));
    for cut in 0..=whole.0.len() {
        assert_eq!(finish(whole.0[..cut].to_vec()), whole, "cut at {cut}");
    }
}
