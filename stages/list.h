/* Every stage type. */
#ifndef SONO_STAGES_LIST_H
#define SONO_STAGES_LIST_H

#include "pipeline/stage.h"

/* In the core library. */
extern const sono_stage_class sono_stage_simulate, sono_stage_push, sono_stage_demodulate,
    sono_stage_beamform, sono_stage_accumulate, sono_stage_envelope, sono_stage_log_compress;
extern const sono_stage_class sono_stage_ensemble, sono_stage_clutter_filter,
    sono_stage_power_doppler, sono_stage_color_doppler, sono_stage_overlay;
extern const sono_stage_class sono_stage_register, sono_stage_vector_doppler,
    sono_stage_spectral_doppler, sono_stage_displacement;
extern const sono_stage_class sono_stage_tgc, sono_stage_bandpass, sono_stage_pulse_inversion;
extern const sono_stage_class sono_stage_select, sono_stage_decode;
extern const sono_stage_class sono_stage_matched_filter, sono_stage_deconvolve, sono_stage_hilbert;
extern const sono_stage_class sono_stage_python;
extern const sono_stage_class sono_stage_localize, sono_stage_track, sono_stage_density;
extern const sono_stage_class sono_stage_stitch, sono_stage_gate;
extern const sono_catalog sono_core_catalog;

/* In the I/O library, whose catalog includes the core's. */
extern const sono_stage_class sono_stage_replay, sono_stage_image, sono_stage_save,
    sono_stage_record, sono_stage_video, sono_stage_acquire, sono_stage_tap;
extern const sono_catalog sono_io_catalog;

/* replay for a receiver that needs only the samples: channel data comes with no acquisition. */
extern const sono_stage_class sono_stage_replay_samples;

#endif
