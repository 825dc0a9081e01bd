#!/bin/sh
# Appends LAYER, which contains the binary FUNCTION, to BASE_IMAGE and pushes the result as IMAGE.
set -eu

# A temporary Docker config directory leaves the user's Docker credentials unchanged.
DOCKER_CONFIG=$(mktemp -d)
export DOCKER_CONFIG
trap 'rm -rf "$DOCKER_CONFIG"' EXIT

token=$(gcloud auth application-default print-access-token)
printf %s "$token" | crane auth login "${IMAGE%%/*}" --username oauth2accesstoken --password-stdin

crane mutate "$BASE_IMAGE" --platform linux/amd64 --append "$LAYER" \
    --workdir /app --entrypoint "/app/$FUNCTION" --tag "$IMAGE"
