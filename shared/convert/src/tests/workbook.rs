//! Writes tables as xlsx.

use std::io::{Cursor, Write};

use fastrand::Rng;
use snowchute_model::Options;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::table::{Datum, Table};
use super::text::escape_xml;

const RELATIONSHIPS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const STYLES: &str = r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#;

pub fn write_xlsx(table: &Table, random: &mut Rng, options: &mut Options) -> Vec<u8> {
    let (margin, has_title, has_gaps, shares_strings) = (random.u8(..3), random.bool(), random.bool(), random.bool());
    let footer_rows = [0, 0, 1, 30][random.usize(..4)];
    options.read.grid.skip_rows = has_title.then_some(1);
    // After a blank row, an invalid row of text would be detected as the header of a second table.
    options.read.grid.skip_footer = (footer_rows > 0 || has_gaps).then_some(footer_rows);

    let to_row = |strings: &[String]| strings.iter().cloned().map(Datum::Text).collect::<Vec<_>>();
    let mut rows = Vec::from_iter(has_title.then(|| to_row(&["Report".to_owned()])));
    rows.push(to_row(&table.names));
    rows.extend(table.rows.iter().cloned());
    rows.extend((0..footer_rows).map(|_| to_row(&["End of report".to_owned()])));

    let (mut sheet, mut strings, mut number) = (String::new(), Vec::new(), 0);
    for row in rows {
        number += 1 + usize::from(has_gaps && number > 0 && random.u8(..5) == 0);
        sheet += &format!("<row r=\"{number}\">");
        for (column, datum) in (b'A' + margin..).zip(row) {
            let serial = |days: f64| format!("s=\"1\"><v>{}</v>", days + 25_569.0);
            let rest = match datum {
                Datum::Null => "s=\"1\">".to_owned(),
                Datum::Boolean(boolean) => format!("t=\"b\"><v>{}</v>", u8::from(boolean)),
                // Excel writes 17 digits.
                Datum::Number(number) => format!("><v>{:.16e}</v>", number.to_exact_float().unwrap()),
                Datum::Date(days) => serial(days.into()),
                Datum::Timestamp(millis) => serial(millis as f64 / 86_400_000.0),
                Datum::Text(text) if shares_strings => {
                    strings.push(format!("<si><t xml:space=\"preserve\">{}</t></si>", escape_xml(&text)));
                    format!("t=\"s\"><v>{}</v>", strings.len() - 1)
                }
                Datum::Text(text) => {
                    format!("t=\"inlineStr\"><is><t xml:space=\"preserve\">{}</t></is>", escape_xml(&text))
                }
            };
            sheet += &format!("<c r=\"{}{number}\" {rest}</c>", char::from(column));
        }
        sheet += "</row>";
    }

    let link = |kind, target| {
        format!(
            r#"<Relationships><Relationship Id="a" Type="{RELATIONSHIPS}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let workbook =
        format!(r#"<workbook xmlns:r="{RELATIONSHIPS}"><sheets><sheet name="S" r:id="a"/></sheets></workbook>"#);
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in [
        ("[Content_Types].xml", "<Types/>".to_owned()),
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", workbook),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/sheet1.xml")),
        ("xl/styles.xml", STYLES.to_owned()),
        ("xl/sharedStrings.xml", format!("<sst>{}</sst>", strings.concat())),
        ("xl/worksheets/sheet1.xml", format!("<worksheet><sheetData>{sheet}</sheetData></worksheet>")),
    ] {
        // The members are uncompressed, so that mutations reach the XML parser.
        zip.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}
