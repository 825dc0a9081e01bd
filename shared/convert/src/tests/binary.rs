//! Writes tables as Parquet and Avro, with those formats' own libraries.

use std::sync::Arc;

use apache_avro::types::Value as Avro;
use apache_avro::{Codec, Decimal, Schema, Writer};
use fastrand::Rng;
use parquet::basic::Compression;
use parquet::column::writer::ColumnWriter;
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;
use snowchute_model::{ColumnType, Options};

use super::table::{Datum, MAX_SCALE, Table};

/// Returns the type of each column of `table`, and its rows with each value in that type's stored form.
fn to_stored_rows(table: &Table) -> (Vec<ColumnType>, Vec<Vec<Stored>>) {
    let types: Vec<ColumnType> = (0..table.names.len())
        .map(|index| Datum::find_common_type(table.iter_column(index)).unwrap_or(ColumnType::Integer))
        .collect();
    let store = |(datum, column_type): (&Datum, &ColumnType)| match (datum, column_type) {
        (Datum::Null, _) => Stored::Null,
        (Datum::Text(_), _) | (_, ColumnType::Text(_)) => Stored::Text(datum.to_text().unwrap()),
        (Datum::Boolean(boolean), _) => Stored::Integer((*boolean).into()),
        (Datum::Number(number), ColumnType::Integer) => Stored::Integer(number.mantissa as i64),
        (Datum::Number(number), _) => Stored::Integer(number.rescale_mantissa(MAX_SCALE as u8).unwrap() as i64),
        (Datum::Date(days), _) => Stored::Integer((*days).into()),
        (Datum::Timestamp(millis), _) => Stored::Integer(*millis),
    };
    let rows = table.rows.iter().map(|row| row.iter().zip(&types).map(store).collect()).collect();
    (types, rows)
}

enum Stored {
    Null,
    Integer(i64),
    Text(String),
}

pub fn write_parquet(table: &Table, random: &mut Rng, _: &mut Options) -> Vec<u8> {
    let (types, rows) = to_stored_rows(table);
    let field = |(name, column_type): (&String, &ColumnType)| match column_type {
        ColumnType::Boolean => format!("optional boolean {name};"),
        ColumnType::Integer => format!("optional int64 {name};"),
        ColumnType::Decimal { .. } => format!("optional int64 {name} (DECIMAL(18,{MAX_SCALE}));"),
        ColumnType::Date => format!("optional int32 {name} (DATE);"),
        ColumnType::Timestamp(_) => format!("optional int64 {name} (TIMESTAMP(MILLIS,false));"),
        _ => format!("optional binary {name} (STRING);"),
    };
    let fields: String = table.names.iter().zip(&types).map(field).collect();
    let schema = parse_message_type(&format!("message table {{ {fields} }}")).unwrap();
    let codecs = [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::ZSTD(Default::default())];
    let properties = WriterProperties::builder()
        .set_compression(codecs[random.usize(..codecs.len())])
        .set_writer_version(if random.bool() { WriterVersion::PARQUET_1_0 } else { WriterVersion::PARQUET_2_0 })
        .set_dictionary_enabled(random.bool())
        .set_write_batch_size(3)
        .set_data_page_row_count_limit(random.usize(1..30));
    let mut file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build())).unwrap();
    for rows in rows.chunks(random.usize(1..100)) {
        let mut group = file.next_row_group().unwrap();
        for index in 0..types.len() {
            let (mut levels, mut integers, mut strings) = (Vec::new(), Vec::new(), Vec::new());
            for row in rows {
                levels.push(i16::from(!matches!(row[index], Stored::Null)));
                match &row[index] {
                    Stored::Null => {}
                    Stored::Integer(integer) => integers.push(*integer),
                    Stored::Text(text) => strings.push(text.as_str().into()),
                }
            }
            let (mut column, levels) = (group.next_column().unwrap().unwrap(), Some(&levels[..]));
            let written = match column.untyped() {
                ColumnWriter::BoolColumnWriter(writer) => {
                    writer.write_batch(&Vec::from_iter(integers.iter().map(|&bit| bit == 1)), levels, None)
                }
                ColumnWriter::Int32ColumnWriter(writer) => {
                    writer.write_batch(&Vec::from_iter(integers.iter().map(|&days| days as i32)), levels, None)
                }
                ColumnWriter::Int64ColumnWriter(writer) => writer.write_batch(&integers, levels, None),
                ColumnWriter::ByteArrayColumnWriter(writer) => writer.write_batch(&strings, levels, None),
                _ => unreachable!("no column has another type"),
            };
            written.and_then(|_| column.close()).unwrap();
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

pub fn write_avro(table: &Table, random: &mut Rng, _: &mut Options) -> Vec<u8> {
    let (types, rows) = to_stored_rows(table);
    let field = |(name, column_type): (&String, &ColumnType)| {
        let kind = match column_type {
            ColumnType::Boolean => json!("boolean"),
            ColumnType::Integer => json!("long"),
            ColumnType::Decimal { .. } => {
                json!({"type": "bytes", "logicalType": "decimal", "precision": 18, "scale": MAX_SCALE})
            }
            ColumnType::Date => json!({"type": "int", "logicalType": "date"}),
            ColumnType::Timestamp(_) => json!({"type": "long", "logicalType": "local-timestamp-millis"}),
            _ => json!("string"),
        };
        json!({"name": name, "type": ["null", kind]})
    };
    let fields: Vec<_> = table.names.iter().zip(&types).map(field).collect();
    let schema = Schema::parse(json!({"type": "record", "name": "row", "fields": fields})).unwrap();
    let codecs = [Codec::Null, Codec::Snappy, Codec::Deflate(Default::default()), Codec::Zstandard(Default::default())];
    let writer = Writer::builder().schema(&schema).writer(Vec::new()).marker([7; 16]);
    let mut writer =
        writer.codec(codecs[random.usize(..codecs.len())]).block_size(1 << random.u8(..15)).build().unwrap();
    let value = |(stored, column_type): (Stored, &ColumnType)| {
        let value = match (stored, column_type) {
            (Stored::Null, _) => return Avro::Union(0, Avro::Null.into()),
            (Stored::Text(text), _) => Avro::String(text),
            (Stored::Integer(bit), ColumnType::Boolean) => Avro::Boolean(bit == 1),
            (Stored::Integer(mantissa), ColumnType::Decimal { .. }) => {
                Avro::Decimal(Decimal::new(mantissa.to_be_bytes()).unwrap())
            }
            (Stored::Integer(days), ColumnType::Date) => Avro::Date(days as i32),
            (Stored::Integer(millis), ColumnType::Timestamp(_)) => Avro::LocalTimestampMillis(millis),
            (Stored::Integer(integer), _) => Avro::Long(integer),
        };
        Avro::Union(1, value.into())
    };
    for row in rows {
        let fields = table.names.iter().cloned().zip(row.into_iter().zip(&types).map(value));
        writer.append_value(Avro::Record(fields.collect())).unwrap();
    }
    writer.into_inner().unwrap()
}
