#!/bin/sh
# bundle-libraries.sh FOLDER makes FOLDER/bin and FOLDER/lib run from any place on another Linux machine. It adds every
# library that they need, with its licence, except NVIDIA's, the cluster's own MPI, and the C and C++ run times.
set -eu
cd "$1"
needed=$(find bin lib -maxdepth 1 -type f \( -path 'bin/*' -o -name '*.so*' \) ! -name libmilgrad_mpi.so \
  ! -name libmilgrad_nccl.so -exec ldd {} + | awk '$3 ~ /^\// {print $3}' | sort -u |
  grep -Ev '/lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s|cudnn.*|cublas.*|milgrad.*)\.so')
cp -t lib $needed
for package in $(realpath $needed | sed 's|^/usr|*|' | xargs dpkg-query --search | cut -d: -f1 | sort -u); do
  install -D -m 644 "/usr/share/doc/$package/copyright" "share/doc/$package/copyright"
done
strip bin/*
find bin lib -type f | while read -r file; do
  patchelf --set-rpath '$ORIGIN/../lib:/usr/local/cuda/lib64' "$file"
done
