/* Trans: where the elements are. */
#include <math.h>
#include <string.h>

#include "formats/geometry.h"
#include "formats/readers/verasonics/verasonics.h"
#include "model/keys.h"

static const char positions_name[] = "Trans.ElementPos", type_name[] = "Trans.type";

enum { ANNULAR = 3, ROW_COLUMN = 4 };

void sono_vs_check_periods(sono_workspace *w, const char *name, size_t entry, double periods)
{
    if (periods > 1e-9 && periods < 0.01)
        sono_workspace_refuse(w, name, entry,
                              "comes to %g wavelengths, so it is in some other unit", periods);
}

double sono_vs_read_time_s(sono_verasonics *v, const char *name, size_t entry, double most_periods)
{
    double periods = sono_workspace_number(&v->w, name, entry, 0, most_periods, "wavelengths");
    sono_vs_check_periods(&v->w, name, entry, periods);
    return periods / v->frequency_hz;
}

static double read_unit_m(sono_workspace *w, double wavelength_m)
{
    static const char name[] = "Trans.units";
    sono_workspace_matrix(w, name, 0);
    sono_word units = sono_workspace_word(w, name, 0);
    if (strcmp(units.text, "mm") == 0)
        return 1e-3;
    if (strcmp(units.text, "wavelengths") != 0)
        sono_workspace_refuse(w, name, 0, "need \"mm\" or \"wavelengths\", got \"%s\"", units.text);
    return wavelength_m;
}

static double cell(sono_matrix m, size_t row, size_t column)
{
    size_t at = column * m.n_rows + row;
    return at < m.count ? m.values[at] : 0;
}

static sono_point position_m(sono_matrix table, size_t e, double unit_m)
{
    return (sono_point){unit_m * cell(table, e, 0), unit_m * cell(table, e, 1),
                        unit_m * cell(table, e, 2)};
}

static void check_positions(sono_workspace *w, sono_matrix table, double unit_m,
                            double wavelength_m)
{
    size_t n = table.n_rows,
           stated = sono_workspace_integer_or(w, "Trans.numelements", 0, 1, SONO_MAX_ELEMENTS, n);
    if (n != stated || n > SONO_MAX_ELEMENTS || table.count < 3 * n || table.count > 5 * n)
        sono_workspace_refuse(w, positions_name, 0,
                              "is %zu by %zu, but needs a row of x, y, z and up to two angles "
                              "for each of Trans.numelements (%zu)",
                              n, table.count / n, stated);
    /* A multi-row probe may list several elements at one place. */
    double pitch_m = INFINITY;
    for (size_t e = 1; e < n; e++) {
        double apart_m = sono_distance(position_m(table, 0, unit_m), position_m(table, e, unit_m));
        pitch_m = apart_m > 0 ? fmin(pitch_m, apart_m) : pitch_m;
    }
    if (n > 1 && isinf(pitch_m))
        sono_workspace_refuse(w, positions_name, 0, "puts every element at one place");
    if (n > 1 && (pitch_m < 0.02 * wavelength_m || pitch_m > 0.05))
        sono_workspace_refuse(w, positions_name, 0,
                              "neighbours are %g m apart, so it is not in Trans.units", pitch_m);
    for (size_t i = 3 * n; i < table.count; i++)
        if (fabs(table.values[i]) > 2.001 * SONO_PI)
            sono_workspace_refuse(w, positions_name, 0, "an angle of %g is not in radians",
                                  table.values[i]);
}

static sono_status put_points(sono_verasonics *v, sono_matrix table, double unit_m, sono_error *err)
{
    sono_input *input = v->input;
    size_t n = table.n_rows;
    double *positions_m = NULL, *normals = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&positions_m, input, 3 * n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&normals, input, 3 * n, err));
    bool is_tilted = false;
    for (size_t e = 0; e < n; e++) {
        sono_transmit facing = {.steer_rad = cell(table, e, 3), .elevation_rad = cell(table, e, 4)};
        is_tilted |= facing.steer_rad != 0 || facing.elevation_rad != 0;
        sono_store_point(positions_m + 3 * e, position_m(table, e, unit_m));
        sono_store_point(normals + 3 * e, sono_transmit_direction(&facing));
    }
    v->positions_m = positions_m;
    return sono_put_probe(NULL, sono_field_at(input, positions_name), positions_m,
                          is_tilted ? normals : NULL, n, err);
}

