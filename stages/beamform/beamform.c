/* beamform: delay and sum over receivers. Fused with accumulate, it sums over transmits too. */
#include "base/own_memory.h"
#include "kernels/das/method.h"
#include "kernels/pixels/pixels.h"
#include "kernels/problems.h"
#include "kernels/saft/saft.h"
#include "kernels/sample_points.h"
#include "model/arrangement.h"
#include "model/keys.h"
#include "stages/beamform/adaptive.h"
#include "stages/beamform/coverage.h"
#include "stages/beamform/flight.h"
#include "stages/beamform/linear.h"
#include "stages/beamform/method_reference.h"
#include "stages/beamform/moving.h"
#include "stages/beamform/photoacoustic.h"
#include "stages/beamform/problem.h"
#include "stages/beamform/views.h"
#include "stages/fusion.h"
#include "stages/input.h"
#include "stages/list.h"
#include "stages/reference.h"
#include "stages/scan/unplaced.h"

typedef struct {
    const cJSON *grid, *layers, *views, *tables, *sound_speed_map;
    double f_number;
    size_t table_index;
    int window, transmit_weights, interpolation, precision, method;
    sono_adaptive adaptive;
    sono_moving moving; /* If it is on, copies of this state do the job. */

    const sono_format *in;
    sono_grid pixels;
    sono_arrangement arranged; /* of a list of points */
    sono_flight flight;
    sono_views *viewed; /* If it is set, it does the whole job. */
    sono_photoacoustic photoacoustic;
    sono_das_setup setup;
    bool may_fold;
    const sono_das_variant *variant;
    void *plan;
    sono_finisher finisher;

    /* Kernels take and give complex64, in their own order; anything else goes through these. */
    sono_space space;
    size_t samples_bytes, images_bytes;
    void *samples, *images, *device_places;
    sono_event converted; /* on a GPU: the samples of every group so far */

    /* Of RF that the stage has taken on and its kernel does not take. */
    const sono_demodulation *demodulation;
    sono_demodulator *demodulator;
} beamform;

/* In the order of the enums that they stand for; the windows follow "auto". */
static const char *const windows[] = {"auto", "rect", "hann", "tukey", NULL};
static const char *const interpolations[] = {"linear", "cubic", NULL};
static const char *const precisions[] = {"auto", "float32", NULL};
static const char *const methods[] = {"auto",
                                      "das",
                                      "coherence_factor",
                                      "dmas",
                                      "back_projection",
                                      "minimum_variance",
                                      "slsc",
                                      "phase_coherence",
                                      NULL};
static const char *const weightings[] = {"auto", "none", NULL};

enum { METHOD_AUTO, METHOD_BACK_PROJECTION = 4, METHOD_MINIMUM_VARIANCE };

