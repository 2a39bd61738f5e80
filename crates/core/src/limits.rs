//! The limits that users meet. `docs/api.md` lists them.

use crate::time::Span;

pub const NAME_BYTES_MAX: usize = 200;
/// A mailbox with its display name, or a routing key.
pub const PLACE_BYTES_MAX: usize = 512;
/// Without its attachments.
pub const MESSAGE_BYTES_MAX: usize = 1 << 20;
pub const REQUEST_BYTES_MAX: usize = 16 << 20;
pub const JSON_DEPTH_MAX: usize = 64;
pub const ADDRESSES_MAX: usize = 1_000;
pub const BATCH_DELIVERIES_MAX: usize = 10_000;
/// Once its templates are filled in.
pub const BATCH_BYTES_MAX: usize = 64 << 20;
pub const PULL_MAX: usize = 1_000;
/// A pull or a page stops short once its messages add up to this.
pub const ANSWER_BYTES_MAX: usize = 8 << 20;
pub const SETTLE_TOKENS_MAX: usize = 10_000;
pub const PAGE_MAX: usize = 1_000;
/// For each list of ids, or of types, in one request.
pub const IDS_MAX: usize = 1_000;
pub const SERVICES_LISTED_MAX: usize = 10_000;
pub const KEYS_MAX: usize = 1_000;
pub const POLL_MAX: usize = 100;
/// For one recipient.
pub const TOPICS_MAX: usize = 1_000;
pub const MUTES_MAX: usize = 1_000;
pub const TRANSLATIONS_MAX: usize = 200;
/// What is past this goes into a further mail.
pub const DIGEST_ITEMS_MAX: usize = 1_000;
pub const CORRECTION_GROWTH_MAX: usize = 64 << 10;
pub const WAIT_MAX: Span = Span::seconds(300);
pub const LEASE_MAX: Span = Span::hours(12);
/// The longest wait that the far side can ask for.
pub const RETRY_AFTER_MAX: Span = Span::days(1);
pub const SPAN_MAX: Span = Span::days(3_650);
/// A delivery keeps its latest attempts only, so that replays cannot grow it for ever.
pub const HISTORY_MAX: usize = 50;
/// Longer error texts are cut.
pub const ERROR_BYTES_MAX: usize = 1_000;
