//! Checks specific inputs that random tables rarely produce.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use snowchute_model::{Blob, Input, Options};

use super::binary;
use super::harness::{CSV, JSON, PARQUET, build_input, convert_in_memory};
use super::table::{Datum, Table};

#[test]
fn infers_no_type_from_header_only() {
    let (converted, _) = convert_in_memory(&[build_input(&CSV, b"id,name\n".to_vec())], &Options::default()).unwrap();
    let columns =
        converted.columns.iter().map(|converted| (converted.column.name.as_str(), converted.column.column_type));
    assert_eq!((converted.rows_read, Vec::from_iter(columns)), (0, vec![("id", None), ("name", None)]));
}

#[test]
fn keeps_rows_and_date_order_after_early_restart() {
    let (first, _) =
        convert_in_memory(&[build_input(&CSV, b"day\n2024-01-31\n".to_vec())], &Options::default()).unwrap();
    let table: Vec<_> = first.columns.into_iter().map(|converted| converted.column).collect();
    let (early, later) = ("03/04/2024,1\n".repeat(1_400), "03/04/2024,1.5\n".repeat(2_000));
    let text = format!("day,n\n{early}{later}13/04/2024,1\n");
    for (threads, bytes) in [(1, text.clone().into()), (3, zstd::encode_all(text.as_bytes(), 1).unwrap())] {
        let options = Options { table: table.clone(), threads, ..Options::default() };
        let (converted, output) = convert_in_memory(&[build_input(&CSV, bytes)], &options).unwrap();
        assert_eq!(output.discard_count, converted.pass_count, "no pass stopped early");
        let days = output.rows.get_column("day");
        assert_eq!((days.len(), days[0].as_deref()), (3_401, Some("2024-04-03")));
    }
}

#[test]
fn round_trips_long_strings() {
    let mut random = Rng::with_seed(1);
    let mut text =
        || (0..1_000).map(|_| ["parcel ", "door ", "late ", "refund "][random.usize(..4)]).collect::<String>();
    let strings = [text(), text(), text()];
    let (_, output) =
        convert_in_memory(&[build_input(&CSV, format!("body\n{}", strings.join("\n")).into())], &Options::default())
            .unwrap();
    assert_eq!(output.rows.get_column("body"), strings.map(Some));
}

#[test]
fn detects_duplicate_nested_keys_with_escapes() {
    let load = |keys: &str| {
        convert_in_memory(&[build_input(&JSON, format!(r#"{{"o":{{{keys}}}}}"#).into())], &Options::default()).err()
    };
    assert!(load(r#""a":1,"\u0061":2"#).is_some_and(|error| error.to_string().contains("a duplicate key")));
    assert!(load(r#""a":"\ud83d","b":2"#).is_some_and(|error| error.to_string().contains("not valid JSON")));
    assert!(load(r#""a":"\ud83d\ude00","\u0062":2"#).is_none());
}

#[test]
fn validates_record_independently_of_previous_record() {
    const RECORD: &str = r#"{"a":1,"b":{"c":[{"d":"x","e":2},{"d":"y"}], "f":null},"g":true}"#;
    let options = Options { max_rejected: 9, ..Options::default() };
    let mut error_count = 0;
    for seed in 0..3_000 {
        let (mut random, mut record) = (Rng::with_seed(seed), RECORD.as_bytes().to_vec());
        for _ in 0..random.usize(1..3) {
            let (index, special_bytes) = (random.usize(1..record.len()), br#"{}[],:"\ abcdef1"#);
            let length = random.usize(..2);
            record.splice(index..index + length, random.choice(special_bytes).copied().filter(|_| random.u8(..4) > 0));
        }
        let load_after = |first: &str| {
            let text = [format!("{first}\n").as_bytes(), &record].concat();
            let (converted, output) =
                convert_in_memory(&[Input { name: "a.jsonl".to_owned(), ..build_input(&JSON, text) }], &options)
                    .unwrap();
            let rows = output.rows;
            (converted.rows_rejected, rows.get_column("b").get(1).cloned())
        };
        let outcome = load_after(RECORD);
        assert_eq!(outcome, load_after(&RECORD.replace("\":", "\" :")), "{}", record.escape_ascii());
        error_count += outcome.0;
    }
    assert!((1_000..2_900).contains(&error_count));
}

struct CountingBlob {
    bytes: Vec<u8>,
    read_count: AtomicUsize,
}

impl Blob for CountingBlob {
    fn get_size(&self) -> u64 {
        self.bytes.get_size()
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Box<dyn Read + Send + '_>> {
        self.read_count.fetch_add(1, Ordering::Relaxed);
        self.bytes.read_range(range)
    }
}

#[test]
fn reads_small_row_groups_in_one_request() {
    let mut random = Rng::with_seed(1);
    let text = |_| vec![Datum::Text((0..30).map(|_| random.alphabetic()).collect())];
    let table = Table { names: vec!["text".to_owned()], rows: (0..80_000).map(text).collect() };
    let bytes = binary::write_parquet(&table, &mut Rng::with_seed(1), &mut Options::default());
    assert!(bytes.len() > 2 << 20, "a smaller file is read in one request");
    let blob = Arc::new(CountingBlob { bytes, read_count: AtomicUsize::new(0) });
    let input = Input { blob: blob.clone(), ..build_input(&PARQUET, Vec::new()) };
    assert_eq!(convert_in_memory(&[input], &Options::default()).unwrap().0.rows_read, 80_000);
    // One read each for the first bytes, the footer's length, the footer and the rows.
    assert!(blob.read_count.load(Ordering::Relaxed) <= 4);
}
