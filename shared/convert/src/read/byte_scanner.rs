//! SIMD search for structural bytes, such as delimiters and quotes, in blocks of 64 bytes.

use wide::u8x16;

/// An iterator over the offsets in `text` of any of `N` needle bytes, in ascending order.
pub struct ByteScanner<'a, const N: usize> {
    text: &'a [u8],
    needles: [u8x16; N],
    block_offset: usize,
    /// One bit for each match in the current block that has not been yielded yet.
    match_mask: u64,
}

impl<'a, const N: usize> ByteScanner<'a, N> {
    #[inline(always)]
    pub fn new(text: &'a [u8], start: usize, needles: [u8; N]) -> Self {
        let mut scanner = Self { text, needles: needles.map(u8x16::splat), block_offset: start, match_mask: 0 };
        scanner.match_mask = scanner.match_block();
        scanner
    }

    #[inline(always)]
    fn match_block(&self) -> u64 {
        let rest = &self.text[self.block_offset..];
        let mut padded;
        let block: &[u8; 64] = match rest.first_chunk() {
            Some(block) => block,
            None => {
                // 0xFF never occurs in UTF-8, so the padding cannot match a needle.
                padded = [0xFF; 64];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        let mut match_mask = 0;
        for (vector_index, vector) in block.as_chunks::<16>().0.iter().enumerate() {
            let vector = u8x16::from_array(*vector);
            let matches =
                self.needles.iter().fold(u8x16::splat(0), |matches, needle| matches | vector.simd_eq(*needle));
            match_mask |= u64::from(matches.to_bitmask()) << (16 * vector_index);
        }
        match_mask
    }
}

impl<const N: usize> Iterator for ByteScanner<'_, N> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.match_mask == 0 {
            if self.block_offset + 64 >= self.text.len() {
                return None;
            }
            self.block_offset += 64;
            self.match_mask = self.match_block();
        }
        let offset = self.block_offset + self.match_mask.trailing_zeros() as usize;
        self.match_mask &= self.match_mask - 1;
        Some(offset)
    }
}
