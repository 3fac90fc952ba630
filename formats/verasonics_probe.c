/* Trans: where the elements are, and which of them a TX or a Receive connects to which column. */
#include <math.h>
#include <string.h>

#include "formats/geometry.h"
#include "formats/verasonics.h"
#include "model/keys.h"

static const char positions_name[] = "Trans.ElementPos";

void sono_vs_check_periods(sono_workspace *w, const char *name, size_t entry, double periods)
{
    if (periods > 1e-9 && periods < 0.01)
        sono_workspace_refuse(w, name, entry,
                              "comes to %g wavelengths, so it is in some other unit", periods);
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
    double pitch_m = INFINITY;
    for (size_t e = 1; e < n; e++)
        pitch_m = fmin(pitch_m,
                       sono_distance(position_m(table, 0, unit_m), position_m(table, e, unit_m)));
    if (n > 1 && (pitch_m < 0.02 * wavelength_m || pitch_m > 0.05))
        sono_workspace_refuse(w, positions_name, 0,
                              "neighbours are %g m apart, so it is not in Trans.units", pitch_m);
    for (size_t i = 3 * n; i < table.count; i++)
        if (fabs(table.values[i]) > 2.001 * SONO_PI)
            sono_workspace_refuse(w, positions_name, 0, "an angle of %g is not in radians",
                                  table.values[i]);
}

static sono_status put_points(sono_input *input, sono_matrix table, double unit_m, sono_error *err)
{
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
    return sono_put_probe(NULL, sono_field_at(input, positions_name), positions_m,
                          is_tilted ? normals : NULL, n, err);
}

static sono_status put_elements(sono_verasonics *v, double unit_m, double wavelength_m,
                                sono_error *err)
{
    static const char width_name[] = "Trans.elementWidth";
    sono_workspace *w = &v->w;
    sono_matrix table = sono_workspace_matrix(w, positions_name, 0);
    SONO_TRY(w->status);
    check_positions(w, table, unit_m, wavelength_m);
    double width_m = NAN;
    if (sono_workspace_has(w, width_name, 0))
        width_m = unit_m * sono_workspace_number(w, width_name, 0, 1e-6 / unit_m, 0.05 / unit_m,
                                                 "in Trans.units");
    SONO_TRY(w->status);
    v->n_elements = table.n_rows;
    SONO_TRY(put_points(v->input, table, unit_m, err));
    return sono_input_put_number(v->input, "probe.width_m", width_m, err);
}

static const char *connector_name(sono_workspace *w)
{
    return sono_workspace_has(w, "Trans.ConnectorES", 0) ? "Trans.ConnectorES" : "Trans.Connector";
}

/* Only a count of columns that the scanner cannot have given shows that they have been sorted. */
static sono_status find_column_order(sono_verasonics *v, sono_error *err)
{
    sono_workspace *w = &v->w;
    size_t n = v->buffer.n_columns;
    size_t stated = sono_workspace_integer_or(w, "Resource.RcvBuffer.colsPerFrame", v->buffer_index,
                                              1, INT32_MAX, n);
    sono_matrix connector = sono_workspace_find(w, connector_name(w), 0);
    bool has_multiplexer = sono_store_has(w->store, "Trans.HVMux"), goes_beyond = false;
    for (size_t e = 0; e < connector.count; e++)
        goes_beyond |= connector.values[e] > (double)n;
    v->in_element_order = n == v->n_elements && (stated < n || (stated > n && goes_beyond) ||
                                                 (!connector.count && !has_multiplexer));
    SONO_TRY(w->status);
    if (!v->in_element_order)
        return SONO_OK;
    return sono_input_note(v->input, err, "columns are taken to be in element order, since %s",
                           stated == n ? "Trans has no connector"
                                       : "there is one for each element, not colsPerFrame");
}

sono_status sono_vs_read_probe(sono_verasonics *v, sono_error *err)
{
    static const char lens_name[] = "Trans.lensCorrection";
    sono_workspace *w = &v->w;
    v->frequency_hz = 1e6 * sono_workspace_number(w, "Trans.frequency", 0, 0.01, 200, "MHz");
    double speed_m_per_s =
        sono_workspace_number(w, "Resource.Parameters.speedOfSound", 0, 50, 25000, "m/s");
    double wavelength_m = speed_m_per_s / v->frequency_hz, unit_m = read_unit_m(w, wavelength_m);
    SONO_TRY(put_elements(v, unit_m, wavelength_m, err));
    if (sono_workspace_has(w, lens_name, 0))
        v->lens_s = sono_workspace_number(w, lens_name, 0, 0, 0.05 / unit_m, "in Trans.units") *
                    unit_m / speed_m_per_s;
    else
        SONO_TRY(sono_input_note(v->input, err, "%s is absent, so there is no lens", lens_name));
    sono_vs_check_periods(w, lens_name, 0, v->lens_s * v->frequency_hz);
    SONO_TRY(sono_input_put_number(v->input, "sound_speed_m_per_s", speed_m_per_s, err));
    return find_column_order(v, err);
}

