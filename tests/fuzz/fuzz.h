/* What the fuzz targets share.
 *
 * `make fuzz` builds them with clang, libFuzzer, ASan and UBSan, and runs each on a fixed number of
 * inputs from generated seeds. A target reads, writes and binds only within
 * build-fuzz/targets/NAME/scratch. It is told that 48 MiB are free, and fails if it allocates
 * 256 MiB. To run some for longer, going on from the last such run, and to run one input again:
 *
 *   make fuzz FUZZ_FLAGS='--seconds 600 config uff'
 *   make fuzz FUZZ_FLAGS='uff --replay build-fuzz/targets/uff/crash-1234'
 *
 * An input is:
 *
 *   config         a config, which is planned and never started
 *   control        requests to a running graph, which must then give a frame
 *   acquire, ring  messages on a socket, or a ring's header and slots, for a running acquire
 *   producer       the header of a ring that the producer's library opens
 *   tap            the header of a message to the viewer
 *   npy, mat5      a file's bytes. The MAT seeds are arrays and BRAIN, MUST and Verasonics files
 *   stored, job, arrays, uff, zea, mfmc, picmus, ipasc, brain, must, verasonics
 *                  up to four edits that libhdf5 makes to a good file: to a value, shape, type,
 *                  chunk, link or the JSON in a text. Their bytes are damaged by
 *                  tests/formats/test_damaged.py, since libhdf5 runs in another process. */
#ifndef SONO_TESTS_FUZZ_H
#define SONO_TESTS_FUZZ_H

#include <stdio.h>
#include <stdlib.h>

#include "formats/reader.h"
#include "pipeline/engine.h"

typedef struct {
    const char *name;
    bool takes_json;
    void (*run)(const uint8_t *data, size_t size);
} fuzz_target;

void fuzz_config(const uint8_t *data, size_t size);
void fuzz_control(const uint8_t *data, size_t size);
void fuzz_acquire(const uint8_t *data, size_t size);
void fuzz_ring(const uint8_t *data, size_t size);
void fuzz_producer(const uint8_t *data, size_t size);
void fuzz_tap(const uint8_t *data, size_t size);
void fuzz_bytes(const uint8_t *data, size_t size);
void fuzz_hdf5(const uint8_t *data, size_t size);

#define FUZZ_NEED(condition)                                                                       \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition), abort()))

/* The same for a call that the input has no say in. */
void fuzz_need_ok(sono_status status, const sono_error *err);

/* scratch.c. The folder, in the current one, is all that a target reads or writes. */
#define FUZZ_SCRATCH "scratch"
void fuzz_write_file(const char *path, const void *data, size_t size);

/* graphs.c. NULL if the text is not JSON. */
cJSON *fuzz_parse(const uint8_t *data, size_t size);
sono_graph *fuzz_start_graph(const cJSON *config);

/* Takes up to n_most frames of its output. Those of channel data must be finite. */
void fuzz_pull(sono_graph *graph, size_t n_most);

/* files.c: opens it for one of six purposes, and reads from both ends. */
void fuzz_read_file(const char *path, size_t purpose);

/* json_mutator.c. Each returns text for the caller to free, or NULL if it was not given JSON. */
char *fuzz_mutate_json(const uint8_t *data, size_t size, unsigned seed);
char *fuzz_cross_json(const uint8_t *data, size_t size, const uint8_t *other, size_t other_size,
                      unsigned seed);

/* A number at which something is likely to change, or one that follows from `old`. */
double fuzz_number(size_t choice, double old);

#endif
