# Allows Snowflake to read the staged files in S3.

locals {
  work       = var.cloud.work
  url        = "s3://${local.work.bucket}/${local.work.prefix}"
  bucket_arn = "arn:${var.cloud.partition}:s3:::${local.work.bucket}"
  role_name  = "${var.cloud.name}-snowflake"
  snowflake  = snowflake_storage_integration_aws.kept.describe_output[0]
}

resource "snowflake_storage_integration_aws" "kept" {
  name                      = upper(replace("${var.cloud.name}_s3", "-", "_"))
  enabled                   = true
  storage_provider          = "S3"
  storage_allowed_locations = [local.url]

  # The ARN is constructed instead of referenced, because the role's trust policy depends on this integration.
  storage_aws_role_arn = "arn:${var.cloud.partition}:iam::${var.cloud.account_id}:role/${local.role_name}"
}

resource "aws_iam_role" "snowflake" {
  name = local.role_name
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { AWS = local.snowflake.iam_user_arn }
      Condition = { StringEquals = { "sts:ExternalId" = local.snowflake.external_id } }
    }]
  })
}

resource "aws_iam_role_policy" "snowflake" {
  name = "read-staged-files"
  role = aws_iam_role.snowflake.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      {
        Effect   = "Allow"
        Action   = ["s3:GetObject", "s3:GetObjectVersion"]
        Resource = [for prefix in local.work.snowflake_reads : "${local.bucket_arn}/${prefix}*"]
      },
      {
        Effect   = "Allow"
        Action   = ["s3:GetBucketLocation", "s3:ListBucket"]
        Resource = [local.bucket_arn]
      },
    ]
  })
}

# The stage and its integration are kept, because dropping a stage stops its pipes permanently.
resource "snowflake_stage_external_s3" "kept" {
  name                = var.names.stage
  database            = var.stage_home.database
  schema              = var.stage_home.schema
  url                 = local.url
  storage_integration = snowflake_storage_integration_aws.kept.name
}

resource "snowflake_grant_privileges_to_account_role" "kept_stage" {
  account_role_name = var.stage_home.role
  privileges        = ["USAGE"]

  on_schema_object {
    object_type = "STAGE"
    object_name = snowflake_stage_external_s3.kept.fully_qualified_name
  }
}