static const sono_option options[] = {
    {SONO_OPTION(beamform, grid), .gives = SONO_GIVES_GRID, .json_types = "object",
     .members = sono_grid_options,
     .help = "the pixels; an axis that is left out covers the record and what the waves light\n"
             "A sector needs both its axes. A live change can move the ends of an axis, but not "
             "its count. "
             "Default axes stay put when the sound speed changes."},
    SONO_COORDINATES_OPTION(beamform),
    {SONO_OPTION(beamform, f_number), .live = true, .has_auto = true, .def = NAN, .max = 1000,
     .help = "depth over the width of the aperture that a pixel uses; 0 = the whole aperture. "
             "auto is 1.5 for plane and focused waves, unless the probe is a phased array, and "
             "else 0\n"
             "See docs/reference/physics.md#weights."},
    {SONO_OPTION(beamform, window), .live = true, .choices = windows,
     .help = "the apodization across the aperture\n"
             "auto is tukey for plane and focused waves, unless the probe is a phased array or "
             "f_number is 0, and else rect. tukey tapers the outer half."},
    {SONO_OPTION(beamform, transmit_weights), .choices = weightings,
     .help = "auto: a wave weighs 0 where it did not go, and a single element sends with "
             "the f_number and window that it receives with"},
    {SONO_OPTION(beamform, interpolation), .choices = interpolations,
     .help = "how a trace is read between its samples\n"
             "cubic is Catmull-Rom. Samples are zero outside the record."},
    {SONO_OPTION(beamform, precision), .choices = precisions,
     .help = "auto allows half precision, with errors under -55 dB; float32 keeps them under -70 "
             "dB\n"
             "These are error powers against float64, for delay and sum at any input scale."},
    {SONO_OPTION(beamform, method), .live = true, .choices = methods,
     .help = "how a pixel's pairs are combined: their sum, that sum times its coherence factor, "
             "delay-multiply-and-sum, photoacoustic back-projection, minimum variance, short-lag "
             "spatial coherence, or the sum times its phase coherence. auto is back_projection "
             "for real RF with transmits of type none, unless it follows hilbert, and else das\n"
             "See docs/reference/methods.md."},
    SONO_ADAPTIVE_OPTIONS(beamform),
    {SONO_OPTION(beamform, layers), .live = true, .json_types = "array",
     .members = sono_layer_options,
     .help = "the media from the probe down, through which rays refract\n"
             "Rays take 8 to 12 bytes for each pixel and element or wave. During a run, [] goes "
             "back to straight rays or to the acquisition's wedge."},
    {SONO_OPTION(beamform, views), .json_types = "array string",
     .help = "the views of the total focusing method, as in [\"L-L\", \"TT-T\"], or \"all\" for "
             "21: the modes of the legs in the last layer, with the pixel at the dash. Their "
             "transmits are summed\n"
             "The 15 reverses, such as T-TT, may be listed too, and differ only for plane waves. "
             "The image is [view][z][x], and skip views are 0 outside the part. f_number "
             "defaults to the whole aperture, and the default grid reaches one thickness to each "
             "side of the probe, or three ahead of a wedge. Views go with das, coherence_factor "
             "and dmas, but not with keep, tables or sound_speed_map."},
    {SONO_OPTION(beamform, sound_speed_map), .live = true, .json_types = "object",
     .members = sono_speed_map_options,
     .help = "instead of layers: the sound speed at each point of a plane or volume; sound takes "
             "the quickest path\n"
             "It replaces layers, tables and a wedge. Speeds are 50 to 25,000 m/s. The default "
             "grid is cut down to it, and its edge is extended to elements outside it. f_number "
             "and window follow straight lines, and Doppler uses the median speed over the grid. "
             "During a run, setting it reads the file again, setting its values changes only "
             "the speeds, and {} removes it. "
             "First arrivals are within 1/16 period of Snell's law. A coarse volume is refined "
             "to at most 3 million nodes. Its tables take 4 bytes for each element and node, and "
             "8 for each wave, and are thinned above 2.2 GB."},
    {SONO_OPTION(beamform, tables), .json_types = "array",
     .help = "instead of layers: HDF5 files of flight times for the grid: /transmit_s, "
             "/receive_s, and optional /transmit_weight and /receive_weight\n"
             "MAT files will also do, and any real type. Times are finite and at most 1 s. "
             "Weights default to 1, and may be negative. A volume's axes are [z][y][x], a "
             "sector's [r][angle] and a list's [point]. t0_s, delay_s and gain still apply, "
             "f_number and window follow straight lines, and a wave has only the table's weight. "
             "All files stay in memory, at 8 bytes a time and 4 a weight. The grid is required, "
             "and cannot change during a run."},
    {SONO_OPTION(beamform, table_index), .live = true, .needs = "tables", .max = 1e6,
     .help = "which of the tables to use, from 0"},
    {0},
};

static void note_fits(sono_stage *stage, const sono_acquisition *a)
{
    size_t n[SONO_LEG_FLASH + 1] = {0};
    for (size_t t = 0; t < a->n_transmits; t++)
        n[a->transmits[t].front]++;
    if (a->wave == SONO_WAVE_DELAYS)
        sono_stage_note(stage,
                        "the delays make %zu plane, %zu diverging and %zu focused waves; %zu are "
                        "timed by their first arrival",
                        n[SONO_LEG_PLANE], n[SONO_LEG_DIVERGING], n[SONO_LEG_FOCUSED],
                        n[SONO_LEG_FIRST_ARRIVAL]);
}

static sono_aperture choose_aperture(const beamform *b, const sono_acquisition *a)
{
    sono_aperture aperture = sono_aperture_choose(a, b->f_number);
    if (b->window)
        aperture.window = (sono_window)(b->window - 1);
    if (sono_adaptive_has_no_window(&b->adaptive))
        aperture.window = SONO_WINDOW_RECT;
    aperture.transmit_weights = b->transmit_weights == 0;
    return aperture;
}

