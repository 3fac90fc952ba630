/* What the Python package needs beyond sonopipe.h. The two are built and shipped together, so this
 * header is not installed, and any version may change it. */
#ifndef SONOPIPE_PYTHON_H
#define SONOPIPE_PYTHON_H

#include "sonopipe.h"

/* The memory of a buffer that a function has kept a view of. */
typedef struct sono_python_memory {
    void *data;
    int space, card;
    void (*destroy)(const struct sono_python_memory *memory); /* once the pipeline is closed */
} sono_python_memory;

/* One frame for a `python` stage. It and its calls are valid until the function returns. */
typedef struct sono_python_call {
    sono_array in;           /* It is complete, and must only be read. A table is its rows. */
    const char *description; /* of the input, as sono_pipeline_describe gives it */
    uint64_t generation;     /* The description stays the same while this does. */
    uint64_t sequence;
    double timestamp_s;
    size_t n_rows;    /* of a table */
    bool is_deferred; /* The output is not planned yet, so `settle` must come before `emit`. */

    /* Asks `describe` for the output again, and starts the stages below. */
    sono_status (*settle)(struct sono_python_call *call, sono_error *err);

    /* Copies the result into the output: an array, or else n_rows of a table on the host. */
    sono_status (*emit)(struct sono_python_call *call, const sono_array *array, const void *rows,
                        size_t n_rows, size_t row_bytes, sono_error *err);

    /* A declared field of the frame, on the host; NULL if it has none of that name. */
    const void *(*field)(struct sono_python_call *call, const char *name);

    /* Hands over the input's memory, at most once in a run. NULL if that belongs to a producer. */
    void (*keep)(struct sono_python_call *call, sono_python_memory *out);
} sono_python_call;

/* `function` is the text of the stage's key of that name. Any thread may make these calls. */
typedef struct {
    /* The request has the stage's keys, the description of its "input", and "can_defer". Sets
     * *changes to the output as a plugin gives it, which lasts until this thread's next call, or to
     * NULL if the first result is to decide. */
    sono_status (*describe)(const char *function, const char *request_json, const char **changes,
                            bool *on_device, sono_error *err);

    sono_status (*call)(const char *function, sono_python_call *call, sono_error *err);
} sono_python_host;

/* The host must last as long as the process. */
void sono_python_attach(const sono_python_host *attached);

/* Of the memory that was free when the pipeline was planned; 0 before that. */
double sono_pipeline_memory_share(const sono_pipeline *p);

/* Before add_imaging: nobody will peek or view, so the pipeline need keep no frame for that. */
void sono_pipeline_forgo_peeks(sono_pipeline *p);

/* Serves the viewer's page until the pipeline is closed, and gives its address as a JSON string.
 * `listen` and `token` may be NULL, and are as the command's flags. libsonopipe_core refuses it. */
sono_status sono_pipeline_view(sono_pipeline *p, const char **json, const char *listen,
                               const char *token, sono_error *err);

#endif
