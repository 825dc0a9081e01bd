use crate::response::json_scanner::{JsonScanner, JsonValue, Observer};

impl Observer for Vec<(String, JsonValue)> {
    fn observe_value(&mut self, path: &str, value: JsonValue, _: bool) {
        if matches!(value, JsonValue::String(_) | JsonValue::Literal(_)) {
            self.push((path.to_owned(), value));
        }
    }
}

fn scan_in_chunks(
    json: &str,
    records: &str,
    selected_paths: &[&str],
    chunk_size: usize,
) -> (JsonScanner, Vec<(String, JsonValue)>) {
    let mut scanner =
        JsonScanner::new(records.to_owned(), selected_paths.iter().map(|path| (*path).to_owned()).collect());
    let mut values = Vec::new();
    json.as_bytes().chunks(chunk_size).for_each(|chunk| scanner.scan_chunk(chunk, &mut values));
    (scanner, values)
}

#[test]
fn finds_values_at_any_chunk_size() {
    let records = r#"[{"x":{"id":"]\"}"},"id":123456789012345678901234567890}, {"i\u0064":"a\/b"}]"#;
    let json = format!(r#"{{"id":1,"skip":[{{"data":2}}],"data":{records},"@odata.next" : true}}"#);
    for chunk_size in 1..json.len() {
        let (scanner, values) = scan_in_chunks(&json, ".data", &[".data.id", ".@odata.next"], chunk_size);
        let expected = [
            (".id", JsonValue::Literal("1".into())),
            (".data.id", JsonValue::Literal("123456789012345678901234567890".into())),
            (".data.id", JsonValue::String("a/b".into())),
            (".@odata.next", JsonValue::Literal("true".into())),
        ];
        assert_eq!(values, expected.map(|(path, value)| (path.to_owned(), value)));
        assert_eq!(scanner.records.hasher.finalize(), blake3::hash(records.as_bytes()));
        assert!(scanner.is_complete() && scanner.records.count == 2);
    }
}

#[test]
fn counts_records_across_nested_arrays() {
    for (json, path, count) in [
        (r#"{"a":[{"b":[1,2]},{"b":[[3,4]]},{"b":null}]}"#, ".a.b", Some(3)),
        (r#"{"a":[]}"#, ".a.b", Some(0)),
        (r#"{"a":{}}"#, ".a", Some(0)),
        (r#"{"a":null}"#, ".a.b", None),
        (r#"{"ab":[1]}"#, ".a", None),
        ("{\"a\":1}\n{\"a\":2}", "", Some(2)),
        ("\u{feff}[]", "", Some(0)),
    ] {
        let records = scan_in_chunks(json, path, &[], 64).0.records;
        assert_eq!(records.are_present.then_some(records.count), count, "{json}");
    }
}
