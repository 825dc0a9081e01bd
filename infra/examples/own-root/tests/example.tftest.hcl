# tests/infra/test_terraform.py runs this on the packages of the sample full.toml.

variables {
  project = "acme"
}

mock_provider "google" {
  mock_resource "google_service_account" {
    defaults = {
      member = "serviceAccount:a@acme.iam.gserviceaccount.com"
      email  = "a@acme.iam.gserviceaccount.com"
      name   = "projects/acme/serviceAccounts/a@acme.iam.gserviceaccount.com"
    }
  }

  mock_resource "google_cloud_run_v2_service" {
    defaults = {
      uri = "https://service.run.app"
    }
  }

  mock_resource "google_pubsub_topic" {
    defaults = {
      id = "projects/acme/topics/topic"
    }
  }

  mock_data "google_project" {
    defaults = {
      number = "42"
    }
  }

  mock_data "google_storage_project_service_account" {
    defaults = {
      member = "serviceAccount:storage@example.com"
    }
  }
}

mock_provider "snowflake" {
  mock_resource "snowflake_storage_integration_gcs" {
    defaults = {
      describe_output = [{ service_account = "reader@example.com" }]
    }
  }

  mock_resource "snowflake_notification_integration" {
    defaults = {
      gcp_pubsub_service_account = "snowpipe@example.com"
    }
  }
}

run "applies" {
  assert {
    condition     = one(google_compute_router_nat.this.nat_ips) == google_compute_address.egress.self_link
    error_message = "The NAT must use the IP address in the output."
  }

  assert {
    condition     = module.snowflake.stage_home.schema == "SNOWCHUTE"
    error_message = "The stage must be in the ledger's schema."
  }
}
