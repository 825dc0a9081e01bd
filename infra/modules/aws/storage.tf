locals {
  work        = module.deployment.work
  new_buckets = setsubtract(module.deployment.buckets, var.existing_buckets)
}

#trivy:ignore:AWS-0089 Access logs need a destination bucket that the user chooses.
#trivy:ignore:AWS-0132 S3's own keys encrypt it; a customer key would have to be shared with Snowflake.
resource "aws_s3_bucket" "kept" {
  for_each = local.new_buckets

  bucket = each.key

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_s3_bucket_public_access_block" "kept" {
  for_each = local.new_buckets

  bucket                  = aws_s3_bucket.kept[each.key].id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

# Versioning allows an overwritten file to be restored. A load reads only the current version.
resource "aws_s3_bucket_versioning" "kept" {
  for_each = setsubtract(local.new_buckets, [local.work.bucket])

  bucket = aws_s3_bucket.kept[each.key].id

  versioning_configuration {
    status = "Enabled"
  }
}

resource "aws_s3_bucket_lifecycle_configuration" "kept" {
  for_each = local.new_buckets

  bucket = aws_s3_bucket.kept[each.key].id

  rule {
    id     = "abandoned-uploads"
    status = "Enabled"

    filter {}

    abort_incomplete_multipart_upload {
      days_after_initiation = local.work.staging_days
    }
  }

  dynamic "rule" {
    for_each = each.key != local.work.bucket && var.noncurrent_version_days > 0 ? [1] : []
    content {
      id     = "noncurrent-versions"
      status = "Enabled"

      filter {}

      noncurrent_version_expiration {
        noncurrent_days = var.noncurrent_version_days
      }
    }
  }

  dynamic "rule" {
    for_each = each.key == local.work.bucket ? [1] : []
    content {
      id     = "transaction-staging"
      status = "Enabled"

      filter {
        prefix = local.work.staging
      }

      expiration {
        days = local.work.staging_days
      }
    }
  }
}

# This replaces a bucket's entire notification configuration, so it is never set on an existing one.
resource "aws_s3_bucket_notification" "kept" {
  for_each = local.new_buckets

  bucket      = aws_s3_bucket.kept[each.key].id
  eventbridge = true
}
