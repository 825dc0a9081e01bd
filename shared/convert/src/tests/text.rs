//! Writes tables as CSV, JSON and XML, in random dialects.

use fastrand::Rng;
use snowchute_model::Options;

use super::random::choose_item;
use super::table::{Datum, Table};

/// A field of the records' parent, which is written before or after them.
pub const PARENT: (&str, &str) = ("batch", "b-17");

fn encode_text(text: &str, random: &mut Rng) -> Vec<u8> {
    let to_utf16_with_bom = || format!("\u{feff}{text}").encode_utf16().collect::<Vec<_>>();
    match random.u8(..6) {
        0 => format!("\u{feff}{text}").into_bytes(),
        1 => to_utf16_with_bom().into_iter().flat_map(u16::to_le_bytes).collect(),
        2 => to_utf16_with_bom().into_iter().flat_map(u16::to_be_bytes).collect(),
        _ => text.into(),
    }
}

pub fn write_csv(table: &Table, random: &mut Rng, options: &mut Options) -> Vec<u8> {
    let (delimiter, line_end) =
        (choose_item(random, &[",", ";", "\t", "|"]), choose_item(random, &["\n", "\r\n", "\r"]));
    let [quotes_all, escapes, states_separator, has_title, has_gaps, is_trailing, ends_last_line] =
        [(); 7].map(|()| random.u8(..4) == 0);
    let footer_rows = choose_item(random, &[0, 0, 1, 30]);
    options.read.csv.escape = escapes.then_some(b'\\');
    // After a blank row, an invalid row of text would be detected as the header of a second table.
    options.read.grid.skip_footer = (footer_rows > 0 || has_gaps).then_some(footer_rows);
    options.read.grid.skip_rows = has_title.then_some(2);
    // Between semicolons, `1.234` would be ambiguous.
    options.values.decimal_comma = (delimiter == ";").then_some(false);

    let field = |text: Option<String>| match text.unwrap_or_default() {
        text if escapes && text.contains(['"', '\\']) => {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        }
        text if quotes_all || text.contains(['"', '\n']) || text.contains(delimiter) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        text => text,
    };
    let line = |cells: Vec<Option<String>>| {
        cells.into_iter().map(field).collect::<Vec<_>>().join(delimiter) + if is_trailing { delimiter } else { "" }
    };
    let mut lines = Vec::from_iter(states_separator.then(|| format!("sep={delimiter}")));
    lines.extend(["Report, \"final", ""].map(str::to_owned).into_iter().filter(|_| has_title));
    lines.push(line(table.names.iter().cloned().map(Some).collect()));
    for row in &table.rows {
        lines.extend((has_gaps && random.u8(..5) == 0).then(|| choose_item(random, &["", " ", delimiter]).to_owned()));
        lines.push(line(row.iter().map(Datum::to_text).collect()));
    }
    lines.extend((0..footer_rows).map(|_| "End of report".to_owned()));
    encode_text(&(lines.join(line_end) + if ends_last_line { line_end } else { "" }), random)
}

pub fn write_json(table: &Table, random: &mut Rng, options: &mut Options) -> Vec<u8> {
    let (layout, omits_nulls) = (random.u8(..6), random.bool());
    let space =
        if layout < 2 { choose_item(random, &["", " "]) } else { choose_item(random, &["", " ", "\n  ", "\r\n\t"]) };
    let value = |datum: &Datum| match (datum, datum.to_text()) {
        (Datum::Boolean(_) | Datum::Number(_), Some(literal)) => literal,
        (_, text) => serde_json::to_string(&text).unwrap(),
    };
    let mut records = Vec::new();
    if layout == 1 {
        records.push(serde_json::to_string(&table.names).unwrap());
        options.read.grid.header = Some(snowchute_model::Header::Present(true));
        options.read.format = Some(snowchute_model::Format::Jsonl);
    }
    for row in &table.rows {
        let fields = table.names.iter().zip(row).filter(|(_, datum)| !omits_nulls || **datum != Datum::Null);
        let mut fields: Vec<_> =
            fields.map(|(name, datum)| format!("{space}\"{name}\":{space}{}", value(datum))).collect();
        random.shuffle(&mut fields);
        records.push(match layout {
            1 => format!("[{}]", row.iter().map(value).collect::<Vec<_>>().join(",")),
            _ => format!("{{{}{space}}}", fields.join(",")),
        });
    }
    let array = |records: &[String]| format!("[{space}{}{space}]", records.join(&format!(",{space}")));
    let (field, other) = (format!("\"{}\":{space}\"{}\"", PARENT.0, PARENT.1), r#""links":{"next":["]}\""]}"#);
    let text = match layout {
        0 | 1 => records.join(choose_item(random, &["\n", "\r\n", "\n\n"])),
        2 => records.join(space),
        3 => array(&records),
        _ => {
            options.read.records = Some("page.rows".to_owned());
            let page = |records: &[String]| match random.bool() {
                true => format!("{{{field},\"rows\":{},{other}}}", array(records)),
                false => format!("{{{other},\"rows\":{},{field}}}", array(records)),
            };
            let pages: Vec<_> = records.chunks(if layout == 4 { 100 } else { 7 }).map(page).collect();
            format!("{{\"page\":{}}}", array(&pages))
        }
    };
    encode_text(&text, random)
}

pub fn escape_xml(text: &str) -> String {
    quick_xml::escape::escape(text).replace('\r', "&#13;").replace('\n', "&#10;").replace('\t', "&#9;")
}

pub fn write_xml(table: &Table, random: &mut Rng, options: &mut Options) -> Vec<u8> {
    let (layout, space, attributes) =
        (random.u8(..3), choose_item(random, &["", "\n  ", "\r\n", "<!-- <row> -->"]), random.u8(..));
    let mut records = Vec::new();
    for row in &table.rows {
        let (mut start, mut children) = (String::from("<row"), String::new());
        for (name, text) in table.names.iter().zip(row.iter().map(Datum::to_text)) {
            let is_attribute = attributes >> (name.as_bytes()[1] % 8) & 1 == 1;
            match text {
                Some(text) if is_attribute => start += &format!(" {name}='{}'", escape_xml(&text)),
                Some(text) if !text.contains('\r') && random.bool() => {
                    children += &format!("<{name}><![CDATA[{text}]]></{name}>");
                }
                Some(text) => children += &format!("{space}<{name}>{}</{name}>", escape_xml(&text)),
                None if !is_attribute && random.bool() => children += &format!("<{name}/>"),
                None => {}
            }
        }
        records.push(if children.is_empty() { start + "/>" } else { format!("{start}>{children}{space}</row>") });
    }
    let (field, other) = (format!("<{0}>{1}</{0}>", PARENT.0, PARENT.1), "<links><next>a</next></links>");
    let page = |records: &[String]| match random.bool() {
        true => format!("<page>{field}{}{other}</page>", records.join(space)),
        false => format!("<page>{other}{}{field}</page>", records.join(space)),
    };
    let body = match layout {
        0 => records.join(space),
        _ if records.is_empty() => "<page/>".to_owned(),
        _ => records.chunks(if layout == 1 { 100 } else { 7 }).map(page).collect(),
    };
    options.read.records = (layout > 0).then(|| "export.page.row".to_owned());
    encode_text(&format!("<?xml version=\"1.0\"?>{space}<x:export xmlns:x=\"urn:x\">{body}{space}</x:export>"), random)
}
