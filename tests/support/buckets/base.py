"""The interface of every bucket implementation."""

from abc import ABC, abstractmethod
from dataclasses import dataclass


@dataclass(frozen=True)
class ObjectMetadata:
    """The object attributes that a storage event contains."""

    size: int = 0
    etag: str = "0"
    generation: str = "1"


class Bucket(ABC):
    """Keys are relative to the bucket's root. Reading a missing key raises FileNotFoundError."""

    name: str  # the bucket name in events
    url: str  # the location in snowchute.toml
    env: dict[str, str]  # the environment variables with the endpoint and credentials

    @abstractmethod
    def put_object(
        self, key: str, data: bytes | str, content_encoding: str | None = None
    ) -> None: ...

    @abstractmethod
    def get_object(self, key: str) -> bytes:
        """Returns the stored bytes, without decoding any content encoding."""

    @abstractmethod
    def stat_object(self, key: str) -> ObjectMetadata: ...

    @abstractmethod
    def delete_object(self, key: str) -> None: ...

    @abstractmethod
    def list_keys(self, prefix: str = "") -> list[str]:
        """Returns the sorted keys that start with `prefix`."""


def to_bytes(data: bytes | str) -> bytes:
    return data.encode() if isinstance(data, str) else data
