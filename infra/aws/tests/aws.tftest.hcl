# tests/infra/test_terraform.py runs this on the packages of the sample full.toml.

variable "deployment" {
  type = any
}

variables {
  alert_emails = ["team@example.com"]
  region       = "us-east-1"
}

mock_provider "aws" {
  mock_resource "aws_iam_role" {
    defaults = {
      arn = "arn:aws:iam::123456789012:role/role"
    }
  }

  mock_resource "aws_lambda_function" {
    defaults = {
      arn = "arn:aws:lambda:us-east-1:123456789012:function:function"
    }
  }

  mock_resource "aws_sqs_queue" {
    defaults = {
      arn = "arn:aws:sqs:us-east-1:123456789012:queue"
    }
  }

  mock_resource "aws_sns_topic" {
    defaults = {
      arn = "arn:aws:sns:us-east-1:123456789012:topic"
    }
  }

  mock_data "aws_caller_identity" {
    defaults = {
      account_id = "123456789012"
    }
  }

  mock_data "aws_partition" {
    defaults = {
      partition = "aws"
    }
  }

  mock_data "aws_iam_outbound_web_identity_federation" {
    defaults = {
      issuer_identifier = "https://issuer.example.com"
    }
  }
}

mock_provider "snowflake" {
  mock_resource "snowflake_storage_integration_aws" {
    defaults = {
      describe_output = [{ iam_user_arn = "snowflake-user", external_id = "external-id" }]
    }
  }

  mock_data "snowflake_system_get_aws_sns_iam_policy" {
    defaults = {
      aws_sns_topic_policy_json = "{\"Statement\":[{\"Action\":[\"sns:Subscribe\"]}]}"
    }
  }
}

run "existing_buckets_and_unused_functions_are_not_managed" {
  command = plan

  module {
    source = "../modules/aws"
  }

  variables {
    deployment       = merge(var.deployment, { functions = { zip-extract = var.deployment.functions.zip-extract } })
    existing_buckets = ["acme-landing"]
    network          = { subnet_ids = ["subnet-1"], security_group_ids = ["sg-1"] }
  }

  assert {
    condition = alltrue([
      keys(aws_s3_bucket_notification.kept) == ["acme-unzipped", "acme-work"],
      keys(aws_s3_bucket_lifecycle_configuration.kept) == ["acme-unzipped", "acme-work"],
      output.eventbridge_buckets == toset(["acme-landing"]),
    ])
    error_message = "An existing bucket's settings would be overwritten."
  }

  assert {
    condition     = keys(aws_lambda_function.function) == ["zip-extract"]
    error_message = "An unused function was deployed."
  }

  assert {
    condition     = one(aws_lambda_function.function["zip-extract"].vpc_config[0].subnet_ids) == "subnet-1" && length(aws_iam_role_policy_attachment.network) == 1
    error_message = "The function must be attached to the network."
  }
}

