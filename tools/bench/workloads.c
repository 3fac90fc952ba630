#include "tools/bench/workloads.h"

#include <stdlib.h>

#include "base/json_build.h"
#include "model/keys.h"

static const scan sa96 = {96, 1, 0.295, 2.5, 5.0, 0, 0, 1024, 60, 5, 125};
static const scan sa97 = {97, 1, 0.295, 2.5, 5.0, 0, 0, 1021, 60, 5, 125};
static const scan sa97_near = {97, 1, 0.295, 2.5, 5.0, 0, 0, 1021, 35.2, 5, 102.7};
static const scan sa96_short = {96, 1, 0.295, 2.5, 5.0, 0, 0, 512, 60, 5, 125};
static const scan pw75 = {128, 1, 0.3, 5.208, 5.208, 75, 16, 832, 19, 5, 50};
static const scan disk = {128, 1, 0.298, 5.0, 6.667, 1, 0, 384, 12.5, 10, 35};
static const scan disk97 = {97, 1, 0.298, 5.0, 6.667, 1, 0, 381, 12.5, 10, 35};
static const scan fus = {128, 1, 0.1, 15.625, 15.625, 11, 10, 320, 6.35, 1, 10.5};
static const scan lines = {128, 1, 0.3, 5.208, 5.208, 128, 0, 832, 19, 5, 50};
static const scan convex = {128, 1, 0.5, 3.5, 3.5, 64, 35, 832, 0, 5, 130};
static const scan phased = {96, 1, 0.2, 3.0, 3.0, 64, 45, 640, 0, 5, 130};
static const scan strips = {256, 1, 0.27, 6.0, 6.0, 32, 8, 512, 12, 10, 34};
static const scan codes = {128, 1, 0.3, 5.0, 5.0, 128, 0, 512, 0, 1, 1};
static const scan waves = {128, 1, 0.3, 5.0, 5.0, 128, 18, 512, 0, 1, 1};
static const scan tiny = {1, 1, 0.3, 5.0, 5.0, 1, 0, 4, 0, 1, 1};
static const scan volume = {32, 32, 0.3, 3.0, 3.0, 1, 0, 256, 8.1, 20, 36.2};

#define SHAPE(s, x, y, z, frames)                                                                  \
    .scan = &(s), .nx = (x), .ny = (y), .nz = (z), .n_frames = (frames)
#define OFF_ROUND .kind = WORKLOAD_OFF_ROUND
#define TRACES(what) WORKLOAD_TRACES, SHAPE(sa96, 1, 1, 1, 1), .operation = SONO_TRACES_##what

