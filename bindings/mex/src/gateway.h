/* What the files of the MEX function share. It builds under either complex API, in MATLAB and in
 * Octave. Nothing here raises an error: mexFunction does, once nothing is held. */
#ifndef SONO_MEX_GATEWAY_H
#define SONO_MEX_GATEWAY_H

#include "mex.h"
#include "sonopipe.h"

#define SONO_MEX_TRY(call)                                                                         \
    do {                                                                                           \
        sono_status status_ = (call);                                                              \
        if (status_ != SONO_OK)                                                                    \
            return status_;                                                                        \
    } while (0)

/* ---- values.c ---- */

void sono_mex_set_error(sono_error *err, sono_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define sono_mex_fail(err, status, ...) (sono_mex_set_error(err, status, __VA_ARGS__), (status))
#define sono_mex_refuse(err, ...) sono_mex_fail(err, SONO_ERR_INPUT, __VA_ARGS__)

/* UTF-8 that lasts for the call, or NULL for an empty array. */
sono_status sono_mex_text(const char **out, const mxArray *value, sono_error *err);
sono_status sono_mex_number(double *out, const mxArray *value, sono_error *err);
sono_status sono_mex_count(size_t *out, const mxArray *value, const char *key, sono_error *err);

/* MATLAB's first dimension is the library's last axis. The first sets dtype and shape alone. */
sono_status sono_mex_layout(sono_array *out, mxClassID class_id, bool is_complex, size_t rank,
                            const mwSize *size, sono_error *err);
sono_status sono_mex_view(sono_array *out, const mxArray *value, sono_error *err);

mxClassID sono_mex_class(sono_dtype dtype);
mxComplexity sono_mex_complexity(sono_dtype dtype);
size_t sono_mex_value_bytes(sono_dtype dtype);

/* A new host array like `array`, which is pointed at it. `order` lists the axes of one frame, from
 * 1, as MATLAB's dimensions are to run; an axis of frames comes last. */
sono_status sono_mex_create(mxArray **out, sono_array *array, const mxArray *order,
                            sono_error *err);

/* ---- fields.c ---- */

/* A struct of the frame's fields, and one of a table's columns. */
mxArray *sono_mex_create_fields(const sono_frame_info *info);
sono_status sono_mex_create_table(mxArray **out, const sono_frame *frame,
                                  const sono_frame_info *info, sono_error *err);

/* From a struct whose values are [column, row, frame]. One with no members sets nothing. */
sono_status sono_mex_set_fields(sono_pipeline *p, const mxArray *fields, const sono_array *frames,
                                sono_error *err);

/* ---- gpu.c ---- */

typedef struct {
    sono_array array;
    const void *held; /* the mxGPUArray of a gpuArray */
} sono_mex_frames;

/* A host array, or a gpuArray on `card`. Release it whatever the status. */
sono_status sono_mex_frames_read(sono_mex_frames *out, const mxArray *value, const mxArray *card,
                                 sono_error *err);
void sono_mex_frames_release(sono_mex_frames *frames);

/* A new packed gpuArray like `array`, which is pointed at it. */
sono_status sono_mex_create_on_device(mxArray **out, sono_array *array, sono_error *err);

/* ---- pipeline.c, producer.c and operator.c ---- */

typedef struct {
    void *object; /* of the command's kind */
    const mxArray *const *in;
    mxArray *out[2];
} sono_mex_call;

typedef struct {
    const char *name;
    int n_in; /* after the name and any handle */
    sono_status (*run)(sono_mex_call *call, sono_error *err);
} sono_mex_command;

/* Something that a handle stands for. */
typedef struct {
    const char *name;
    sono_mex_command open; /* sets call->object on success */
    const sono_mex_command *commands;
    const char *(*next_warning)(void *object); /* optional */
    void (*close)(void *object);
} sono_mex_kind;

extern const sono_mex_kind sono_mex_pipeline, sono_mex_producer, sono_mex_operator;

#endif
