output "region" {
  description = "The region of the buckets and secrets."
  value       = var.region
}

output "secret_stores" {
  description = "For each secret, the SNOWCHUTE_SECRETS of each function that reads it. `snowchute secret set` writes to them."
  value       = module.aws.secret_stores
}

output "secret_commands" {
  description = "For each secret, the command that sets it from the file value.txt."
  value       = module.aws.secret_commands
}

output "eventbridge_buckets" {
  description = "The existing buckets that must send their events to EventBridge."
  value       = module.aws.eventbridge_buckets
}

output "pipe_topic_arn" {
  description = "The SNS topic of the auto-ingest pipes, if there are any."
  value       = module.aws.for_snowflake.pipe_topic_arn
}