/* That of the last layer that reaches up to this depth. */
static double deepest_speed(const sono_layers *layers, double z_m)
{
    int k = 0;
    while (k + 1 < layers->count && layers->bottoms[k].least_z_m < z_m)
        k++;
    return 1 / layers->slowness_s_per_m[k];
}

/* A view's rays leave the elements at any angle, so by default it has no f_number. */
static sono_status configure_views(sono_stage *stage, beamform *b, const sono_format *in,
                                   sono_format *out, sono_error *err)
{
    const char *other =
        b->tables && b->tables->child                 ? "tables"
        : sono_speed_map_is_given(b->sound_speed_map) ? "sound_speed_map"
        : b->method >= METHOD_BACK_PROJECTION         ? "method"
        : b->adaptive.keep &&
                (b->views || strcmp(sono_keep_choices[b->adaptive.keep], "transmit") != 0)
            ? "keep"
            : NULL;
    if (other)
        return sono_refuse(err, other,
                           "does not go with %s, which takes layers and the methods das, "
                           "coherence_factor and dmas",
                           b->views ? "views" : "bottom_m \"auto\"");
    if (b->views && isnan(b->f_number))
        b->f_number = 0;
    const sono_views_keys keys = {b->views,
                                  b->layers,
                                  b->grid,
                                  choose_aperture(b, in->acquisition),
                                  (sono_interpolation)b->interpolation,
                                  (sono_precision)b->precision,
                                  b->method == METHOD_AUTO ? SONO_METHOD_DAS
                                                           : (sono_method)(b->method - 1),
                                  &b->moving};
    SONO_TRY(sono_views_configure(&b->viewed, stage, &keys, in, out, err));
    sono_moving_describe(out, &b->moving);
    return SONO_OK;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    beamform *b = state;
    SONO_TRY(sono_stage_need_channels(stage, "feed it from a source or demodulate", err));
    if (!sono_format_holds(in, SONO_SIGNAL))
        return sono_stage_refuse_input(stage, "an envelope has no phase; take it after beamform",
                                       err);
    if (!sono_dtype_is_complex(in->dtype) &&
        2 * in->acquisition->center_frequency_hz >= in->acquisition->sample_rate_hz)
        return sono_stage_refuse_input(
            stage, "RF of two samples a period or fewer cannot be interpolated; add demodulate",
            err);
    SONO_TRY(sono_acquisition_need_geometry(in->acquisition, err));
    const sono_moving_keys keys = {b->grid, b->layers, sono_speed_map_is_given(b->sound_speed_map),
                                   b->tables && b->tables->child};
    SONO_TRY(sono_moving_configure(&b->moving, stage, b, &keys, &in, err));
    if (sono_views_are_wanted(b->views, b->layers, in->acquisition))
        return configure_views(stage, b, in, out, err);
    const sono_grid *grid = &b->pixels;
    const sono_layers *layers = &b->flight.layers;
    SONO_TRY(sono_flight_parse(&b->flight, in->acquisition, b->layers, b->tables, b->table_index,
                               sono_speed_map_is_given(b->sound_speed_map),
                               !sono_grid_is_partial(b->grid), err));
    SONO_TRY(sono_flight_read_map(&b->flight, stage, in->acquisition, b->sound_speed_map, err));
    SONO_TRY(
        sono_choose_grid(&b->pixels, sono_moving_own_grid(&b->moving, b->grid), in, layers, err));
    SONO_TRY(sono_moving_place_grid(&b->pixels, &b->moving, b->grid, err));
    sono_medium_map_clip(&b->pixels, &b->flight.map, b->grid);
    if (sono_grid_is_list(grid))
        SONO_TRY(sono_arrangement_create(&b->arranged, grid, err));
    if (b->method >= METHOD_MINIMUM_VARIANCE)
        b->adaptive.options.output = (sono_delayed_output)(SONO_DELAYED_MINIMUM_VARIANCE +
                                                           b->method - METHOD_MINIMUM_VARIANCE);
    sono_aperture aperture = choose_aperture(b, in->acquisition);
    bool back_projects = b->method == METHOD_AUTO
                             ? sono_is_photoacoustic_rf(in) && !in->is_quadrature
                             : b->method == METHOD_BACK_PROJECTION;
    SONO_TRY(sono_photoacoustic_create(&b->photoacoustic, stage, in, grid, back_projects, err));
    sono_das_problem *p = &b->setup.problem;
    SONO_TRY(sono_das_setup_create(&b->setup, &b->photoacoustic.channels,
                                   b->arranged.places ? &b->arranged.grid : grid, &aperture, err));
    const beamform *first = sono_stage_first_state(stage);
    SONO_TRY(sono_flight_apply(&b->flight, first ? &first->flight : NULL, stage, &b->setup,
                               in->acquisition, grid, &b->arranged, err));
    sono_photoacoustic_weigh_legs(&b->photoacoustic, &b->setup);
    if (b->moving.checks_coverage)
        SONO_TRY(sono_check_coverage(p, in, layers, first, err));
    sono_stage_declare_held(stage, p->n_transmits * p->n_receivers * sizeof *p->trace_of +
                                       (p->n_transmits + p->n_receivers) * sizeof(sono_leg) +
                                       b->setup.legs.n_firings * sizeof(sono_firing));
    p->interpolation = (sono_interpolation)b->interpolation;
    p->precision = (sono_precision)b->precision;
    p->method = b->method == METHOD_AUTO || b->method >= METHOD_BACK_PROJECTION
                    ? SONO_METHOD_DAS
                    : (sono_method)(b->method - 1);
    if (p->method == SONO_METHOD_DMAS && !sono_dtype_is_complex(in->dtype))
        p->method = SONO_METHOD_REAL_DMAS;
    if (p->method != SONO_METHOD_DAS)
        sono_stage_hold_groups(stage);
    b->may_fold = p->reciprocal && p->method == SONO_METHOD_DAS;
    p->reciprocal = false;
    p->per_transmit = true;
    b->in = in;

    sono_box box = sono_grid_box(grid);
    double wavelength_m =
        sono_wavelength_between(in->acquisition, layers, box.low_m.z, box.high_m.z);
    sono_warn_of_coarse_rows(stage, grid, wavelength_m);
    char text[128];
    sono_stage_note(stage, "%s", sono_grid_text(text, sizeof text, grid));
    sono_stage_note(stage, "f_number %g%s, window %s", aperture.f_number,
                    aperture.f_number > 0 ? "" : " (the whole aperture)",
                    windows[aperture.window + 1]);
    note_fits(stage, in->acquisition);
    *out =
        (sono_format){.dtype = sono_dtype_is_complex(in->dtype) ? SONO_C64 : SONO_F32,
                      .grid = *grid,
                      .mixer_hz = fmax(in->acquisition->demodulation_frequency_hz, 0),
                      .sound_speed_m_per_s = layers->count ? deepest_speed(layers, box.high_m.z)
                                                           : in->acquisition->sound_speed_m_per_s,
                      .center_frequency_hz = fmax(in->acquisition->center_frequency_hz, 0),
                      .frame_rate_hz = fmax(in->acquisition->frame_rate_hz, 0),
                      .one_way = in->acquisition->wave == SONO_WAVE_NONE,
                      .center = in->center,
                      .n_wavelengths = in->n_wavelengths};
    sono_format_stack(out, SONO_TRANSMIT, p->n_transmits);
    out->layers = layers->count > 1 && !b->flight.map.json ? layers : NULL;
    if (b->flight.map.json)
        out->sound_speed_m_per_s = sono_medium_map_median(&b->flight.map, grid);
    sono_moving_describe(out, &b->moving);
    return sono_adaptive_configure(&b->adaptive, stage, p, out, wavelength_m, err);
}

