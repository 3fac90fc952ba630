#include "stages/list.h"

#include "stages/plugin.h"

#include "stages/fusion.h"

static const sono_stage_class *const classes[] = {
    &sono_stage_simulate,
    &sono_stage_push,
    &sono_stage_upload,
    &sono_stage_download,
    &sono_stage_python,
    &sono_stage_tgc,
    &sono_stage_bandpass,
    &sono_stage_matched_filter,
    &sono_stage_deconvolve,
    &sono_stage_hilbert,
    &sono_stage_pulse_inversion,
    &sono_stage_select,
    &sono_stage_decode,
    &sono_stage_demodulate,
    &sono_stage_beamform,
    &sono_stage_accumulate,
    &sono_stage_envelope,
    &sono_stage_log_compress,
    &sono_stage_stitch,
    &sono_stage_gate,
    &sono_stage_ensemble,
    &sono_stage_register,
    &sono_stage_clutter_filter,
    &sono_stage_power_doppler,
    &sono_stage_color_doppler,
    &sono_stage_vector_doppler,
    &sono_stage_spectral_doppler,
    &sono_stage_displacement,
    &sono_stage_overlay,
    &sono_stage_localize,
    &sono_stage_track,
    &sono_stage_density,
    NULL,
};

const sono_catalog sono_core_catalog = {.classes = classes, .fusion_rules = sono_fusion_rules};

/* A file that defines SONO_STAGE(mean) is declared here as `extern const sono_plugin
 * sono_plugin_mean`, and listed. */
const sono_plugin *const sono_listed_plugins[] = {NULL};
