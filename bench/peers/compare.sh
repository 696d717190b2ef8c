#!/bin/sh
# Times milgrad beside its peers. See --help.
here=$(dirname "$0")
exec "$here/python.sh" "$here/compare.py" "$@"
