//! Dictionary encoding for columns with few distinct values.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

/// A larger hash table would not fit a core's private cache.
const MAX_ENTRIES: usize = 16_384;
const EMPTY: u16 = u16::MAX;

#[derive(Default)]
pub struct Dictionary {
    /// The distinct values, plain encoded.
    pub entries: Vec<u8>,
    /// The entry index of each value.
    pub indices: Vec<u16>,
    /// The first 16 bytes of each entry, and its offset in `entries`.
    heads: Vec<(u128, usize)>,
    buckets: Vec<u16>,
    hasher: RandomState,
}

impl Dictionary {
    pub fn len(&self) -> usize {
        self.heads.len()
    }

    /// Encodes `value_count` plain values, which have `width` bytes each or else a length prefix. Returns `None` if too
    /// many are distinct.
    pub fn encode_values(&mut self, plain_values: &[u8], width: Option<usize>, value_count: usize) -> Option<()> {
        self.entries.clear();
        self.indices.clear();
        self.heads.clear();
        self.buckets.clear();
        // Plain strings have a length prefix, so a dictionary is smaller at a higher cardinality.
        let max_entries = MAX_ENTRIES.min(value_count / if width.is_none() { 2 } else { 3 });
        self.buckets.resize((max_entries * 2).next_power_of_two(), EMPTY);
        let mask = self.buckets.len() - 1;
        let mut rest = plain_values;
        while let Some(length) = rest.first_chunk() {
            let length = width.unwrap_or(4 + u32::from_le_bytes(*length) as usize);
            let head = load_head(rest, length);
            let value = rest.split_off(..length)?;
            let hash = if length <= 16 { self.hasher.hash_one(head) } else { self.hasher.hash_one(value) };
            let mut bucket = hash as usize & mask;
            let index = loop {
                let index = self.buckets[bucket];
                match self.heads.get(usize::from(index)) {
                    // Equal heads imply equal lengths, so a short value needs no further comparison.
                    Some(&(entry_head, start))
                        if entry_head == head && (length <= 16 || self.entries[start..].starts_with(value)) =>
                    {
                        break index;
                    }
                    Some(_) => bucket = (bucket + 1) & mask,
                    None if self.heads.len() == max_entries => return None,
                    None => {
                        self.buckets[bucket] = self.heads.len() as u16;
                        self.heads.push((head, self.entries.len()));
                        self.entries.extend_from_slice(value);
                    }
                }
            };
            self.indices.push(index);
        }
        Some(())
    }
}

/// Returns up to 16 of the first `length` bytes, padded with zeros.
#[inline(always)]
fn load_head(bytes: &[u8], length: usize) -> u128 {
    let word = bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    });
    u128::from_le_bytes(word) & u128::MAX >> (128 - 8 * length.min(16))
}
