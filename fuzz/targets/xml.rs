//! XML, read through its sliding buffer. The first byte selects the options.

#![no_main]

use snowchute_fuzz::{check_conversion, split_flags};
use snowchute_model::{Format, Options};

/// The reader samples this many bytes to detect the record path. Its buffer slides only over the bytes that follow.
const SAMPLE_BYTES: usize = 64 << 10;

/// Inserts a comment that fills the sample after the tag at `tag_index`, if there is such a tag.
fn insert_padding(file: &[u8], tag_index: usize) -> Vec<u8> {
    let Some(index) = (0..file.len()).filter(|&index| file[index] == b'>').nth(tag_index) else { return file.to_vec() };
    [&file[..=index], b"<!--", &[b' '; SAMPLE_BYTES], b"-->", &file[index + 1..]].concat()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (flags, file) = split_flags(input);
    let mut options = Options { max_rejected: if flags & 1 == 0 { 0 } else { 100 }, ..Options::default() };
    options.read.records = [None, Some("a"), Some("a.b"), Some("r/a/b")][usize::from(flags >> 1) & 3].map(Into::into);
    options.read.raw = flags & 8 != 0;
    check_conversion(&insert_padding(file, usize::from(flags >> 4)), Format::Xml, options);
});
