//! Avro. An input is a schema, a line feed, a record count of one byte and the records, which this target puts in a
//! container so that mutations need not keep its lengths consistent. Any other input is read as a container.

#![no_main]

use snowchute_fuzz::{check_conversion, split_flags};
use snowchute_model::{Format, Options};

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_MARKER: [u8; 16] = [7; 16];

fn write_long(value: usize, out: &mut Vec<u8>) {
    let mut zigzag = value << 1;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len(), out);
    out.extend(bytes);
}

fn build_container(schema: &[u8], record_count: u8, records: &[u8]) -> Vec<u8> {
    let mut file = MAGIC.to_vec();
    write_long(1, &mut file);
    write_bytes(b"avro.schema", &mut file);
    write_bytes(schema, &mut file);
    write_long(0, &mut file);
    file.extend(SYNC_MARKER);
    write_long(record_count.into(), &mut file);
    write_bytes(records, &mut file);
    file.extend(SYNC_MARKER);
    file
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = match input.iter().position(|&byte| byte == b'\n').filter(|_| !input.starts_with(MAGIC)) {
        Some(index) => {
            let (record_count, records) = split_flags(&input[index + 1..]);
            build_container(&input[..index], record_count, records)
        }
        None => input.to_vec(),
    };
    check_conversion(&file, Format::Avro, Options { max_rejected: 100, ..Options::default() });
});
