//! Dates, times and timestamps. The input is one cell, and optionally a line feed and a `strftime` format.

#![no_main]

use snowchute_convert::value::{Value, temporal};
use snowchute_fuzz::check_conversion;
use snowchute_model::{Format, Header, Options};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(text) = str::from_utf8(input) else { return };
    if let Some((cell, format)) = text.split_once('\n') {
        let mut options = Options::default();
        options.read.grid.header = Some(Header::Present(false));
        options.values.timestamp_format = Some(format.to_owned());
        return check_conversion(format!("\"{cell}\"").as_bytes(), Format::Csv, options);
    }
    for (is_day_first, is_declared) in [(false, false), (false, true), (true, false), (true, true)] {
        let parsed = temporal::parse_temporal(input, is_day_first, is_declared);
        // The fast paths must agree with the general parser.
        let fast = temporal::parse_iso_date(input)
            .map(Value::Date)
            .or(temporal::parse_iso_timestamp(input).map(Value::Timestamp));
        assert!(fast.is_none() || fast == parsed, "{fast:?} differs from {parsed:?}");
        if let Some(parsed) = parsed {
            assert_eq!(temporal::parse_temporal(parsed.to_string().as_bytes(), is_day_first, true), Some(parsed));
        }
    }
});
