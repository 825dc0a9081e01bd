output "issuer" {
  description = "The account's token issuer, for the service user's workload identity."
  value = one(concat(
    data.aws_iam_outbound_web_identity_federation.this[*].issuer_identifier,
    aws_iam_outbound_web_identity_federation.kept[*].issuer_identifier,
  ))
}
