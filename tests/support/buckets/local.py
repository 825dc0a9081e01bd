"""A bucket in a local directory. The directory's name is the bucket name."""

import os
import re
import uuid
from pathlib import Path

from support.buckets.base import Bucket, ObjectMetadata, to_bytes

# object_store writes to NAME#1 and then renames it.
_TEMPORARY_SUFFIX = re.compile(r"#\d+$")


class LocalBucket(Bucket):
    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.name = path.name
        self.url = str(path)
        self.env = {}

    def put_object(self, key: str, data: bytes | str, content_encoding: str | None = None) -> None:
        if content_encoding:
            raise ValueError("a local bucket does not support `content_encoding`")
        target = self.path / key
        target.parent.mkdir(parents=True, exist_ok=True)
        # Write and rename, so that the object appears atomically.
        temporary_path = self.path.parent / f".{uuid.uuid4()}"
        temporary_path.write_bytes(to_bytes(data))
        temporary_path.replace(target)

    def get_object(self, key: str) -> bytes:
        return (self.path / key).read_bytes()

    def stat_object(self, key: str) -> ObjectMetadata:
        stat = (self.path / key).stat()
        return ObjectMetadata(stat.st_size, f"{stat.st_mtime_ns:x}", str(stat.st_mtime_ns // 1000))

    def delete_object(self, key: str) -> None:
        (self.path / key).unlink()

    def list_keys(self, prefix: str = "") -> list[str]:
        keys = (
            os.path.relpath(os.path.join(directory, name), self.path)
            for directory, _, names in os.walk(self.path / prefix.rpartition("/")[0])
            for name in names
        )
        return sorted(
            key for key in keys if key.startswith(prefix) and not _TEMPORARY_SUFFIX.search(key)
        )
