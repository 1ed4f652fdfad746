#!/bin/sh
# Takes the place of a collector that could not be installed: `tflogs run ... COMMAND` still runs the command.
has_seen_run=false
while [ $# -gt 0 ]; do
  case $1 in
    -h | --help | --version)
      has_seen_run=false
      break
      ;;
    --)
      shift
      $has_seen_run && break
      ;;
    --*=* | --keep-script-output | --keep-http-bodies) shift ;;
    -*) shift $(($# > 1 ? 2 : 1)) ;; # every other option has a value
    *)
      if $has_seen_run || [ "$1" != run ]; then break; fi
      has_seen_run=true
      shift
      ;;
  esac
done
if ! $has_seen_run; then
  echo "tflogs: warning: not installed, so \`${1-}\` is skipped" >&2
  exit 0
fi
if [ $# -eq 0 ]; then
  echo "tflogs: write \`tflogs run -- COMMAND\`" >&2
  exit 2
fi
exec "$@"
