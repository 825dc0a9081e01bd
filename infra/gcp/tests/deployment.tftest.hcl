# Tests the validation in the deployment module, which is the same for every cloud.

variable "deployment" {
  type = any
}

variables {
  cloud         = "gcp"
  name          = "snowchute"
  max_instances = 8
}

run "rejects_too_many_instances" {
  command = plan

  module {
    source = "../modules/deployment"
  }

  variables {
    max_instances = 20
  }

  expect_failures = [var.max_instances]
}

run "rejects_deployment_for_another_cloud" {
  command = plan

  module {
    source = "../modules/deployment"
  }

  variables {
    cloud = "aws"
  }

  expect_failures = [var.deployment]
}

run "rejects_long_name" {
  command = plan

  module {
    source = "../modules/deployment"
  }

  variables {
    name = "a-name-of-twenty-letters"
  }

  expect_failures = [var.name]
}

run "rejects_wildcard_in_prefix" {
  command = plan

  module {
    source = "../modules/deployment"
  }

  variables {
    deployment = merge(var.deployment, { work = { bucket = "b", prefix = "*/" } })
  }

  expect_failures = [var.deployment]
}

run "daily_sweep_has_the_longest_heartbeat_window" {
  command = plan

  module {
    source = "../modules/deployment"
  }

  variables {
    deployment = merge(var.deployment, { sweep_interval_minutes = 1440 })
  }

  assert {
    condition     = output.heartbeat.window_hours == 25
    error_message = "The window must exceed the interval, and stay within Cloud Monitoring's 25 hours."
  }
}
