/* What a file format implements. To add one, write its file and name it in reader.c. */
#ifndef SONO_FORMATS_INPUT_H
#define SONO_FORMATS_INPUT_H

#include <stdlib.h>

#include "base/json.h"
#include "formats/containers/store.h"
#include "formats/framing.h"
#include "formats/reader.h"
#include "formats/readers/native/spans.h"

/* An open file. The reader frees all of it but the format's own state. */
typedef struct {
    const sono_read_request *request; /* until `open` returns */
    char *path;
    sono_store *store; /* NULL if the file is not MAT, HDF5 or .npz */
    sono_contents contents;
    sono_spans spans;       /* none unless the file can tell of changes */
    sono_lazy_array *array; /* the samples */
    sono_framing *framing;
    void *state;            /* state_bytes of the format's own, zeroed */
    const char *faulty_key; /* the key that an error is laid to; at first "path" */
    sono_error fault;       /* that kept `recognise` from telling */
    struct sono_scratch *scratch;
} sono_input;

/* Frames wanted of an input; as for sono_reader_read. */
typedef struct {
    void *data;
    sono_stamp *stamps;
    float *levels;
    size_t first_frame, n_frames;
    sono_threads *threads;
} sono_frame_order;

/* Where an order's frame goes; NULL if only stamps are wanted. */
static inline void *sono_frame_order_data(const sono_frame_order *order, const sono_input *input,
                                          size_t frame)
{
    return order->data ? (char *)order->data + frame * sono_format_bytes(&input->contents.format)
                       : NULL;
}

/* The keys, beside path, that steer a format. With any other format `dtype` and `shape` must agree
 * with the file, and the rest are refused. */
enum {
    SONO_TAKES_VARIABLE = 1,
    SONO_TAKES_AXES = 2,
    SONO_TAKES_BYTE_LAYOUT = 4,
    SONO_TAKES_BUFFER = 8,
    SONO_TAKES_WAVELENGTH = 64, /* without axes */
    SONO_TAKES_UNDO_GAIN = 128,
    SONO_TAKES_SUBSEQUENCES = 256
};

typedef struct {
    const char *name; /* NULL for one that is named for its store */
    unsigned takes;
    size_t state_bytes;
    bool (*recognise)(sono_input *input);
    /* Fills contents. Errors name neither key nor file. */
    sono_status (*open)(sono_input *input, sono_error *err);
    /* NULL reads input->framing. */
    sono_status (*read)(sono_input *input, const sono_frame_order *order, sono_error *err);
    void (*release)(sono_input *input); /* may be NULL; also runs after a failed open */
} sono_file_format;

extern const sono_file_format sono_file_variable, sono_file_native, sono_file_uff, sono_file_brain,
    sono_file_must, sono_file_verasonics, sono_file_picmus, sono_file_zea, sono_file_mfmc,
    sono_file_ipasc, sono_file_only_array, sono_file_npy, sono_file_csv, sono_file_raw;

/* Chosen by its path; each of its files is then one of the above. */
extern const sono_file_format sono_file_series;

/* For a summary of what none of them recognises. */
extern const sono_file_format sono_file_unknown;

/* Marks a key of the acquisition as worked out, not read. The key is not copied. */
static inline void sono_input_mark_derived(sono_input *input, const char *key)
{
    if (input->contents.n_derived < SONO_COUNT(input->contents.derived))
        input->contents.derived[input->contents.n_derived++] = key;
}

/* Passes on a status, laying a failure to a key. */
static inline sono_status sono_input_blame(sono_input *input, const char *key, sono_status status)
{
    if (status != SONO_OK)
        input->faulty_key = key;
    return status;
}

#define sono_input_refuse(input, err, key, ...)                                                    \
    sono_input_blame(input, key, sono_refuse(err, NULL, __VA_ARGS__))

/* Refuses a file that cannot be read until the user gives this key. A summary only keeps that as
 * its problem, and succeeds. */
sono_status sono_input_lack(sono_input *input, sono_error *err, const char *key, const char *format,
                            ...) __attribute__((format(printf, 4, 5)));

/* Makes input->array the channel data: sets its framing and the format, count and memory in
 * contents.
 */
sono_status sono_input_use_array(sono_input *input, sono_axis_order order, sono_error *err);

/* The request's axes; an empty order if it has none. */
sono_status sono_input_axes(sono_axis_order *out, sono_input *input, sono_error *err);

/* The request's shape, into the rank and shape of `out`. */
sono_status sono_input_shape(sono_lazy_array *out, sono_input *input, sono_error *err);

sono_status sono_input_note(sono_input *input, sono_error *err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Makes contents.poses, for the format to fill, and declares the field. The frames are counted. */
sono_status sono_input_create_poses(sono_input *input, sono_error *err);

/* Adds a copy of the path to the contents' parts. */
sono_status sono_input_add_part(sono_input *input, const char *path, sono_error *err);

/* Adds to the warning, unless it says so already. */
void sono_input_warn(sono_input *input, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Takes a block from malloc, or NULL from a failed one, and frees it once `open` has returned. */
sono_status sono_input_adopt(sono_input *input, void *block, sono_error *err);
void sono_input_free_scratch(sono_input *input);

/* Points *out at n zeroed items that last as long. */
#define SONO_INPUT_SCRATCH(out, input, n, err)                                                     \
    sono_input_adopt(input, *(out) = calloc(SONO_MAX(n, 1), sizeof **(out)), err)

/* Sets a member of the acquisition, or of an object within it: "probe.pitch_m". Takes value. */
sono_status sono_input_put(sono_input *input, const char *key, cJSON *value, sono_error *err);

/* The same, but leaves the member out if the value is NAN. */
sono_status sono_input_put_number(sono_input *input, const char *key, double value,
                                  sono_error *err);

#endif
