locals {
  layers = { for key in keys(local.functions) : key => abspath("${var.package_dir}/${key}.tar.gz") }

  # The tag is a content hash, so a service is redeployed only when its binary or config changes.
  images = {
    for key, layer in local.layers : key => format(
      "%s-docker.pkg.dev/%s/%s/%s:%s",
      var.region, var.project, local.name, key, substr(sha256("${var.base_image} ${filesha256(layer)}"), 0, 20),
    )
  }

  environment = merge(module.deployment.environment, {
    GOOGLE_CLOUD_PROJECT   = var.project
    SNOWCHUTE_SECRETS      = "gcp://${var.project}/${module.deployment.secret_prefix}"
    SNOWCHUTE_TIMEOUT_SECS = tostring(local.timeout_secs - 60)
  })
}

resource "google_artifact_registry_repository" "images" {
  project       = local.project
  location      = var.region
  repository_id = local.name
  format        = "DOCKER"
}

resource "terraform_data" "image" {
  for_each = local.images

  triggers_replace = [each.value, google_artifact_registry_repository.images.create_time]

  provisioner "local-exec" {
    interpreter = ["sh"]
    command     = "${path.module}/push-image.sh"
    environment = {
      BASE_IMAGE = var.base_image
      FUNCTION   = each.key
      IMAGE      = each.value
      LAYER      = local.layers[each.key]
    }
  }
}

resource "google_cloud_run_v2_service" "function" {
  for_each = local.functions

  project  = local.project
  location = var.region
  name     = each.value.name

  # Pub/Sub and Cloud Scheduler in the same project count as internal.
  ingress             = "INGRESS_TRAFFIC_INTERNAL_ONLY"
  deletion_protection = false

  # This limit applies to the old and new revisions together during a deployment.
  scaling {
    max_instance_count = module.deployment.max_instances
  }

  template {
    service_account = google_service_account.function[each.key].email
    timeout         = "${local.timeout_secs}s"

    # Concurrent events on one instance share a commit.
    max_instance_request_concurrency = 64

    scaling {
      max_instance_count = module.deployment.max_instances
    }

    containers {
      image = local.images[each.key]

      resources {
        # Each core converts one load within 128 MiB. The remaining memory is for queued events.
        limits   = { cpu = each.key == "object-created" ? "2" : "1", memory = "1Gi" }
        cpu_idle = true
      }

      dynamic "env" {
        for_each = local.environment
        content {
          name  = env.key
          value = env.value
        }
      }
    }

    dynamic "vpc_access" {
      for_each = var.network[*]
      content {
        egress = "ALL_TRAFFIC"
        network_interfaces {
          network    = vpc_access.value.network
          subnetwork = vpc_access.value.subnetwork
        }
      }
    }
  }

  depends_on = [terraform_data.image, google_storage_bucket_iam_member.objects, google_storage_bucket_iam_member.list]
}
