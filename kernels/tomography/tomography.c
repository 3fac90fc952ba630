/* Phases are measured in patches of 8 wavelengths. Those within 8 wavelengths of the probe are
 * skipped, as are those with noise, a wall or side lobes. The fit prefers a map with few, sharp
 * and level steps. The map has up to 640 points, at least 12 wavelengths apart across and 4 in
 * depth. */
#include "kernels/tomography/tomography.h"

#include <stdlib.h>

#include "kernels/eikonal/map_legs.h"
#include "kernels/pixels/pixels.h"
#include "kernels/problems.h"
#include "kernels/tomography/fit.h"

/* A patch is this many wavelengths each way, unless the map would then have too many nodes. A node
 * stands for a patch and a half across, and half a patch in depth. */
static const double patch_wavelengths = 8, most_nodes = 640, node_patches[2] = {1.5, 0.5};

/* In patches: the size of the variations whose uncertainty is given. */
static const double smooth_patches[2] = {5, 2.5};

/* How far off the slowness may be before each step, as a share. */
static const double doubts[] = {0.1, 0.05, 0.025, 0.012, 0.006, 0.003, 0};

/* A few lone patches are more likely to hold a flaw or a corner than speckle. */
static const size_t least_patches = 6;

/* No step moves the slowness further than this from the first, as a share. */
static const double most_change = 0.3;

sono_status sono_tomography_check(const sono_acquisition *a, const sono_box *pixels,
                                  sono_error *err)
{
    static const char key[] = "acquisition.transmits";
    const sono_box *probe = &a->probe.box;
    const double in_plane_m = 1e-7;
    if (fmax(probe->high_m.y, pixels->high_m.y) - fmin(probe->low_m.y, pixels->low_m.y) >
            in_plane_m ||
        sono_probe_has_crossed_strips(&a->probe))
        return sono_refuse(err, "grid",
                           "a map is estimated in the plane of one row of elements, and the probe "
                           "or the grid has a width in y");
    if (a->wave == SONO_WAVE_NONE || a->wave == SONO_WAVE_PULSE_ECHO || a->n_transmits < 2)
        return sono_refuse(err, key,
                           "a map needs each echo from several directions: single elements, or "
                           "plane or diverging waves at several angles");
    for (size_t t = 0; t < a->n_transmits; t++) {
        const sono_leg_kind front = a->transmits[t].front;
        if (front == SONO_LEG_FOCUSED || front == SONO_LEG_FIRST_ARRIVAL)
            return sono_refuse(
                err, key,
                "transmit %zu is not a single element, a plane wave or a diverging wave; add the "
                "stage decode, which makes single elements of any waves",
                t);
    }
    return SONO_OK;
}

typedef struct {
    const sono_tomography_problem *problem;
    const sono_target *target;
    sono_tomogram *out;
    sono_das_setup setup;
    sono_map_legs *legs;
    sono_paths paths;
    sono_normal_equations equations;
    double *values; /* [node]: the slowness over the first, less 1 */
    float *images;
    const void *iq; /* complex64, in the target's space */
    void *converted, *device_iq;
} estimate;

/* Whole patches, which fill the span. */
static sono_axis patch_axis(double low_m, double high_m, double patch_m, size_t patch_pixels)
{
    const size_t n = patch_pixels * (size_t)fmax(rint((high_m - low_m) / patch_m), 1);
    const double half_m = fmax(high_m - low_m, patch_m / 2) / 2 * (1 - 1 / (double)n);
    return (sono_axis){(low_m + high_m) / 2 - half_m, (low_m + high_m) / 2 + half_m, n};
}

static sono_axis node_axis(double low_m, double high_m, double step_m)
{
    return (sono_axis){low_m, fmax(high_m, low_m + step_m),
                       1 + (size_t)fmax(ceil((high_m - low_m) / step_m), 1)};
}

