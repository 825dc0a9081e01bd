#trivy:ignore:AWS-0017 CloudWatch's own keys encrypt it.
resource "aws_cloudwatch_log_group" "function" {
  for_each = local.functions

  name              = "/aws/lambda/${each.value.name}"
  retention_in_days = 30
}

#trivy:ignore:AWS-0066 The functions send no X-Ray segments.
resource "aws_lambda_function" "function" {
  for_each = local.functions

  function_name    = each.value.name
  role             = aws_iam_role.function[each.key].arn
  runtime          = "provided.al2023"
  handler          = "bootstrap"
  architectures    = ["x86_64"]
  filename         = "${var.package_dir}/${each.key}.zip"
  source_code_hash = filebase64sha256("${var.package_dir}/${each.key}.zip")
  timeout          = local.timeout_secs

  # Lambda allocates CPU in proportion to memory: 1,769 MB is one core. A fetch is mostly I/O-bound.
  memory_size = each.key == "scheduled-fetch" ? 512 : 1769

  environment {
    variables = merge(
      module.deployment.environment,
      { SNOWCHUTE_SECRETS = local.secret_store },
      { for topic in aws_sns_topic.kept_pipes : "SNOWCHUTE_SNS_TOPIC" => topic.arn if each.key == "object-created" },
    )
  }

  dynamic "vpc_config" {
    for_each = var.network[*]
    content {
      subnet_ids         = vpc_config.value.subnet_ids
      security_group_ids = vpc_config.value.security_group_ids
    }
  }

  depends_on = [aws_iam_role_policy.function, aws_iam_role_policy_attachment.network]
}
