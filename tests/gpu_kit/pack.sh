#!/bin/sh
# Packs build/gpu-kit/: all that a bare GPU host needs to check and time this build.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$root/build
[ -f "$build/lib/libmilgrad_cuda.so" ] || { echo "The kit needs the CUDA module: install the CUDA toolkit and cuDNN." >&2; exit 1; }
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

mkdir "$stage/bin" "$stage/lib"
for program in ${MILGRAD_KIT_PROGRAMS:-milgrad test_gpu bench_kernels bench_slide bench_ladders_cuda bench_roofline parity_driver}; do cp "$build/bin/$program" "$stage/bin"; done
cp "$build/lib/libmilgrad_cuda.so" "$stage/lib"
cp "$build/examples/custom_kernel" "$stage/bin"
sh "$root/cmake/bundle-libraries.sh" "$stage"
(cd "$root" && cp --parents bench/peers/*.py tests/parity/*.py tests/gpu_kit/*.py "$stage")

# A few real slides, and real weights.
cohort=${MILGRAD_TEST_DATA:-$root/../shared/data}/pcam-slides
if [ -d "$cohort" ]; then
  mkdir -p "$stage/real/slides" "$stage/real/annotations"
  grep -E 'slide_id|,(train_00[1-9]|train_01[0-2]|test_00[1-4]),' "$cohort/labels.csv" >"$stage/real/labels.csv"
  for slide in $(tail -n +2 "$stage/real/labels.csv" | cut -d, -f2); do
    cp "$cohort/slides/$slide.svs" "$stage/real/slides"
    find "$cohort/annotations" -name "$slide.xml" -exec cp {} "$stage/real/annotations" \;
  done
  "$build/bin/milgrad" weights convert timm/resnet50.a1_in1k --out "$stage/whole.safetensors"
  python3 "$root/tests/gpu_kit/half_trunk.py" "$stage/whole.safetensors" "$stage/real/resnet50.safetensors"
  rm "$stage/whole.safetensors"
else
  echo "There is no $cohort, so the kit can't run its part \`real\`." >&2
fi

rm -rf "$build/gpu-kit"
mkdir "$build/gpu-kit"
# The programs share most of their code, which xz's large dictionary finds.
tar -C "$stage" --sort=name -c . | xz -9 >"$build/gpu-kit/kit.tar.xz"
cp "$root/tests/gpu_kit/run" "$build/gpu-kit"
echo "Packed $(du -sm "$build/gpu-kit" | cut -f1) MiB. Copy build/gpu-kit to a GPU host, and there start its \`run\`."
