#!/bin/bash
# Shows how `evaluate --annotations` grows with a slide's tiles and outlines. It prints a Markdown table of CPU seconds on
# one thread, each the least of three runs. outlined_slide.h describes the layouts.
#
#   bash bench/commands/annotations.sh [LAYOUT]...
set -euo pipefail
bin=$(realpath "${BIN:-$(dirname "$0")/../../build/bin}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
[ $# -gt 0 ] || set -- scattered denser row rings cutouts single

milgrad() { "$bin/milgrad" "$@" --threads 1 >output.txt 2>&1 || { cat output.txt >&3; exit 1; }; }
exec 3>&2 # Errors must get past the pipe that takes the times.

least_seconds() {
  local TIMEFORMAT='%3U %3S'
  for _ in 1 2 3; do time milgrad "$@"; done 2>&1 | awk '{ print $1 + $2 }' | sort -g | sed -n 1p
}

# At this rate the model learns to call tiles, so that there are lesions to match.
"$bin/bench_inputs" bags cohort 13 2000 8
milgrad train --features cohort/features --labels cohort/labels.csv --annotations cohort/annotations \
  --recipe clam-mixed --folds 1 --epochs 20 --rate 0.01 --out run

echo '| layout | 10,000 tiles | 100,000 | 1,000,000 |'
echo '| --- | ---: | ---: | ---: |'
for layout in "$@"; do
  row="| $layout |"
  for scale in 1 10 100; do
    rm -rf slide predictions
    "$bin/bench_inputs" outlined slide "$layout" $scale
    milgrad predict slide/features --model run --out predictions
    seconds=$(least_seconds evaluate predictions --labels slide/labels.csv --annotations slide/annotations)
    row+=$(printf ' %.3f |' "$seconds")
  done
  echo "$row"
done
