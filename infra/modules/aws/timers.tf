resource "aws_scheduler_schedule_group" "this" {
  name = local.name
}

resource "aws_iam_role" "timers" {
  name = "${local.name}-timers"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "scheduler.amazonaws.com" }
      Condition = { StringEquals = { "aws:SourceAccount" = local.account_id } }
    }]
  })
}

resource "aws_iam_role_policy" "timers" {
  name = "invoke"
  role = aws_iam_role.timers.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = "lambda:InvokeFunction", Resource = [for function in aws_lambda_function.function : function.arn] },
      { Effect = "Allow", Action = "sqs:SendMessage", Resource = [aws_sqs_queue.dead_letters.arn] },
    ]
  })
}

resource "aws_scheduler_schedule" "timer" {
  for_each = module.deployment.timers

  name                         = length(each.key) <= 64 ? each.key : "${substr(each.key, 0, 55)}-${substr(sha1(each.key), 0, 8)}"
  group_name                   = aws_scheduler_schedule_group.this.name
  schedule_expression          = each.value.cron
  schedule_expression_timezone = "UTC"

  flexible_time_window {
    mode = "OFF"
  }

  target {
    arn      = aws_lambda_function.function[each.value.function].arn
    role_arn = aws_iam_role.timers.arn

    # jsonencode would escape the angle brackets, and Scheduler would then not substitute the time.
    input = replace(
      jsonencode({ timer = { for key, value in { pipeline = each.value.pipeline, time = "@" } : key => value if value != null } }),
      "@", "<aws.scheduler.scheduled-time>",
    )

    dead_letter_config {
      arn = aws_sqs_queue.dead_letters.arn
    }
  }

  depends_on = [aws_iam_role_policy.timers]
}

# Timers invoke asynchronously, and Lambda would silently discard an invocation that fails three times.
resource "aws_lambda_function_event_invoke_config" "timers" {
  for_each = local.functions

  function_name          = aws_lambda_function.function[each.key].function_name
  maximum_retry_attempts = 2

  destination_config {
    on_failure {
      destination = aws_sqs_queue.dead_letters.arn
    }
  }
}
