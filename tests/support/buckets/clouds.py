"""Creates empty buckets, and starts each cloud's emulator on first use."""

import uuid
from contextlib import ExitStack, closing
from functools import cached_property

from support.buckets.azure import AzureBucket, Azurite
from support.buckets.base import Bucket
from support.buckets.gcs import GcsBucket, GcsProxy
from support.buckets.s3 import Moto, S3Bucket


class CloudEmulators:
    def __init__(self) -> None:
        self._exit_stack = ExitStack()

    def create_bucket(self, kind: str, name_prefix: str = "bucket") -> Bucket:
        name = f"{name_prefix}-{uuid.uuid4().hex[:12]}"
        match kind:
            case "s3":
                return S3Bucket(self.moto.url, name)
            case "gcs":
                return GcsBucket(self._gcs.url, name)
            case "azure":
                return AzureBucket(self._azurite.url, name)
        raise ValueError(f"{kind!r} is not s3, gcs or azure")

    def close(self) -> None:
        self._exit_stack.close()

    @cached_property
    def moto(self) -> Moto:
        return self._exit_stack.enter_context(closing(Moto()))

    @cached_property
    def _gcs(self) -> GcsProxy:
        return self._exit_stack.enter_context(closing(GcsProxy(self.moto.url)))

    @cached_property
    def _azurite(self) -> Azurite:
        return self._exit_stack.enter_context(closing(Azurite()))
