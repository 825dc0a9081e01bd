//! Types are inferred from the complete load, so a loaded value must not depend on its row's position.

use std::collections::BTreeSet;

use fastrand::Rng;
use snowchute_model::{ColumnType, Options};

use super::harness::{CSV, build_input, convert_in_memory};

const LOAD_COUNT: u64 = 1_000;
const CELL_GROUPS: [&[&str]; 5] = [
    &["7", "-0", "1.234", "1,234", "1,5", "2.50", "1.234,5", "1,234.5", "1 234", "1,234,567", "007", " ", ""],
    &["7", "0.1", "1e-5", "1.5E+300", "9007199254740993", "0.30000000000000004", "9223372036854775808", "1e+30", " 3"],
    &[
        "0.1234567890123456",
        "0.12345678901234567",
        "123.45678901234567",
        "12345678901234567890.5",
        "1.5",
        "2.5e-07",
        "9",
    ],
    &["10:00:00", "23:59:59.5", "10:00:00.123456789", "31.01.2024", "01.02.2024", "1/2/2024", "NA"],
    &[
        "2024-01-31",
        "03/04/2024",
        "13/04/2024",
        "04/13/2024",
        "05/05/2024",
        "9999-12-31",
        "2024-01-31 10:00:00",
        "2024-01-31T10:00:00Z",
        "2024-01-31T10:00:00.123456789",
        " ",
    ],
];

type LoadedColumn = (Option<ColumnType>, BTreeSet<(Option<String>, Option<String>)>);

/// Returns the column's type, and each distinct cell with its loaded value.
fn load_cells(cells: &[&str], delimiter: char, threads: usize) -> LoadedColumn {
    let rows: String = cells.iter().map(|text| format!("x{text}{delimiter}\"{text}\"\n")).collect();
    let options = Options { threads, ..Options::default() };
    let (converted, output) =
        convert_in_memory(&[build_input(&CSV, format!("cell{delimiter}v\n{rows}").into())], &options).unwrap();
    assert!(converted.pass_count <= 2, "{} passes for {cells:?}", converted.pass_count);
    let rows = output.rows;
    (converted.columns[1].column.column_type, rows.get_column("cell").into_iter().zip(rows.get_column("v")).collect())
}

#[test]
fn infers_same_type_and_values_in_any_row_order() {
    for seed in 0..LOAD_COUNT {
        let mut random = Rng::with_seed(seed);
        let (group, delimiter) =
            (CELL_GROUPS[random.usize(..CELL_GROUPS.len())], if random.bool() { ';' } else { '|' });
        let mut cells: Vec<&str> = (0..random.usize(2..5)).map(|_| group[random.usize(..group.len())]).collect();
        let expected = load_cells(&cells, delimiter, 1);
        random.shuffle(&mut cells);
        let runs: Vec<&str> = cells.iter().flat_map(|text| vec![*text; random.usize(1..60)]).collect();
        assert_eq!(load_cells(&runs, delimiter, random.usize(1..4)), expected, "seed {seed}: {cells:?}");
    }
}
