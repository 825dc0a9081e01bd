//! Parquet's hybrid of run-length encoding and bit packing, for definition levels and dictionary indices.

fn write_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn write_run(value: u32, length: usize, bit_width: u8, out: &mut Vec<u8>) {
    if length > 0 {
        write_varint(length << 1, out);
        out.extend(&value.to_le_bytes()[..usize::from(bit_width.div_ceil(8))]);
    }
}

/// Returns the number of bits in an index into `entry_count` entries.
pub fn get_bit_width(entry_count: usize) -> u8 {
    (entry_count.max(2) - 1).ilog2() as u8 + 1
}

/// Writes all of `values` as one packed run.
pub fn write_packed_run(values: &[u16], bit_width: u8, out: &mut Vec<u8>) {
    write_varint(values.len().div_ceil(8) << 1 | 1, out);
    for group in values.chunks(8) {
        let packed = group.iter().rev().fold(0u128, |packed, &value| packed << bit_width | u128::from(value));
        let end = out.len() + usize::from(bit_width);
        out.extend_from_slice(&packed.to_le_bytes());
        out.truncate(end);
    }
}

/// Writes the definition levels that start a data page. `nulls` holds the first row and the length of each run of
/// nulls.
pub fn write_definition_levels(nulls: &[(u32, u32)], row_count: usize, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 4]);
    let nulls = nulls.iter().map(|&(first, length)| first as usize..(first + length) as usize);
    // A run of nulls costs four bytes or more; packed, each row costs a bit.
    if nulls.len() * 32 < row_count {
        let mut row = 0;
        for run in nulls {
            write_run(1, run.start - row, 1, out);
            write_run(0, run.len(), 1, out);
            row = run.end;
        }
        write_run(1, row_count - row, 1, out);
    } else {
        write_varint(row_count.div_ceil(8) << 1 | 1, out);
        let bits = out.len();
        out.resize(bits + row_count.div_ceil(8), u8::MAX);
        nulls.flatten().for_each(|row| out[bits + row / 8] &= !(1 << (row % 8)));
    }
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}
