/* A stage of your own: one C or CUDA file, built as a shared library that defines
 *
 *     SONO_PLUGIN = { ... };
 *
 * It links nothing of sonopipe's, so the same file loads in the command, C, Python and MATLAB. A
 * plugin that was built for an earlier ABI loads too. */
#ifndef SONOPIPE_PLUGIN_H
#define SONOPIPE_PLUGIN_H

#include "sonopipe.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { SONO_PLUGIN_ABI = 2 };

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
    bool live; /* it may be set while the graph runs; the change falls between two frames */
} sono_key;

typedef struct sono_input_port {
    sono_array frame;  /* the input's dtype and shape; no data */
    bool is_image;     /* it has a grid */
    bool on_device;    /* the callbacks that end in _on_device will be called */
    size_t max_frames; /* in one call */

    /* Of channel data: sample n of transmit t has the flight time t0_s[t] + n / sample_rate_hz. */
    double sample_rate_hz, center_frequency_hz, sound_speed_m_per_s;
    const double *t0_s;

    const char *json; /* all that is known, as sono_pipeline_describe gives it */

    size_t size; /* values in one frame; a complex one counts once */

    /* For each of the frame's axes: index i lies at first + i * step, in metres or radians for
     * those of a grid. Both are NaN if the axis has no evenly spaced coordinates. */
    double first[SONO_MAX_AXES], step[SONO_MAX_AXES];

    const struct sono_input_port *next; /* of a join: its next input, or NULL */
} sono_input;

typedef struct {
    uint64_t sequence;
    double timestamp_s;
} sono_frame_stamp;

/* A table is `capacity` rows, each a C struct of its columns, and this in its last 16 bytes. It has
 * the dtype SONO_F64, and its size counts those. */
typedef struct {
    uint64_t n_rows, n_overflowed;
} sono_row_count;

typedef struct sono_batch sono_batch;

/* What the engine does for a stage during a call, as in batch->engine->emit(batch, 0). An `output`
 * is one of the batch's frames in `process`, and otherwise the frame last emitted on that port. A
 * number that is out of range gives NULL, or an error. */
typedef struct {
    /* In consume and flush: memory for one more frame on an output port, for the stage to fill. It
     * has the stamp and fields of the last frame taken. The frames are sent when the callback
     * returns, or when it emits again on a port that has one. */
    void *(*emit)(const sono_batch *batch, size_t port);

    /* The batch's frames of any input, counted from 0, and the stamp of one of them. */
    const void *(*input)(const sono_batch *batch, size_t input);
    sono_frame_stamp (*stamp)(const sono_batch *batch, size_t input, size_t frame);

    /* A frame's field, in the dtype that its description gives, or NULL if it has none. It is on
     * the host, except that `level` lies where the frame does. */
    const void *(*input_field)(const sono_batch *batch, size_t input, size_t frame,
                               const char *name);
    void *(*output_field)(const sono_batch *batch, size_t output, const char *name);

    /* On the host: adds a row to a table, which starts empty. If that is full, the row is counted
     * as overflowed. Gives NULL, or a message if the output is no table with rows of that size. */
    const char *(*add_row)(const sono_batch *batch, size_t output, const void *row, size_t bytes);
} sono_engine;

/* Whole frames, packed one after the other, in host or GPU memory. */
struct sono_batch {
    const void *in;           /* the first input's */
    void *out;                /* NULL in consume and flush */
    size_t n_frames;          /* 1 in consume, and 0 in flush */
    size_t in_size, out_size; /* values in one frame; a complex one counts once */
    uint64_t sequence;        /* of the first frame */
    void *stream;             /* a cudaStream_t: queue all work on it, and do not wait */
    const sono_engine *engine;
};

/* C++ compilers would otherwise warn of each such member that a plugin leaves out. */
#if defined(__cplusplus) && __cplusplus >= 201402L
#define SONO_OPTIONAL = {}
#else
#define SONO_OPTIONAL
#endif

/* Callbacks give NULL, or a message that says what is wrong and outlives the call. Those of one
 * state never overlap. */
typedef struct {
    int abi; /* SONO_PLUGIN_ABI */
    const char *name, *help;
    size_t state_bytes; /* the state starts zeroed, with the keys filled in */
    const sono_key *keys;

    /* Optional. Checks the input, whose pointers last for the call; max_frames is not known yet.
     * The output is like the input, unless *output_json is set to the members of `json` that
     * differ, as in {"dtype": "float32", "quantity": "magnitude"}; null takes one out.
     * Output port k has output_json[k]. */
    const char *(*configure)(void *state, const sono_input *input, const char **output_json);

    /* Optional. Allocates, before the first frame. */
    const char *(*start)(void *state, const sono_input *input);

    /* The short form gives one frame for each. With `process` alone, a graph on a GPU brings the
     * frames to the host for it. */
    const char *(*process)(void *state, const sono_batch *batch);
    const char *(*process_on_device)(void *state, const sono_batch *batch);

    /* Optional. Always runs, last. */
    void (*release)(void *state);

    /* The long form, in place of the short: it takes one frame, and emits none or more. */
    const char *(*consume)(void *state, const sono_batch *batch)SONO_OPTIONAL;
    const char *(*consume_on_device)(void *state, const sono_batch *batch)SONO_OPTIONAL;

    /* Optional, in the long form. Emits what is left when the stream ends or the run is stopped,
     * unless no frame came. */
    const char *(*flush)(void *state, const sono_batch *batch)SONO_OPTIONAL;

    /* Optional: the names of up to 3 input ports and, in the long form, of up to 4 output ports. A
     * config may leave the last inputs out. */
    const char *inputs[3] SONO_OPTIONAL, *outputs[4] SONO_OPTIONAL;

    /* The state carries something from frame to frame, as it always does in the long form. It then
     * lasts the whole run, and a paused source's repeats never reach it. A stage without memory
     * gets a new state at each live change. */
    bool has_memory SONO_OPTIONAL;

    /* Optional, with memory. A live change has configured `new_state`, from which the stage takes
     * what it needs. Without this callback, the live keys are copied. */
    const char *(*retune)(void *state, const void *new_state, const sono_input *input)SONO_OPTIONAL;

    /* Optional, with memory in the short form: the most earlier frames that an output depends on.
     * Without it the stage is refused under MPI and --resume. */
    size_t (*lead_in)(const void *state) SONO_OPTIONAL;
} sono_plugin;

#ifdef __cplusplus
}
#define SONO_PLUGIN_LINKAGE extern "C"
#else
#define SONO_PLUGIN_LINKAGE
#endif

#define SONO_PLUGIN                                                                                \
    SONO_PLUGIN_LINKAGE __attribute__((visibility("default"))) const sono_plugin sono_this_plugin

/* The same, for a file that may also be built into sonopipe: see stages/list.c. */
#ifdef SONO_BUILT_IN
#define SONO_STAGE(name) SONO_PLUGIN_LINKAGE const sono_plugin sono_plugin_##name
#else
#define SONO_STAGE(name) SONO_PLUGIN
#endif

#endif
