#!/bin/sh
# Creates the service principal of the application CLIENT_ID, unless the tenant has it. Never updates one.
set -eu

az ad sp show --id "$CLIENT_ID" --output none 2>/dev/null && exit 0
az ad sp create --id "$CLIENT_ID" --output none

# Entra ID is eventually consistent, and Terraform reads the principal next.
for delay_secs in 10 20 40 80; do
    sleep "$delay_secs"
    az ad sp show --id "$CLIENT_ID" --output none && exit 0
done
exit 1
