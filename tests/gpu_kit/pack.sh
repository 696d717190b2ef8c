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

rm -rf "$build/gpu-kit"
mkdir "$build/gpu-kit"
tar -C "$stage" -czf "$build/gpu-kit/kit.tar.gz" .
cp "$root/tests/gpu_kit/run" "$build/gpu-kit"
echo "Packed $(du -sm "$build/gpu-kit" | cut -f1) MiB. Copy build/gpu-kit to a GPU host, and there start its \`run\`."