sono_status sono_beamform_lend(sono_linear_beamformer *out, void *state, bool sums_transmits,
                               sono_error *err)
{
    beamform *b = state;
    if (b->viewed || !b->setup.problem.n_transmits)
        return sono_refuse(err, b->views ? "views" : "layers",
                           "an operator has one set of legs, which no frame changes; so it takes "
                           "no views, no bottom_m \"auto\" and no poses");
    if (b->setup.problem.method != SONO_METHOD_DAS || b->method >= METHOD_MINIMUM_VARIANCE)
        return sono_refuse(err, "method",
                           "%s is not linear; use das with keep \"channel\", and combine the "
                           "channels yourself",
                           methods[b->method]);
    if (sums_transmits)
        sono_beamform_sum_transmits(state);
    *out = (sono_linear_beamformer){.setup = &b->setup,
                                    .flight = &b->flight,
                                    .photoacoustic = &b->photoacoustic,
                                    .acquisition = b->photoacoustic.channels.acquisition,
                                    .aperture = choose_aperture(b, b->in->acquisition),
                                    .kept = b->adaptive.is_on ? SONO_KEPT_RECEIVERS
                                            : sums_transmits  ? SONO_KEPT_NONE
                                                              : SONO_KEPT_TRANSMITS,
                                    .places = b->arranged.places,
                                    .n_points = sono_grid_size(&b->pixels)};
    return SONO_OK;
}

