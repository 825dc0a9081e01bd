//! JSON and JSON Lines. The first byte selects the options.

#![no_main]

use snowchute_fuzz::{check_conversion, split_flags};
use snowchute_model::{Format, Header, Options};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (flags, file) = split_flags(input);
    let mut options = Options { max_rejected: if flags & 1 == 0 { 0 } else { 100 }, ..Options::default() };
    match (flags >> 1) & 7 {
        1 => options.read.records = Some("a".to_owned()),
        2 => options.read.records = Some("a.b".to_owned()),
        3 => options.read.entries = vec!["key".to_owned(), "value".to_owned()],
        4 => options.read.raw = true,
        5 => options.read.grid.header = Some(Header::Present(false)),
        _ => {}
    }
    check_conversion(file, if flags & 16 == 0 { Format::Jsonl } else { Format::Json }, options);
});
