//! A Bloom filter that answers from one cache line.
//!
//! It is stored, so its bit layout is part of the stored format and cannot be left to a library.

const BITS_FOR_EACH_HASH: usize = 14;

/// Eight bits are set for a hash, one in each word of one block.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Block([u64; 8]);

pub struct Filter(Vec<Block>);

impl Filter {
    pub fn of(hashes: impl ExactSizeIterator<Item = u64>) -> Self {
        let blocks = (hashes.len() * BITS_FOR_EACH_HASH).div_ceil(512).max(1);
        let mut filter = Self(vec![Block::default(); blocks]);
        for hash in hashes {
            let index = filter.block_of(hash);
            for (word, bit) in filter.0[index].0.iter_mut().zip(bits(hash)) {
                *word |= bit;
            }
        }
        filter
    }

    fn block_of(&self, hash: u64) -> usize {
        super::segment::scale(hash, self.0.len())
    }

    pub fn may_hold(&self, hash: u64) -> bool {
        self.0.get(self.block_of(hash)).is_none_or(|block| {
            block.0.iter().zip(bits(hash)).fold(0, |missing, (word, bit)| missing | (bit & !word))
                == 0
        })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.0.as_slice())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|block| block.0).flat_map(u64::to_le_bytes).collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (words, _) = bytes.as_chunks::<8>();
        let (blocks, _) = words.as_chunks::<8>();
        Self(blocks.iter().map(|words| Block(words.map(u64::from_le_bytes))).collect())
    }
}

fn bits(hash: u64) -> [u64; 8] {
    let mixed = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    std::array::from_fn(|word| 1 << ((mixed >> (16 + 6 * word)) & 63))
}
