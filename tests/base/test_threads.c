/* Loops on a set of threads, which may be asleep or still awake from the loop before. */
#include <stdatomic.h>

#include "base/threads_linger.h"
#include "tests/support.h"

enum { MOST_ITEMS = 23, N_THREADS = 7 };

typedef struct {
    atomic_int n_calls[MOST_ITEMS];
    size_t first_worker;
} tally;

static void count(void *context, size_t item, size_t worker)
{
    tally *t = context;
    t->n_calls[item]++;
    if (item == 0)
        t->first_worker = worker;
}

static void each_item_runs_once_and_the_first_is_the_callers(void **state)
{
    (void)state;
    sono_threads *threads;
    MUST(sono_threads_create(&threads, N_THREADS, &err));
    for (size_t loop = 0; loop < 300; loop++) {
        const size_t n_items = 1 + loop % MOST_ITEMS;
        tally t = {.first_worker = N_THREADS};
        (loop % 3 ? sono_threads_for_and_linger : sono_threads_for)(threads, n_items, count, &t);
        for (size_t i = 0; i < MOST_ITEMS; i++)
            assert_int_equal(t.n_calls[i], i < n_items);
        assert_int_equal(t.first_worker, 0);
    }
    sono_threads_destroy(&threads);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_item_runs_once_and_the_first_is_the_callers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
