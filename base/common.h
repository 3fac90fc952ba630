/* Macros that every layer uses, in C and in CUDA C++. */
#ifndef SONO_BASE_COMMON_H
#define SONO_BASE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SONO_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SONO_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SONO_MAX(a, b) ((a) > (b) ? (a) : (b))
#define SONO_PI 3.14159265358979323846

#ifdef __cplusplus
#define SONO_BEGIN_C extern "C" {
#define SONO_END_C }
#else
#define SONO_BEGIN_C
#define SONO_END_C
#endif

/* A header function that the host and the GPU both run. */
#ifdef __CUDACC__
#define SONO_INLINE static inline __host__ __device__
#else
#define SONO_INLINE static inline
#endif

SONO_INLINE size_t sono_ceil_div(size_t n, size_t unit) { return (n + unit - 1) / unit; }
SONO_INLINE size_t sono_round_up(size_t n, size_t unit) { return sono_ceil_div(n, unit) * unit; }

#endif
