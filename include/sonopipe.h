/* sonopipe from C: open a graph, give it frames, and take any stage's output.
 *
 * Link libsonopipe, or libsonopipe_core inside a host that brings its own HDF5 or libstdc++; that
 * one lacks the stages that use files and sockets. No call prints, exits or resets the GPU. A
 * pipeline takes one call at a time, from any thread; different pipelines are independent. */
#ifndef SONOPIPE_H
#define SONOPIPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

const char *sono_version(void);

/* ---- Errors ---- */

typedef enum {
    SONO_OK,
    SONO_ERR_INPUT, /* a config, file or argument is wrong */
    SONO_ERR_IO,
    SONO_ERR_MEMORY,
    SONO_ERR_DEVICE,
    SONO_ERR_OVERFLOW, /* a queue was full and was not allowed to wait or drop */
    SONO_ERR_TIMEOUT,
    SONO_END,     /* from pull: the source has no more frames */
    SONO_NOT_YET, /* from pull and peek: no frame came in the time given; ask again */
} sono_status;

/* Filled by a call that gives anything but SONO_OK. */
typedef struct {
    sono_status status;
    char message[1024]; /* outermost context first: stage "rf": path: "a.bin": cause */
} sono_error;

/* ---- Arrays ---- */

/* Complex values are (real, imaginary) pairs. */
typedef enum {
    SONO_I16,
    SONO_I32,
    SONO_F32,
    SONO_F64,
    SONO_CI16, /* files and JSON show these two as int16 and int32 with a last axis "iq" */
    SONO_CI32,
    SONO_C64,
    SONO_C128,
} sono_dtype;

enum { SONO_MAX_AXES = 5 };

/* Describes memory, and owns none. Zero the fields that you do not need. Host memory needs no
 * alignment. */
typedef struct {
    void *data;
    sono_dtype dtype;
    size_t rank;
    size_t shape[SONO_MAX_AXES];

    bool has_strides;                 /* false: packed, with the last axis fastest */
    ptrdiff_t strides[SONO_MAX_AXES]; /* in bytes; they may be negative */
    void *imaginary; /* if set, `data` holds the real parts alone; the strides hold for both */

    /* GPU memory is packed and interleaved. A call reads or writes it behind the work that is
     * queued on `stream`, a cudaStream_t of its card, and is done with it on return. */
    bool on_device;
    int card;
    void *stream;
} sono_array;

/* Copies between arrays of one dtype and shape. If either is on a GPU, both are packed. */
sono_status sono_array_copy(const sono_array *to, const sono_array *from, sono_error *err);

/* Sets `data` to new memory for a packed array, on the host or on its card; and frees that. */
sono_status sono_array_allocate(sono_array *array, sono_error *err);
void sono_array_free(sono_array *array);

/* One frame in a pipeline's memory: read-only, and valid until the pipeline's next pull, process,
 * finish or close. One from peek lasts until the next peek or close. */
typedef struct {
    sono_array array;
    uint64_t sequence;
    double timestamp_s;
    double level; /* what 0 dB stands for, if the frame is in decibels; else 0 */
} sono_frame;

/* Numbers with a name: a field of a frame, or a column of a table. */
typedef struct {
    const char *name;
    const char *dtype; /* NumPy's name: int8 to int64, uint8 to uint64, float32 or float64 */
    const char *unit;  /* NULL or empty if there is none */
    size_t rank;       /* 0 for one number */
    size_t shape[3];
    const void *data;
} sono_named_array;

/* What else a frame carries. The library owns this struct, and later versions may add to its end.
 */
typedef struct {
    /* The declared fields, such as "pose", packed and on the host. The level is not among them. */
    size_t n_fields;
    const sono_named_array *fields;

    /* A table has columns. Its rows start at the frame's `data`, in the same memory, and each is a
     * C struct of the columns. A column's `data` is its value in the first row. */
    size_t n_columns;
    const sono_named_array *columns;
    size_t n_rows, row_bytes;
    uint64_t n_overflowed; /* further rows, which did not fit */
} sono_frame_info;

/* ---- Pipelines ---- */

typedef struct sono_pipeline sono_pipeline;

/* Zero is the default of each. They are copied. */
typedef struct {
    const char *device; /* auto, cpu, cuda or cuda:N */
    const char *output; /* the stage that pull and process give; default the last but for sinks */
    const char *folder; /* that the config's paths are relative to; default a config file's own */
    size_t n_threads;   /* default one for each core */
    size_t max_frames;  /* of a source other than push; default all */
    bool overwrite;     /* sinks may replace files */
} sono_options;

/* Checks a config, which has one source. Frames flow, and files are made, from the first push, pull
 * or process. `options` may be NULL. docs/reference/graphs.md describes configs. */
sono_status sono_pipeline_open(sono_pipeline **out, const char *config_json,
                               const sono_options *options, sono_error *err);
sono_status sono_pipeline_open_file(sono_pipeline **out, const char *path,
                                    const sono_options *options, sono_error *err);

