# Notifies Snowpipe of published files. Snowflake subscribes to the topic when a pipe names it.

locals {
  auto_ingest = var.names.auto_ingest ? 1 : 0
}

data "snowflake_system_get_aws_sns_iam_policy" "subscribe" {
  count = local.auto_ingest

  aws_sns_topic_arn = var.cloud.pipe_topic_arn
}

resource "aws_sns_topic_policy" "pipes" {
  count = local.auto_ingest

  arn = var.cloud.pipe_topic_arn
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      jsondecode(data.snowflake_system_get_aws_sns_iam_policy.subscribe[0].aws_sns_topic_policy_json).Statement,
      [{
        Sid       = "ReadyFiles"
        Effect    = "Allow"
        Action    = "sns:Publish"
        Resource  = var.cloud.pipe_topic_arn
        Principal = { Service = "events.amazonaws.com" }
      }],
    )
  })
}

resource "aws_cloudwatch_event_rule" "ready" {
  count = local.auto_ingest

  name = "${var.cloud.name}-pipes"
  event_pattern = jsonencode({
    source      = ["aws.s3"]
    detail-type = ["Object Created"]
    detail = {
      bucket = { name = [local.work.bucket] }
      object = { key = [{ wildcard = "${local.work.pipe_ready}*.parquet" }] }
    }
  })
}

resource "aws_cloudwatch_event_target" "ready" {
  count = local.auto_ingest

  rule = aws_cloudwatch_event_rule.ready[0].name
  arn  = aws_sns_topic_policy.pipes[0].arn
}
