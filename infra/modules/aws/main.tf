module "deployment" {
  source = "../deployment"

  cloud         = "aws"
  deployment    = var.deployment
  name          = var.name
  max_instances = var.max_instances
}

data "aws_caller_identity" "this" {}

data "aws_partition" "this" {}

locals {
  name       = module.deployment.name
  functions  = module.deployment.functions
  account_id = data.aws_caller_identity.this.account_id
  partition  = data.aws_partition.this.partition

  timeout_secs = 900
}
