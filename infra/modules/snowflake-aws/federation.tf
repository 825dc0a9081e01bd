# Provides the account-wide issuer of the tokens with which a function authenticates its role to Snowflake.

data "aws_iam_outbound_web_identity_federation" "this" {
  count = var.enable_outbound_federation ? 0 : 1
}

resource "aws_iam_outbound_web_identity_federation" "kept" {
  count = var.enable_outbound_federation ? 1 : 0

  lifecycle {
    prevent_destroy = true
  }
}
