//! Detects a file's format and calls the reader for that format.

use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use snowchute_model::sniff::{self, Syntax};
use snowchute_model::{Diagnostic, Error, Format, Hint, ReadOptions, Result};

use super::batch_builder::BatchBuilder;
use super::text_buffer::TextBuffer;
use super::{avro, csv, excel, fixed_width, json, parquet, trailer, xml};
use crate::batch::InputFile;
use crate::panics::catch_panic;
use crate::unpack::{Content, strip_openpgp_suffix};

/// The magic bytes and descriptions of common formats that cannot be loaded.
const UNSUPPORTED_SIGNATURES: [(&[u8], &str); 8] = [
    (b"%PDF-", "a PDF"),
    (b"\x89PNG", "a PNG image"),
    (b"\xFF\xD8\xFF", "a JPEG image"),
    (b"GIF89a", "a GIF image"),
    (b"{\\rtf", "an RTF document"),
    (b"SQLite format 3\0", "an SQLite database"),
    (b"ARROW1\0", "an Arrow file"),
    (b"-----BEGIN PGP", "an OpenPGP key, detached signature or cleartext-signed message"),
];

/// Reads one file into `builder`. `content` must already be unpacked and decompressed, and may be left partly unread.
pub fn read_file(file: &Arc<InputFile>, mut content: Content, builder: &mut BatchBuilder) -> Result<()> {
    builder.start_file();
    let options = builder.options;
    let encoding = options.encoding.or_else(|| xml::parse_declared_encoding(content.get_head()));
    let format = detect_format(&file.name, content.get_head(), encoding, options)
        .and_then(|format| check_format_options(format, options).map(|()| format).map_err(Diagnostic::from))
        .map_err(|cause| Error::from_diagnostic(&file.name, cause))?;
    builder.record_detected_option("format", format.as_str());
    if matches!(format, Format::Csv | Format::FixedWidth | Format::Json | Format::Jsonl | Format::Xml) {
        let bom_encoding = Encoding::for_bom(content.get_head()).map(|(encoding, _)| encoding);
        builder.record_detected_option("encoding", bom_encoding.or(encoding).unwrap_or(UTF_8).name());
    }
    let convert_to_blob = |content: Content| content.into_blob().map_err(|error| Error::from_source(&file.name, error));
    match format {
        Format::Csv => {
            trailer::read_rows(file, TextBuffer::new(&file.name, &mut content, encoding), builder, csv::read_csv)
        }
        Format::FixedWidth => {
            let text = TextBuffer::new(&file.name, &mut content, encoding);
            trailer::read_rows(file, text, builder, fixed_width::read_fixed_width)
        }
        Format::Json | Format::Jsonl => json::read_json(
            file,
            &mut TextBuffer::new(&file.name, &mut content, encoding),
            format == Format::Jsonl,
            builder,
        ),
        Format::Xml => xml::read_xml(file, &mut TextBuffer::new(&file.name, &mut content, encoding), builder),
        Format::Excel => catch_panic(&file.name, || excel::read_workbook(file, &*convert_to_blob(content)?, builder)),
        Format::Parquet => catch_panic(&file.name, || parquet::read_parquet(file, &convert_to_blob(content)?, builder)),
        Format::Avro => avro::read_avro(file, &mut content, builder),
    }
}

