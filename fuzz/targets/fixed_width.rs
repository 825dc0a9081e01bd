//! Fixed-width text, with a trailer or a proposed layout. The first byte selects the options.

#![no_main]

use snowchute_fuzz::{check_conversion, split_flags};
use snowchute_model::{ColumnType, DeclaredColumn, FixedWidthField, Format, Options, SignNotation};

const FIELDS: [(&str, usize, usize, Option<ColumnType>); 4] = [
    ("name", 0, 9, Some(ColumnType::TEXT)),
    ("amount", 9, 7, Some(ColumnType::Decimal { precision: 9, scale: 2 })),
    ("day", 16, 8, Some(ColumnType::Date)),
    ("note", 25, 5, None),
];
const SIGNS: [Option<SignNotation>; 4] =
    [None, Some(SignNotation::Overpunch), Some(SignNotation::DebitNegative), Some(SignNotation::CreditNegative)];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (flags, file) = split_flags(input);
    let mut options = Options { max_rejected: if flags & 1 == 0 { 0 } else { 100 }, ..Options::default() };
    for (name, offset, length, column_type) in FIELDS {
        let (implied_scale, sign) = ((flags & 2 == 0).then_some(2), SIGNS[usize::from(flags >> 2) & 3]);
        let field = FixedWidthField { name: name.to_owned(), offset, length, column_type, implied_scale, sign };
        options.read.fixed_width.push(field);
        options.declared.push(DeclaredColumn { name: name.to_owned(), column_type, ..DeclaredColumn::default() });
    }
    match (flags >> 4) & 7 {
        1 => options.read.grid.skip_rows = Some(1),
        2 => options.read.grid.skip_footer = Some(1),
        3 => options.read.trailer = r"T(?<row_count>\d)(?<sum_amount>.*)".to_owned().try_into().ok(),
        4 => options.read.fixed_width.clear(),
        5 => options.read.grid.ragged_rows = true,
        _ => {}
    }
    check_conversion(file, Format::FixedWidth, options);
});