const workload workloads[] = {
    {"sa96", SHAPE(sa96, 512, 1, 512, 1)},
    {"sa96-small", SHAPE(sa96, 64, 1, 64, 1)},
    {"pw75", SHAPE(pw75, 384, 1, 608, 1)},
    {"disk", SHAPE(disk, 256, 1, 256, 32)},
    {"fus", SHAPE(fus, 256, 1, 192, 192)},
    {"volume", SHAPE(volume, 64, 64, 64, 128)},

    {"sa96-unfolded", OFF_ROUND, SHAPE(sa96, 512, 1, 512, 1), .unfolded = true},
    {"sa96-float32", OFF_ROUND, SHAPE(sa96, 512, 1, 512, 1), .precision = SONO_PRECISION_FLOAT32},
    {"sa96-cubic", OFF_ROUND, SHAPE(sa96, 512, 1, 512, 1), .interpolation = SONO_CUBIC},
    {"sa96-short", OFF_ROUND, SHAPE(sa96_short, 512, 1, 512, 1)},
    {"sa97-odd", OFF_ROUND, SHAPE(sa97_near, 301, 1, 417, 1)},
    {"sa97-coarse", OFF_ROUND, SHAPE(sa97, 171, 1, 199, 1)},
    {"pw75-hann", OFF_ROUND, SHAPE(pw75, 384, 1, 608, 1),
     .aperture = {1.5, SONO_WINDOW_HANN, true}},
    {"disk-odd", OFF_ROUND, SHAPE(disk97, 301, 1, 417, 33)},
    {"fus-tukey", OFF_ROUND, SHAPE(fus, 256, 1, 192, 192),
     .aperture = {1, SONO_WINDOW_TUKEY, true}},
    {"fus-cubic", OFF_ROUND, SHAPE(fus, 256, 1, 192, 192), .interpolation = SONO_CUBIC},
    {"fus-power", OFF_ROUND, SHAPE(fus, 256, 1, 192, 192), .n_removed = 32},
    {"disk-power", OFF_ROUND, SHAPE(disk97, 151, 1, 149, 33), .n_removed = 9},
    {"focused", OFF_ROUND, SHAPE(lines, 384, 1, 608, 1), .source_z_mm = 25,
     .aperture.transmit_weights = true},
    {"curved", OFF_ROUND, SHAPE(convex, 384, 1, 608, 1), .source_z_mm = -30, .radius_mm = 50,
     .pixels = SONO_GRID_SECTOR},
    {"diverging", OFF_ROUND, SHAPE(phased, 384, 1, 608, 1), .source_z_mm = -10,
     .pixels = SONO_GRID_SECTOR},
    {"row-column", OFF_ROUND, SHAPE(strips, 96, 96, 128, 1), .is_row_column = true},
    {"pw75-points", OFF_ROUND, SHAPE(pw75, 384, 1, 608, 1), .pixels = SONO_GRID_POINTS},
    {"sa96-apart", OFF_ROUND, SHAPE(sa96, 512, 1, 512, 1), .per_transmit = true},
    {"sa96-layers", OFF_ROUND, SHAPE(sa96, 512, 1, 512, 1), .medium = WORKLOAD_SAMPLED_HEAD},
    {"sa96-level-layers", OFF_ROUND, SHAPE(sa96, 512, 1, 512, 1), .medium = WORKLOAD_LEVEL_HEAD},
    {"sa96-coherence", OFF_ROUND, SHAPE(sa96, 512, 1, 512, 1),
     .method = SONO_METHOD_COHERENCE_FACTOR},
    {"sa96-dmas", OFF_ROUND, SHAPE(sa96, 512, 1, 512, 1), .method = SONO_METHOD_DMAS},
    {"pw75-hann-coherence", OFF_ROUND, SHAPE(pw75, 384, 1, 608, 1),
     .aperture = {1.5, SONO_WINDOW_HANN, true}, .method = SONO_METHOD_COHERENCE_FACTOR},
    {"pw75-hann-dmas", OFF_ROUND, SHAPE(pw75, 384, 1, 608, 1),
     .aperture = {1.5, SONO_WINDOW_HANN, true}, .method = SONO_METHOD_DMAS},

    {"tgc", TRACES(GAIN)},
    {"tgc-iq", TRACES(GAIN), .rf_dtype = SONO_C64},
    {"bandpass", TRACES(FILTER)},
    {"bandpass-iq", TRACES(FILTER), .rf_dtype = SONO_C64},
    {"pulse-inversion", TRACES(PAIR)},
    {"pulse-inversion-iq", TRACES(PAIR), .rf_dtype = SONO_C64},

    {"sa96-stream", WORKLOAD_STREAM, SHAPE(sa96, 512, 1, 512, 1)},
    {"sa96-stream-int32", WORKLOAD_STREAM, SHAPE(sa96, 64, 1, 64, 1), .rf_dtype = SONO_I32},
    {"fus-stream", WORKLOAD_STREAM, SHAPE(fus, 256, 1, 192, 192)},
    {"fus-stream-power", WORKLOAD_STREAM, SHAPE(fus, 256, 1, 192, 192), .n_removed = 32},
    {"fus-stream-overlay", WORKLOAD_STREAM, SHAPE(fus, 256, 1, 192, 192), .n_removed = 32,
     .to_overlay = true},
    {"sa96-layers-stream", WORKLOAD_STREAM, SHAPE(sa96, 512, 1, 512, 1),
     .medium = WORKLOAD_SAMPLED_HEAD},
    {"decode-hadamard", WORKLOAD_DECODE, SHAPE(codes, 1, 1, 1, 1)},
    {"decode-waves", WORKLOAD_DECODE, SHAPE(waves, 1, 1, 1, 1)},
    {"sa96-change", WORKLOAD_CHANGE, SHAPE(sa96, 512, 1, 512, 1), .medium = WORKLOAD_SAMPLED_HEAD},
    {"sa96-level-change", WORKLOAD_CHANGE, SHAPE(sa96, 512, 1, 512, 1),
     .medium = WORKLOAD_LEVEL_HEAD},
    {"engine", WORKLOAD_ENGINE, SHAPE(tiny, 1, 1, 1, 1)},
    {0},
};

