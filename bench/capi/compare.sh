#!/bin/bash
# compare.sh MODEL SLIDES... times `milgrad predict --no-maps` and examples/predict.c in turn, as whole processes, and
# prints the least time of each.
set -euo pipefail
build=$(dirname "$0")/../../build
model=$1
shift
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

timed() { /usr/bin/time -a -o "$out/$1" -f '%e %U %S' "${@:2}" >"$out/log" 2>&1 || { cat "$out/log"; exit 1; }; }
for _ in $(seq "${ROUNDS:-5}"); do
  timed command-line "$build/bin/milgrad" predict "$@" --model "$model" --no-maps --out "$out/predictions"
  timed c-interface "$build/examples/predict" "$model" "$@"
done
for name in command-line c-interface; do
  awk -v name=$name 'NR == 1 || $1 < wall {wall = $1} NR == 1 || $2 + $3 < cpu {cpu = $2 + $3}
                     END {printf "%-14s%8.2f s elapsed%8.2f s of CPU\n", name, wall, cpu}' "$out/$name"
done