/* Before frames flow, appends the stages that `sonopipe replay` would choose to make an image of
 * each frame. They end in "sum". `keys_json` is NULL or holds keys for "das", the beamform stage,
 * as in {"f_number": 1.5}. `frames` is NULL unless the source is push; only its dtype and shape are
 * read. */
sono_status sono_pipeline_add_imaging(sono_pipeline *p, const char *keys_json,
                                      const sono_array *frames, sono_error *err);

/* The calls from here to flush are for a `push` source. A frame is [transmit][channel][sample],
 * less any leading axes of length 1, or an image if the source has a `grid`, or as its `axes` say;
 * one more axis in front counts frames. The first array settles dtype, shape and batch size, and
 * whether the ends of the graph lie in GPU memory. An array of the wrong dtype or shape leaves the
 * pipeline as it was. */

#define SONO_UNKNOWN_COUNT SIZE_MAX

/* Sets *out to the packed array, with no data, that process makes of `frames`. It has an axis of
 * frames if they have one, and is on their GPU if they are on one. Below an `ensemble` it always
 * has that axis, which counts the ensembles that they complete; if that is none, process ignores
 * it. Below a stage that emits as it chooses, that count is SONO_UNKNOWN_COUNT: take the output
 * with push or push_batch, and pull. */
sono_status sono_pipeline_prepare(sono_pipeline *p, sono_array *out, const sono_array *frames,
                                  sono_error *err);

/* Gives "timestamp_s" and fields to the frames of the next process or push, or of the next round of
 * push_batch; of `frames` only the dtype and shape are read. Each has one value for all the frames,
 * or one for each along a first axis. They are copied. Until frames flow, a field that the source's
 * `fields` lack is added to them. Every field there must then be given with every array. */
sono_status sono_pipeline_set_fields(sono_pipeline *p, const sono_named_array *fields,
                                     size_t n_fields, const sono_array *frames, sono_error *err);

/* Writes every frame's output to `out`: that array, with any strides and in either memory. With
 * NULL the output is let go. Tables, and the fields of the output, come from pull instead. */
sono_status sono_pipeline_process(sono_pipeline *p, const sono_array *out, const sono_array *frames,
                                  sono_error *err);

/* Copies one frame in, and returns while it is worked on. Two may be waiting for their pull. Below
 * an `ensemble` only a frame that completes one waits, and until then pull gives SONO_END at once.
 */
sono_status sono_pipeline_push(sono_pipeline *p, const sono_array *frame, sono_error *err);

/* The same for an array of many frames. It pushes as many as travel together, from frame *next on,
 * and moves *next past them. Pull until SONO_END after each call. SONO_END if no frame was left. */
sono_status sono_pipeline_push_batch(sono_pipeline *p, const sono_array *frames, size_t *next,
                                     sono_error *err);

/* Ends the stream, so that the stages emit what they have held back. Pull then gives the frames
 * that are still to come, until SONO_END. Without it, finish flushes to the sinks alone. */
sono_status sono_pipeline_flush(sono_pipeline *p, sono_error *err);

/* The output's next frame; none is skipped. timeout_s may be INFINITY. */
sono_status sono_pipeline_pull(sono_pipeline *p, sono_frame *out, double timeout_s,
                               sono_error *err);

/* Any stage's output, fused or not, on the host: for the frame that was last pushed or, from a file
 * or a simulation, last pulled. From a live source, or after a pull that gave SONO_NOT_YET, it is
 * the newest, as it is for a stage below an `ensemble`. */
sono_status sono_pipeline_peek(sono_pipeline *p, sono_frame *out, const char *stage,
                               double timeout_s, sono_error *err);

/* The fields and columns of a frame from pull or peek, while that is valid; NULL for any other. */
const sono_frame_info *sono_pipeline_frame_info(sono_pipeline *p, const sono_frame *frame);

/* The `data` of one of those fields; NULL if the frame has none of that name. */
const void *sono_pipeline_field(sono_pipeline *p, const sono_frame *frame, const char *name);

/* Takes {"das.f_number": 1.5, ...}: all of it or none. Before frames flow any key can be set;
 * later, live ones, from the next frame that the source begins. */
sono_status sono_pipeline_set(sono_pipeline *p, const char *changes_json, sono_error *err);

/* The next five calls give JSON text, which lasts until any of them is called again. */

/* The value in force of a key such as "das.f_number". */
sono_status sono_pipeline_get(sono_pipeline *p, const char **json, const char *key,
                              sono_error *err);

/* A stage's frames, or with NULL the output's: "dtype", "shape", "axes", "quantity", and "grid" or
 * "acquisition". With a push source, that is known once an array has been given. */
sono_status sono_pipeline_describe(sono_pipeline *p, const char **json, const char *stage,
                                   sono_error *err);

/* Counts and times so far, as --report writes them. */
sono_status sono_pipeline_report(sono_pipeline *p, const char **json, sono_error *err);

/* What `sonopipe verify --json` prints, for the options in force; the pipeline is left as it is.
 * `frame` is NULL unless the source is push. A wrong image gives SONO_OK, and "ok": false. */
sono_status sono_pipeline_verify(sono_pipeline *p, const char **json, const sono_array *frame,
                                 sono_error *err);

