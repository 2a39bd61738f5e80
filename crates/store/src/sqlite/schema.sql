CREATE TABLE meta (
    id_seed INTEGER NOT NULL,
    last_number INTEGER NOT NULL
) STRICT;
INSERT INTO meta VALUES (random(), 0);

-- Values by number, many to a row. See blocks.rs.
CREATE TABLE messages (last INTEGER PRIMARY KEY, block BLOB NOT NULL) STRICT;
CREATE TABLE deliveries (last INTEGER PRIMARY KEY, block BLOB NOT NULL) STRICT;

-- Sorted entries, many to a row. See lists.rs.
CREATE TABLE lists (
    list BLOB NOT NULL,
    bound BLOB NOT NULL,
    entries BLOB NOT NULL,
    PRIMARY KEY (list, bound)
) STRICT, WITHOUT ROWID;

CREATE TABLE records (
    space INTEGER NOT NULL,
    owner TEXT NOT NULL,
    slot TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (space, owner, slot)
) STRICT, WITHOUT ROWID;

CREATE TABLE alarms (
    at INTEGER NOT NULL,
    key BLOB NOT NULL,
    PRIMARY KEY (at, key)
) STRICT, WITHOUT ROWID;

-- The index from ids to messages. See ids.rs.
CREATE TABLE id_journal (last INTEGER PRIMARY KEY, pairs BLOB NOT NULL) STRICT;
CREATE TABLE id_segments (
    segment INTEGER PRIMARY KEY AUTOINCREMENT,
    part INTEGER NOT NULL,
    level INTEGER NOT NULL,
    pairs INTEGER NOT NULL,
    newest INTEGER NOT NULL,
    filter BLOB NOT NULL
) STRICT;
CREATE INDEX id_segments_by_part ON id_segments (part, segment, pairs);
CREATE TABLE id_pages (page INTEGER PRIMARY KEY, pairs BLOB NOT NULL) STRICT;
