#include "tools/cli/presets.h"

#include "base/json_build.h"
#include "model/aperture.h"
#include "stages/ulm/bubbles.h"

static const char *const names[] = {"bmode", "power", "color", "ulm", NULL};

sono_status preset_parse(preset *out, const char *name, sono_error *err)
{
    int index = PRESET_BMODE;
    const cJSON word = {.type = cJSON_String, .valuestring = (char *)name};
    if (name)
        SONO_TRY(sono_json_choice(&index, &word, names, "--preset", err));
    *out = (preset)index;
    return SONO_OK;
}

/* A graph holds several ensembles, so one should have no more complex values than this. */
static const double most_ensemble_values = 1 << 26;

/* Colour follows the pulse with short ensembles; the others need long ones to see slow flow. */
static size_t count_usual_frames(preset kind) { return kind == PRESET_COLOR ? 80 : 250; }

/* A block between pauses, or else the whole file, is cut into equal ensembles, so that few frames
 * are left over. */
static sono_status choose_ensemble(size_t *out, const preset_graph *g, preset kind, size_t n_pixels,
                                   sono_error *err)
{
    const size_t least = kind == PRESET_ULM ? 8 : 3, least_for_memory = 32;
    size_t n_block, most = (size_t)most_ensemble_values / n_pixels;
    most = SONO_MIN(SONO_MAX(most, least_for_memory), count_usual_frames(kind));
    SONO_TRY(sono_graph_count_block(&n_block, g->graph, err));
    if (g->max_frames && g->max_frames < SONO_MIN(n_block, most))
        n_block = g->max_frames;
    if (n_block < least)
        return sono_refuse(err, "--preset",
                           "%s needs at least %zu frames in a row, and this run has %zu",
                           names[kind], least, n_block);
    *out = n_block == SIZE_MAX ? most * 4 / 5 : n_block / sono_ceil_div(n_block, most);
    return SONO_OK;
}

static void thin_axis(sono_axis *axis, double step_m)
{
    double n_steps = ceil(fabs(axis->last - axis->first) / step_m - 1e-6);
    axis->count = SONO_MIN(axis->count, 1 + (size_t)fmax(n_steps, 2));
}

/* The default grid is finer than it need be, for a smooth picture of one frame. A small one keeps
 * some of that, except for localize, which fits its peaks. In a large one the columns may be a
 * whole wavelength apart, since a beam is wider than a pulse is long. */
static void thin_grid(sono_grid *grid, preset kind, double wavelength_m)
{
    const double pleasant_pixels = 1 << 17, most_pixels = most_ensemble_values / 200;
    double step_m =
        fabs(sono_axis_step(&grid->x)) * sqrt((double)sono_grid_size(grid) / pleasant_pixels);
    step_m = kind == PRESET_ULM || step_m == 0 ? wavelength_m / 2 : fmin(step_m, wavelength_m / 2);
    thin_axis(&grid->x, step_m);
    thin_axis(&grid->y, step_m);
    thin_axis(&grid->z, step_m);
    double excess = (double)sono_grid_size(grid) / most_pixels;
    step_m *= fmin(fmax(grid->y.count > 1 ? sqrt(excess) : excess, 1), 2);
    thin_axis(&grid->x, step_m);
    thin_axis(&grid->y, step_m);
}

/* Changes *grid to the one that the beamformer is given. The user's own keys are set after these.
 */
