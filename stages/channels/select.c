/* select: keeps some of a frame's transmits, as channel data or as their images. */
#include <stdlib.h>

#include "base/free_bytes.h"
#include "base/json_build.h"
#include "kernels/pixels/rows.h"
#include "model/transmits/subset.h"
#include "stages/list.h"
#include "stages/reference.h"

typedef struct {
    const cJSON *transmits;

    size_t n_kept, *kept;
    uint32_t *rows; /* transmits, or with `pairs` traces */
    void *device_rows;
    size_t n_rows, row_size;
    sono_acquisition *acquisition; /* of the output */
} selection;

static const sono_option options[] = {
    {SONO_OPTION(selection, transmits), .required = true, .json_types = "number array",
     .help = "the transmits to keep, counted from 0, in the order that the output has them\n"
             "From a half matrix each keeps all its receivers, by reciprocity. In a pulse_echo "
             "scan they are positions."},
    {0},
};

static sono_status read_kept(selection *s, size_t n_transmits, sono_error *err)
{
    bool is_list = cJSON_IsArray(s->transmits);
    size_t n = is_list ? sono_json_length(s->transmits) : 1;
    if (!n)
        return sono_refuse(err, "transmits", "is empty");
    /* After those that are kept comes a mark for each transmit. */
    if (!(s->kept = calloc(n + n_transmits, sizeof *s->kept)))
        return sono_fail_memory(err);
    size_t *is_kept = s->kept + n;
    const cJSON *item = is_list ? s->transmits->child : s->transmits;
    for (; s->n_kept < n; item = item->next) {
        size_t *t = &s->kept[s->n_kept++];
        SONO_TRY(sono_json_count(t, item, 0, (double)n_transmits - 1, "transmits", err));
        if (is_kept[*t]++)
            return sono_refuse(err, "transmits", "lists transmit %zu twice", *t);
    }
    return SONO_OK;
}

static sono_status keep_transmits(selection *s, const sono_format *in, sono_format *out,
                                  sono_error *err)
{
    if (!(s->rows = calloc(s->n_kept, sizeof *s->rows)))
        return sono_fail_memory(err);
    for (; s->n_rows < s->n_kept; s->n_rows++)
        s->rows[s->n_rows] = (uint32_t)s->kept[s->n_rows];
    s->row_size = sono_format_transmit_size(in);
    sono_format_stack(out, SONO_TRANSMIT, s->n_kept);
    return SONO_OK;
}

/* Of a half matrix, a transmit keeps the traces that stand for its own by reciprocity too. */
static sono_status list_pairs(selection *s, cJSON *json, const int32_t *trace_of, size_t n_elements,
                              sono_error *err)
{
    cJSON *pairs = cJSON_CreateArray();
    SONO_TRY(sono_json_put(json, "pairs", pairs, err));
    if (!(s->rows = calloc(s->n_kept * n_elements, sizeof *s->rows)))
        return sono_fail_memory(err);
    for (size_t i = 0; i < s->n_kept; i++)
        for (size_t e = 0; e < n_elements; e++) {
            int32_t trace = trace_of[s->kept[i] * n_elements + e];
            if (trace < 0)
                continue;
            s->rows[s->n_rows++] = (uint32_t)trace;
            sono_json_add(pairs, NULL, cJSON_CreateIntArray((int[]){(int)i, (int)e}, 2));
        }
    if (!s->n_rows)
        return sono_refuse(err, "transmits", "acquisition.pairs lists no trace of these");
    return sono_json_check_built(json, err);
}

static sono_status keep_traces(selection *s, cJSON *json, const sono_format *in, sono_format *out,
                               sono_error *err)
{
    const sono_acquisition *a = in->acquisition;
    size_t n = a->n_transmits * a->probe.n_elements;
    SONO_TRY(sono_host_check_free_bytes(n, 2 * sizeof(int32_t), "acquisition",
                                        "pairs of a transmit and an element", err));
    int32_t *trace_of = calloc(n, sizeof *trace_of);
    sono_status status =
        trace_of ? sono_acquisition_map_traces(trace_of, a, err) : sono_fail_memory(err);
    if (status == SONO_OK)
        status = list_pairs(s, json, trace_of, a->probe.n_elements, err);
    free(trace_of);
    s->row_size = in->n_samples;
    sono_format_stack(out, SONO_TRANSMIT, 1);
    out->n_channels = s->n_rows;
    return status;
}

