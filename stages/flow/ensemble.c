/* ensemble: consecutive complex images as one frame, for the Doppler stages. */
#include "kernels/pixels/pixels.h"
#include "stages/flow/windows.h"
#include "stages/input.h"
#include "stages/list.h"
#include "stages/reference.h"

typedef struct {
    sono_windows windows;
    size_t n_frames, stride;
    bool ignore_timestamps;
} ensemble;

static const sono_option options[] = {
    {SONO_OPTION(ensemble, n_frames), .required = true, .min = 2, .max = 65536,
     .help = "the consecutive frames in each ensemble"},
    {SONO_OPTION(ensemble, stride), .min = 1, .max = 1e9,
     .help = "the step from the first frame of one ensemble to that of the next; default "
             "n_frames. Less overlaps them, and more leaves frames out"},
    {SONO_OPTION(ensemble, ignore_timestamps),
     .help = "for timestamps that are not the times of the firings: look for no pauses in them, "
             "and trust frame_rate_hz\n"
             "Otherwise a pause is a step back or one of over 1.5 frame spacings, and "
             "frame_rate_hz must agree with the timestamps within 2%."},
    {0},
};

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    const ensemble *e = state;
    size_t stride = e->stride ? e->stride : e->n_frames;
    SONO_TRY(sono_stage_need_images(stage, NULL, "put it after accumulate", err));
    if (!sono_format_holds(in, SONO_SIGNAL))
        return sono_stage_refuse_input(
            stage,
            "flow is found from the phase; take the complex image that a coherent accumulate gives",
            err);
    if (in->dtype != SONO_C64)
        return sono_stage_refuse_input(
            stage, "flow is found from complex64 IQ; add demodulate after the source", err);
    if (in->n_wavelengths)
        return sono_stage_refuse_input(
            stage,
            "its frames take several wavelengths in turn, which an ensemble would mix; give the "
            "source one of them, as replay's key wavelength does",
            err);
    SONO_TRY(sono_stage_gather(stage, e->n_frames, stride, err));
    if (!e->ignore_timestamps)
        SONO_TRY(sono_stage_follow_clock(&out->frame_rate_hz, stage,
                                         "ignore_timestamps joins frames across pauses", err));
    if (out->frame_rate_hz != in->frame_rate_hz)
        sono_stage_note(stage, "the timestamps show %.6g frames a second", out->frame_rate_hz);
    sono_format_stack(out, SONO_ENSEMBLE, e->n_frames);
    if (out->frame_rate_hz)
        sono_stage_note(stage, "%zu frames (%.4g ms), one every %zu frames (%.4g a second)",
                        e->n_frames, 1e3 * (double)e->n_frames / out->frame_rate_hz, stride,
                        out->frame_rate_hz / (double)stride);
    else
        sono_stage_note(stage, "%zu frames, one every %zu frames", e->n_frames, stride);
    return SONO_OK;
}

static void exact_value(double out[2], const void *context, const sono_frames *in, size_t index)
{
    (void)context;
    sono_to_complex_ref(out, sono_value_at(in, index), in->format->dtype, 1);
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    (void)state, (void)err;
    sono_answer_each(stage, query, exact_value, NULL);
    return SONO_OK;
}

const sono_stage_class sono_stage_ensemble = {
    .name = "ensemble",
    .help = "Groups consecutive complex images for the Doppler stages; none spans a lost frame "
            "or a pause\n"
            "It gives [ensemble][z][x], with the last image's sequence number and timestamp.\n\n"
            "After a loss, later ensembles keep their places: with 4 frames in each and frame 6 "
            "lost, they end at 3, 11 and 15. After a pause, a seek, a loop or a producer's "
            "restart, counting starts again. While the source is paused, the viewer and taps "
            "get the ensemble that ends at that frame. If frame_rate_hz disagrees with the "
            "timestamps, color_doppler is refused, and other stages follow the timestamps.",
    .state_bytes = sizeof(ensemble),
    .options = options,
    .size_key = "n_frames",
    .placement = SONO_ON_TARGET,
    .counts_use = true,
    .configure = configure,
    .start = sono_windows_start,
    .consume = sono_windows_consume,
    .look_back = sono_windows_look_back,
    .reference = reference,
    .release = sono_windows_release,
};