fn detect_format(
    name: &str,
    head: &[u8],
    encoding: Option<&'static Encoding>,
    options: &ReadOptions,
) -> Result<Format, Diagnostic> {
    let extension_format = detect_by_extension(name);
    match (options.format, sniff::detect_binary_format(head)) {
        (Some(configured), Some(detected)) if configured != detected => {
            return Err(format!(
                "it is {}, but `format` specifies {}",
                get_format_label(detected),
                get_format_label(configured)
            )
            .into());
        }
        (_, Some(format)) | (Some(format @ (Format::Excel | Format::Parquet | Format::Avro)), _) => return Ok(format),
        _ => {}
    }
    if let Some((_, description)) = UNSUPPORTED_SIGNATURES.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(format!("it is {description}, which cannot be loaded").into());
    }
    // ASCII in UTF-16 has a zero in every other byte.
    let utf16_hint = match head {
        [1..=255, 0, 1..=255, 0, ..] => Some(Hint::set_option("encoding", "utf-16le")),
        [0, 1..=255, 0, 1..=255, ..] => Some(Hint::set_option("encoding", "utf-16be")),
        _ => None,
    };
    // Lossy decoding is sufficient for detection. The reader reports invalid bytes.
    let head = encoding.unwrap_or(UTF_8).decode(head).0;
    let (head, is_xml) = (head.trim_start(), options.format.or(extension_format) == Some(Format::Xml));
    let is_html = head.starts_with('<') && sniff::is_html_page(head, &xml::find_root_name(head.as_bytes()), is_xml);
    if options.format != Some(Format::Xml) && is_html {
        return Err("it is an HTML page and not data; it may be an error page or a login page".into());
    }
    match (options.format, extension_format) {
        (None, Some(format @ (Format::Parquet | Format::Avro))) => {
            Err(format!("its extension indicates {}, but its magic bytes do not match", get_format_label(format))
                .into())
        }
        (None, Some(Format::Excel)) if head.is_empty() => {
            Err("its extension indicates a workbook, but it is empty".into())
        }
        _ if sniff::is_binary(head) => {
            let message = "it is binary data in an unsupported format, or UTF-16 that needs `encoding`";
            Err(Diagnostic::new(message, utf16_hint))
        }
        (Some(format), _) => Ok(format),
        // Exports named `.xls` are often text.
        (None, extension_format) => detect_text_format(
            extension_format.filter(|extension_format| *extension_format != Format::Excel),
            head,
            options,
        ),
    }
}

fn detect_by_extension(name: &str) -> Option<Format> {
    strip_openpgp_suffix(name).to_lowercase().rsplit('.').take(2).find_map(Format::from_extension)
}

fn detect_text_format(
    extension_format: Option<Format>,
    head: &str,
    options: &ReadOptions,
) -> Result<Format, Diagnostic> {
    let content_format = match sniff::detect_syntax(head) {
        Syntax::Json => Some(Format::Json),
        Syntax::Xml => Some(Format::Xml),
        Syntax::Blank | Syntax::PossibleJson | Syntax::Markup | Syntax::Text => None,
    };
    match (extension_format, content_format) {
        (Some(Format::Jsonl), Some(Format::Json)) => Ok(Format::Jsonl),
        (Some(extension_format), Some(content_format)) if extension_format != content_format => {
            let message = format!(
                "its extension indicates {} but its content looks like {}; set `format`",
                get_format_label(extension_format),
                get_format_label(content_format)
            );
            Err(Diagnostic::new(message, [Hint::set_option("format", content_format.as_str())]))
        }
        (Some(format), _) | (None, Some(format)) => Ok(format),
        (None, None) => {
            let has_json_options = options.raw || options.records.is_some() || !options.entries.is_empty();
            Ok(if has_json_options { Format::Json } else { Format::Csv })
        }
    }
}

/// Fails if `entries`, `raw`, `records` or `trailer` is set for a format that does not support it, since ignoring it would change
/// the rows.
fn check_format_options(format: Format, options: &ReadOptions) -> Result<(), String> {
    let unsupported_option = match format {
        _ if options.trailer.is_some() && !matches!(format, Format::Csv | Format::FixedWidth) => {
            "`trailer` is for delimited and fixed-width text"
        }
        Format::Json | Format::Jsonl => return Ok(()),
        _ if !options.entries.is_empty() => "`entries` is for JSON",
        Format::Xml => return Ok(()),
        _ if options.raw || options.records.is_some() => "`raw` and `records` are for JSON and XML",
        _ => return Ok(()),
    };
    Err(format!("it is {}, and {unsupported_option}", get_format_label(format)))
}

fn get_format_label(format: Format) -> &'static str {
    match format {
        Format::Csv => "CSV",
        Format::FixedWidth => "fixed-width text",
        Format::Json => "JSON",
        Format::Jsonl => "JSON Lines",
        Format::Xml => "XML",
        Format::Excel => "a workbook",
        Format::Parquet => "Parquet",
        Format::Avro => "Avro",
    }
}