static sono_grid lay_out(sono_speed_map *map, const sono_tomography_problem *p)
{
    const sono_acquisition *a = p->channels->acquisition;
    const sono_box *pixels = &p->pixels;
    for (double patch_m = patch_wavelengths * p->first_speed_m_per_s / a->center_frequency_hz;;
         patch_m *= 1.05) {
        const sono_grid grid = {
            .x = patch_axis(pixels->low_m.x, pixels->high_m.x, patch_m, SONO_PATCH_WIDTH),
            .y = {pixels->low_m.y, pixels->low_m.y, 1},
            .z = patch_axis(pixels->low_m.z, pixels->high_m.z, patch_m, SONO_PATCH_HEIGHT)};
        sono_box box = a->probe.box;
        sono_box_add(&box, pixels->low_m);
        sono_box_add(&box, pixels->high_m);
        map->axes[0] = node_axis(box.low_m.x, box.high_m.x, node_patches[0] * patch_m);
        map->axes[1] = (sono_axis){0, 0, 1};
        map->axes[2] = node_axis(box.low_m.z, box.high_m.z, node_patches[1] * patch_m);
        if ((double)map->axes[0].count * (double)map->axes[2].count <= most_nodes)
            return grid;
    }
}

static void update_map(const estimate *e)
{
    for (size_t i = 0; i < e->equations.n; i++) {
        e->values[i] = fmax(fmin(e->values[i], most_change), -most_change);
        e->out->map.speeds_m_per_s[i] =
            (float)(e->problem->first_speed_m_per_s / (1 + e->values[i]));
    }
}

static sono_status place_frame(estimate *e, sono_error *err)
{
    const sono_format *channels = e->problem->channels;
    const size_t n = sono_format_size(channels), bytes = n * sono_dtype_bytes(SONO_C64);
    e->iq = e->problem->iq;
    if (channels->dtype != SONO_C64) {
        const sono_target host = {.unit = sono_cpu_unit(), .threads = e->target->threads};
        if (!(e->converted = malloc(bytes)))
            return sono_fail_memory(err);
        SONO_TRY(sono_to_complex(e->converted, e->iq, channels->dtype, n, &host, NULL, err));
        e->iq = e->converted;
    }
    if (!sono_target_is_gpu(e->target))
        return SONO_OK;
    SONO_TRY(sono_gpu_duplicate(&e->device_iq, e->iq, bytes, err));
    e->iq = e->device_iq;
    return SONO_OK;
}

static sono_status prepare(estimate *e, sono_error *err)
{
    const sono_format *channels = e->problem->channels;
    sono_speed_map *map = &e->out->map;
    const sono_grid grid = lay_out(map, e->problem);
    const size_t n = e->equations.n = sono_speed_map_size(map);
    map->speeds_m_per_s = calloc(n, sizeof(float));
    e->out->uncertainty_m_per_s = calloc(n, sizeof(float));
    e->values = calloc(n, sizeof(double));
    e->equations.gradient = calloc(n, sizeof(double));
    e->equations.matrix = calloc(n * n, sizeof(double));
    e->images = calloc(sono_count_patches(&grid), SONO_PATCH_FLOATS * sizeof(float));
    if (!map->speeds_m_per_s || !e->out->uncertainty_m_per_s || !e->values ||
        !e->equations.gradient || !e->equations.matrix || !e->images)
        return sono_fail_memory(err);
    update_map(e);
    SONO_TRY(sono_das_setup_create(&e->setup, channels, &grid, &(sono_aperture){0}, err));
    SONO_TRY(sono_paths_create(&e->paths, &e->setup.problem, channels->acquisition, map,
                               e->target->threads, err));
    const sono_box box = sono_grid_box(&grid);
    SONO_TRY(sono_map_legs_create(&e->legs, &e->setup.legs, map, channels->acquisition, &box, err));
    return place_frame(e, err);
}

