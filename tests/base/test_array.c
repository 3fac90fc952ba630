/* Copies between arrays in any order of memory, against a walk over every index. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "tests/support.h"

static size_t pick(uint64_t *seed, size_t n) { return (size_t)((test_random(seed) + 1) * 1e6) % n; }

typedef struct {
    sono_array array;
    char *memory;
    size_t bytes;
} scattered;

/* Its axes lie in a random order, some reversed and some with gaps, at an odd address. */
static scattered scatter(sono_array a, uint64_t *seed)
{
    bool is_split = sono_dtype_is_complex(a.dtype) && pick(seed, 2);
    size_t order[SONO_MAX_AXES] = {0}, start = 1;
    size_t step = sono_dtype_bytes(is_split ? sono_dtype_real(a.dtype) : a.dtype);
    for (size_t i = 0; i < a.rank; i++) {
        size_t j = pick(seed, i + 1);
        order[i] = order[j];
        order[j] = i;
    }
    for (size_t i = 0; i < a.rank; i++) {
        size_t n = a.shape[order[i]];
        bool is_reversed = pick(seed, 4) == 0;
        step *= 1 + (pick(seed, 4) == 0);
        a.strides[order[i]] = is_reversed ? -(ptrdiff_t)step : (ptrdiff_t)step;
        start += is_reversed ? (n - 1) * step : 0;
        step *= n;
    }
    scattered s = {a, test_array(2 * step + 1, 1), 2 * step + 1};
    s.array.has_strides = true;
    s.array.data = s.memory + start;
    s.array.imaginary = is_split ? s.memory + start + step : NULL;
    return s;
}

static size_t offset_of(const scattered *s, size_t index, size_t part)
{
    const sono_array *a = &s->array;
    char *at = part && a->imaginary
                   ? a->imaginary
                   : (char *)a->data + part * sono_dtype_bytes(sono_dtype_real(a->dtype));
    for (size_t i = 0; i < a->rank; index /= a->shape[i++])
        at += (ptrdiff_t)(index % a->shape[i]) * a->strides[i];
    return (size_t)(at - s->memory);
}

static void every_value_arrives_and_nothing_else_is_touched(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (size_t trial = 0; trial < 400; trial++) {
        sono_array a = {.dtype = (sono_dtype)pick(&seed, SONO_C128 + 1),
                        .rank = 1 + pick(&seed, SONO_MAX_AXES)};
        /* Some are longer than the tiles in which values are transposed. */
        const size_t longest[] = {trial % 16 ? 70 : 700, 70, 2, 2, 2};
        for (size_t i = 0; i < a.rank; i++)
            a.shape[i] = 1 + pick(&seed, longest[i]);
        scattered from = scatter(a, &seed), to = scatter(a, &seed);
        for (size_t i = 0; i < from.bytes; i++)
            from.memory[i] = (char)(1 + (i * 2654435761U >> 8) % 126);
        char *want = test_array(to.bytes, 1);
        size_t bytes = sono_dtype_bytes(sono_dtype_real(a.dtype));
        for (size_t i = 0; i < sono_array_bytes(&a) / sono_dtype_bytes(a.dtype); i++)
            for (size_t part = 0; part <= sono_dtype_is_complex(a.dtype); part++)
                memcpy(want + offset_of(&to, i, part), from.memory + offset_of(&from, i, part),
                       bytes);
        sono_array_move(&to.array, &from.array, test_target(SONO_UNIT_PORTABLE)->threads);
        if (memcmp(to.memory, want, to.bytes) != 0)
            test_fail("trial %zu", trial);
        free(want);
        free(from.memory);
        free(to.memory);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_value_arrives_and_nothing_else_is_touched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
