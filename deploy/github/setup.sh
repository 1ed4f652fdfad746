#!/usr/bin/env bash
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
home=$(mktemp -d "$RUNNER_TEMP/tflogs.XXXXXX")
# Only `tflogs` goes on the PATH, so that the job keeps its own python and pip.
mkdir "$home/bin"

if "$PYTHON" -m venv "$home/venv" && "$home/venv/bin/pip" install --quiet --timeout 15 --retries 2 \
  --constraint "$here/../../requirements.lock" "$here/../collector"; then
  ln -s "$home/venv/bin/tflogs" "$home/bin/tflogs"
else
  echo "::warning title=tflogs::The collector could not be installed. The job runs on, and its logs are not shipped."
  install -m 755 "$here/stand-in.sh" "$home/bin/tflogs"
fi

echo "$home/bin" >>"$GITHUB_PATH"
# A line break in a pasted secret would start another variable.
{
  echo "TFLOGS_SERVER=${SERVER//[[:space:]]/}"
  echo "TFLOGS_TOKEN=${TOKEN//[[:space:]]/}"
  echo "TFLOGS_STATE=$home/state"
} >>"$GITHUB_ENV"
