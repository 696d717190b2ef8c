#!/bin/bash
# Times whole commands on generated inputs, from start to exit, and prints a Markdown table.
#
#   bash bench/commands/run.sh [OPTIONS FOR MILGRAD, such as --device cuda]
#
# SHRINK=8 divides the large inputs by 8. KEEP=FOLDER keeps the inputs for the next run, and in profiles.txt what each
# row printed, which is useful with --profile.
set -euo pipefail
bin=$(realpath "${BIN:-$(dirname "$0")/../../build/bin}")
common=("$@")
tissue=$((800 / ${SHRINK:-1}))
tiles=$((10000 / ${SHRINK:-1})) # About the mean of Camelyon16's slides at 20×.
work=${KEEP:-$(mktemp -d)}
[ -n "${KEEP:-}" ] || trap 'rm -rf "$work"' EXIT
mkdir -p "$work" && cd "$work"
rm -f profiles.txt

generate() { [ -e "$2" ] || "$bin/bench_inputs" "$@"; }

# row TITLE THREADS COMMAND...
row() {
  local title=$1 threads=$2 times TIMEFORMAT='%3R %3U %3S'
  shift 2
  times=$({ time "$bin/milgrad" "$@" --threads "$threads" "${common[@]}" >output.txt 2>&1; } 2>&1) ||
    { cat output.txt >&2; exit 1; }
  awk -v row="| $1 | $title | $threads" '{ printf "%s | %.3f | %.3f |\n", row, $1, $2 + $3 }' <<<"$times"
  { echo "== $1: $title, $threads"; cat output.txt; } >>profiles.txt
}

extract() { # TITLE THREADS SLIDE [OPTIONS]
  rm -rf extracted
  row "$1" "$2" extract "${@:3}" --weights encoder.safetensors --out extracted
}

# 10 of 13 slides are trained on, so 5 epochs are 50 steps.
train() { # TITLE THREADS COHORT [OPTIONS]
  row "$1" "$2" train --features "$3/features" --labels "$3/labels.csv" --folds 1 --epochs 5 --out "$3/run" \
    --overwrite "${@:4}"
}

predict() { # TITLE THREADS COHORT FILE-OR-NOTHING [OPTIONS]
  row "$1" "$2" predict "$3/features/$4" --model "$3/run" --out "$3/predictions" --overwrite "${@:5}"
}

echo '| command | input | threads | wall s | CPU s |'
echo '| --- | --- | ---: | ---: | ---: |'

generate encoder encoder.safetensors
generate slide small.tiff 16 0.5 0
generate slide sparse.tiff 16 0.25 140000 # The area of a Camelyon16 slide.
generate slide large.tiff $tissue 0.5 0
generate slide fine.tiff $((tissue / 4)) 0.25 0
extract "16 tiles" 2 small.tiff
extract "16 tiles on a slide of 20 gigapixels" 2 sparse.tiff
for threads in 2 1; do extract "$tissue tiles" $threads large.tiff; done
extract "$((tissue / 4)) tiles, resampled from 40×" 2 fine.tiff
for size in 224 512; do extract "the same tissue as $tissue, in tiles of $size px" 2 large.tiff --tile-size $size; done

generate bags small 13 200 1024
train "50 steps, bags of 200 × 1024" 2 small
predict "one bag of 200 × 1024" 2 small bag0.h5
for width in 384 1024 2560; do
  bags="$tiles × $width"
  generate bags "wide$width" 13 $tiles $width
  train "50 steps, bags of $bags" 2 "wide$width"
  predict "one bag of $bags" 2 "wide$width" bag0.h5
  [ -n "${KEEP:-}" ] || [ $width = 1024 ] || rm -r "wide$width"
done

bags="$tiles × 1024"
train "50 steps, bags of $bags" 1 wide1024
predict "one bag of $bags" 1 wide1024 bag0.h5
predict "one bag of $bags, no maps" 2 wide1024 bag0.h5 --no-maps
train "both phases of clam-mixed, bags of $bags" 2 wide1024 --recipe clam-mixed --annotations wide1024/annotations
generate bags huge 1 $((10 * tiles)) 1024
row "one bag of $((10 * tiles)) × 1024" 2 predict huge/features --model wide1024/run --out huge/predictions --overwrite
predict "13 bags of $bags" 2 wide1024 ""

# A model is never evaluated on its own training slides, so they get new names.
rm -rf unseen && mkdir -p unseen/features unseen/annotations
for file in wide1024/features/*.h5 wide1024/annotations/*; do ln "$file" "unseen/$(basename "$(dirname "$file")")/new-${file##*/}"; done
sed 's/^bag/new-bag/' wide1024/labels.csv >unseen/labels.csv
"$bin/milgrad" predict unseen/features --model wide1024/run --out unseen/predictions "${common[@]}" >output.txt 2>&1
evaluate=(evaluate unseen/predictions --labels unseen/labels.csv)
row "13 slides" 2 "${evaluate[@]}"
row "13 slides of $tiles tiles, with annotations" 2 "${evaluate[@]}" --annotations unseen/annotations