/* What `sonopipe focus --json` prints, for the options in force; the pipeline is left as it is.
 * `frames` is NULL unless the source is push. `options_json` is NULL, or has any of these flags:
 *
 *     {"frame": 0, "key": "das.layers.0.sound_speed_m_per_s", "range": [1400, 1650, 21],
 *      "fixed_waves": false, "print_config": false}
 *
 * With the last, the result's "config" is the graph with the best value. A curve with no peak gives
 * SONO_OK, and "best": null. "map" and "map_path" estimate a map: see docs/howto/media.md. */
sono_status sono_pipeline_focus(sono_pipeline *p, const char **json, const sono_array *frames,
                                const char *options_json, sono_error *err);

/* The oldest warning that has not been taken, or NULL; it lasts until the next. Show them. */
const char *sono_pipeline_warning(sono_pipeline *p);

/* Stops the source, lets its frames drain, closes the files and gives the run's first error. The
 * report is then final. */
sono_status sono_pipeline_finish(sono_pipeline *p, sono_error *err);

/* Finishes it if need be, frees it and sets *p to NULL, which it may be already. */
void sono_pipeline_close(sono_pipeline **p);

/* ---- Measuring images ---- */

/* Both set *json to what `sonopipe measure --json` prints; free it with sono_text_free.
 * `options_json` is NULL, or has any of that command's flags, with places in metres:
 *
 *     {"frame": 0, "point": [[0, 0.02]], "radius": 0.001,
 *      "region": {"cyst": {"disk": [0, 0.02, 0.003]}, "tissue": {"box": [0, 0.01, 0.01, 0.03]}}}
 *
 * `image` has the axes of its grid, and may have an axis of frames in front. Its description is
 * what sono_pipeline_describe gives, or a tap's header, or just {"grid": ...}. With no "quantity",
 * a real image is an envelope. Decibels may have a "level", which is 1 by default. */
sono_status sono_measure(char **json, const sono_array *image, const char *description_json,
                         const char *options_json, sono_error *err);

/* The same for a saved image. libsonopipe_core reads no files, and refuses this call. */
sono_status sono_measure_file(char **json, const char *path, const char *options_json,
                              sono_error *err);

void sono_text_free(char *text);

/* ---- Plugins ---- */

/* Loads a stage type (sonopipe_plugin.h) for the pipelines that are opened afterwards. It stays
 * loaded; loading it again does nothing. */
sono_status sono_plugin_load(const char *path, sono_error *err);

/* ---- Frames from your program ---- */

/* Many frames in one array travel in batches, as tensor cores need. The first array sets the
 * batch size, unless the source has `batch_frames`. Host arrays are copied once. A frame with a
 * sample that is not finite is refused, and those before it still reach the sinks. An output of
 * five axes needs pull. Peek costs nothing until it is first used.
 *
 * Below an `ensemble`, the size of the output differs from call to call. So call prepare before
 * each process, and after set_fields, since ensembles start again where the timestamps pause. A
 * refused frame takes no sequence number, so the next takes its place in the ensemble.
 *
 * If the graph has sinks, call finish before close to get their errors. */

/* ---- Frames from a file or a scanner ---- */

/* With any source but `push`, pull until SONO_END. A file waits for your pulls, but is read a
 * batch ahead, and set does not reach the frames that have been read; `"batch_frames": 1` in the
 * source makes that one frame. `paused` and `position` can be set from the first pull until
 * SONO_END.
 *
 * A live source does not wait: docs/reference/graphs.md#queues says what happens when you fall
 * behind. A ring whose `n_slots` you give has no slot to spare, so a peek at its samples waits
 * for a new frame. */

/* ---- GPU memory ---- */

/* Set `on_device`, `card` and `stream` in a sono_array. If the first array is on the GPU, frames
 * never visit the host, and pull gives GPU memory too. GPU arrays are in sonopipe's order of
 * axes, and are not checked for NaN. A call makes the pipeline's card the calling thread's.
 *
 * Process reads and writes GPU arrays in place, up to 1,024 frames at a time, and queues the work
 * from the calling thread. It copies them if they overlap or do not start on a multiple of 16
 * bytes, or if the graph has a tap. A stream that is being captured into a CUDA graph is
 * refused. */

/* ---- Inside your process ---- */

/* The library sets no signal handler. Its threads block all signals but those of their own
 * faults.
 *
 * After a `fork`, the child opens pipelines of its own, and leaves its parent's alone and
 * unclosed. It has no GPU if the parent has used one. A fork waits for any call of HDF5, matio
 * or LAPACK that is under way.
 *
 * Frames keep off your default CUDA stream, but making tables, at the start or for a live
 * change, takes turns with it. A live change of an `svd` filter waits once for all work on the
 * card. After a GPU fault, such as an illegal address in any kernel of the process, every CUDA
 * call fails until the process is restarted.
 *
 * libsonopipe calls HDF5 and matio from one thread at a time. If you link the same copies, HDF5
 * must be a thread-safe build, and you must close your own files: the library turns off HDF5's
 * exit handler, and takes matio's log. */

#ifdef __cplusplus
}
#endif

#endif