/* The position of item i of n, which are spread evenly over -1..1. */
static double spread(size_t i, size_t n) { return n > 1 ? 2.0 * i / (double)(n - 1) - 1 : 0; }

static void add_probe(cJSON *probe, const workload *w)
{
    const scan *s = w->scan;
    double pitch_m = 1e-3 * s->pitch_mm;
    if (w->radius_mm) {
        cJSON_AddNumberToObject(probe, "n_elements", s->elements_x);
        cJSON_AddNumberToObject(probe, "pitch_m", pitch_m);
        cJSON_AddNumberToObject(probe, "radius_m", 1e-3 * w->radius_mm);
        return;
    }
    cJSON *positions = cJSON_AddArrayToObject(probe, "positions_m");
    for (size_t y = 0; y < s->elements_y; y++)
        for (size_t x = 0; x < s->elements_x; x++)
            cJSON_AddItemToArray(positions, sono_point_describe((sono_point){
                                                pitch_m * (x - 0.5 * (s->elements_x - 1)),
                                                pitch_m * (y - 0.5 * (s->elements_y - 1)), 0}));
}

static void add_sources(cJSON *transmits, const workload *w)
{
    const scan *s = w->scan;
    double half_m = 0.5e-3 * s->pitch_mm * (double)(s->elements_x - 1);
    cJSON *sources = cJSON_AddArrayToObject(transmits, "source_m");
    cJSON *apertures = w->source_z_mm > 0 ? cJSON_AddArrayToObject(transmits, "apodization") : NULL;
    for (size_t t = 0; t < s->n_angles; t++) {
        double at = spread(t, s->n_angles);
        cJSON_AddItemToArray(sources,
                             sono_point_describe((sono_point){at * half_m * (apertures ? 1 : 0.5),
                                                              0, 1e-3 * w->source_z_mm}));
        cJSON *row = apertures ? cJSON_CreateArray() : NULL;
        cJSON_AddItemToArray(apertures, row);
        for (size_t e = 0; row && e < s->elements_x; e++)
            cJSON_AddItemToArray(row,
                                 cJSON_CreateNumber(fabs(spread(e, s->elements_x) - at) <= 0.5));
    }
}

static void add_transmits(cJSON *transmits, const workload *w)
{
    const scan *s = w->scan;
    cJSON_AddStringToObject(transmits, "type",
                            w->source_z_mm ? "point"
                            : s->n_angles  ? "plane"
                                           : "single_element");
    if (w->source_z_mm)
        add_sources(transmits, w);
    cJSON *steer =
        s->n_angles && !w->source_z_mm ? cJSON_AddArrayToObject(transmits, "steer_rad") : NULL;
    for (size_t t = 0; steer && t < s->n_angles; t++)
        cJSON_AddItemToArray(
            steer, cJSON_CreateNumber(spread(t, s->n_angles) * s->max_angle_deg * SONO_PI / 180));
}

/* Half of the elements are strips along y, and half along x. Each half sends half of the plane
 * waves, and the other half hears them. */
