//! Decodes a message on its own thread, so that decryption overlaps the parsing of the plaintext.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use snowchute_model::{Blob, PgpKeys};

use crate::error::PgpError;
use crate::message::decode_message;

const CHUNK_BYTES: usize = 256 << 10;
/// Absorbs the parser's pauses, which last about as long as one of its batches.
const MAX_QUEUED_CHUNKS: usize = 16;

enum Event {
    Opened {
        is_signed: bool,
    },
    Chunk(Vec<u8>),
    /// The last event. It has the hash of the plaintext if every check has passed.
    Finished(Result<blake3::Hash, PgpError>),
}

/// The data of a message. It returns the end of the file only after the integrity check and the signature have passed.
pub struct Plaintext {
    events: Receiver<Event>,
    chunk: Cursor<Vec<u8>>,
    is_signed: bool,
    hash: Option<blake3::Hash>,
}

/// Opens the message in `blob`, and passes its data to `consume`. Decoding stops when `consume` returns.
pub fn read_plaintext<T>(
    blob: &dyn Blob,
    keys: &PgpKeys,
    consume: impl FnOnce(&mut Plaintext) -> T,
) -> Result<T, PgpError> {
    std::thread::scope(|scope| {
        let (sender, events) = sync_channel(MAX_QUEUED_CHUNKS);
        let decoder = scope.spawn(move || drop(sender.send(Event::Finished(send_chunks(blob, keys, &sender)))));
        let mut plaintext = Plaintext { events, chunk: Cursor::default(), is_signed: false, hash: None };
        let result = plaintext.receive_event().map(|()| consume(&mut plaintext));
        drop(plaintext);
        // A panic of the decoder has already been reported to the reader, as a closed channel.
        drop(decoder.join());
        result
    })
}

/// Sends the plaintext, and returns its hash. The last chunk is sent only after the checks, so that no part of a small
/// invalid message is ever parsed.
fn send_chunks(blob: &dyn Blob, keys: &PgpKeys, sender: &SyncSender<Event>) -> Result<blake3::Hash, PgpError> {
    let send_event = |event| sender.send(event).map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe));
    let (mut hasher, mut chunk) = (blake3::Hasher::new(), Vec::new());
    decode_message(blob.read_range(0..blob.get_size())?, keys, &mut |data, is_signed| {
        send_event(Event::Opened { is_signed })?;
        loop {
            chunk.reserve_exact(CHUNK_BYTES);
            data.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
            hasher.update(&chunk);
            if chunk.len() < CHUNK_BYTES {
                return Ok(());
            }
            send_event(Event::Chunk(std::mem::take(&mut chunk)))?;
        }
    })?;
    send_event(Event::Chunk(chunk))?;
    Ok(hasher.finalize())
}

impl Plaintext {
    /// Returns whether reaching the end of the file proves that a key in `pgp.signer` signed the data.
    pub fn is_signed(&self) -> bool {
        self.is_signed
    }

    /// Returns the BLAKE3 hash of the data, or `None` until it has been read and verified.
    pub fn get_content_hash(&self) -> Option<String> {
        self.hash.map(|hash| hash.to_hex().to_string())
    }

    fn receive_event(&mut self) -> Result<(), PgpError> {
        match self.events.recv().map_err(io::Error::other)? {
            Event::Opened { is_signed } => self.is_signed = is_signed,
            Event::Chunk(chunk) => self.chunk = Cursor::new(chunk),
            Event::Finished(result) => self.hash = Some(result?),
        }
        Ok(())
    }
}

impl Read for Plaintext {
    /// An error wraps a [`PgpError`], and every later read fails too.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.chunk.read(buffer)?;
            if length > 0 || buffer.is_empty() || self.hash.is_some() {
                return Ok(length);
            }
            self.receive_event().map_err(io::Error::other)?;
        }
    }
}
