//! The numbers that a store gives out.

use tidings_core::number::{AT_ONCE_MAX, Number};
use tidings_core::time::Span;

use crate::Backend;
use crate::samples::{NOW, commit};

pub fn numbers_follow_the_clock(backend: &impl Backend) {
    let store = backend.open();
    for now in [NOW, NOW + Span(1), NOW + Span::days(1)] {
        let number = commit(&*store, |transaction| transaction.numbers(3, now));
        assert!(number >= Number::first_at(now));
    }
}

pub fn numbers_never_repeat_across_reopening_or_a_clock_that_steps_back(backend: &impl Backend) {
    let mut given = Vec::new();
    for hours in [0, 0, -1, 1, -2, 1] {
        let (store, now) = (backend.open(), NOW + Span::hours(hours));
        store.begin().unwrap().numbers(5, now);
        // The last are more than one millisecond has room for.
        for counts in [vec![1, 1], vec![1_000, AT_ONCE_MAX], vec![AT_ONCE_MAX - 1; 600]] {
            commit(&*store, |transaction| {
                given.extend(counts.iter().map(|&count| (transaction.numbers(count, now), count)));
            });
        }
    }
    given.sort();
    for [(first, count), (next, _)] in given.array_windows() {
        assert!(first.plus(*count) <= *next, "{count} numbers from {first} include {next}");
    }
}