/* Each element's column from 1, or 0 if it is not connected. */
typedef struct {
    const char *name;
    const double *columns; /* NULL if each has its own */
} wiring;

static wiring find_wiring(sono_verasonics *v, const char *aperture_name, size_t entry)
{
    sono_workspace *w = &v->w;
    size_t n = v->n_elements;
    size_t aperture = sono_workspace_integer_or(w, aperture_name, entry, 0, INT32_MAX, 0);
    const char *name = !aperture ? connector_name(w)
                       : sono_workspace_has(w, "Trans.HVMux.ApertureES", 0)
                           ? "Trans.HVMux.ApertureES"
                           : "Trans.HVMux.Aperture";
    sono_matrix table =
        aperture ? sono_workspace_matrix(w, name, 0) : sono_workspace_find(w, name, 0);
    if (table.count && table.count != n && (!aperture || table.n_rows != n))
        sono_workspace_refuse(w, name, 0, "is %zu by %zu, but the probe has %zu elements",
                              table.n_rows, table.count / table.n_rows, n);
    if (aperture > table.count / n)
        sono_workspace_refuse(w, aperture_name, entry, "is %zu, but %s has %zu", aperture, name,
                              table.count / n);
    if (w->status != SONO_OK || !table.count)
        return (wiring){name, NULL};
    return (wiring){name, table.values + (aperture ? aperture - 1 : 0) * n};
}

static bool is_connected(wiring wires, size_t e) { return !wires.columns || wires.columns[e] != 0; }

/* A field with a value for every element, or only for those that are connected. */
typedef struct {
    const double *next;
    bool is_short;
} element_list;

static element_list open_list(sono_verasonics *v, wiring wires, const char *name, size_t entry)
{
    sono_matrix list = sono_workspace_matrix(&v->w, name, entry);
    size_t n_connected = 0;
    for (size_t e = 0; e < v->n_elements; e++)
        n_connected += is_connected(wires, e);
    if (list.count != v->n_elements && list.count != n_connected)
        sono_workspace_refuse(&v->w, name, entry,
                              "has %zu values, but the probe has %zu elements, %zu of them "
                              "connected",
                              list.count, v->n_elements, n_connected);
    return (element_list){list.values, list.count < v->n_elements};
}

/* Call it for each element in turn. One that is not connected has 0. */
static double take(element_list *list, bool connected)
{
    double value = connected ? *list->next : 0;
    list->next += connected || !list->is_short;
    return value;
}

sono_status sono_vs_read_delays(double *delays_s, sono_verasonics *v, size_t tx)
{
    static const char name[] = "TX.Delay";
    wiring wires = find_wiring(v, "TX.aperture", tx);
    element_list weights = open_list(v, wires, "TX.Apod", tx);
    element_list times = open_list(v, wires, name, tx);
    SONO_TRY(v->w.status);
    double longest = 0;
    for (size_t e = 0; e < v->n_elements; e++) {
        double delay = take(&times, is_connected(wires, e));
        bool sends = take(&weights, is_connected(wires, e)) != 0;
        delays_s[e] = sends ? delay / v->frequency_hz : NAN;
        longest = fmax(longest, sends ? fabs(delay) : 0);
    }
    sono_vs_check_periods(&v->w, name, tx, longest);
    if (longest > 1e-3 * v->frequency_hz)
        sono_workspace_refuse(&v->w, name, tx, "%g periods is over a millisecond", longest);
    return v->w.status;
}

sono_status sono_vs_add_receivers(double *elements, sono_verasonics *v, size_t rcv)
{
    static const char name[] = "Receive.Apod";
    sono_workspace *w = &v->w;
    wiring wires = find_wiring(v, "Receive.aperture", rcv);
    if (!wires.columns && !v->in_element_order)
        return sono_workspace_refuse(w, wires.name, 0,
                                     "missing, as is Receive.aperture (which of %zu columns holds "
                                     "each of %zu elements)",
                                     v->buffer.n_columns, v->n_elements);
    element_list weights = open_list(v, wires, name, rcv);
    SONO_TRY(w->status);
    for (size_t e = 0; e < v->n_elements; e++) {
        if (take(&weights, is_connected(wires, e)) == 0)
            continue;
        double column = wires.columns && !v->in_element_order ? wires.columns[e] : (double)(e + 1);
        if (column < 1 || column > (double)v->buffer.n_columns || column != floor(column))
            return sono_workspace_refuse(w, wires.name, 0,
                                         "puts element %zu in column %g, but RcvData{%zu} has %zu",
                                         e + 1, column, v->buffer_index + 1, v->buffer.n_columns);
        double *element = &elements[(size_t)column - 1];
        if (!isnan(*element) && *element != (double)e)
            return sono_workspace_refuse(w, name, rcv,
                                         "elements %g and %zu both receive, and %s puts both in "
                                         "column %g",
                                         *element + 1, e + 1, wires.name, column);
        *element = (double)e;
    }
    return SONO_OK;
}
