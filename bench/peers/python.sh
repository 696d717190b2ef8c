#!/bin/sh
# Runs the Python that has the peers: $MILGRAD_PYTHON, or else a virtual environment that it makes under build/.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
if [ -z "${MILGRAD_PYTHON:-}" ]; then
  venv=$here/../../build/peer-venv
  if ! cmp -s "$here/requirements.txt" "$venv/installed.txt"; then
    echo "Installing PyTorch and the other peers into build/peer-venv (several GB, once)." >&2
    python3 -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --requirement "$here/requirements.txt" >&2
    cp "$here/requirements.txt" "$venv/installed.txt"
  fi
  MILGRAD_PYTHON=$venv/bin/python
fi
PYTHONPATH=$here exec "$MILGRAD_PYTHON" "$@"
