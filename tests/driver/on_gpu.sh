#!/bin/sh
# Runs a program of the Windows build under Wine, on this Linux machine's GPU:
#     tests/driver/on_gpu.sh build-windows/bin/sonopipe.exe verify configs/demo.json --device cuda
# It makes DLLs that pass each call on to the libraries of CUDA 13 for Linux (forward.h).
set -eu
here=$(dirname "$(readlink -f "$0")")
wine=$here/../../tools/windows/wine.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/bin"

# The DLL's file, the Linux library, a pattern for the calls that the program names, and any options.
forward() {
    file=$1 library=$2
    calls=$(strings "$program" | grep -Eo "$3\$" | grep -vx cuLaunchHostFunc | sort -u | sed 's/.*/FORWARD(&)/')
    shift 3
    x86_64-w64-mingw32-gcc-win32 -O2 -shared -static-libgcc -x c "$here/forward.h" -o "$file" \
        -DLIBRARY="\"$library\"" -DCALLS="$(echo $calls)" "$@"
}

program=$1
forward "$work/bin/cublas64_13.dll" libcublas.so.13 'cublas[A-Z]\w+'
forward "$work/bin/cusolver64_12.dll" libcusolver.so.12 'cusolver[A-Z]\w+'
forward "$work/bin/cufft64_12.dll" libcufft.so.12 'cufft[A-Z]\w+'
cc -shared -fPIC -x c "$here/forward.h" -o "$work/loader.so"
export SONOPIPE_WINEPREFIX="${SONOPIPE_WINEPREFIX:-${XDG_CACHE_HOME:-$HOME/.cache}/sonopipe/wine}"
"$wine" cmd /c exit
forward "$SONOPIPE_WINEPREFIX/drive_c/windows/system32/nvcuda.dll" libcuda.so.1 'cu[A-Z]\w+' -DIS_DRIVER
LD_PRELOAD=$work/loader.so CUDA_PATH=Z:$work WINEDLLOVERRIDES=nvcuda=n "$wine" "$@"
