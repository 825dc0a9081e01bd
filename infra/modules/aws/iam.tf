resource "aws_iam_role" "function" {
  for_each = local.functions

  name = each.value.name
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" } }]
  })
}

locals {
  s3 = "arn:${local.partition}:s3:::"

  # Statements with no resource are filtered out below.
  statements = {
    for key, function in local.functions : key => [
      {
        Sid      = "Read"
        Action   = ["s3:GetObject", "s3:GetObjectVersion"]
        Resource = [for location in concat(function.read, function.write) : "${local.s3}${location.bucket}/${location.prefix}*"]
      },
      {
        Sid      = "Write"
        Action   = ["s3:AbortMultipartUpload", "s3:DeleteObject", "s3:PutObject"]
        Resource = [for location in function.write : "${local.s3}${location.bucket}/${location.prefix}*"]
      },
      {
        # This applies to the entire bucket; otherwise S3 returns 403 instead of 404 for a missing object.
        Sid      = "List"
        Action   = ["s3:ListBucket"]
        Resource = [for bucket in function.buckets : "${local.s3}${bucket}"]
      },
      {
        Sid    = "ReadSecrets"
        Action = ["secretsmanager:GetSecretValue"]
        Resource = [
          for secret in module.deployment.secret_access :
          aws_secretsmanager_secret.kept[secret.id].arn if secret.function == key
        ]
      },
      {
        Sid    = "WriteSecretsBack"
        Action = ["secretsmanager:PutSecretValue"]
        Resource = [
          for secret in module.deployment.secret_access :
          aws_secretsmanager_secret.kept[secret.id].arn if secret.function == key && secret.written_back
        ]
      },
      {
        Sid      = "TakeEvents"
        Action   = ["sqs:ChangeMessageVisibility", "sqs:DeleteMessage", "sqs:GetQueueAttributes", "sqs:ReceiveMessage"]
        Resource = [for watcher, queue in aws_sqs_queue.events : queue.arn if watcher == key]
      },
      {
        Sid      = "ReportFailedTimers"
        Action   = ["sqs:SendMessage"]
        Resource = [aws_sqs_queue.dead_letters.arn]
      },
      {
        Sid      = "Log"
        Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
        Resource = ["${aws_cloudwatch_log_group.function[key].arn}:*"]
      },
      {
        Sid      = "SignInToSnowflake"
        Action   = ["sts:GetWebIdentityToken"]
        Resource = key == "object-created" ? ["*"] : []
        Condition = {
          "ForAllValues:StringEquals" = { "sts:IdentityTokenAudience" = "snowflakecomputing.com" }
        }
      },
    ]
  }
}

resource "aws_iam_role_policy" "function" {
  for_each = local.functions

  name = "function"
  role = aws_iam_role.function[each.key].id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      for statement in local.statements[each.key] :
      merge(statement, { Effect = "Allow" }) if length(statement.Resource) > 0
    ]
  })
}

resource "aws_iam_role_policy_attachment" "network" {
  for_each = { for key, function in local.functions : key => function if var.network != null }

  role       = aws_iam_role.function[each.key].name
  policy_arn = "arn:${local.partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"
}
