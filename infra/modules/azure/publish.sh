#!/bin/sh
# Publishes the zip PACKAGE to the function app APP.
set -eu

# A new identity's grant on the package container can take minutes to propagate.
for delay_secs in 30 60 120 240 0; do
    az functionapp deployment source config-zip --subscription "$SUBSCRIPTION" --resource-group "$GROUP" \
        --name "$APP" --src "$PACKAGE" --build-remote false && exit 0
    sleep "$delay_secs"
done
exit 1