static sono_status tune_beamformer(sono_grid *grid, const preset_graph *g, preset kind,
                                   sono_error *err)
{
    const sono_format *images = sono_graph_format(g->graph, "das");
    if (!images)
        return SONO_OK;
    cJSON *das = sono_json_get(g->config, "stages")->child;
    while (strcmp(sono_config_stage_name(das), "das") != 0)
        das = das->next;
    /* A wider aperture tells closer bubbles apart. */
    const sono_acquisition *a = sono_graph_format(g->graph, "rf")->acquisition;
    if (kind == PRESET_ULM && sono_aperture_choose(a, NAN).f_number > 1)
        SONO_TRY(sono_json_put(das, "f_number", cJSON_CreateNumber(1), err));
    if (grid->kind != SONO_GRID_CARTESIAN)
        return SONO_OK;
    double wavelength_m;
    SONO_TRY(sono_bubbles_wavelength(&wavelength_m, images, err));
    thin_grid(grid, kind, wavelength_m);
    return sono_json_put(das, "grid", sono_grid_describe(grid), err);
}

static cJSON *add_after(const preset_graph *g, const char *name, const char *type,
                        const char *input)
{
    cJSON *stage = sono_config_add_stage(g->config, name, type);
    sono_json_add_text(stage, "input", input);
    return stage;
}

static sono_status add_blood(preset_graph *g, preset kind, const sono_format *images,
                             sono_error *err)
{
    size_t n_frames;
    sono_grid grid = images->grid;
    if (!sono_format_has_grid(images))
        return sono_refuse(err, "--preset",
                           "%s needs channel data or complex images, and the file holds %s",
                           names[kind], sono_format_noun(images));
    if (!sono_format_is_stack(images, SONO_ENSEMBLE)) {
        SONO_TRY(tune_beamformer(&grid, g, kind, err));
        SONO_TRY(choose_ensemble(&n_frames, g, kind, sono_grid_size(&grid), err));
        sono_json_add_number(add_after(g, "ensemble", "ensemble", g->values), "n_frames",
                             (double)n_frames);
    }
    sono_json_add_text(sono_config_add_stage(g->config, "blood", "clutter_filter"), "n_removed",
                       "auto");
    return SONO_OK;
}

static void add_color(preset_graph *g, bool has_bmode)
{
    sono_config_add_stage(g->config, g->values = "velocity", "color_doppler");
    if (!has_bmode)
        return;
    const double threshold_db = 18; /* above most of the grating lobes and of what tissue leaves */
    cJSON *overlay = sono_config_add_stage(g->config, "flow", "overlay");
    sono_json_add_number(overlay, "threshold_db", threshold_db);
    sono_json_add(overlay, "input", cJSON_CreateStringArray((const char *[]){"db", "velocity"}, 2));
}

/* A file of bubbles or of tracks joins the chain part of the way along. */
static sono_status add_ulm(preset_graph *g, const sono_format *input, sono_error *err)
{
    if (!sono_format_is_table(input)) {
        SONO_TRY(add_blood(g, PRESET_ULM, input, err));
        sono_config_add_stage(g->config, "bubbles", "localize");
    }
    g->rows = sono_format_is_bubbles(input, true) ? g->values : "tracks";
    if (!sono_format_is_bubbles(input, true))
        sono_config_add_stage(g->config, "tracks", "track");
    sono_json_add_flag(sono_config_add_stage(g->config, g->values = "map", "density"),
                       "interpolate", true);
    return SONO_OK;
}

sono_status preset_add_flow(preset_graph *g, preset kind, sono_error *err)
{
    const double bmode_range_db = 50, power_range_db = 30;
    const sono_format *input = sono_graph_format(g->graph, g->values);
    if (kind == PRESET_ULM)
        return add_ulm(g, input, err);
    const bool has_bmode = kind == PRESET_COLOR && sono_format_is_image(input);
    if (has_bmode)
        sono_json_add_number(sono_config_add_stage(g->config, "db", "log_compress"), "range_db",
                             bmode_range_db);
    SONO_TRY(add_blood(g, kind, input, err));
    if (kind == PRESET_COLOR) {
        add_color(g, has_bmode);
        return SONO_OK;
    }
    sono_config_add_stage(g->config, g->values = "power", "power_doppler");
    sono_json_add_number(sono_config_add_stage(g->config, "db", "log_compress"), "range_db",
                         power_range_db);
    return SONO_OK;
}