run "functions" {
  module {
    source = "../modules/aws"
  }

  assert {
    condition = aws_lambda_function.function["object-created"].environment[0].variables == tomap({
      SNOWCHUTE_ENV       = "aws"
      SNOWCHUTE_SECRETS   = "aws://snowchute-aws-"
      SNOWCHUTE_SNS_TOPIC = aws_sns_topic.kept_pipes[0].arn
    })
    error_message = "The environment variables differ from those that the binaries read."
  }

  assert {
    condition = alltrue([
      for key in ["object-created", "zip-extract"] :
      aws_sqs_queue.events[key].visibility_timeout_seconds > aws_lambda_function.function[key].timeout + aws_lambda_event_source_mapping.events[key].maximum_batching_window_in_seconds
      && jsondecode(aws_sqs_queue.events[key].redrive_policy).maxReceiveCount == 8
      && one(aws_lambda_event_source_mapping.events[key].function_response_types) == "ReportBatchItemFailures"
      && aws_lambda_event_source_mapping.events[key].scaling_config[0].maximum_concurrency == 8
    ])
    error_message = "A queue must have a visibility timeout above the function's timeout, per-message retries, a dead-letter queue and a concurrency limit."
  }

  assert {
    condition = alltrue([
      aws_scheduler_schedule.timer["load"].target[0].input == "{\"timer\":{\"time\":\"<aws.scheduler.scheduled-time>\"}}",
      jsondecode(aws_scheduler_schedule.timer["fetch-rates"].target[0].input).timer.pipeline == "rates",
      aws_scheduler_schedule.timer["fetch-rates"].schedule_expression == "cron(0 6 ? * 2 *)",
    ])
    error_message = "A timer has the wrong payload or schedule."
  }

  assert {
    condition = alltrue([
      one([for s in jsondecode(aws_iam_role_policy.function["object-created"].policy).Statement : s.Resource if s.Sid == "Write"]) == ["arn:aws:s3:::acme-work/*"],
      one([for s in jsondecode(aws_iam_role_policy.function["zip-extract"].policy).Statement : s.Resource if s.Sid == "Write"]) == ["arn:aws:s3:::acme-unzipped/*", "arn:aws:s3:::acme-work/receipts/*", "arn:aws:s3:::acme-work/reports/*", "arn:aws:s3:::acme-work/smoke-tests/zip-extract/*"],
      !strcontains(aws_iam_role_policy.function["scheduled-fetch"].policy, "acme-landing"),
    ])
    error_message = "Each function must have write access only to its own prefixes."
  }

  assert {
    condition = alltrue([
      [for key, role_policy in aws_iam_role_policy.function : key if strcontains(role_policy.policy, "GetWebIdentityToken")] == ["object-created"],
      [for key, role_policy in aws_iam_role_policy.function : key if strcontains(role_policy.policy, "GetSecretValue")] == ["scheduled-fetch", "zip-extract"],
      [for key, role_policy in aws_iam_role_policy.function : key if strcontains(role_policy.policy, "PutSecretValue")] == ["scheduled-fetch"],
    ])
    error_message = "Only object-created may authenticate to Snowflake, and only a refresh token may be writable."
  }

  assert {
    condition = flatten([
      for name, configuration in aws_s3_bucket_lifecycle_configuration.kept : [
        for rule in configuration.rule : "${name}/${rule.filter[0].prefix}" if length(rule.expiration) > 0
      ]
    ]) == ["acme-work/staging/"]
    error_message = "Of the current objects, only transaction staging may expire."
  }

  assert {
    condition = flatten([
      for name, configuration in aws_s3_bucket_lifecycle_configuration.kept : [
        for expiration in flatten(configuration.rule[*].noncurrent_version_expiration) : "${name}:${expiration.noncurrent_days}"
      ]
    ]) == ["acme-landing:30", "acme-unzipped:30"]
    error_message = "Each versioned bucket must expire its noncurrent versions."
  }

  assert {
    condition = alltrue([
      for alarm in aws_cloudwatch_metric_alarm.heartbeat :
      alarm.treat_missing_data == "breaching" && alarm.comparison_operator == "LessThanThreshold" && alarm.period * alarm.evaluation_periods == 3 * 3600
    ])
    error_message = "The heartbeat alarm must also fire when the metric has no data."
  }

  assert {
    condition = alltrue([
      for event in ["load_refused", "schema_drift", "fetch_failed", "overdue", "sweep_failed"] :
      aws_cloudwatch_log_metric_filter.event["object-created:${event}"].pattern == "{ $.event = \"${event}\" }"
      && aws_cloudwatch_log_metric_filter.event["object-created:${event}"].metric_transformation[0].name == aws_cloudwatch_metric_alarm.event[event].metric_name
    ])
    error_message = "Each log event in alert_events must have an alert."
  }
}

run "stage" {
  module {
    source = "../modules/snowflake-aws"
  }

  variables {
    cloud      = run.functions.for_snowflake
    names      = var.deployment.snowflake
    stage_home = { database = "RAW", schema = "SNOWCHUTE", role = "LOADER" }
  }

  assert {
    condition     = snowflake_stage_external_s3.kept.url == "s3://acme-work/"
    error_message = "The stage URL must be the work prefix, with a trailing slash."
  }

  assert {
    condition = alltrue([
      snowflake_storage_integration_aws.kept.storage_aws_role_arn == "arn:aws:iam::123456789012:role/${aws_iam_role.snowflake.name}",
      jsondecode(aws_iam_role.snowflake.assume_role_policy).Statement[0].Principal.AWS == "snowflake-user",
      jsondecode(aws_iam_role.snowflake.assume_role_policy).Statement[0].Condition.StringEquals["sts:ExternalId"] == "external-id",
    ])
    error_message = "The integration and its role must reference each other."
  }

  assert {
    condition     = jsondecode(aws_iam_role_policy.snowflake.policy).Statement[0].Resource == ["arn:aws:s3:::acme-work/staging/*", "arn:aws:s3:::acme-work/pipes/v1/ready/*"]
    error_message = "Snowflake must be able to read only staged files."
  }

  assert {
    condition = alltrue([
      jsondecode(aws_cloudwatch_event_rule.ready[0].event_pattern).detail.object.key[0].wildcard == "pipes/v1/ready/*.parquet",
      flatten(jsondecode(aws_sns_topic_policy.pipes[0].policy).Statement[*].Action) == ["sns:Subscribe", "sns:Publish"],
    ])
    error_message = "Snowpipe must be notified of published files."
  }

  assert {
    condition     = length(aws_iam_outbound_web_identity_federation.kept) == 0 && output.issuer == "https://issuer.example.com"
    error_message = "An account-wide setting must not change by default."
  }
}

run "root" {
  variables {
    enable_outbound_federation = true
  }

  assert {
    condition     = length(output.secret_commands) == 2
    error_message = "Each secret must have an entry in secret_commands."
  }

  assert {
    condition     = module.stage.issuer != "https://issuer.example.com"
    error_message = "enable_outbound_federation must enable federation."
  }
}
