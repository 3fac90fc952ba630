#include "formats/correction.h"

#include "formats/geometry.h"

enum { INTEGER_BYTES = 1 << 22, TRACES_PER_ITEM = 16 };

static size_t count_traces(const sono_format *f) { return f->n_transmits * f->n_channels; }

static size_t count_stored_bytes(const sono_correction *c, const sono_format *f)
{
    return count_traces(f) * f->n_samples * sono_dtype_bytes(c->stored);
}

static size_t count_frames_at_once(const sono_correction *c, const sono_format *f)
{
    return SONO_MAX(INTEGER_BYTES / count_stored_bytes(c, f), 1);
}

static void activate(sono_correction *c, sono_input *input)
{
    sono_format *f = &input->contents.format;
    if (c->is_active)
        return;
    c->is_active = true;
    c->stored = f->dtype;
    if (!sono_dtype_is_integer(c->stored))
        return;
    sono_dtype real = sono_dtype_real(c->stored) == SONO_I16 ? SONO_F32 : SONO_F64;
    f->dtype = sono_dtype_is_complex(c->stored) ? sono_dtype_complex(real) : real;
    input->contents.held_bytes += count_frames_at_once(c, f) * count_stored_bytes(c, f);
}

void sono_correction_turn(sono_correction *c, sono_input *input, double phase_rad)
{
    activate(c, input);
    c->phase_rad += phase_rad;
}

sono_status sono_correction_invert(sono_correction *c, sono_input *input, size_t trace,
                                   sono_error *err)
{
    activate(c, input);
    if (!c->is_inverted &&
        !(c->is_inverted = calloc(count_traces(&input->contents.format), sizeof(bool))))
        return sono_fail_memory(err);
    c->is_inverted[trace] = true;
    return SONO_OK;
}

sono_status sono_correction_undo_gain(sono_correction *c, sono_field curve, sono_error *err)
{
    sono_input *s = curve.input;
    size_t n = s->contents.format.n_samples;
    double *gains = NULL;
    if (!s->request->undo_gain)
        return sono_field_exists(curve)
                   ? sono_input_note(s, err,
                                     "the samples have the scanner's gain curve in them (%s); "
                                     "\"undo_gain\": true divides it out",
                                     curve.name)
                   : SONO_OK;
    sono_table_shape shape = {1, n, INFINITY, "", SONO_REQUIRED};
    SONO_TRY(sono_input_blame(s, "undo_gain", sono_field_table(&gains, curve, shape, err)));
    activate(c, s);
    if (!(c->gains = calloc(n, sizeof *c->gains)))
        return sono_fail_memory(err);
    for (size_t i = 0; i < n; i++) {
        if (gains[i] != 0 && !(gains[i] >= 1e-12 && gains[i] <= 1e12))
            return sono_input_refuse(s, err, "undo_gain", "%s: need linear gains, got %g",
                                     curve.name, gains[i]);
        /* A sample that had no gain holds nothing to bring back. */
        c->gains[i] = gains[i] == 0 ? 0 : 1 / gains[i];
    }
    return sono_input_note(s, err, "samples are divided by %s, which runs over %s", curve.name,
                           sono_describe_span(gains, n).text);
}

typedef struct {
    const sono_correction *c;
    const sono_format *format;
    const char *from;
    char *to;
    size_t n_traces;
} correcting;

/* `to` may be `from`. */
#define CORRECT(name, from_type, to_type)                                                          \
    static void name(void *to, const void *from, const correcting *job, double sign)               \
    {                                                                                              \
        const from_type *in = from;                                                                \
        const double *gains = job->c->gains;                                                       \
        const to_type cosine = (to_type)(sign * cos(job->c->phase_rad));                           \
        const to_type sine = (to_type)(sign * sin(job->c->phase_rad));                             \
        const bool is_complex = sono_dtype_is_complex(job->c->stored);                             \
        for (size_t i = 0, n = job->format->n_samples; i < n; i++) {                               \
            to_type gain = gains ? (to_type)gains[i] : 1;                                          \
            if (!is_complex) {                                                                     \
                ((to_type *)to)[i] = gain * cosine * (to_type)in[i];                               \
                continue;                                                                          \
            }                                                                                      \
            to_type re = gain * (to_type)in[2 * i], im = gain * (to_type)in[2 * i + 1];            \
            ((to_type *)to)[2 * i] = re * cosine - im * sine;                                      \
            ((to_type *)to)[2 * i + 1] = re * sine + im * cosine;                                  \
        }                                                                                          \
    }

CORRECT(correct_int16, int16_t, float)
CORRECT(correct_int32, int32_t, double)
CORRECT(correct_float32, float, float)
CORRECT(correct_float64, double, double)

static void correct_traces(void *context, size_t item, size_t worker)
{
    static void (*const correct[])(void *, const void *, const correcting *,
                                   double) = {[SONO_I16] = correct_int16,
                                              [SONO_I32] = correct_int32,
                                              [SONO_F32] = correct_float32,
                                              [SONO_F64] = correct_float64};
    const correcting *job = context;
    const sono_correction *c = job->c;
    const sono_format *f = job->format;
    size_t end = SONO_MIN(job->n_traces, (item + 1) * TRACES_PER_ITEM);
    (void)worker;
    for (size_t i = item * TRACES_PER_ITEM; i < end; i++)
        correct[sono_dtype_real(c->stored)](
            job->to + i * f->n_samples * sono_dtype_bytes(f->dtype),
            job->from + i * f->n_samples * sono_dtype_bytes(c->stored), job,
            c->is_inverted && c->is_inverted[i % count_traces(f)] ? -1 : 1);
}

sono_status sono_correction_read(sono_correction *c, sono_input *input,
                                 const sono_frame_order *order, sono_error *err)
{
    const sono_format *f = &input->contents.format;
    if (!c->is_active)
        return sono_framing_read(input->framing, order->data, order->first_frame, order->n_frames,
                                 order->threads, err);
    size_t most = count_frames_at_once(c, f);
    if (c->stored != f->dtype && !c->integers &&
        !(c->integers = malloc(most * count_stored_bytes(c, f))))
        return sono_fail_memory(err);
    for (size_t done = 0; done < order->n_frames; done += most) {
        size_t n = SONO_MIN(most, order->n_frames - done);
        char *to = sono_frame_order_data(order, input, done),
             *from = c->integers ? c->integers : to;
        correcting job = {c, f, from, to, n * count_traces(f)};
        SONO_TRY(sono_framing_read(input->framing, from, order->first_frame + done, n,
                                   order->threads, err));
        sono_threads_for(order->threads, sono_ceil_div(job.n_traces, TRACES_PER_ITEM),
                         correct_traces, &job);
    }
    return SONO_OK;
}

void sono_correction_free(sono_correction *c)
{
    free(c->gains);
    free(c->is_inverted);
    free(c->integers);
    *c = (sono_correction){0};
}