/* The first half of the elements step along x, so their strips run along y; the rest, the reverse.
 */
static sono_status put_strips(sono_verasonics *v, double unit_m, sono_error *err)
{
    double length_m = unit_m * sono_workspace_number(&v->w, "Trans.elementLength", 0, 1e-5 / unit_m,
                                                     1 / unit_m, "in Trans.units");
    size_t n = v->n_elements;
    if (n % 2)
        sono_workspace_refuse(&v->w, positions_name, 0,
                              "lists %zu elements, but a row-column probe has two equal halves", n);
    SONO_TRY(v->w.status);
    double *along = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&along, v->input, 3 * n, err));
    for (size_t e = 0; e < n; e++)
        along[3 * e + (e < n / 2)] = 1;
    SONO_TRY(sono_input_put_number(v->input, "probe.length_m", length_m, err));
    return sono_put_table(v->input, "probe.along", along, n, 3, err);
}

static sono_status put_elements(sono_verasonics *v, double unit_m, double wavelength_m,
                                sono_error *err)
{
    static const char width_name[] = "Trans.elementWidth";
    sono_workspace *w = &v->w;
    size_t type = sono_workspace_integer_or(w, type_name, 0, 0, ROW_COLUMN, 0);
    if (type == ANNULAR)
        sono_workspace_refuse(w, type_name, 0,
                              "is 3, an annular probe, whose rings sonopipe cannot image: its "
                              "elements are points or straight strips");
    sono_matrix table = sono_workspace_matrix(w, positions_name, 0);
    SONO_TRY(w->status);
    check_positions(w, table, unit_m, wavelength_m);
    double width_m = NAN;
    if (sono_workspace_has(w, width_name, 0))
        width_m = unit_m * sono_workspace_number(w, width_name, 0, 1e-6 / unit_m, 0.05 / unit_m,
                                                 "in Trans.units");
    SONO_TRY(w->status);
    v->n_elements = table.n_rows;
    SONO_TRY(put_points(v, table, unit_m, err));
    SONO_TRY(sono_input_put_number(v->input, "probe.width_m", width_m, err));
    return type == ROW_COLUMN ? put_strips(v, unit_m, err) : SONO_OK;
}

/* Without Resource, the user's speed stands in for the one that the scanner was set up with. */
static double read_speed_m_per_s(sono_verasonics *v)
{
    static const char name[] = "Resource.Parameters.speedOfSound";
    const double least = 50, most = 25000;
    v->has_speed = sono_workspace_has(&v->w, name, 0);
    if (v->has_speed)
        return sono_workspace_number(&v->w, name, 0, least, most, "m/s");
    double given = cJSON_GetNumberValue(sono_vs_given(v, "sound_speed_m_per_s"));
    return given >= least && given <= most ? given : NAN;
}

sono_status sono_vs_read_probe(sono_verasonics *v, sono_error *err)
{
    static const char lens_name[] = "Trans.lensCorrection";
    sono_workspace *w = &v->w;
    double speed_m_per_s = read_speed_m_per_s(v);
    if (v->has_speed)
        SONO_TRY(sono_input_put_number(v->input, "sound_speed_m_per_s", speed_m_per_s, err));
    v->has_probe = sono_store_has(w->store, "Trans") && !isnan(speed_m_per_s);
    v->frequency_hz = NAN;
    v->n_elements = v->buffer.n_columns;
    if (!v->has_probe)
        return w->status;
    v->frequency_hz = 1e6 * sono_workspace_number(w, "Trans.frequency", 0, 0.01, 200, "MHz");
    double wavelength_m = speed_m_per_s / v->frequency_hz, unit_m = read_unit_m(w, wavelength_m);
    SONO_TRY(put_elements(v, unit_m, wavelength_m, err));
    if (sono_workspace_has(w, lens_name, 0))
        v->lens_s = sono_workspace_number(w, lens_name, 0, 0, 0.05 / unit_m, "in Trans.units") *
                    unit_m / speed_m_per_s;
    else
        SONO_TRY(sono_input_note(v->input, err, "%s is absent, so there is no lens", lens_name));
    sono_vs_check_periods(w, lens_name, 0, v->lens_s * v->frequency_hz);
    return sono_vs_find_column_order(v, err);
}
