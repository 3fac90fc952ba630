#include "tests/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTES = 1024, N_STREAMS = 4 };

void test_fail(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vprint_error(format, args);
    va_end(args);
    fail_msg("%s", "");
    abort();
}

const sono_target *test_target(sono_unit unit)
{
    static sono_threads *threads;
    static sono_target targets[SONO_UNIT_CUDA + 1];
    if (!threads)
        MUST(sono_threads_create(&threads, 3, &err));
    sono_target *t = &targets[unit];
    t->unit = unit;
    t->threads = threads;
    sono_error absent;
    if (unit == SONO_UNIT_CUDA ? !t->gpu.capability && sono_gpu_select(&t->gpu, 0, &absent)
                               : unit > sono_cpu_unit())
        skip();
    return t;
}

sono_stream test_stream(const sono_target *target, size_t index)
{
    static sono_stream streams[N_STREAMS];
    if (!sono_target_is_gpu(target))
        return NULL;
    if (!streams[index % N_STREAMS])
        MUST(sono_stream_create(&streams[index % N_STREAMS], &err));
    return streams[index % N_STREAMS];
}

void test_finish_streams(const sono_target *target)
{
    for (size_t i = 0; i < N_STREAMS && sono_target_is_gpu(target); i++)
        MUST(sono_stream_finish(test_stream(target, i), &err));
}

static void copy(const sono_target *target, void *to, const void *from, size_t bytes)
{
    if (sono_target_is_gpu(target))
        MUST(sono_gpu_copy(to, from, bytes, test_stream(target, 0), &err));
    else
        memcpy(to, from, bytes);
    test_finish_streams(target);
}

void *test_buffer_create(const sono_target *target, const void *contents, size_t bytes)
{
    size_t total = bytes + 2 * GUARD_BYTES;
    char *image = test_array(total, 1);
    memset(image, 0xFF, total);
    if (contents)
        memcpy(image + GUARD_BYTES, contents, bytes);
    void *memory = NULL;
    MUST(sono_memory_create(&memory, sono_target_space(target), total, &err));
    copy(target, memory, image, total);
    free(image);
    return (char *)memory + GUARD_BYTES;
}

void test_buffer_destroy(const sono_target *target, void *buffer, void *contents, size_t bytes)
{
    char *memory = (char *)buffer - GUARD_BYTES;
    unsigned char guards[2][GUARD_BYTES];
    test_finish_streams(target);
    copy(target, guards[0], memory, GUARD_BYTES);
    copy(target, guards[1], memory + GUARD_BYTES + bytes, GUARD_BYTES);
    if (contents)
        copy(target, contents, buffer, bytes);
    sono_memory_destroy(memory, sono_target_space(target));
    for (size_t i = 0; i < GUARD_BYTES; i++)
        if (guards[0][i] != 0xFF || guards[1][i] != 0xFF)
            test_fail("written outside a buffer of %zu bytes", bytes);
}

size_t test_one_in(void)
{
    const char *text = getenv("SONOPIPE_ONE_IN");
    return text ? SONO_MAX(strtoul(text, NULL, 10), 1) : 1;
}

void *test_array(size_t n, size_t bytes_each)
{
    void *array = calloc(SONO_MAX(n, 1), bytes_each);
    if (!array)
        test_fail("out of memory");
    return array;
}

double test_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (double)(*seed >> 11) * 0x1p-52 - 1;
}

double test_error_db(const float *got, const double *want, size_t n)
{
    double error = 0, power = 0;
    for (size_t i = 0; i < n; i++) {
        error += (got[i] - want[i]) * (got[i] - want[i]);
        power += want[i] * want[i];
    }
    return error == 0 ? -INFINITY : 10 * log10(error / power);
}
