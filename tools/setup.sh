#!/bin/sh
# Installs the Debian or Ubuntu packages that are missing. Groups: build, test, package, lint, fuzz,
# windows.
set -eu

packages=
for group in "$@"; do
    case $group in
    build) packages="$packages gcc g++ cmake ninja-build pkg-config libcjson-dev libhdf5-dev
        libblosc-dev hdf5-filter-plugin-blosc-serial
        libmatio-dev zlib1g-dev libpng-dev libfreetype-dev fonts-dejavu-core libzmq3-dev
        libcivetweb-dev liblapack3 libkissfft-float131 libnifti-dev libminizip-dev libcsv-dev
        ffmpeg" ;;
    test) packages="$packages libcmocka-dev python3-venv chromium chromium-driver octave octave-dev
        git locales libopenmpi-dev openmpi-bin" ;;
    package) packages="$packages dpkg-dev file" ;;
    windows) packages="$packages gcc-mingw-w64-x86-64-win32 g++-mingw-w64-x86-64-win32 clang wine
        wine64 dpkg-dev gpgv" ;;
    fuzz) packages="$packages clang libclang-rt-dev" ;;
    lint) packages="$packages clang-format clang-tidy" ;;
    esac
done

if ! command -v dpkg-query >/dev/null; then
    echo "Not a Debian system: see that it has the equivalents of:" $packages >&2
    exit 0
fi

missing=
for package in $packages; do
    [ "$(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing:$missing"
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
