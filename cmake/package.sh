#!/bin/sh
# package.sh BUILD writes a .deb and a relocatable tarball into BUILD/packages.
set -eu
umask 022
here=$(cd "$(dirname "$0")" && pwd)
build=$(cd "$1" && pwd)
version=$("$build/bin/milgrad" --version | cut -d' ' -f2)
out=$build/packages
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -rf "$out"
mkdir "$out"
cd "$stage"

name=milgrad-$version-linux-$(uname -m)
cmake --install "$build" --prefix "$stage/$name" --component runtime --strip >/dev/null
sh "$here/bundle-libraries.sh" "$name"
tar --owner=0 --group=0 -czf "$out/$name.tar.gz" "$name"

# The CUDA module is left out of the dependencies: the package works without NVIDIA's libraries.
cmake --install "$build" --prefix "$stage/deb/usr" --strip >/dev/null
mkdir deb/DEBIAN debian
touch debian/control
depends=$(dpkg-shlibdeps -O deb/usr/bin/milgrad deb/usr/lib/libmilgrad.so.* | sed 's/^shlibs:Depends=//')
cat >deb/DEBIAN/control <<END
Package: milgrad
Version: $version
Architecture: $(dpkg --print-architecture)
Section: science
Priority: optional
Maintainer: The milgrad authors
Installed-Size: $(du -sk deb/usr | cut -f1)
Depends: ${depends:?}
Recommends: ca-certificates
Description: attention-based multiple-instance learning on whole-slide images
 The milgrad program, its C library, and its C++ libraries with their CMake package.
END
echo 'activate-noawait ldconfig' >deb/DEBIAN/triggers
dpkg-deb -Zgzip --root-owner-group --build deb "$out" >/dev/null
du -h "$out"/*