/* Each position of a pulse-echo scan sends alone, so its traces are its transmits. */
static sono_status keep_positions(selection *s, cJSON **json, const sono_format *in,
                                  sono_format *out, sono_error *err)
{
    const sono_acquisition *a = in->acquisition;
    SONO_TRY(read_kept(s, a->n_traces, err));
    SONO_TRY(keep_transmits(s, in, out, err));
    s->row_size = in->n_samples;
    sono_format_stack(out, SONO_TRANSMIT, 1);
    out->n_channels = s->n_kept;
    *json = cJSON_Duplicate(a->json, true);
    cJSON_DeleteItemFromObjectCaseSensitive(*json, "pairs");
    cJSON_DeleteItemFromObjectCaseSensitive(*json, "channel_elements");
    cJSON *elements = sono_json_add_list(*json, "channel_elements");
    for (size_t i = 0; i < s->n_kept; i++) {
        size_t element = a->traces[s->kept[i]].element;
        sono_json_add(elements, NULL,
                      element == SONO_NO_ELEMENT ? cJSON_CreateNull()
                                                 : cJSON_CreateNumber((double)element));
    }
    return sono_json_check_built(*json, err);
}

/* Gives the output's acquisition, which the caller deletes, after a failure too. */
static sono_status keep_channels(selection *s, cJSON **json, const sono_format *in,
                                 sono_format *out, sono_error *err)
{
    const sono_acquisition *a = in->acquisition;
    if (a->wave == SONO_WAVE_PULSE_ECHO)
        return keep_positions(s, json, in, out, err);
    SONO_TRY(read_kept(s, a->n_transmits, err));
    SONO_TRY(sono_acquisition_subset(json, a, s->kept, s->n_kept, err));
    return a->has_pairs ? keep_traces(s, *json, in, out, err) : keep_transmits(s, in, out, err);
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    selection *s = state;
    if (!sono_format_is_channels(in) && !sono_format_is_stack(in, SONO_TRANSMIT))
        return sono_stage_refuse_input(stage, "that has no transmits; put select before accumulate",
                                       err);
    if (sono_format_holds(in, SONO_DECIBELS))
        return sono_stage_refuse_input(
            stage, "their level is the whole frame's; put select before log_compress", err);
    if (sono_format_is_stack(in, SONO_TRANSMIT)) {
        SONO_TRY(read_kept(s, in->n_transmits, err));
        return keep_transmits(s, in, out, err);
    }
    cJSON *json = NULL;
    sono_status status = keep_channels(s, &json, in, out, err);
    if (status == SONO_OK)
        status = sono_format_attach(&s->acquisition, out, json, err);
    cJSON_Delete(json);
    return status;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    selection *s = state;
    return sono_target_is_gpu(sono_stage_plan(stage)->target)
               ? sono_gpu_duplicate(&s->device_rows, s->rows, s->n_rows * sizeof *s->rows, err)
               : SONO_OK;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    const selection *s = state;
    const sono_format *in = work->in.format;
    (void)stage;
    sono_row_copy copy = {.out = work->out.data,
                          .in = work->in.data,
                          .rows = s->device_rows ? s->device_rows : s->rows,
                          .n_frames = work->in.n_frames,
                          .n_rows = s->n_rows,
                          .n_in_rows = sono_format_size(in) / s->row_size,
                          .row_bytes = s->row_size * sono_dtype_bytes(in->dtype)};
    return sono_copy_rows(&copy, work->target, work->stream, err);
}

static void exact_value(double out[2], const void *state, const sono_frames *in, size_t index)
{
    const selection *s = state;
    sono_dtype dtype = in->format->dtype;
    const void *value =
        sono_value_at(in, s->rows[index / s->row_size] * s->row_size + index % s->row_size);
    out[0] = sono_dtype_load(value, dtype, 0);
    out[1] = sono_dtype_is_complex(dtype) ? sono_dtype_load(value, dtype, 1) : 0;
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    (void)err;
    sono_answer_each(stage, query, exact_value, state);
    return SONO_OK;
}

static void release(void *state)
{
    selection *s = state;
    free(s->kept);
    free(s->rows);
    sono_memory_destroy(s->device_rows, SONO_DEVICE);
    sono_acquisition_destroy(&s->acquisition);
}

const sono_stage_class sono_stage_select = {
    .name = "select",
    .help = "Keeps the listed transmits of channel data, or their images",
    .state_bytes = sizeof(selection),
    .options = options,
    .placement = SONO_ON_TARGET,
    .configure = configure,
    .start = start,
    .process = process,
    .reference = reference,
    .release = release,
};
