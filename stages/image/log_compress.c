/* log_compress: a magnitude or a power in decibels below a reference level. */
#include <string.h>

#include "base/own_memory.h"
#include "kernels/pixels/pixels.h"
#include "pipeline/job.h"
#include "stages/image/magnitude.h"
#include "stages/list.h"
#include "stages/reference.h"

enum { FRAME_MAX, FIRST_FRAME, FIXED };
static const char *const references[] = {"frame_max", "first_frame", NULL};

typedef struct {
    double range_db;
    const cJSON *reference;

    int mode;
    float fixed_level;
    sono_space space;
    void *level; /* in the target's space, unless each frame has its own */
    bool level_is_set;
} log_compress;

static const sono_option options[] = {
    {SONO_OPTION(log_compress, range_db), .live = true, .def = 60, .min = 1e-3, .max = 400,
     .help = "the output runs from minus this to 0"},
    {SONO_OPTION(log_compress, reference), .json_types = "string number",
     .help = "what 0 dB is: \"frame_max\" (default), \"first_frame\"'s maximum, or a level in the "
             "input's units"},
    {0},
};

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    log_compress *l = state;
    SONO_TRY(sono_need_envelope(stage, in, err));
    if (cJSON_IsNumber(l->reference)) {
        double level;
        SONO_TRY(sono_json_number(&level, l->reference, 1e-30, 1e38, "reference", err));
        l->fixed_level = (float)level;
        l->mode = FIXED;
    } else if (l->reference) {
        SONO_TRY(sono_json_choice(&l->mode, l->reference, references, "reference", err));
    }
    if (l->mode == FIRST_FRAME)
        sono_stage_need_whole_stream(
            stage, "reference: first_frame's level is known only to a run that makes that frame; "
                   "give the level itself, which a short run's save has in /level");
    out->dtype = SONO_F32;
    sono_format_set_quantity(out, SONO_DECIBELS);
    out->range_db = l->range_db;
    out->of_power = sono_format_holds(in, SONO_POWER);
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    log_compress *l = state;
    l->space = sono_target_space(sono_stage_plan(stage)->target);
    return l->mode == FRAME_MAX ? SONO_OK
                                : sono_own_memory_create(&l->level, l->space, sizeof(float), err);
}

/* The level of the first frame holds across live changes. */
static sono_status retune(sono_stage *stage, void *state, const void *new_state,
                          const sono_format *in, sono_error *err)
{
    (void)stage, (void)in, (void)err;
    ((log_compress *)state)->range_db = ((const log_compress *)new_state)->range_db;
    return SONO_OK;
}

static sono_status copy_level(void *to, const void *from, const sono_work *work, sono_error *err)
{
    if (!sono_target_is_gpu(work->target)) {
        memcpy(to, from, sizeof(float));
        return SONO_OK;
    }
    SONO_TRY(sono_gpu_copy(to, from, sizeof(float), work->stream, err));
    return sono_stream_finish(work->stream, err);
}

/* A blank frame cannot be the reference: every later one would be 0 dB all over. */
static sono_status set_level(log_compress *l, const sono_work *work, sono_error *err)
{
    const sono_format *in = work->in.format;
    if (l->mode == FIXED) {
        l->level_is_set = true;
        return copy_level(l->level, &l->fixed_level, work, err);
    }
    for (size_t f = 0; f < work->in.n_frames && !l->level_is_set; f++) {
        const void *frame = (const char *)work->in.data + f * sono_format_bytes(in);
        float peak;
        SONO_TRY(sono_peaks(l->level, frame, in->dtype, 1, sono_format_size(in), work->target,
                            work->stream, err));
        SONO_TRY(copy_level(&peak, l->level, work, err));
        l->level_is_set = peak > 0;
    }
    return SONO_OK;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    log_compress *l = state;
    const sono_frames *in = &work->in, *out = &work->out;
    size_t n = sono_format_size(in->format);
    (void)stage;
    if (l->level && !l->level_is_set)
        SONO_TRY(set_level(l, work, err));
    if (l->level)
        SONO_TRY(sono_repeat(sono_frames_levels(out), l->level, in->n_frames, work->target,
                             work->stream, err));
    else
        SONO_TRY(sono_peaks(sono_frames_levels(out), in->data, in->format->dtype, in->n_frames, n,
                            work->target, work->stream, err));
    return sono_decibels(out->data, in->data, in->format->dtype, out->format->of_power,
                         sono_frames_levels(out), (float)l->range_db, in->n_frames, n, work->target,
                         work->stream, err);
}

typedef struct {
    double level, range_db;
} exact_scale;

static void exact_value(double out[2], const void *context, const sono_frames *in, size_t index)
{
    const exact_scale *scale = context;
    sono_decibels_ref(out, sono_value_at(in, index), in->format->dtype,
                      sono_format_holds(in->format, SONO_POWER), &scale->level, scale->range_db, 1,
                      1);
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    const log_compress *l = state;
    const sono_frames *in = &query->in;
    (void)err;
    if (l->mode == FIXED)
        query->level = l->fixed_level;
    else if (l->mode == FRAME_MAX || !query->level)
        sono_peaks_ref(&query->level, in->data, in->format->dtype, 1, sono_format_size(in->format));
    sono_answer_each(stage, query, exact_value, &(exact_scale){query->level, l->range_db});
    return SONO_OK;
}

static void release(void *state)
{
    log_compress *l = state;
    sono_memory_destroy(l->level, l->space);
}

const sono_stage_class sono_stage_log_compress = {
    .name = "log_compress",
    .help = "An envelope (20 log10) or a power (10 log10) in decibels, as float32; the level used "
            "goes with each frame",
    .state_bytes = sizeof(log_compress),
    .options = options,
    .placement = SONO_ON_TARGET,
    .configure = configure,
    .start = start,
    .retune = retune,
    .process = process,
    .reference = reference,
    .reference_by_pixel = true,
    .release = release,
};
