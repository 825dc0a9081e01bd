//! Compresses pages with Zstandard, with or without a match search, or with Snappy.
//!
//! The match search is most of the cost of compression. Huffman coding alone is four times as fast, and is smaller than
//! Snappy for identifiers and numbers. The bytes that it saves on some columns offset other columns, so the search runs
//! only as needed to keep the file smaller than Snappy would make it. `TARGET_RATIO` leaves a margin for the metadata
//! columns and for small dictionaries. Long strings need no margin, and Snappy searches them twice as fast.

use std::io;

use zstd::zstd_safe::{CParameter, ParamSwitch};

/// The size of the sample that predicts a page's compression ratios. It equals Snappy's window size.
const SAMPLE_BYTES: usize = 64 << 10;
/// For a smaller page, a match search is cheaper than sampling.
const MIN_SAMPLED_PAGE_BYTES: usize = 2 << 10;
/// The maximum output size, as a fraction of Snappy's.
const TARGET_RATIO: f32 = 0.9;

/// For values of at least this size, a row's metadata columns are negligible.
const LONG_VALUE_BYTES: usize = 200;
/// Below this ratio, matches are long, and searching for them is faster than coding every byte.
const REPETITIVE_RATIO: f32 = 0.15;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Codec {
    #[default]
    None,
    Zstd,
    Snappy,
}

/// The compressed size of a page as a fraction of its uncompressed size.
#[derive(Clone, Copy)]
pub struct Ratios {
    huffman: f32,
    snappy: f32,
}

impl Ratios {
    /// Returns whether to use Snappy for a page of plain-encoded strings whose mean size is `mean_bytes`.
    pub fn is_snappy_preferred(self, mean_bytes: usize) -> bool {
        mean_bytes >= LONG_VALUE_BYTES && (REPETITIVE_RATIO..self.huffman).contains(&self.snappy)
    }
}

#[derive(Default)]
pub struct Compressor {
    pub output: Vec<u8>,
    /// The contexts without and with the match search.
    contexts: [Option<zstd::bulk::Compressor<'static>>; 2],
    /// The total number of bytes by which the previous pages are below the target.
    saved_bytes: f32,
    always_searches: bool,
}

impl Compressor {
    /// Creates a compressor that always runs the match search.
    pub fn with_match_search() -> Self {
        Self { always_searches: true, ..Self::default() }
    }

    pub fn measure_ratios(&mut self, page: &[u8]) -> io::Result<Ratios> {
        if page.len() < MIN_SAMPLED_PAGE_BYTES || self.always_searches {
            return Ok(Ratios { huffman: 1.0, snappy: 0.0 });
        }
        let sample = &page[page.len().saturating_sub(SAMPLE_BYTES)..];
        let to_ratio = |bytes: usize| bytes as f32 / sample.len() as f32;
        let snappy = to_ratio(snap::raw::Encoder::new().compress_vec(sample)?.len());
        self.compress_with_zstd(sample, false)?;
        Ok(Ratios { huffman: to_ratio(self.output.len()), snappy })
    }

    /// Compresses `page`, with a match search only if the target size requires one. Other writers split JSON into
    /// columns, which is smaller than Snappy of its text, so a page that `is_json` has a target of zero.
    pub fn compress_adaptively(&mut self, page: &[u8], ratios: Ratios, is_json: bool) -> io::Result<()> {
        let bytes = page.len() as f32;
        let target_bytes = if is_json { 0.0 } else { TARGET_RATIO * ratios.snappy * bytes };
        let is_repetitive = ratios.snappy < REPETITIVE_RATIO;
        let exceeds_target = ratios.huffman * bytes > target_bytes + self.saved_bytes.max(0.0);
        self.compress_with_zstd(page, is_repetitive || (exceeds_target && ratios.snappy < ratios.huffman * 1.2))?;
        self.saved_bytes += target_bytes - self.output.len() as f32;
        Ok(())
    }

    pub fn compress_with_snappy(&mut self, page: &[u8]) -> io::Result<()> {
        self.output.resize(snap::raw::max_compress_len(page.len()), 0);
        let length = snap::raw::Encoder::new().compress(page, &mut self.output)?;
        self.output.truncate(length);
        Ok(())
    }

    pub fn compress_with_zstd(&mut self, page: &[u8], searches_matches: bool) -> io::Result<()> {
        let context = match &mut self.contexts[usize::from(searches_matches)] {
            Some(context) => context,
            empty => {
                let mut context = zstd::bulk::Compressor::new(if searches_matches { 1 } else { -1_000 })?;
                context.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Enable))?;
                // A hash table that fits the L1 cache finds almost as many matches, and is 10% faster.
                context.set_parameter(CParameter::HashLog(12))?;
                empty.insert(context)
            }
        };
        self.output.clear();
        self.output.reserve(zstd::compress_bound(page.len()));
        context.compress_to_buffer(page, &mut self.output).map(drop)
    }
}
