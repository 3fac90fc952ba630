/* Lets clang read a .cu file and NVIDIA's headers as nvcc does on Linux, but over MinGW's C and C++
 * libraries. Only host code is generated; see cmake/windows/host_half.py. */
#ifndef SONO_BASE_OS_WINDOWS_CUDA_PRELUDE_H
#define SONO_BASE_OS_WINDOWS_CUDA_PRELUDE_H

#include <type_traits>
#include <utility>

/* NVIDIA's headers declare many of these functions again, for the host and the device, and without
 * constexpr. */
#pragma push_macro("_GLIBCXX_CONSTEXPR")
#undef _GLIBCXX_CONSTEXPR
#define _GLIBCXX_CONSTEXPR
#pragma clang force_cuda_host_device begin
#include <assert.h>
#include <cmath>
#include <cstdlib>
#include <math.h>
#include <stdint.h>
#include <time.h>
extern "C" {
#include "base/os/windows/include/libc.h"
}
#pragma clang force_cuda_host_device end
#pragma pop_macro("_GLIBCXX_CONSTEXPR")

#include <atomic>
#include <new>

#include <features.h>

/* They would take Windows to mean Microsoft's compiler. */
#undef _WIN32
#define __CUDACC__
#include <cuda_runtime.h>
#define __noinline__ __attribute__((noinline)) /* a keyword of nvcc */

extern "C" {
void *__cudaRegisterFatBinary(const void *wrapper);
void __cudaRegisterFunction(void *code, const void *host_function, const char *device_name,
                            const char *name);
}

#endif