static void add_rows_and_columns(cJSON *json, const scan *s)
{
    const size_t n = s->elements_x / 2, n_each = s->n_angles / 2;
    const double pitch_m = 1e-3 * s->pitch_mm;
    cJSON *probe = cJSON_AddObjectToObject(json, "probe");
    cJSON *positions = cJSON_AddArrayToObject(probe, "positions_m");
    cJSON *along = cJSON_AddArrayToObject(probe, "along");
    cJSON_AddNumberToObject(probe, "length_m", pitch_m * (double)n);
    for (size_t e = 0; e < 2 * n; e++) {
        double at_m = 0.5 * pitch_m * (double)(n - 1) * spread(e < n ? e : e - n, n);
        sono_point centre = {e < n ? at_m : 0, e < n ? 0 : at_m, 0};
        cJSON_AddItemToArray(positions, sono_point_describe(centre));
        cJSON_AddItemToArray(along, sono_point_describe((sono_point){e >= n, e < n, 0}));
    }
    cJSON *transmits = cJSON_AddObjectToObject(json, "transmits");
    cJSON_AddStringToObject(transmits, "type", "plane");
    cJSON *angles[] = {cJSON_AddArrayToObject(transmits, "steer_rad"),
                       cJSON_AddArrayToObject(transmits, "elevation_rad")};
    cJSON *channels = cJSON_AddArrayToObject(json, "channel_elements");
    for (size_t t = 0; t < 2 * n_each; t++) {
        size_t sender = t >= n_each;
        double angle_rad = spread(t - sender * n_each, n_each) * s->max_angle_deg * SONO_PI / 180;
        cJSON_AddItemToArray(angles[sender], cJSON_CreateNumber(angle_rad));
        cJSON_AddItemToArray(angles[!sender], cJSON_CreateNumber(0));
        cJSON *row = sono_json_add_list(channels, NULL);
        for (size_t c = 0; c < n; c++)
            sono_json_add_number(row, NULL, (double)(sender ? c : n + c));
    }
}

/* A member that cannot be allocated is left out, which the acquisition's reader then reports. */
static cJSON *describe_scan(const workload *w, bool rf)
{
    const scan *s = w->scan;
    cJSON *json = cJSON_CreateObject();
    double iq_rate_hz = 1e6 * s->iq_rate_mhz;
    cJSON_AddNumberToObject(json, "sample_rate_hz", iq_rate_hz * (rf ? workload_decimation(w) : 1));
    cJSON_AddNumberToObject(json, "center_frequency_hz", 1e6 * s->center_mhz);
    if (!rf)
        cJSON_AddNumberToObject(json, "demodulation_frequency_hz", 1e6 * s->center_mhz);
    cJSON_AddNumberToObject(json, "sound_speed_m_per_s", 1540);
    cJSON_AddNumberToObject(json, "t0_s", (s->n_angles ? -4 / iq_rate_hz : 0) - 1e-6 * w->lead_us);
    if (w->is_row_column) {
        add_rows_and_columns(json, s);
        return json;
    }
    add_probe(cJSON_AddObjectToObject(json, "probe"), w);
    add_transmits(cJSON_AddObjectToObject(json, "transmits"), w);
    return json;
}

sono_status workload_format(sono_format *out, sono_acquisition **acquisition, const workload *w,
                            bool rf, sono_error *err)
{
    const scan *s = w->scan;
    size_t n_elements = s->elements_x * s->elements_y / (w->is_row_column ? 2 : 1);
    SONO_TRY(sono_format_of_channels(out, rf ? w->rf_dtype : SONO_C64,
                                     s->n_angles ? s->n_angles : n_elements, n_elements,
                                     s->n_samples * (rf ? workload_decimation(w) : 1), err));
    cJSON *json = describe_scan(w, rf);
    sono_status status =
        sono_acquisition_create(acquisition, json, out->n_transmits, n_elements, !rf, err);
    cJSON_Delete(json);
    out->acquisition = *acquisition;
    return status;
}

/* A skull that curves away from the probe, with waves on both faces, sampled every half millimetre.
 */
static cJSON *sample_bone(double depth_mm, double wave_mm, double period_mm, size_t step)
{
    const double half_width_mm = 60, radius_mm = 150;
    cJSON *points = cJSON_CreateArray();
    for (size_t i = 0; i <= 240; i++) {
        double x_mm = half_width_mm * spread(i, 241);
        double z_mm = depth_mm + x_mm * x_mm / (2 * radius_mm) +
                      wave_mm * sin(2 * SONO_PI * x_mm / period_mm + 0.1 * (double)step);
        cJSON_AddItemToArray(points,
                             cJSON_CreateDoubleArray((double[]){1e-3 * x_mm, 1e-3 * z_mm}, 2));
    }
    return points;
}