void sono_beamform_sum_transmits(void *state)
{
    beamform *b = state;
    b->moving.sums_transmits = true;
    if (b->viewed)
        sono_views_sum_transmits(b->viewed);
    b->setup.problem.per_transmit = false;
    b->setup.problem.reciprocal = b->may_fold;
}

static void follow_plan(beamform *b, const sono_plan *plan)
{
    sono_das_problem *p = &b->setup.problem;
    p->max_frames = plan->batch_frames;
    p->group_transmits =
        plan->group_transmits < b->in->n_transmits ? plan->group_transmits : p->n_transmits;
    p->deterministic = plan->deterministic;
    p->exact_samples = plan->exact_samples;
}

bool sono_beamform_take_rf(sono_stage *stage, void *state, const sono_demodulation *demodulation,
                           bool must)
{
    beamform *b = state;
    if (b->viewed || b->moving.is_on)
        return false;
    const sono_target *target = sono_stage_plan(stage)->target;
    follow_plan(b, sono_stage_plan(stage));
    if (b->adaptive.is_on || !sono_das_saft.declines(&b->setup.problem, target)) {
        b->demodulation = must ? demodulation : NULL;
        return must;
    }
    const sono_das_variant *best = sono_das_select(&b->setup.problem, target, SIZE_MAX);
    b->setup.problem.demodulation = demodulation;
    /* If that variant can take RF, another may still be faster with it. */
    sono_das_problem forced = b->setup.problem;
    forced.is_variant_forced = true;
    best = best->declines(&forced, target) ? NULL
                                           : sono_das_select(&b->setup.problem, target, SIZE_MAX);
    if (!best || !sono_flight_has_room(&b->flight, &b->setup, target,
                                       best->bytes(&b->setup.problem, target)))
        b->setup.problem.demodulation = NULL;
    if (must && !b->setup.problem.demodulation)
        b->demodulation = demodulation;
    return must || b->setup.problem.demodulation;
}

static void explain_choice(sono_stage *stage, const beamform *b, const sono_target *target)
{
    sono_stage_name_kernel(stage, b->variant->name);
    sono_stage_note(stage, "kernel %s, which suits %s", b->variant->name, b->variant->suits);
    if (b->variant == &sono_das_saft)
        return;
    for (const sono_das_variant *const *v = sono_das_variants;
         !b->setup.is_split && *v != b->variant; v++) {
        if (!sono_target_runs(target, (*v)->unit))
            continue;
        const char *reason = (*v)->declines(&b->setup.problem, target);
        sono_stage_note(stage, "  not %s: %s", (*v)->name,
                        reason ? reason : "too little memory for its tables");
    }
    if (b->setup.problem.exact_samples && sono_target_is_gpu(target))
        sono_stage_note(stage, "a later stage needs samples of more than half precision");
    if (b->setup.problem.reciprocal)
        sono_stage_note(stage,
                        "pairs (i, j) and (j, i) share delay and weight, so they may be folded");
}

