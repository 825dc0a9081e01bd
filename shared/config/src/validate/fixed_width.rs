//! Validates the layout of a fixed-width file, and `trailer`.

use snowchute_model::column_names::normalize_name;
use snowchute_model::{ColumnType, Format, MAX_DECIMAL_DIGITS};

use crate::columns::ColumnOptions;
use crate::error::ValidationError;
use crate::pipeline::Pipeline;

/// The limit on the size of a row, which no position can exceed.
const MAX_LINE_CHARS: usize = 16 << 20;

pub fn check_fixed_width(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let is_fixed_width = pipeline.reader.format == Some(Format::FixedWidth);
    for (name, options) in &pipeline.columns {
        check_column(options, is_fixed_width, &format!("columns.{name}"))?;
    }
    if is_fixed_width {
        check_layout(pipeline)?;
    }
    check_trailer(pipeline)
}

fn check_column(options: &ColumnOptions, is_fixed_width: bool, path: &str) -> Result<(), ValidationError> {
    let ColumnOptions { start, length, implied_scale, sign, column_type, .. } = *options;
    if start.is_none() && length.is_none() && implied_scale.is_none() && sign.is_none() {
        return Ok(());
    }
    let message = "`start`, `length`, `implied_scale` and `sign` require `format = \"fixed_width\"`";
    ValidationError::fail_if(!is_fixed_width, path, message)?;
    let Some((start, length)) = start.zip(length) else {
        return ValidationError::fail_if(true, path, "requires both `start` and `length`");
    };
    ValidationError::fail_if(start == 0, path, "`start` counts characters from 1")?;
    let message = format!("`length` must be at least 1, and the field must end within {MAX_LINE_CHARS} characters");
    ValidationError::fail_if(length == 0 || start.saturating_add(length) > MAX_LINE_CHARS, path, message)?;
    ValidationError::fail_if(options.from.is_some(), path, "set `from` or `start`, not both")?;
    let max_scale = match column_type {
        Some(ColumnType::Integer) => Some(0),
        Some(ColumnType::Decimal { scale, .. }) => Some(scale),
        Some(ColumnType::Float) => Some(MAX_DECIMAL_DIGITS),
        _ => None,
    };
    let message = "`implied_scale` and `sign` require a `type` that is a number";
    ValidationError::fail_if((implied_scale.is_some() || sign.is_some()) && max_scale.is_none(), path, message)?;
    let message = "`implied_scale` exceeds the scale of `type`, so digits would be lost";
    ValidationError::fail_if(implied_scale > max_scale, path, message)
}

fn check_layout(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let (raw, fields) = (&pipeline.raw, &pipeline.reader.fixed_width);
    // A command without columns is allowed, so that it can propose them.
    ValidationError::fail_if(
        fields.is_empty() && pipeline.has_sources(),
        "format",
        "`fixed_width` requires `columns` with a `start` and a `length`; `snowchute inspect FILE -o \
         format=fixed_width` proposes them",
    )?;
    for pair in fields.windows(2) {
        let (previous, end) = (&pair[0].name, pair[0].offset + pair[0].length);
        let message = format!("overlaps `columns.{previous}`, whose last character is {end}");
        ValidationError::fail_if(pair[1].offset < end, &format!("columns.{}", pair[1].name), message)?;
    }
    for (name, options) in pipeline.columns.iter().filter(|_| pipeline.reader.archive.members.is_none()) {
        let is_capture = pipeline.source.get_captured_columns().contains(&normalize_name(name));
        let has_no_source = options.start.is_none() && options.from.is_none() && !is_capture;
        let path = format!("columns.{name}");
        ValidationError::fail_if(has_no_source, &path, "requires a `start` and a `length` in a fixed-width file")?;
    }
    let other_format_options = [
        ("delimiter", raw.delimiter.is_some()),
        ("quote", raw.quote.is_some()),
        ("escape", raw.escape.is_some()),
        ("trim", raw.trim.is_some()),
        ("header", raw.header.is_some()),
        ("sheet", raw.sheet.is_some()),
        ("flatten", raw.flatten.is_some()),
    ];
    let message = "has no effect on a fixed-width file, whose fields `columns` defines; `skip_rows` skips a header";
    other_format_options.into_iter().try_for_each(|(path, is_set)| ValidationError::fail_if(is_set, path, message))
}

fn check_trailer(pipeline: &Pipeline) -> Result<(), ValidationError> {
    let Some(trailer) = &pipeline.reader.trailer else { return Ok(()) };
    let has_lines = matches!(pipeline.reader.format, None | Some(Format::Csv | Format::FixedWidth));
    ValidationError::fail_if(!has_lines, "trailer", "requires a delimited or fixed-width `format`")?;
    for column in trailer.iter_summed_columns() {
        let is_column = |name: &String| normalize_name(name) == *column;
        let options = pipeline.columns.iter().find(|(name, _)| is_column(name)).map(|(_, options)| options);
        let is_missing = options.is_none() && !pipeline.reader.fixed_width.is_empty();
        ValidationError::fail_if(is_missing, "trailer", format!("`sum_{column}` names no entry of `columns`"))?;
        let is_protected =
            options.is_some_and(|options| options.hash.is_some()) || pipeline.exclude.iter().any(is_column);
        let message = format!("`sum_{column}` cannot be verified, because the column is excluded or hashed");
        ValidationError::fail_if(is_protected, "trailer", message)?;
    }
    Ok(())
}
