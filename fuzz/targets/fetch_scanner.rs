//! The fetch crate's JSON scanner. The first byte is the length of the chunks that the response arrives in.

#![no_main]

// The module is private, and the rest of its crate needs a network stack.
#[allow(dead_code)]
#[path = "../../shared/fetch/src/response/json_scanner.rs"]
mod json_scanner;

use json_scanner::{JsonScanner, JsonValue, Observer};
use serde_json::value::RawValue;
use snowchute_fuzz::split_flags;

#[derive(Debug, Default, PartialEq)]
struct ScanResult {
    values: Vec<(String, JsonValue, bool)>,
    record_count: u64,
    records_hash: String,
    is_complete: bool,
}

impl Observer for ScanResult {
    fn observe_value(&mut self, path: &str, value: JsonValue, is_in_array: bool) {
        self.values.push((path.to_owned(), value, is_in_array));
    }
}

fn scan_response(response: &[u8], records_path: &str, chunk_length: usize) -> ScanResult {
    let mut scanner = JsonScanner::new(records_path.to_owned(), vec![".next".to_owned(), format!("{records_path}.id")]);
    let mut result = ScanResult::default();
    response.chunks(chunk_length).for_each(|chunk| scanner.scan_chunk(chunk, &mut result));
    let records_hash = scanner.records.hasher.finalize().to_string();
    ScanResult { record_count: scanner.records.count, records_hash, is_complete: scanner.is_complete(), ..result }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (chunk_length, response) = split_flags(input);
    let [at_root, _] = ["", ".data"].map(|records_path| {
        let result = scan_response(response, records_path, usize::MAX);
        assert_eq!(result, scan_response(response, records_path, usize::from(chunk_length) + 1));
        result
    });
    if let Ok(records) = serde_json::from_slice::<Vec<&RawValue>>(response) {
        let expected_count = records.iter().filter(|record| record.get() != "null").count() as u64;
        assert_eq!((at_root.is_complete, at_root.record_count), (true, expected_count));
    }
});
