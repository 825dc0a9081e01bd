//! Predicts object keys. Records usually repeat the previous record's keys, and comparing bytes is faster than parsing.

use jiter::Jiter;

/// Keys beyond this count, as in a map keyed by id, are not cached.
const MAX_NODES: usize = 4_096;
const MAX_KEY_SOURCE_BYTES: usize = 128;

/// A [`Jiter`] that can skip text which is known to be valid.
pub struct JsonCursor<'j> {
    pub jiter: Jiter<'j>,
    /// The input of `jiter`.
    text: &'j [u8],
}

impl<'j> JsonCursor<'j> {
    /// `scratch` is a reusable buffer for unescaping strings.
    pub fn new(text: &'j [u8], scratch: Vec<u8>) -> Self {
        Self { jiter: Jiter::with_tape(text, scratch), text }
    }

    #[inline(always)]
    pub fn get_remaining(&self) -> &'j [u8] {
        &self.text[self.jiter.current_index()..]
    }

    /// Consumes `expected` and returns `true` if it is not empty and the remaining text starts with it.
    #[inline(always)]
    pub fn skip_prefix(&mut self, expected: &[u8]) -> bool {
        match self.get_remaining().split_at_checked(expected.len()) {
            Some((prefix, rest)) if !prefix.is_empty() && is_same_bytes(prefix, expected) => {
                *self = Self::new(rest, std::mem::replace(&mut self.jiter, Jiter::new(&[])).into_tape());
                true
            }
            _ => false,
        }
    }
}

/// Identifies a key by its position in its object and the positions of its ancestor keys.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct NodeId(usize);

impl NodeId {
    /// A node whose key and descendants are not cached.
    pub const UNCACHED: Self = Self(0);
    /// The parent of a record's top-level keys, which are columns.
    pub const RECORD: Self = Self(1);
    /// The parent of the keys in a value that has no key of its own.
    pub const VALUE: Self = Self(2);
}

/// The most recent key at a node.
#[derive(Clone, Default)]
struct CachedKey {
    /// The source text from the `{`, or from the end of the previous value, through the `:`.
    source_text: Vec<u8>,
    key_id: u64,
    /// The nodes of the next sibling key and of the first child key.
    links: [NodeId; 2],
}

pub struct KeyCache(Vec<CachedKey>);

impl Default for KeyCache {
    fn default() -> Self {
        Self(vec![CachedKey::default(); 3])
    }
}

impl KeyCache {
    /// Consumes an object's next key and returns its id, or `None` at the end of the object.
    ///
    /// `node` advances from the previous key, or from the parent key if `is_first`. On a cache miss, `parse_key` must
    /// consume the key and compute its id.
    #[inline(always)]
    pub fn read_next_key<E>(
        &mut self,
        json: &mut JsonCursor,
        node: &mut NodeId,
        is_first: bool,
        parse_key: impl FnOnce(&mut Jiter) -> Result<Option<u64>, E>,
    ) -> Result<Option<u64>, E> {
        let (previous_node, start) = (*node, json.get_remaining());
        *node = self.0[previous_node.0].links[usize::from(is_first)];
        let cached_key = &self.0[node.0];
        if json.skip_prefix(&cached_key.source_text) {
            return Ok(Some(cached_key.key_id));
        }
        let Some(key_id) = parse_key(&mut json.jiter)? else { return Ok(None) };
        if *node == NodeId::UNCACHED && previous_node != NodeId::UNCACHED && self.0.len() < MAX_NODES {
            *node = NodeId(self.0.len());
            self.0[previous_node.0].links[usize::from(is_first)] = *node;
            self.0.push(CachedKey::default());
        }
        let source_text = &start[..start.len() - json.get_remaining().len()];
        if *node != NodeId::UNCACHED && source_text.len() <= MAX_KEY_SOURCE_BYTES {
            let cached_key = &mut self.0[node.0];
            source_text.clone_into(&mut cached_key.source_text);
            cached_key.key_id = key_id;
        }
        Ok(Some(key_id))
    }
}

/// Compares two byte strings. For short names, comparing the first and last words is faster than calling `memcmp`.
#[inline(always)]
pub fn is_same_bytes(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len()
        && match left.len() {
            4..8 => left.first_chunk::<4>() == right.first_chunk() && left.last_chunk::<4>() == right.last_chunk(),
            8..=16 => left.first_chunk::<8>() == right.first_chunk() && left.last_chunk::<8>() == right.last_chunk(),
            _ => left == right,
        }
}
