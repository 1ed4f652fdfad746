#!/bin/sh
# Takes the place of a collector that could not be installed: `tflogs run ... -- COMMAND` still runs the command.
if [ "${1-}" != run ]; then
  echo "tflogs: warning: not installed, so \`${1-}\` is skipped" >&2
  exit 0
fi
shift
case ${1-} in -*)
  while [ $# -gt 0 ] && [ "$1" != -- ]; do shift; done
  [ $# -gt 0 ] && shift
  ;;
esac
if [ $# -eq 0 ]; then
  echo "tflogs: write \`tflogs run -- COMMAND\`" >&2
  exit 2
fi
exec "$@"