static size_t count_images(const beamform *b)
{
    return b->adaptive.is_on ? sono_delayed_count_images(&b->adaptive.options, &b->setup.problem)
                             : sono_das_count_images(&b->setup.problem);
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    beamform *b = state;
    if (b->viewed)
        return sono_views_prepare(b->viewed, stage);
    const sono_plan *plan = sono_stage_plan(stage);
    size_t batch_bytes = plan->batch_frames * sono_dtype_bytes(SONO_C64);
    (void)err;
    follow_plan(b, plan);
    b->space = sono_target_space(plan->target);
    bool converts = b->in->dtype != SONO_C64 || b->demodulation;
    b->samples_bytes = converts ? batch_bytes * sono_format_size(b->in) : 0;
    bool is_direct = sono_dtype_is_complex(b->in->dtype) && !b->arranged.places;
    b->images_bytes =
        is_direct ? 0 : batch_bytes * count_images(b) * sono_grid_size(&b->setup.problem.grid);
    size_t flight_bytes = sono_flight_bytes(&b->flight, &b->setup, plan->target);
    if (b->adaptive.is_on) {
        sono_adaptive_prepare(&b->adaptive, stage, &b->setup.problem,
                              b->samples_bytes + b->images_bytes + flight_bytes +
                                  sono_photoacoustic_bytes(&b->photoacoustic, &b->setup.problem));
        return SONO_OK;
    }
    const bool is_saft = !sono_das_saft.declines(&b->setup.problem, plan->target);
    flight_bytes = is_saft ? 0 : flight_bytes;
    b->variant =
        is_saft ? &sono_das_saft : sono_flight_select(&flight_bytes, &b->flight, &b->setup, plan);
    sono_stage_declare_memory(stage, b->space,
                              b->samples_bytes + b->images_bytes + flight_bytes +
                                  sono_finisher_bytes(&b->setup.problem) +
                                  sono_photoacoustic_bytes(&b->photoacoustic, &b->setup.problem) +
                                  b->variant->bytes(&b->setup.problem, plan->target));
    explain_choice(stage, b, plan->target);
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    beamform *b = state;
    if (b->moving.is_on)
        return SONO_OK;
    if (b->viewed)
        return sono_views_start(b->viewed, stage, err);
    if (b->samples_bytes)
        SONO_TRY(sono_own_memory_create(&b->samples, b->space, b->samples_bytes, err));
    if (b->samples_bytes && b->space == SONO_DEVICE)
        SONO_TRY(sono_event_create(&b->converted, 0, err));
    if (b->demodulation)
        SONO_TRY(sono_demodulator_create(&b->demodulator, b->demodulation,
                                         sono_stage_plan(stage)->target, err));
    if (b->images_bytes)
        SONO_TRY(sono_own_memory_create(&b->images, b->space, b->images_bytes, err));
    if (b->arranged.places && b->space == SONO_DEVICE)
        SONO_TRY(sono_gpu_duplicate(&b->device_places, b->arranged.places,
                                    sono_grid_size(&b->pixels) * sizeof(uint32_t), err));
    if (b->variant != &sono_das_saft)
        SONO_TRY(sono_flight_place(&b->flight, &b->setup, sono_stage_plan(stage)->target, err));
    SONO_TRY(sono_photoacoustic_start(&b->photoacoustic, &b->setup, sono_stage_plan(stage)->target,
                                      err));
    if (b->adaptive.is_on)
        return sono_adaptive_start(&b->adaptive, stage, &b->setup.problem, err);
    SONO_TRY(
        sono_finisher_create(&b->finisher, &b->setup.problem, sono_stage_plan(stage)->target, err));
    return b->variant->create(&b->plan, &b->setup.problem, sono_stage_plan(stage)->target, err);
}

static float *complex_images(const beamform *b, const sono_work *work)
{
    return b->images ? b->images : work->out.data;
}

/* Groups add their shares to the image. */
static sono_status begin(void *state, const sono_work *work, sono_error *err)
{
    const beamform *b = state;
    if (b->viewed || b->moving.is_on || b->adaptive.is_on)
        return SONO_OK;
    return sono_finisher_clear(&b->finisher, complex_images(b, work), work->stream, err);
}

/* From the kernel's images to the stage's: n_images of each frame, from `first` on. */
static sono_status give(const beamform *b, const sono_work *work, size_t first, size_t n_images,
                        sono_error *err)
{
    if (!b->images)
        return SONO_OK;
    size_t n_in = sono_grid_size(&b->setup.problem.grid), n = sono_grid_size(&b->pixels);
    sono_dtype dtype = work->out.format->dtype;
    float *out = (float *)((char *)work->out.data + first * n * sono_dtype_bytes(dtype));
    const float *in = (float *)b->images + 2 * first * n_in;
    n_images *= work->in.n_frames;
    if (!b->arranged.places)
        return sono_real_part(out, in, n_images * n, work->target, work->stream, err);
    return sono_pick(out, dtype, in, b->device_places ? b->device_places : b->arranged.places,
                     n_images, n, n_in, work->target, work->stream, err);
}

