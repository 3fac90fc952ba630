/* What the C tests share. A failed call fails the running test. */
#ifndef SONO_TESTS_SUPPORT_H
#define SONO_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/target.h"

/* cmocka's own failures jump away too, but are not declared to. */
_Noreturn void test_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Runs a call whose error argument is `&err`. */
#define MUST(call)                                                                                 \
    do {                                                                                           \
        sono_error err;                                                                            \
        if ((call) != SONO_OK)                                                                     \
            test_fail("%s: %s", #call, err.message);                                               \
    } while (0)

/* A target with three threads, which lasts as long as the program. Skips the running test if this
 * machine or build lacks the unit. */
const sono_target *test_target(sono_unit unit);

/* A stream of the target's, or NULL on a CPU; different indices give different streams. */
sono_stream test_stream(const sono_target *target, size_t index);
void test_finish_streams(const sono_target *target);

/* Memory in the target's space between two guards: a copy of `contents`, or NaN if that is NULL. */
void *test_buffer_create(const sono_target *target, const void *contents, size_t bytes);

/* Waits for the streams, copies the buffer to `contents` unless that is NULL, fails if a guard was
 * touched, and frees it. */
void test_buffer_destroy(const sono_target *target, void *buffer, void *contents, size_t bytes);

/* SONOPIPE_ONE_IN, or 1. A long test then tries only one in so many of its cases. */
size_t test_one_in(void);

/* Zeroed host memory, for free(). */
void *test_array(size_t n, size_t bytes_each);

/* Seeded, uniform in -1..1. */
double test_random(uint64_t *seed);

/* Error power over signal power; NaN, which fails any `<`, if a value is. */
double test_error_db(const float *got, const double *want, size_t n);

#endif
