//! Translates a pipeline's parsing options into those of the converter.

use snowchute_model::{
    ArchiveOptions, CsvOptions, GridOptions, PgpKeys, ReadOptions, Route, SHEET_CAPTURE, Trailer, ValueOptions,
};

use crate::raw_pipeline::RawPipeline;

/// The result has no archive password or keys, because those are read from the secret store for each load.
pub fn build_read_options(raw: &RawPipeline) -> ReadOptions {
    let is_named_after_sheet =
        raw.table.iter().any(|table| table.iter_placeholders().any(|name| name == SHEET_CAPTURE));
    let fields = raw.columns.iter().filter_map(|(name, column)| column.to_options().to_fixed_width_field(name));
    let mut fixed_width: Vec<_> = fields.collect();
    fixed_width.sort_by_key(|field| field.offset);
    // A verified row count shows which rows are data, so no footer needs to be inferred.
    let default_footer = raw.trailer.as_ref().is_some_and(Trailer::has_row_count).then_some(0);
    ReadOptions {
        format: raw.format,
        encoding: raw.encoding.map(|encoding| encoding.0),
        csv: CsvOptions {
            delimiter: raw.delimiter.clone().map(|delimiter| delimiter.0),
            comment: raw.comment.clone().map(|comment| comment.0),
            quote: raw.quote.map(|quote| quote.0),
            escape: raw.escape.and_then(|escape| escape.0),
            trim: raw.trim,
        },
        grid: GridOptions {
            header: raw.header.clone(),
            skip_rows: raw.skip_rows,
            skip_footer: raw.skip_footer.or(default_footer),
            ragged_rows: raw.ragged_rows,
        },
        fixed_width,
        trailer: raw.trailer.clone(),
        records: raw.records.clone(),
        entries: raw.entries.clone(),
        raw: raw.raw,
        sheet: raw.sheet.clone().or_else(|| is_named_after_sheet.then(|| "*".to_owned())),
        route: Route::default(),
        archive: ArchiveOptions {
            members: raw.members.clone(),
            password: None,
            pgp: PgpKeys::default(),
            name_encoding: raw.member_encoding.map(|encoding| encoding.0),
        },
    }
}

pub fn build_value_options(raw: &RawPipeline) -> ValueOptions {
    ValueOptions {
        null_values: raw.null_values.clone(),
        decimal_comma: raw.decimal_comma,
        date_format: raw.date_format.clone(),
        timestamp_format: raw.timestamp_format.clone(),
    }
}
