//! Opens the layers of a message, and reads its literal data.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use pgp::armor::Dearmor;
use pgp::composed::{DecryptionOptions, Edata, Esk, Message, SignedSecretKey, TheRing};
use pgp::types::{Password, Seipdv1ReadMode};
use snowchute_model::PgpKeys;

use crate::error::PgpError;
use crate::keys::{parse_private_keys, parse_signers};
use crate::signature::verify_signature;
use crate::sniff::find_armor_header;

/// An encrypted, compressed and signed message has three.
const MAX_LAYERS: usize = 5;
const INPUT_BUFFER_BYTES: usize = 128 << 10;
/// Enough for the byte order mark and whitespace that [`find_armor_header`] accepts in a file's head.
const HEAD_BYTES: u64 = 512;
/// DOS and mainframe transfers pad a text file with these bytes.
const PADDING_BYTES: [u8; 2] = [0, 0x1A];

/// Consumes the literal data. Its flag is whether a signature will be verified after the data.
pub type DataConsumer<'a> = &'a mut dyn FnMut(&mut dyn Read, bool) -> io::Result<()>;

/// Passes the data of the message in `source` to `consume`, which must read all of it or fail, and then verifies it.
pub fn decode_message(mut source: impl Read + Send, keys: &PgpKeys, consume: DataConsumer) -> Result<(), PgpError> {
    let mut head = Vec::new();
    source.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    let armor_offset = find_armor_header(&head);
    let source = BufReader::with_capacity(INPUT_BUFFER_BYTES, head[armor_offset.unwrap_or(0)..].chain(source));
    if armor_offset.is_none() {
        return decode_packets(source, keys, consume);
    }
    let mut dearmor = Dearmor::new(source);
    decode_packets(BufReader::with_capacity(INPUT_BUFFER_BYTES, &mut dearmor), keys, consume)?;
    // The library ignores whatever follows the armor, such as a second message.
    io::copy(&mut dearmor, &mut io::sink())?;
    for byte in BufReader::new(dearmor.into_parts().3).bytes() {
        if !byte.map(|byte| byte.is_ascii_whitespace() || PADDING_BYTES.contains(&byte))? {
            return Err(PgpError::TrailingData);
        }
    }
    Ok(())
}

fn decode_packets(source: impl BufRead + Send, keys: &PgpKeys, consume: DataConsumer) -> Result<(), PgpError> {
    let signers = keys.signer.as_deref().map(parse_signers).transpose()?;
    let mut message = open_layers(Message::from_bytes(DebugReader(source))?, keys)?;
    let signers = signers.filter(|_| message.is_signed());
    consume(&mut message, signers.is_some())?;
    signers.map_or(Ok(()), |signers| verify_signature(&message, &signers))
}

fn open_layers<'a>(mut message: Message<'a>, keys: &PgpKeys) -> Result<Message<'a>, PgpError> {
    for _ in 0..MAX_LAYERS {
        if message.literal_data_header()?.is_some() {
            return Ok(message);
        }
        message = if message.is_encrypted() { decrypt_layer(message, keys)? } else { message.decompress()? };
    }
    Err(PgpError::UnsupportedNesting)
}

fn decrypt_layer<'a>(message: Message<'a>, keys: &PgpKeys) -> Result<Message<'a>, PgpError> {
    let Message::Encrypted { esk: session_keys, edata, .. } = &message else { return Ok(message) };
    if matches!(edata, Edata::SymEncryptedData { .. }) {
        return Err(PgpError::Unprotected);
    }
    let session_keys = session_keys.clone();
    let private_keys = keys.private_key.as_deref().map(parse_private_keys).transpose()?.unwrap_or_default();
    let passphrase = Password::from(keys.passphrase.as_deref().unwrap_or_default());
    let is_symmetric = private_keys.is_empty() && keys.passphrase.is_some();
    let ring = TheRing {
        secret_keys: private_keys.iter().collect(),
        key_passwords: vec![&passphrase],
        message_password: Vec::from_iter(is_symmetric.then_some(&passphrase)),
        session_keys: Vec::new(),
        // By default, the library buffers the entire message to check its integrity first.
        decrypt_options: DecryptionOptions::new().enable_gnupg_aead().set_seipdv1_read_mode(Seipdv1ReadMode::Streaming),
    };
    message.decrypt_the_ring(ring, true).map(|(message, _)| message).map_err(|error| match error {
        pgp::errors::Error::MissingKey => explain_missing_key(&session_keys, &private_keys, &passphrase, is_symmetric),
        // A wrong passphrase can yield a wrong session key, which decrypts to malformed packets.
        _ if is_symmetric => PgpError::WrongMessagePassphrase,
        error => error.into(),
    })
}

fn explain_missing_key(
    session_keys: &[Esk],
    private_keys: &[SignedSecretKey],
    passphrase: &Password,
    is_symmetric: bool,
) -> PgpError {
    let mut recipients = Vec::new();
    for session_key in session_keys {
        let Esk::PublicKeyEncryptedSessionKey(recipient) = session_key else { continue };
        for key in private_keys {
            let subkeys = key.secret_subkeys.iter().filter(|subkey| recipient.match_identity(subkey.public_key()));
            let mut unlock_results = subkeys.map(|subkey| subkey.unlock(passphrase, |_, _| Ok(())).is_ok()).chain(
                recipient
                    .match_identity(key.primary_key.public_key())
                    .then(|| key.primary_key.unlock(passphrase, |_, _| Ok(())).is_ok()),
            );
            match unlock_results.next() {
                Some(false) => return PgpError::LockedPrivateKey,
                Some(true) if !recipient.id().is_ok_and(|id| id.is_wildcard()) => {
                    return io::Error::other("the session key is malformed").into();
                }
                _ => {}
            }
        }
        let fingerprint = recipient.fingerprint().ok().flatten().map(ToString::to_string);
        recipients
            .push(recipient.id().ok().map(ToString::to_string).or(fingerprint).unwrap_or_default().to_uppercase());
    }
    match (recipients.len() < session_keys.len(), is_symmetric) {
        (true, true) => PgpError::WrongMessagePassphrase,
        _ if recipients.is_empty() => PgpError::MissingMessagePassphrase,
        _ if private_keys.is_empty() => PgpError::MissingPrivateKey,
        _ => PgpError::WrongPrivateKey(recipients),
    }
}

/// Adds the `Debug` implementation that the library requires of a source.
struct DebugReader<R>(R);

impl<R> fmt::Debug for DebugReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("source")
    }
}

impl<R: Read> Read for DebugReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl<R: BufRead> BufRead for DebugReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.0.consume(length);
    }
}
