//! Detects an OpenPGP message from its first packet (RFC 9580, section 4.2).

pub const ARMOR_HEADER: &[u8] = b"-----BEGIN PGP MESSAGE-----";
const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

/// Returns the offset of the armor header in `head`, if only a byte order mark and whitespace precede it.
pub fn find_armor_header(head: &[u8]) -> Option<usize> {
    let text = head.strip_prefix(UTF8_BOM).unwrap_or(head).trim_ascii_start();
    text.starts_with(ARMOR_HEADER).then(|| head.len() - text.len())
}

/// Returns whether `head` starts an encrypted or signed message. The binary format has no magic bytes, but each accepted
/// packet starts with a control byte after a non-ASCII one, which text does not.
pub fn is_openpgp_message(head: &[u8]) -> bool {
    let (tag, body) = match *head {
        [first @ 0xC0..=0xFF, 1..192, ref body @ ..] | [first @ 0xC0..=0xFF, 192..224, _, ref body @ ..] => {
            (first & 0x3F, body)
        }
        [first @ 0xC0..=0xFF, 255, 0, 0, _, _, ref body @ ..] => (first & 0x3F, body),
        // A compressed packet, with a partial length or an indeterminate one.
        [0xC8, 233..=254, ref body @ ..] | [0xA3, ref body @ ..] => (8, body),
        [first @ 0x80..0xC0, ref rest @ ..] => ((first >> 2) & 0x0F, rest.get(1 << (first & 3)..).unwrap_or_default()),
        _ => return find_armor_header(head).is_some(),
    };
    match (tag, body) {
        // A session key that is encrypted with a public key, or with a passphrase.
        (1, [3 | 6, ..]) | (3, [4, 1..=13, 0..=4, ..] | [5 | 6, ..]) => true,
        // A signature, or a one-pass signature, of a document.
        (2 | 4, [3 | 4 | 6, 0 | 1, ..]) => true,
        // Compressed data, or a marker.
        (8, [1..=3, ..]) | (10, [b'P', b'G', b'P', ..]) => true,
        _ => find_armor_header(head).is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distinguishes_messages_from_text() {
        let messages: [&[u8]; 7] = [
            b"\x84\x5E\x03",
            b"\x85\x01\x0C\x03",
            b"\xC1\xC0\x4C\x03",
            b"\x8C\x0D\x04\x09\x03",
            b"\x90\x0D\x03\x00",
            b"\xA3\x01\x01",
            b"\xEF\xBB\xBF\r\n-----BEGIN PGP MESSAGE-----\r\n",
        ];
        assert_eq!(messages.map(is_openpgp_message), [true; 7]);
        let texts: [&[u8]; 7] = [
            b"",
            "Été,b\n".as_bytes(),
            b"\xA3 price\n",
            b"\xC1\x00r\x00",
            b"\xFF\xFEa\x00",
            b"\x89PNG\r\n",
            b"note\n-----BEGIN PGP MESSAGE-----",
        ];
        assert_eq!(texts.map(is_openpgp_message), [false; 7]);
    }
}
