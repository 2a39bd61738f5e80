//! A sorted set of pairs on disk, which never changes.
//!
//! Hashes are spread evenly, so a pair's page follows from its hash, with no index.

use rusqlite::Connection;
use tidings_core::number::Number;

use super::filter::Filter;
use crate::Result;
use crate::sqlite::blob;

/// On average. Two such rows fit in a database page.
const PAGE_PAIRS: usize = 230;
const PAGE_BITS: u32 = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pair {
    pub hash: u64,
    pub number: Number,
}

/// Where a segment's pages are.
#[derive(Clone, Copy)]
pub struct Place {
    segment: i64,
    pairs: usize,
}

pub struct Segment {
    pub place: Place,
    /// How many rounds of merging made it.
    pub level: u8,
    pub newest: Number,
    filter: Option<Filter>,
}

/// Maps a hash to `0..count`, keeping the order.
pub fn scale(hash: u64, count: usize) -> usize {
    ((u128::from(hash) * count as u128) >> 64) as usize
}

pub fn pack<'a>(pairs: impl ExactSizeIterator<Item = &'a Pair>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(pairs.len() * 16);
    for pair in pairs {
        bytes.extend((u128::from(pair.hash) << 64 | u128::from(pair.number.0)).to_le_bytes());
    }
    bytes
}

pub fn unpack(bytes: &[u8]) -> impl Iterator<Item = Pair> {
    let pairs = bytes.as_chunks::<16>().0.iter().map(|pair| u128::from_le_bytes(*pair));
    pairs.map(|pair| Pair { hash: (pair >> 64) as u64, number: Number(pair as u64) })
}

/// The segments of one part, as this connection sees them.
pub fn places(db: &Connection, part: usize) -> Result<Vec<Place>> {
    let mut select = db.prepare_cached("SELECT segment, pairs FROM id_segments WHERE part = ?")?;
    Ok(select.query_map([part as i64], Place::from_row)?.collect::<Result<_, _>>()?)
}

impl Place {
    fn from_row(row: &rusqlite::Row) -> rusqlite::Result<Self> {
        Ok(Self { segment: row.get(0)?, pairs: row.get::<_, u32>(1)? as usize })
    }

    fn page_of(self, hash: u64) -> i64 {
        self.segment << PAGE_BITS | scale(hash, self.pairs.div_ceil(PAGE_PAIRS)) as i64
    }

    pub fn search(self, db: &Connection, hash: u64) -> Result<Vec<Number>> {
        let mut select = db.prepare_cached("SELECT pairs FROM id_pages WHERE page = ?")?;
        let mut rows = select.query([self.page_of(hash)])?;
        let page = rows.next()?.map(|row| blob(row, 0)).transpose()?.unwrap_or_default();
        Ok(unpack(page).filter(|pair| pair.hash == hash).map(|pair| pair.number).collect())
    }

    /// Its first pairs, which are as good as any: hashes have nothing to do with age.
    pub fn sample(self, db: &Connection, count: usize) -> Result<Vec<Pair>> {
        let mut select =
            db.prepare_cached("SELECT pairs FROM id_pages WHERE page >= ? ORDER BY page LIMIT 1")?;
        let mut rows = select.query([self.page_of(0)])?;
        let page = rows.next()?.map(|row| blob(row, 0)).transpose()?.unwrap_or_default();
        Ok(unpack(page).take(count).collect())
    }

    /// Moves the segment's pairs from the disk to the end of `pairs`.
    pub fn take(self, db: &Connection, pairs: &mut Vec<Pair>) -> Result<()> {
        let pages = [self.page_of(0), self.page_of(u64::MAX)];
        let mut select = db.prepare_cached(
            "SELECT pairs FROM id_pages WHERE page BETWEEN ? AND ? ORDER BY page",
        )?;
        let mut rows = select.query(pages)?;
        while let Some(row) = rows.next()? {
            pairs.extend(unpack(blob(row, 0)?));
        }
        db.prepare_cached("DELETE FROM id_pages WHERE page BETWEEN ? AND ?")?.execute(pages)?;
        db.prepare_cached("DELETE FROM id_segments WHERE segment = ?")?.execute([self.segment])?;
        Ok(())
    }
}

impl Segment {
    /// `pairs` are sorted.
    pub fn write(db: &Connection, part: usize, level: u8, pairs: &[Pair]) -> Result<Self> {
        let filter = Filter::of(pairs.iter().map(|pair| pair.hash));
        let newest = pairs.iter().map(|pair| pair.number).max().unwrap_or_default();
        let segment = db
            .prepare_cached("INSERT INTO id_segments VALUES (NULL, ?, ?, ?, ?, ?)")?
            .insert((part as i64, level, pairs.len() as i64, newest.0 as i64, filter.to_bytes()))?;
        let place = Place { segment, pairs: pairs.len() };
        let mut insert = db.prepare_cached("INSERT INTO id_pages VALUES (?, ?)")?;
        for page in
            pairs.chunk_by(|one, other| place.page_of(one.hash) == place.page_of(other.hash))
        {
            insert.execute((place.page_of(page[0].hash), pack(page.iter())))?;
        }
        Ok(Self { place, level, newest, filter: Some(filter) })
    }

    /// Every segment with its part, oldest first, and as many filters as fit in `filter_bytes_left`.
    pub fn load_all(db: &Connection, mut filter_bytes_left: usize) -> Result<Vec<(usize, Self)>> {
        let mut select = db.prepare(
            "SELECT segment, pairs, part, level, newest, iif(length(filter) <= ?, filter, NULL)
             FROM id_segments WHERE segment > ? ORDER BY segment LIMIT 1",
        )?;
        let mut all: Vec<(usize, Self)> = Vec::new();
        loop {
            let previous = all.last().map_or(0, |(_, segment)| segment.place.segment);
            let mut rows = select.query([filter_bytes_left as i64, previous])?;
            let Some(row) = rows.next()? else { return Ok(all) };
            let segment = Self {
                place: Place::from_row(row)?,
                level: row.get(3)?,
                newest: Number(row.get::<_, i64>(4)? as u64),
                filter: row.get::<_, Option<Vec<u8>>>(5)?.as_deref().map(Filter::from_bytes),
            };
            filter_bytes_left -= segment.filter_bytes();
            all.push((row.get::<_, u32>(2)? as usize, segment));
        }
    }

    /// Drops the filter from memory if it is larger than this.
    pub fn within(self, filter_bytes: usize) -> Self {
        Self { filter: self.filter.filter(|filter| filter.bytes() <= filter_bytes), ..self }
    }

    pub fn filter_bytes(&self) -> usize {
        self.filter.as_ref().map_or(0, Filter::bytes)
    }

    pub fn may_hold(&self, hash: u64) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.may_hold(hash))
    }
}
