//! Checks that the fast paths produce the same column as full inference.

use fastrand::Rng;
use snowchute_model::{ColumnType, Notation, Profile, ValueOptions};

use super::column_builder::ColumnBuilder;
use crate::schema::{ColumnConstraints, InferenceState, TypeConstraint};
use crate::tests::random::choose_item;
use crate::value::{Cell, ValueParser};
use crate::write::Values;

const COLUMN_COUNT: u64 = 30_000;
/// Groups of cell templates, each with the types to test. Each `#` is replaced with a random digit.
const CELL_TEMPLATES: [(&[&str], &[&str]); 5] = [
    (
        &["#", "-##", "#.#", "##.##", "#.#0", "#,#", "#.###", "#,###", "1.###,##", "1,###.##", "1 ###", " 1#", "-999"],
        NUMBER_TYPES,
    ),
    (
        &[
            "0.###############",
            "#.################",
            "1#.###############",
            "0.000#################",
            "#.#e-0#",
            "1e+1#",
            "#.5",
        ],
        NUMBER_TYPES,
    ),
    (
        &["#", "1###############", "9##################", "1####################", "1#################.#", "0#"],
        NUMBER_TYPES,
    ),
    (
        &[
            "2024-0#-1#",
            "0#/0#/2024",
            "2#/0#/2024",
            "0#/2#/2024",
            "1#.0#.2024",
            "1# Jan 2024",
            "2024011#",
            "01/01/1900",
            "9999-12-3#",
        ],
        &["date", "timestamp", "text(10)"],
    ),
    (
        &[
            "1#:0#:00",
            "1#:0#",
            "10:00:00.###",
            "10:00:00.#########",
            "2024-01-1# 10:00:00.####",
            "2024-01-1#T10:00:00Z",
            "2024-01-1#T10:00:00.####-0#:30",
            "2024-01-1# 10:00 +0#00",
            "9999-12-31 23:59:59.#######",
            "0#/2#/2024 0#:15 PM",
            "1#/01/2024 10:15",
            "true",
            "N",
        ],
        &["time", "time(3)", "timestamp", "timestamp(3)", "timestamp_tz", "timestamp_tz(3)", "boolean"],
    ),
];
const NUMBER_TYPES: &[&str] = &["integer", "decimal(38,9)", "decimal(38,18)", "decimal(6,2)", "float", "text"];

fn generate_options(random: &mut Rng) -> ValueOptions {
    let mut choose_rarely = |choices: &[&str]| (random.u8(..4) == 0).then(|| choose_item(random, choices).to_owned());
    ValueOptions {
        null_values: choose_rarely(&["NA", "-999", "01/01/1900"]).into_iter().collect(),
        date_format: choose_rarely(&["%d/%m/%Y", "%Y%m%d"]),
        timestamp_format: choose_rarely(&["%d/%m/%Y %H:%M"]),
        decimal_comma: choose_rarely(&["true", "false"]).map(|value| value == "true"),
    }
}

#[test]
fn matches_slow_path_in_types_values_and_errors() {
    let mut compared_count = 0;
    for seed in 0..COLUMN_COUNT {
        let random = &mut Rng::with_seed(seed);
        let ((templates, types), options) = (choose_item(random, &CELL_TEMPLATES), generate_options(random));
        let column_type: ColumnType = choose_item(random, types).parse().unwrap();
        let type_constraints = [
            TypeConstraint::Infer,
            TypeConstraint::Infer,
            TypeConstraint::Widen(column_type),
            TypeConstraint::Exact(column_type),
            TypeConstraint::Fixed(column_type),
        ];
        let (type_constraint, is_key) = (choose_item(random, &type_constraints), random.u8(..8) == 0);
        let profile = (type_constraint != TypeConstraint::Infer && random.bool()).then(Profile::default);
        let notations = [Notation::DecimalPoint, Notation::DecimalComma, Notation::MonthFirst, Notation::DayFirst];
        let notation = random.bool().then(|| choose_item(random, &notations));
        let constraints =
            ColumnConstraints { type_constraint, is_key, profile, notation, ..ColumnConstraints::default() };
        let parser = ValueParser { options: &options, has_semicolons: random.bool() };
        let [mut fast, mut slow] =
            [(); 2].map(|()| ColumnBuilder::new(constraints, InferenceState::default(), parser, Values::default()));
        let selected_templates = [(); 3].map(|()| choose_item(random, templates));
        let (selected_templates, kind) = (&selected_templates[..random.usize(1..4)], random.u8(..4));
        for _ in 0..12 {
            let template = choose_item(random, selected_templates).chars();
            let text: String = template.map(|c| if c == '#' { random.digit(10) } else { c }).collect();
            let is_json_number = serde_json::from_str::<f64>(&text).is_ok() && !text.starts_with(' ');
            let cell = match kind {
                0 if is_json_number => Cell::Number(text.as_bytes()),
                0 | 1 => Cell::String(text.as_bytes()),
                _ => Cell::Untyped(text.as_bytes()),
            };
            slow.disable_fast_paths();
            assert_eq!(fast.push_cell(cell, parser), slow.push_cell(cell, parser), "seed {seed}, {text}");
        }
        let infer_type = |column: &ColumnBuilder| column.inference.infer_type(&constraints, &options);
        assert_eq!((infer_type(&fast), fast.is_stale), (infer_type(&slow), slow.is_stale), "seed {seed}");
        if !fast.is_stale && fast.values.has_values() {
            assert!(fast.values == slow.values, "seed {seed}");
            compared_count += 1;
        }
    }
    assert!(compared_count > COLUMN_COUNT / 3);
}
