# Events are routed through EventBridge because, unlike S3 notifications, it allows two functions to watch one prefix.

locals {
  watchers = module.deployment.watchers
}

resource "aws_sqs_queue" "dead_letters" {
  name                      = "${local.name}-dead-letters"
  message_retention_seconds = 14 * 24 * 3600
  sqs_managed_sse_enabled   = true
}

resource "aws_sqs_queue" "events" {
  for_each = local.watchers

  name                    = each.value.name
  sqs_managed_sse_enabled = true

  # This is also the retry delay. AWS recommends six function timeouts to allow for throttling, which the event source
  # mapping's concurrency limit prevents.
  visibility_timeout_seconds = local.timeout_secs + 60

  redrive_policy = jsonencode({
    deadLetterTargetArn = aws_sqs_queue.dead_letters.arn
    maxReceiveCount     = 8
  })
}

resource "aws_cloudwatch_event_rule" "watch" {
  for_each = module.deployment.watches

  name        = "${local.functions[each.value.function].name}-${substr(sha1(each.key), 0, 8)}"
  description = "New objects in s3://${each.value.bucket}/${each.value.prefix}"
  event_pattern = jsonencode({
    source      = ["aws.s3"]
    detail-type = ["Object Created"]
    detail = merge(
      { bucket = { name = [each.value.bucket] } },
      # Keys may be URL-encoded, so match only the leading part of the prefix that encoding does not change.
      { for prefix in regexall("^[A-Za-z0-9/_.-]+", each.value.prefix) : "object" => { key = [{ prefix = prefix }] } },
    )
  })
}

resource "aws_cloudwatch_event_target" "watch" {
  for_each = module.deployment.watches

  rule = aws_cloudwatch_event_rule.watch[each.key].name
  arn  = aws_sqs_queue.events[each.value.function].arn

  depends_on = [aws_sqs_queue_policy.events]
}

resource "aws_sqs_queue_policy" "events" {
  for_each = local.watchers

  queue_url = aws_sqs_queue.events[each.key].id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sqs:SendMessage"
      Resource  = aws_sqs_queue.events[each.key].arn
      Principal = { Service = "events.amazonaws.com" }
      Condition = {
        ArnEquals = {
          "aws:SourceArn" = [
            for key, watch in module.deployment.watches :
            aws_cloudwatch_event_rule.watch[key].arn if watch.function == each.key
          ]
        }
      }
    }]
  })
}

resource "aws_lambda_event_source_mapping" "events" {
  for_each = local.watchers

  event_source_arn        = aws_sqs_queue.events[each.key].arn
  function_name           = aws_lambda_function.function[each.key].arn
  function_response_types = ["ReportBatchItemFailures"]

  # The loads of a batch share a commit.
  batch_size                         = 64
  maximum_batching_window_in_seconds = 5

  scaling_config {
    maximum_concurrency = module.deployment.max_instances
  }
}

# The topic is in this module because object-created references it in each pipe that it creates. It is kept because a
# pipe cannot resubscribe.
#trivy:ignore:AWS-0095 It carries only the names of staged files, and EventBridge cannot use the AWS-managed key.
resource "aws_sns_topic" "kept_pipes" {
  count = try(module.deployment.snowflake.auto_ingest, false) ? 1 : 0

  name = "${local.name}-pipes"
}
