/* Which firings of a scanner's frame belong together, and how often they repeat. */
#ifndef SONO_FORMATS_REPEATS_H
#define SONO_FORMATS_REPEATS_H

#include "base/error.h"

/* One transmit with all that was heard of it. Its reader has already merged what the scanner took
 * in several parts. The keys are only compared, and come from sono_digest. */
typedef struct {
    uint64_t kind;  /* record length, sampling and pulse; a subsequence has one kind */
    uint64_t shape; /* those, with the delays and apertures, but not polarity or amplitude */
    uint64_t wave;  /* everything: shots with the same wave repeat one another */
    size_t entry;   /* which of the file's descriptions of a transmit it uses, or always 0 */
    double time_s;  /* when it was fired; NAN if that is unknown */
} sono_shot;

/* Folds numbers into a key, which starts as 0. */
uint64_t sono_digest(uint64_t key, const double *values, size_t n);
uint64_t sono_digest_key(uint64_t key, uint64_t other);

#define SONO_DIGEST(key, ...)                                                                      \
    sono_digest(key, (const double[]){__VA_ARGS__},                                                \
                sizeof((const double[]){__VA_ARGS__}) / sizeof(double))

/* Sorts 0 to n - 1 by keys[i], and those with equal keys by i. */
sono_status sono_order_by_key(size_t *order, const uint64_t *keys, size_t n, sono_error *err);

/* Gives the shots of one subsequence the same label, below n, and sets n_repeats[label]. Each wave
 * of a subsequence is then fired a multiple of that many times. If the shots can be read in two
 * ways, it fails with SONO_ERR_INPUT and says where. */
sono_status sono_repeats_find(size_t *labels, size_t *n_repeats, const sono_shot *shots, size_t n,
                              sono_error *err);

#endif
