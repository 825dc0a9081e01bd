"""A local directory, S3, GCS and Azure Blob Storage behind one interface."""

from support.buckets.base import Bucket, ObjectMetadata
from support.buckets.clouds import CloudEmulators
from support.buckets.local import LocalBucket

__all__ = ["Bucket", "CloudEmulators", "LocalBucket", "ObjectMetadata"]