cJSON *workload_layers(const workload *w, size_t step)
{
    static const struct {
        double speed_m_per_s, bottom_mm, wave_mm, period_mm;
    } head[] = {{1000, 1, 0, 0}, {1540, 3.5, 0.3, 23}, {3000, 9.5, 0.6, 13}, {1560, 0, 0, 0}};
    cJSON *layers = cJSON_CreateArray();
    for (size_t k = 0; k < SONO_COUNT(head) && w->medium != WORKLOAD_UNIFORM; k++) {
        cJSON *layer = cJSON_CreateObject();
        cJSON_AddItemToArray(layers, layer);
        cJSON_AddNumberToObject(layer, "sound_speed_m_per_s", head[k].speed_m_per_s);
        if (head[k].wave_mm && w->medium == WORKLOAD_SAMPLED_HEAD)
            cJSON_AddItemToObject(
                layer, "bottom_m",
                sample_bone(head[k].bottom_mm, head[k].wave_mm, head[k].period_mm, step));
        else if (head[k].bottom_mm)
            cJSON_AddNumberToObject(layer, "bottom_m",
                                    1e-3 * (head[k].bottom_mm + 0.01 * (double)(k * step)));
    }
    return layers;
}

double workload_noise(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return 0x1p-31 * (int32_t)(*state >> 32);
}

static sono_status strew(sono_grid *grid, sono_error *err)
{
    size_t n = sono_grid_size(grid);
    uint64_t state = 1;
    sono_point *points = calloc(n, sizeof *points);
    for (size_t i = 0; points && i < n; i++) {
        points[i].x = grid->x.last * workload_noise(&state);
        points[i].z = grid->z.first + (grid->z.last - grid->z.first) * fabs(workload_noise(&state));
    }
    *grid = (sono_grid){.kind = SONO_GRID_POINTS,
                        .x.count = n,
                        .y.count = 1,
                        .z.count = 1,
                        .points_m.host = points};
    return points ? SONO_OK : sono_fail_memory(err);
}

sono_status workload_grid(sono_grid *out, const workload *w, sono_error *err)
{
    const scan *s = w->scan;
    double half =
        w->pixels == SONO_GRID_SECTOR ? s->max_angle_deg * SONO_PI / 180 : 1e-3 * s->half_width_mm;
    double half_y_m = w->ny > 1 ? half : 0;
    *out = (sono_grid){
        .kind = w->pixels,
        .x = {-half, half, w->nx},
        .y = {-half_y_m, half_y_m, w->ny},
        .z = {1e-3 * (w->radius_mm + s->first_z_mm), 1e-3 * (w->radius_mm + s->last_z_mm), w->nz},
        .apex_m.z = -1e-3 * w->radius_mm};
    return w->pixels == SONO_GRID_POINTS ? strew(out, err) : SONO_OK;
}

typedef struct {
    void *frames;
    sono_dtype dtype;
    size_t n; /* real numbers in one transmit */
} filling;

static void fill_transmit(void *context, size_t item, size_t worker)
{
    const filling *f = context;
    uint64_t state = 0x9E3779B97F4A7C15u * (item + 1);
    (void)worker;
    for (size_t i = item * f->n; i < (item + 1) * f->n; i++) {
        double full_scale = f->dtype == SONO_I16 ? INT16_MAX : f->dtype == SONO_I32 ? INT32_MAX : 1;
        sono_dtype_store(f->frames, f->dtype, i, workload_noise(&state) * full_scale);
    }
}

void workload_fill(void *frames, const sono_format *format, size_t n_frames, sono_threads *threads)
{
    size_t width = sono_dtype_is_complex(format->dtype) ? 2 : 1;
    filling f = {frames, sono_dtype_real(format->dtype), width * sono_format_transmit_size(format)};
    sono_threads_for(threads, n_frames * format->n_transmits, fill_transmit, &f);
}