/* A kernel may read earlier groups' traces too, which were converted on other streams. */
static sono_status convert(const beamform *b, const sono_work *work, sono_error *err)
{
    if (b->demodulator)
        SONO_TRY(sono_demodulator_run(b->demodulator, b->samples, work->in.data, work->in.n_frames,
                                      work->first_transmit * b->in->n_channels,
                                      work->n_transmits * b->in->n_channels, work->stream, err));
    else
        SONO_TRY(sono_to_complex((float *)b->samples + 2 * sono_work_first(work, &work->in),
                                 sono_work_data(work, &work->in), b->in->dtype,
                                 sono_work_size(work), work->target, work->stream, err));
    SONO_TRY(sono_photoacoustic_run(&b->photoacoustic, b->samples, work, err));
    if (!b->converted)
        return SONO_OK;
    SONO_TRY(sono_stream_wait(work->stream, b->converted, err));
    return sono_event_record(b->converted, work->stream, err);
}

/* Otherwise an image is not known until every transmit is in. */
static bool gives_groups(const sono_das_problem *p)
{
    return p->per_transmit && p->method == SONO_METHOD_DAS;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    const beamform *b = state;
    if (b->viewed || b->moving.is_on)
        return SONO_OK;
    const sono_das_problem *p = &b->setup.problem;
    (void)stage;
    if (b->samples)
        SONO_TRY(convert(b, work, err));
    if (b->adaptive.is_on)
        return SONO_OK;
    /* With a list of pairs, a frame comes whole and its rows are not its transmits. */
    sono_das_call call = {.out = complex_images(b, work),
                          .in = b->samples ? b->samples : work->in.data,
                          .n_frames = work->in.n_frames,
                          .first_transmit = work->first_transmit,
                          .n_transmits = p->group_transmits < p->n_transmits ? work->n_transmits
                                                                             : p->n_transmits,
                          .stream = work->stream,
                          .powers = b->finisher.powers};
    SONO_TRY(b->variant->run(b->plan, &call, err));
    return gives_groups(p) ? give(b, work, call.first_transmit, call.n_transmits, err) : SONO_OK;
}

static sono_status end(void *state, const sono_work *work, sono_error *err)
{
    beamform *b = state;
    if (b->moving.is_on)
        return sono_moving_run(&b->moving, work, err);
    if (b->viewed)
        return sono_views_end(b->viewed, work, err);
    const sono_das_problem *p = &b->setup.problem;
    if (b->adaptive.is_on) {
        SONO_TRY(sono_delayed_run(b->adaptive.kernel, complex_images(b, work),
                                  b->samples ? b->samples : work->in.data, work->in.n_frames,
                                  work->stream, err));
        return give(b, work, 0, count_images(b), err);
    }
    if (gives_groups(p))
        return SONO_OK;
    SONO_TRY(sono_finisher_run(&b->finisher, complex_images(b, work), work->in.n_frames,
                               work->stream, err));
    return give(b, work, 0, sono_das_count_images(p), err);
}

static double exact_sum(double out[2], const beamform *b, const sono_frames *in, size_t index)
{
    size_t n = sono_grid_size(&b->pixels), pixel = index % n;
    size_t place = b->arranged.places ? b->arranged.places[pixel] : pixel;
    double scale = sono_photoacoustic_scale_ref(&b->photoacoustic, &b->setup.problem, place);
    double power =
        sono_das_ref(out, &b->setup.problem, in->data, in->format->dtype, place, index / n, 1);
    out[0] *= scale;
    return power * scale * scale;
}

static void exact_value(double out[2], const void *state, const sono_frames *in, size_t index)
{
    exact_sum(out, state, in, index);
}

static double estimate_term_power(const beamform *b, const sono_query *q)
{
    size_t n = SONO_MIN(q->n_values, 512);
    double power = 0, ignored[2];
    for (size_t k = 0; k < n; k++) {
        size_t i = sono_sample_point(k, n, q->n_values);
        power += exact_sum(ignored, b, &q->in, sono_query_index(q, i));
    }
    return power * (double)q->n_values / (double)n;
}

