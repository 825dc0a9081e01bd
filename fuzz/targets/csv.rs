//! Delimited text, with layout inference. The first byte selects the options.

#![no_main]

use snowchute_fuzz::{check_conversion, split_flags};
use snowchute_model::{Format, Header, Options};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (flags, file) = split_flags(input);
    let mut options = Options { max_rejected: if flags & 1 == 0 { 0 } else { 100 }, ..Options::default() };
    match (flags >> 1) & 7 {
        1 => options.read.csv.escape = Some(b'\\'),
        2 => options.read.csv.quote = Some(None),
        3 => options.read.csv.trim = Some(true),
        4 => options.read.grid.skip_rows = Some(1),
        5 => options.read.grid.skip_footer = Some(2),
        6 => options.read.grid.header = Some(Header::Present(false)),
        _ => {}
    }
    options.read.grid.ragged_rows = flags & 64 != 0;
    check_conversion(file, Format::Csv, options);
});
