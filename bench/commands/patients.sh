#!/bin/bash
# Shows how `evaluate` grows with the patients, for each kind of target. It prints a Markdown table of seconds from start
# to exit. A patient has two slides.
#
#   bash bench/commands/patients.sh [PATIENTS]...
set -euo pipefail
bin=$(realpath "${BIN:-$(dirname "$0")/../../build/bin}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
[ $# -gt 0 ] || set -- 1000 10000

milgrad() { "$bin/milgrad" "$@" >output.txt 2>&1 || { cat output.txt >&3; exit 1; }; }
exec 3>&2 # Errors must get past the substitution that takes the times.

# cohort FOLDER PATIENTS, with random labels. Slides and patients have the folder's name, so no two cohorts share one.
cohort() {
  "$bin/bench_inputs" bags "$1" $((2 * $2)) 4 8
  python3 - "$1" "$2" <<'PYTHON'
import os, random, sys
folder, patients = sys.argv[1], int(sys.argv[2])
random.seed(1)
with open(f"{folder}/labels.csv", "w") as table:
    print("slide_id,case_id,label,days,event", file=table)
    for patient in range(patients):
        labels = f"{patient % 2},{random.randrange(5000)},{random.randrange(2)}"
        for slide in (2 * patient, 2 * patient + 1):
            os.rename(f"{folder}/features/bag{slide}.h5", f"{folder}/features/{folder}{slide}.h5")
            print(f"{folder}{slide},{folder}-p{patient},{labels}", file=table)
PYTHON
}

targets=("--label-column label" "--value-column days" "--time-column days --event-column event")
cohort training 40
echo '| patients | classes | a number | survival |'
echo '| ---: | ---: | ---: | ---: |'
TIMEFORMAT='%2R'
for patients in "$@"; do
  rm -rf new
  cohort new "$patients"
  row="| $patients |"
  for target in "${targets[@]}"; do
    read -ra columns <<<"$target"
    milgrad train --features training/features --labels training/labels.csv "${columns[@]}" --folds 1 --epochs 1 \
      --out run --overwrite
    milgrad predict new/features --slide-table new/labels.csv --model run --no-maps --out predictions --overwrite
    row+=" $({ time milgrad evaluate predictions --labels new/labels.csv "${columns[@]}"; } 2>&1) |"
  done
  echo "$row"
done
