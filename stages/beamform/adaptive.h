/* What beamform adds for `keep` and for the methods that work on delayed channels. */
#ifndef SONO_STAGES_BEAMFORM_ADAPTIVE_H
#define SONO_STAGES_BEAMFORM_ADAPTIVE_H

#include "kernels/delayed/delayed.h"
#include "stages/beamform/photoacoustic.h"

/* The axis in front of the images that `keep: "channel"` gives, one for each element. */
#define SONO_KEPT_CHANNEL "channel"

typedef struct {
    int keep;
    size_t subarray_size;
    double diagonal_loading, axial_averaging, max_lag, phase_sensitivity;

    bool is_on;                   /* the kernels of delayed.h run in place of delay and sum's */
    sono_delayed_options options; /* beamform sets `output` for a method, before configure */
    size_t free_bytes;
    sono_delayed *kernel;
} sono_adaptive;

extern const char *const sono_keep_choices[];

/* Rows of the option table of `owner`, whose member `adaptive` they fill. */
// clang-format off
#define SONO_ADAPTIVE_OPTION(owner, field, kind)                                                   \
    .key = #field, .offset = offsetof(owner, adaptive.field), .type = SONO_OPTION_##kind

#define SONO_ADAPTIVE_OPTIONS(owner)                                                               \
    {SONO_ADAPTIVE_OPTION(owner, keep, CHOICE), .choices = sono_keep_choices,                      \
     .help = "an axis that is not summed. channel gives each element's delayed and weighted "      \
             "echoes, summed over transmits; transmit makes the default graph omit accumulate"},   \
    {SONO_ADAPTIVE_OPTION(owner, subarray_size, COUNT), .live = true, .def = 32, .min = 1,         \
     .max = 256, .help = "minimum_variance: its channels, up to half of a pixel's aperture"},      \
    {SONO_ADAPTIVE_OPTION(owner, diagonal_loading, NUMBER), .live = true, .def = 0.01,             \
     .min = 1e-4, .max = 1e6,                                                                      \
     .help = "minimum_variance: a share of the mean eigenvalue; more is nearer delay and sum"},    \
    {SONO_ADAPTIVE_OPTION(owner, axial_averaging, NUMBER), .live = true, .has_auto = true,         \
     .def = NAN, .max = 64,                                                                        \
     .help = "minimum_variance and slsc: the rows on each side of a pixel that its covariance "    \
             "takes in. auto is those within half a wavelength, up to 8"},                         \
    {SONO_ADAPTIVE_OPTION(owner, max_lag, NUMBER), .live = true, .has_auto = true, .def = NAN,     \
     .min = 1, .max = 1e4, .help = "slsc: in elements. auto is a fifth of a pixel's aperture"},    \
    {SONO_ADAPTIVE_OPTION(owner, phase_sensitivity, NUMBER), .live = true, .def = 1, .max = 100,   \
     .help = "phase_coherence: how strongly a spread of phases darkens a pixel; 0 gives das"}
// clang-format on

/* These methods compare the channels of an aperture, which a taper would make unlike. */
static inline bool sono_adaptive_has_no_window(const sono_adaptive *a)
{
    return a->options.output == SONO_DELAYED_MINIMUM_VARIANCE ||
           a->options.output == SONO_DELAYED_SLSC;
}

/* At the end of configure. `out` is an image for each transmit, and wavelength_m may be NAN. */
sono_status sono_adaptive_configure(sono_adaptive *a, sono_stage *stage,
                                    const sono_das_problem *problem, sono_format *out,
                                    double wavelength_m, sono_error *err);

/* Declares the kernel's memory together with the stage's other_bytes. */
void sono_adaptive_prepare(sono_adaptive *a, sono_stage *stage, const sono_das_problem *problem,
                           size_t other_bytes);

sono_status sono_adaptive_start(sono_adaptive *a, sono_stage *stage,
                                const sono_das_problem *problem, sono_error *err);

/* beamform's reference. Its images have n_pixels, which lie at `places` in the problem's grid
 * unless that is NULL. */
sono_status sono_adaptive_answer(const sono_adaptive *a, const sono_photoacoustic *photoacoustic,
                                 sono_stage *stage, sono_query *query,
                                 const sono_das_problem *problem, const uint32_t *places,
                                 size_t n_pixels, sono_error *err);

#endif
