#!/usr/bin/env bash
# Builds the collector as a folder that needs no Python and no libc. Usage: build.sh NEW_FOLDER
# It needs Linux with glibc 2.34 or later, a C compiler, and a $PYTHON that has a shared library.
set -euo pipefail
target=${1:?usage: build.sh NEW_FOLDER}
here=$(cd "$(dirname "$0")" && pwd)
if [ -e "$target" ]; then
  echo "build.sh: $target exists already" >&2
  exit 1
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# An environment of its own, so that none of the full package's libraries is picked up.
"${PYTHON:-python3}" -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet --no-compile --constraint "$here/../../requirements.lock" \
  "$here/../collector" 'pyinstaller>=6.16,<7'

# Not --onefile: that keeps a parent process which passes signals on, and Terraform would get an interrupt twice.
PYINSTALLER_CONFIG_DIR=$work/cache "$work/venv/bin/pyinstaller" --log-level WARN --onedir --strip --noupx \
  --name tflogs-collector --contents-directory lib --python-option 'X utf8=1' \
  --copy-metadata tflogs-collector --collect-submodules msgspec --collect-submodules tflogs.cli \
  --exclude-module setuptools \
  --specpath "$work" --workpath "$work/build" --distpath "$work/dist" "$here/entry.py"

# PyInstaller leaves out the loader and libc.
bundle=$work/dist/tflogs-collector
find "$bundle" -type f \( -name '*.so*' -o -name tflogs-collector \) -exec ldd {} + |
  sed -n 's|^\t\(.* => \)\{0,1\}\(/.*\) (0x.*|\2|p' | sort -u |
  while read -r library; do
    [ -e "$bundle/lib/${library##*/}" ] || cp --dereference "$library" "$bundle/lib/"
  done
loader=$(basename "$bundle"/lib/ld-linux*)
cc -static -Os -s -Wall -DLOADER="\"$loader\"" -o "$bundle/tflogs" "$here/launcher.c"
chmod -R a+rX "$bundle"

"$bundle/tflogs" --version
mkdir -p "$(dirname "$target")"
mv "$bundle" "$target"
