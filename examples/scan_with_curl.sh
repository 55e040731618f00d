#!/bin/sh
# Takes a scan over REST and prints its quantities. With a demo running in this directory:
#   PHASESCOPE_TOKEN=$(cat phasescope-data/token) sh examples/scan_with_curl.sh
set -eu
api=${PHASESCOPE_URL:-http://127.0.0.1:8000}/api/v1
field() { sed -n "s/^{.*\"$1\":\"\([^\"]*\)\",\"$2\".*/\1/p"; }

# With the key, curl's retries cannot start a second scan.
reply=$(curl --silent --show-error --retry 3 "$api/scans?operator=curl" --data '{}' \
  --header "Authorization: Bearer $PHASESCOPE_TOKEN" --header "Idempotency-Key: $$-$(date +%s)")
id=$(echo "$reply" | field id state)
[ -n "$id" ] || { echo "$reply" >&2; exit 1; }

while :; do
  status=$(curl --silent --show-error --fail "$api/scans/$id?result=false")
  case $(echo "$status" | field state machine) in
    done) break ;;
    aborted | failed) echo "$status" >&2; exit 1 ;;
  esac
  sleep 0.5
done
curl --silent --show-error --fail-with-body "$api/scans/$id/export/csv"
