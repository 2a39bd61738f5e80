//! The one suite that every back end must pass. It knows the `Store` trait and nothing else.

mod lists;
mod messages;
#[cfg(feature = "mongodb")]
mod mongodb;
mod numbers;
mod records;
mod samples;
#[cfg(feature = "mongodb")]
#[path = "../../../tidings/tests/end_to_end/services.rs"]
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
mod services;
mod sqlite;
mod transactions;
mod transfer;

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
            messages::the_largest_body_comes_back_whole_until_it_is_scrubbed,
            messages::a_long_body_can_be_replaced_by_a_longer_or_a_shorter_one,
            messages::heads_are_paged_in_order_of_number,
            messages::a_scrubbed_message_replaces_its_original_and_nothing_else,
            messages::a_removed_message_frees_its_id_and_leaves_its_neighbours,
            records::records_answer_in_the_order_asked_with_none_for_the_missing,
            records::alarms_come_earliest_first_and_follow_their_records,
            records::pages_of_records_hold_each_once,
            records::records_agree_with_a_model,
            lists::lists_agree_with_a_model,
            transfer::an_export_cut_at_any_byte_goes_on_to_the_same_bytes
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
macro_rules! conformance_of_mongodb {
    ($alone:ident, $together:ident, $backend:ty) => {
        conformance!($alone, $backend, ignore = "needs MongoDB: scripts/test-services");
        conformance! {
            $together, $backend, ignore = "needs MongoDB: scripts/test-services";
            mongodb::of_two_writers_that_add_one_id_one_gets_a_conflict,
            mongodb::rewriting_a_record_as_it_is_still_conflicts,
            mongodb::writers_never_give_out_the_same_number,
            mongodb::a_writer_whose_seat_was_taken_repeats_no_number,
            mongodb::a_scrub_leaves_no_part_of_a_long_body,
            mongodb::a_removal_leaves_no_document_of_a_long_message,
            mongodb::another_format_is_refused_and_left_untouched,
            mongodb::nodes_that_open_a_new_database_at_once_all_succeed
        }
    };
}

#[cfg(feature = "mongodb")]
conformance_of_mongodb!(on_mongodb, on_mongodb_only, crate::mongodb::Database<false>);
#[cfg(feature = "mongodb")]
conformance_of_mongodb!(on_shards, on_shards_only, crate::mongodb::Database<true>);
