//! The one suite that every back end must pass. It knows the `Store` trait and nothing else.

mod lists;
mod messages;
#[cfg(feature = "mongodb")]
mod mongodb;
mod numbers;
mod records;
mod samples;
mod sqlite;
mod transactions;

use tidings_store::Store;

/// A place for one test's data. The default is a new, empty one.
trait Backend: Default {
    /// Opens the same data each time. The store opened before has been dropped.
    fn open(&self) -> Box<dyn Store>;
}

/// Makes a module that runs every test on one back end.
macro_rules! conformance {
    ($name:ident, $backend:ty, $when:meta) => {
        conformance! {
            $name, $backend, $when;
            transactions::a_transaction_sees_its_own_writes,
            transactions::a_dropped_transaction_leaves_nothing,
            transactions::a_commit_is_there_after_reopening,
            transactions::a_snapshot_does_not_change,
            numbers::numbers_follow_the_clock,
            numbers::numbers_never_repeat_across_reopening_or_a_clock_that_steps_back,
            messages::reads_answer_in_the_order_asked_with_none_for_the_missing,
            messages::ids_match_byte_for_byte,
            messages::every_id_of_many_commits_is_found,
            messages::an_id_of_a_dropped_transaction_is_free,
            messages::large_bodies_come_back_whole,
            messages::a_scrubbed_message_replaces_its_original_and_nothing_else,
            records::records_answer_in_the_order_asked_with_none_for_the_missing,
            records::alarms_come_earliest_first_and_follow_their_records,
            records::records_agree_with_a_model,
            lists::lists_agree_with_a_model
        }
    };
    ($name:ident, $backend:ty, $when:meta; $($subject:ident::$test:ident),+) => {
        mod $name {
            $(
                #[test]
                #[$when]
                fn $test() {
                    crate::$subject::$test(&<$backend>::default());
                }
            )+
        }
    };
}

conformance!(on_sqlite, crate::sqlite::Folder, cfg(test));
#[cfg(feature = "mongodb")]
conformance!(on_mongodb, crate::mongodb::Database, ignore = "needs MongoDB: scripts/test-services");
