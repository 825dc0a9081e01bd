output "secret_stores" {
  description = "For each secret, the SNOWCHUTE_SECRETS of each function that reads it. `snowchute secret set` writes to them."
  value       = { for secret in module.deployment.secret_access : secret.name => local.secret_store... }
}

output "secret_commands" {
  description = "For each secret, the command that sets it from the file value.txt."
  value = [
    for secret in aws_secretsmanager_secret.kept :
    "aws secretsmanager put-secret-value --region ${secret.region} --secret-id ${secret.name} --secret-string file://value.txt"
  ]
}

output "eventbridge_buckets" {
  description = "The existing buckets that must send their events to EventBridge. `snowchute deploy` enables that."
  value = setintersection(var.existing_buckets, concat(
    [for watch in module.deployment.watches : watch.bucket],
    [for _ in aws_sns_topic.kept_pipes : local.work.bucket],
  ))
}

output "loader_role_arn" {
  description = "The role of object-created, for the `snowflake` module."
  value       = try(aws_iam_role.function["object-created"].arn, null)
}

output "for_snowflake" {
  description = "The input of the `snowflake-aws` module."
  value = {
    name           = local.name
    work           = local.work
    partition      = local.partition
    account_id     = local.account_id
    pipe_topic_arn = one(aws_sns_topic.kept_pipes[*].arn)
  }
}
