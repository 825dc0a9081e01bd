"""Builds archives, including malformed and encrypted ones that `zipfile` cannot write."""

import hashlib
import hmac
import io
import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyarrow
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from support.buckets.base import to_bytes

Files = Mapping[str, bytes | str]
STORED, DEFLATE, DEFLATE64, ZSTD, XZ, AES = 0, 8, 9, 93, 95, 99
ENCRYPTED = 1


class _UnseekableBuffer(io.BytesIO):
    def seek(self, *_: int) -> int:
        raise OSError("the buffer is not seekable")


def build_zip(
    files: Files, method: int = DEFLATE, streamed: bool = False, zip64: bool = False
) -> bytes:
    """With `streamed`, the output is unseekable, so each member gets a data descriptor."""
    buffer = _UnseekableBuffer() if streamed else io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in files.items():
            with archive.open(name, "w", force_zip64=zip64) as member:
                member.write(to_bytes(data))
    return buffer.getvalue()


def build_tar(files: Files, links: Mapping[str, str] | None = None) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(to_bytes(data))
            archive.addfile(member, io.BytesIO(to_bytes(data)))
        for name, target in (links or {}).items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
    return buffer.getvalue()


def compress_zstd(data: bytes) -> bytes:
    return bytes(pyarrow.compress(data, "zstd", asbytes=True))


@dataclass(frozen=True)
class ZipEntry:
    """The header fields and stored data of one zip member."""

    name: bytes
    stored_data: bytes
    size: int
    crc: int
    method: int
    flags: int = 0
    extra: bytes = b""
    mode: int = 0o100644
    offset: int | None = None  # overrides the offset in the central directory


def build_zip_entry(name: bytes | str, text: bytes | str, method: int = DEFLATE) -> ZipEntry:
    data = to_bytes(text)
    # A Deflate stream without matches is also valid Deflate64.
    strategy = zlib.Z_HUFFMAN_ONLY if method == DEFLATE64 else zlib.Z_DEFAULT_STRATEGY
    deflater = zlib.compressobj(wbits=-15, strategy=strategy)
    data_by_method = {STORED: data, ZSTD: compress_zstd(data), XZ: lzma.compress(data, preset=0)}
    stored_data = data_by_method.get(method, deflater.compress(data) + deflater.flush())
    return ZipEntry(to_bytes(name), stored_data, len(data), zlib.crc32(data), method)


def build_zip_from_entries(*entries: ZipEntry) -> bytes:
    body, directory = bytearray(), bytearray()
    for entry in entries:
        sizes = (len(entry.stored_data), entry.size, len(entry.name), len(entry.extra))
        common_fields = struct.pack(
            "<5H3I2H", 20, entry.flags, entry.method, 0, 33, entry.crc, *sizes
        )
        mode_and_offset = struct.pack(
            "<6x2I", entry.mode << 16, len(body) if entry.offset is None else entry.offset
        )
        directory += b"PK\1\2\x14\3" + common_fields + mode_and_offset + entry.name + entry.extra
        body += b"PK\3\4" + common_fields + entry.name + entry.extra + entry.stored_data
    end = struct.pack("<4x2H2I2x", len(entries), len(entries), len(directory), len(body))
    return bytes(body + directory + b"PK\5\6" + end)


def encrypt_zipcrypto(entry: ZipEntry, password: str) -> ZipEntry:
    keys = [0x12345678, 0x23456789, 0x34567890]

    def update_keys(byte: int) -> None:
        keys[0] = zlib.crc32(bytes([byte]), keys[0] ^ 0xFFFFFFFF) ^ 0xFFFFFFFF
        keys[1] = ((keys[1] + (keys[0] & 0xFF)) * 134775813 + 1) & 0xFFFFFFFF
        keys[2] = zlib.crc32(bytes([keys[1] >> 24]), keys[2] ^ 0xFFFFFFFF) ^ 0xFFFFFFFF

    for byte in password.encode():
        update_keys(byte)
    stored_data = bytearray()
    for byte in bytes(11) + bytes([entry.crc >> 24]) + entry.stored_data:
        stored_data.append(byte ^ ((keys[2] | 2) * ((keys[2] | 2) ^ 1) >> 8) & 0xFF)
        update_keys(byte)
    return replace(entry, stored_data=bytes(stored_data), flags=ENCRYPTED)


def encrypt_aes(entry: ZipEntry, password: str) -> ZipEntry:
    """Encrypts `entry` with WinZip's AE-2 scheme and a 256-bit key."""
    salt = bytes(range(16))
    keys = hashlib.pbkdf2_hmac("sha1", password.encode(), salt, 1000, 66)
    counters = (n.to_bytes(16, "little") for n in range(1, len(entry.stored_data) // 16 + 2))
    keystream = (
        Cipher(algorithms.AES(keys[:32]), modes.ECB()).encryptor().update(b"".join(counters))
    )
    ciphertext = bytes(a ^ b for a, b in zip(entry.stored_data, keystream, strict=False))
    stored_data = salt + keys[64:] + ciphertext + hmac.digest(keys[32:64], ciphertext, "sha1")[:10]
    extra = struct.pack("<3H2sBH", 0x9901, 7, 2, b"AE", 3, entry.method)
    return replace(entry, stored_data=stored_data, crc=0, method=AES, flags=ENCRYPTED, extra=extra)


def flip_bit(data: bytes, offset: int) -> bytes:
    changed = bytearray(data)
    changed[offset] ^= 1
    return bytes(changed)
