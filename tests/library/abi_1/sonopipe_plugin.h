/* A stage of your own: one C or CUDA file, built as a shared library that defines
 *
 *     SONO_PLUGIN = { ... };
 *
 * It links nothing of sonopipe's, so the same file loads in the command, C, Python and MATLAB. */
#ifndef SONOPIPE_PLUGIN_H
#define SONOPIPE_PLUGIN_H

#include "sonopipe.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { SONO_PLUGIN_ABI = 1 };

typedef enum {
    SONO_KEY_NUMBER, /* a double */
    SONO_KEY_COUNT,  /* a size_t */
    SONO_KEY_FLAG,   /* a bool */
    SONO_KEY_TEXT,   /* a const char *, NULL if absent */
} sono_key_type;

/* A key of the stage's config, which is checked and stored in its state. */
typedef struct {
    const char *name; /* NULL ends the table */
    sono_key_type type;
    size_t offset; /* in the state */
    double initial, min, max;
    const char *help;
    bool required;
    bool live; /* a change gives the stage a new state, between two frames */
} sono_key;

typedef struct {
    sono_array frame;  /* the input's dtype and shape; no data */
    bool is_image;     /* or channel data: [transmit][channel][sample] */
    bool on_device;    /* process_on_device will be called, not process */
    size_t max_frames; /* in one call */

    /* Of channel data: sample n of transmit t has the flight time t0_s[t] + n / sample_rate_hz. */
    double sample_rate_hz, center_frequency_hz, sound_speed_m_per_s;
    const double *t0_s;

    const char *json; /* all that is known, as sono_pipeline_describe gives it */
} sono_input;

/* Whole frames, packed one after the other, in host or GPU memory. */
typedef struct {
    const void *in;
    void *out;
    size_t n_frames;
    size_t in_size, out_size; /* values in one frame; a complex one counts once */
    uint64_t sequence;        /* of the first frame */
    void *stream;             /* a cudaStream_t: queue all work on it, and do not wait */
} sono_batch;

/* Callbacks give NULL, or a message that says what is wrong and outlives the call. Those of one
 * state never overlap. */
typedef struct {
    int abi; /* SONO_PLUGIN_ABI */
    const char *name, *help;
    size_t state_bytes; /* the state starts zeroed, with the keys filled in */
    const sono_key *keys;

    /* Optional. Checks the input, whose pointers last for the call; max_frames is not known yet.
     * The output is like the input, unless *output_json is set to the members of `json` that
     * differ, as in {"dtype": "float32", "quantity": "magnitude"}; null takes one out. */
    const char *(*configure)(void *state, const sono_input *input, const char **output_json);

    /* Optional. Allocates, before the first frame. */
    const char *(*start)(void *state, const sono_input *input);

    /* One or both. With `process` alone, a graph on a GPU brings the frames to the host for it. */
    const char *(*process)(void *state, const sono_batch *batch);
    const char *(*process_on_device)(void *state, const sono_batch *batch);

    /* Optional. Always runs, last. */
    void (*release)(void *state);
} sono_plugin;

#ifdef __cplusplus
}
#define SONO_PLUGIN_LINKAGE extern "C"
#else
#define SONO_PLUGIN_LINKAGE
#endif

#define SONO_PLUGIN                                                                                \
    SONO_PLUGIN_LINKAGE __attribute__((visibility("default"))) const sono_plugin sono_this_plugin

#endif
