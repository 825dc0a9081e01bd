#trivy:ignore:AWS-0095 It carries only alarm names, and CloudWatch cannot use the AWS-managed key.
resource "aws_sns_topic" "alerts" {
  name = "${local.name}-alerts"
}

resource "aws_sns_topic_subscription" "email" {
  for_each = var.alert_emails

  topic_arn = aws_sns_topic.alerts.arn
  protocol  = "email"
  endpoint  = each.key
}

resource "aws_cloudwatch_log_metric_filter" "event" {
  for_each = {
    for pair in setproduct(keys(local.functions), module.deployment.alert_events) :
    join(":", pair) => { function = pair[0], event = pair[1] }
  }

  name           = each.value.event
  log_group_name = aws_cloudwatch_log_group.function[each.value.function].name
  pattern        = "{ $.event = \"${each.value.event}\" }"

  metric_transformation {
    namespace = local.name
    name      = each.value.event
    value     = "1"
  }
}

resource "aws_cloudwatch_metric_alarm" "event" {
  for_each = toset(module.deployment.alert_events)

  alarm_name          = "${local.name}-${each.key}"
  alarm_description   = "A function logged ${each.key}. The log line in /aws/lambda/${local.name}-* states the cause."
  namespace           = local.name
  metric_name         = each.key
  statistic           = "Sum"
  period              = 300
  evaluation_periods  = 1
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  treat_missing_data  = "notBreaching"
  alarm_actions       = [aws_sns_topic.alerts.arn]
}

resource "aws_cloudwatch_metric_alarm" "dead_letters" {
  alarm_name          = "${local.name}-dead-letters"
  alarm_description   = "An event or a timer exhausted its delivery attempts."
  namespace           = "AWS/SQS"
  metric_name         = "ApproximateNumberOfMessagesVisible"
  dimensions          = { QueueName = aws_sqs_queue.dead_letters.name }
  statistic           = "Maximum"
  period              = 300
  evaluation_periods  = 1
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  treat_missing_data  = "notBreaching"
  alarm_actions       = [aws_sns_topic.alerts.arn]
}

resource "aws_cloudwatch_log_metric_filter" "heartbeat" {
  for_each = local.functions

  name           = module.deployment.heartbeat.event
  log_group_name = aws_cloudwatch_log_group.function[each.key].name
  pattern        = "{ $.event = \"${module.deployment.heartbeat.event}\" }"

  metric_transformation {
    namespace = local.name
    name      = "${each.key}-heartbeat"
    value     = "1"
  }
}

# A disabled schedule, or one that cannot assume its role, sends no dead letter.
resource "aws_cloudwatch_metric_alarm" "heartbeat" {
  for_each = local.functions

  alarm_name          = "${each.value.name}-not-running"
  alarm_description   = "No ${module.deployment.heartbeat.event} in ${module.deployment.heartbeat.window_hours} hours."
  namespace           = local.name
  metric_name         = aws_cloudwatch_log_metric_filter.heartbeat[each.key].metric_transformation[0].name
  statistic           = "Sum"
  period              = 3600
  evaluation_periods  = module.deployment.heartbeat.window_hours
  comparison_operator = "LessThanThreshold"
  threshold           = 1
  treat_missing_data  = "breaching"
  alarm_actions       = [aws_sns_topic.alerts.arn]
  ok_actions          = [aws_sns_topic.alerts.arn]
}