static sono_status measure(estimate *e, double doubt, sono_error *err)
{
    const sono_das_problem *das = &e->setup.problem;
    SONO_TRY(sono_map_legs_solve(e->legs, e->target, err));
    SONO_TRY(sono_subimages_make(e->images, das, e->paths.angles, e->iq, e->target, err));
    const double frequency_hz = e->problem->channels->acquisition->center_frequency_hz;
    const sono_phase_problem phases = {&e->paths, e->images, das->grid.x.count / SONO_PATCH_WIDTH,
                                       2 * SONO_PI * frequency_hz / e->problem->first_speed_m_per_s,
                                       doubt};
    sono_normal_equations *equations = &e->equations;
    SONO_TRY(sono_phases_gather(equations, &phases, e->target->threads, err));
    if (equations->n_patches < (e->problem->is_uniform ? least_patches / 2 : least_patches))
        sono_normal_equations_clear(equations);
    return SONO_OK;
}

static sono_status find_uncertainty(double *out, const estimate *e, sono_error *err)
{
    const sono_axis *nodes = e->out->map.axes;
    const double lengths[2] = {smooth_patches[0] / node_patches[0],
                               smooth_patches[1] / node_patches[1]};
    if (!e->problem->is_uniform)
        return sono_fit_uncertainty(out, &e->equations, nodes[0].count, lengths, SONO_PRIOR_SHARE,
                                    err);
    double uncertainty;
    sono_fit_uniform(&uncertainty, &e->equations, SONO_PRIOR_SHARE);
    for (size_t i = 0; i < e->equations.n; i++)
        out[i] = uncertainty;
    return SONO_OK;
}

/* The first step moves the whole map together, since few phases can be trusted yet. */
static sono_status iterate(estimate *e, sono_error *err)
{
    enum { N_REFINING_STEPS = 3 };
    const sono_normal_equations *equations = &e->equations;
    for (size_t step = e->problem->is_uniform ? SONO_COUNT(doubts) - N_REFINING_STEPS : 0;
         step < SONO_COUNT(doubts); step++) {
        SONO_TRY(measure(e, doubts[step], err));
        double ignored, shift = 0;
        if (e->problem->is_uniform || step == 0)
            shift = sono_fit_uniform(&ignored, equations, most_change);
        else
            SONO_TRY(sono_fit_map(e->values, equations, e->out->map.axes[0].count, err));
        for (size_t i = 0; i < equations->n; i++)
            e->values[i] += shift;
        update_map(e);
    }
    e->out->n_phases = equations->n_phases;
    e->out->phase_error_rad =
        equations->n_phases ? sqrt(equations->misfit / equations->weight) : NAN;
    SONO_TRY(find_uncertainty(e->values, e, err));
    for (size_t i = 0; i < equations->n; i++)
        e->out->uncertainty_m_per_s[i] = (float)(e->values[i] * e->out->map.speeds_m_per_s[i]);
    return SONO_OK;
}

sono_status sono_tomogram_create(sono_tomogram *out, const sono_tomography_problem *problem,
                                 const sono_target *target, sono_error *err)
{
    *out = (sono_tomogram){0};
    SONO_TRY(sono_tomography_check(problem->channels->acquisition, &problem->pixels, err));
    if (sono_target_is_gpu(target))
        SONO_TRY(sono_gpu_select(NULL, target->gpu.index, err));
    estimate e = {.problem = problem, .target = target, .out = out};
    const bool failed = prepare(&e, err) || iterate(&e, err);
    sono_map_legs_destroy(&e.legs);
    sono_das_setup_destroy(&e.setup);
    sono_paths_destroy(&e.paths);
    sono_memory_destroy(e.device_iq, SONO_DEVICE);
    free(e.equations.matrix);
    free(e.equations.gradient);
    free(e.values);
    free(e.images);
    free(e.converted);
    return failed ? err->status : SONO_OK;
}

void sono_tomogram_destroy(sono_tomogram *tomogram)
{
    sono_speed_map_destroy(&tomogram->map);
    free(tomogram->uncertainty_m_per_s);
    tomogram->uncertainty_m_per_s = NULL;
}