static sono_status answer(sono_stage *stage, const void *state, sono_query *query, sono_error *err)
{
    const beamform *b = state;
    if (b->adaptive.is_on)
        return sono_adaptive_answer(&b->adaptive, &b->photoacoustic, stage, query,
                                    &b->setup.problem, b->arranged.places,
                                    sono_grid_size(&b->pixels), err);
    query->tolerance_db = sono_das_tolerance_db(&b->setup.problem);
    if (b->setup.problem.method != SONO_METHOD_DAS)
        return sono_answer_by_method(stage, query, &b->setup.problem, b->arranged.places,
                                     sono_grid_size(&b->pixels), err);
    query->term_power = estimate_term_power(b, query);
    sono_answer_each(stage, query, exact_value, state);
    return SONO_OK;
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    const sono_moving *moving = &((const beamform *)state)->moving;
    if (moving->is_on)
        return sono_moving_answer(moving, query, err);
    const sono_views *viewed = ((const beamform *)state)->viewed;
    if (viewed)
        return sono_views_reference(viewed, stage, query, err);
    SONO_TRY(sono_flight_need_host(&((const beamform *)state)->flight, stage, err));
    return sono_photoacoustic_answer(&((const beamform *)state)->photoacoustic, answer, stage,
                                     state, query, err);
}

const sono_das_problem *sono_beamform_problem(const sono_stage_class *type, const void *state)
{
    return type->configure == configure && !((const beamform *)state)->viewed
               ? &((const beamform *)state)->setup.problem
               : NULL;
}

static sono_status finish(sono_stage *stage, void *state, sono_error *err)
{
    (void)err;
    sono_report_unplaced(((const beamform *)state)->moving.n_unplaced, stage);
    return SONO_OK;
}

static void release(void *state)
{
    beamform *b = state;
    sono_moving_release(&b->moving);
    if (b->variant)
        b->variant->destroy(b->plan);
    sono_memory_destroy(b->samples, b->space);
    sono_memory_destroy(b->images, b->space);
    sono_memory_destroy(b->device_places, SONO_DEVICE);
    sono_event_destroy(b->converted);
    sono_finisher_destroy(&b->finisher);
    sono_delayed_destroy(&b->adaptive.kernel);
    sono_demodulator_destroy(&b->demodulator);
    sono_das_setup_destroy(&b->setup);
    sono_photoacoustic_destroy(&b->photoacoustic);
    sono_views_destroy(&b->viewed);
    sono_flight_destroy(&b->flight);
    sono_arrangement_destroy(&b->arranged);
    sono_grid_destroy(&b->pixels);
}

const sono_stage_class sono_stage_beamform = {
    .name = "beamform",
    .help = "Delay and sum over receivers, RF or IQ: an image for each transmit\n"
            "It takes real RF as it is, but envelope and log_compress need demodulate first, as "
            "does band-pass sampled RF.\n\n"
            "The default grid covers the record in steps of half a wavelength or less. It "
            "includes the region in front of the elements, the inside of a ring, the fan of a "
            "convex probe, and wherever the waves go, up to 60 degrees from the elements' "
            "normals, or 45 in a volume. "
            "Missing normals are inferred from the positions, and a tilted flat probe is taken to "
            "face into the depth. A phased array, whose pitch is at most 0.65 "
            "wavelengths, is always covered to 45 degrees. A matrix or row-column probe gets a "
            "volume, whose steps in x and y grow up to one wavelength if it would exceed 2^24 "
            "voxels.\n\n"
            "A grid is refused if no echo reaches it, or if it looks like millimetres: over a "
            "metre across, and 30 times the record's depth plus the probe's size. A depth step "
            "of over a wavelength gets a warning, since a point can fall between rows.\n\n"
            "With layers, the default grid follows the refracted beams to the end of the "
            "record, at half the shortest wavelength, and apodization follows the angle at "
            "which a ray leaves its element. Interfaces may not touch each other or the probe. "
            "acquisition.wedge is ignored if there are tables, or layers other than one part "
            "with a shear speed or a back wall.\n\n"
            "A path that would leave its layer by over a tenth of a wavelength, as behind a "
            "groove, has weight 0. Through layers, a focused wave needs elements in rows or "
            "columns.\n\n"
            "Back-projection needs no centre frequency; the default grid then suits a quarter of "
            "the sample rate. Every detector counts as the same area, several flashes in a frame "
            "are averaged, and a pixel behind its nearest detector is 0. The derivative gives 90% "
            "of the true slope at 8 samples a period, and 64% at 4.",
    .state_bytes = sizeof(beamform),
    .options = options,
    .size_key = "grid",
    .placement = SONO_ON_TARGET,
    .takes_groups = true,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .begin = begin,
    .process = process,
    .end = end,
    .reference = reference,
    .finish = finish,
    .release = release,
};
