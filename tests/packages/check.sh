#!/bin/bash
# check.sh CHECK BUILD gets milgrad as a user would, outside the checkout, and runs it. It exits with 77 where it lacks
# what a check needs. fetch_content builds the last commit; the others take BUILD or the working tree.
set -euo pipefail
root=$PWD build=$2
data=$(realpath -m "${MILGRAD_TEST_DATA:-../shared/data}")
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
cd "$work"
unset HF_HOME HF_HUB_CACHE HUGGINGFACE_HUB_CACHE
export HF_HUB_OFFLINE=1 XDG_CACHE_HOME=$work/cache CMAKE_GENERATOR=Ninja

skip() { echo "Skipped: $1"; exit 77; }

# Extracts, trains, packs and predicts, with the command that runs milgrad.
main_job() {
  "$@" doctor
  "$@" demo --out demo
  "$@" weights pack demo/untrained/run --out packed.safetensors
  mv demo/untrained.safetensors encoder.safetensors # The packed model must not need it.
  "$@" predict demo/cohort/slides/slide_030.tiff --model packed.safetensors --out predictions
  grep '^slide_030,tumor,' predictions/predictions.csv
}

# A minimal Debian in ./debian, with no compiler or Python, and the packages in its /work.
minimal_debian() {
  [ "$(id -u)" = 0 ] && command -v debootstrap >/dev/null || skip "this needs root and debootstrap"
  if [ ! -d "$build/debian" ]; then
    debootstrap --variant=minbase "$(. /etc/os-release && echo "$VERSION_CODENAME")" debian >/dev/null
    mv debian "$build/debian"
  fi
  cp -a "$build/debian" debian
  sh "$root/cmake/package.sh" "$build"
  [ -z "$(find "$build/packages" -size +50000000c)" ]
  cp -r "$build/packages" debian/work
  cd debian/work
}
in_debian() {
  XDG_CACHE_HOME=/work/cache unshare --mount-proc --root="$work/debian" --wd=/work "$@"
}
no_tools_in_debian() { in_debian sh -c '! command -v cc && ! command -v python3'; }

# Writes the page's first block of that language to a file.
from_page() { awk -v fence="\`\`\`$2" '$0 == fence {on = 1; next} on && $0 == "```" {exit} on' "$root/docs/$1" >"$3"; }

case $1 in
  deb)
    minimal_debian
    in_debian sh -c 'apt-get update -q && apt-get install -q -y --no-install-recommends ./*.deb' >/dev/null
    no_tools_in_debian
    main_job in_debian milgrad ;;
  tarball)
    minimal_debian
    mkdir 'any place'
    tar -xf ./*.tar.gz -C 'any place' --strip-components=1
    no_tools_in_debian
    in_debian ldd 'any place/lib/libmilgrad.so' | { ! grep 'not found'; }
    main_job in_debian 'any place/bin/milgrad' ;;
  engine_alone)
    # Only the engine's own libraries can be found.
    mkdir pkg-config
    cp "$(pkg-config --variable=pcfiledir libhwy)/libhwy.pc" pkg-config
    export PKG_CONFIG_LIBDIR=$work/pkg-config
    hidden=(-DCMAKE_DISABLE_FIND_PACKAGE_{HDF5,CURL}=ON --no-warn-unused-cli)
    cmake -S "$root" -B engine -DMILGRAD_TOOLS=OFF -DMILGRAD_CUDA=OFF -DCMAKE_UNITY_BUILD=ON "${hidden[@]}"
    cmake --build engine
    cmake --install engine --prefix engine-only >/dev/null
    cp "$root/examples/custom_kernel.cu" main.cpp
    from_page library.md cmake CMakeLists.txt
    for prefix in "$work/engine-only" "$build/installed"; do
      cmake --fresh -B app -DCMAKE_PREFIX_PATH="$prefix" "${hidden[@]}"
      cmake --build app
      CUDA_VISIBLE_DEVICES='' app/app
    done ;;
  tutorial)
    "$build/installed/bin/milgrad" demo --out demo
    ln -s demo/untrained/features demo/cohort/labels.csv .
    from_page custom-losses.md cpp smoothed.cpp
    from_page custom-losses.md cmake CMakeLists.txt
    from_page custom-losses.md sh commands.sh
    ln -s demo/cohort/slides new-slides
    PATH=$build/installed/bin:$PATH sh -e commands.sh
    grep '^slide_030,tumor,' predictions/predictions.csv ;;
  fetch_content)
    cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.22)
project(app LANGUAGES CXX)
include(FetchContent)
FetchContent_Declare(milgrad GIT_REPOSITORY "file://$root" GIT_TAG $(git -C "$root" rev-parse HEAD))
FetchContent_MakeAvailable(milgrad)
add_executable(app "$root/examples/focal_loss.cpp")
target_link_libraries(app PRIVATE milgrad::milgrad)
END
    cmake -B app -DMILGRAD_CUDA=OFF
    cmake --build app --parallel "${JOBS:-2}" --target app milgrad
    main_job app/_deps/milgrad-build/bin/milgrad
    app/app demo/untrained/features demo/cohort/labels.csv run ;;
  conda)
    command -v micromamba >/dev/null && [ -d "$data" ] || skip "this needs micromamba and MILGRAD_TEST_DATA"
    micromamba create --quiet --yes --prefix "$work/env" --file "$root/environment.yml"
    micromamba run --prefix "$work/env" sh -ec "
      cmake -S '$root' --preset default -B build -DMILGRAD_TESTS=OFF -DMILGRAD_CUDA=OFF
      cmake --build build --parallel ${JOBS:-2}
      cmake --install build --prefix \"\$CONDA_PREFIX\" >/dev/null"
    rm -r build
    ldd env/bin/milgrad | { ! grep -E '=> (/usr)?/lib' | grep -Ev 'lib(c|m|dl|rt|pthread|resolv)\.so'; }
    main_job env/bin/milgrad
    env/bin/milgrad extract "$data/slides/camelyon-overview.dcm" --encoder resnet18 --weights encoder.safetensors \
      --level 0 --tile-size 64 --out dicom
    grep '^camelyon-overview,done,' dicom/status.csv ;;
  *) echo "There is no check named $1." >&2; exit 2 ;;
esac
