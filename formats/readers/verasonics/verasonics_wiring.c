/* Which element a TX or a Receive connects to which column, through the adapter and multiplexer. */
#include <math.h>

#include "formats/readers/verasonics/verasonics.h"

/* The fields that end in ES number the probe's signals before the adapter, which may reorder them.
 */
static const char *choose_name(sono_workspace *w, const char *name, const char *before_adapter)
{
    return !sono_workspace_has(w, name, 0) && sono_workspace_has(w, before_adapter, 0)
               ? before_adapter
               : name;
}

static const char *connector_name(sono_workspace *w)
{
    return choose_name(w, "Trans.Connector", "Trans.ConnectorES");
}

/* Only a count of columns that the scanner cannot have given shows that they have been sorted. */
sono_status sono_vs_find_column_order(sono_verasonics *v, sono_error *err)
{
    sono_workspace *w = &v->w;
    size_t n = v->buffer.n_columns;
    size_t stated = sono_workspace_integer_or(w, "Resource.RcvBuffer.colsPerFrame", v->buffer_index,
                                              1, INT32_MAX, n);
    sono_matrix connector = sono_workspace_find(w, connector_name(w), 0);
    bool has_multiplexer = sono_store_has(w->store, "Trans.HVMux"), goes_beyond = false;
    for (size_t e = 0; e < SONO_MIN(connector.count, v->n_elements); e++)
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
                                 : choose_name(w, "Trans.HVMux.Aperture", "Trans.HVMux.ApertureES");
    sono_matrix table =
        aperture ? sono_workspace_matrix(w, name, 0) : sono_workspace_find(w, name, 0);
    if (table.count && table.count != n && table.n_rows != n)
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

sono_status sono_vs_read_senders(sono_vs_wave *wave, sono_verasonics *v, size_t tx)
{
    static const char name[] = "TX.Delay";
    wiring wires = find_wiring(v, "TX.aperture", tx);
    element_list weights = open_list(v, wires, "TX.Apod", tx);
    element_list times = open_list(v, wires, name, tx);
    SONO_TRY(v->w.status);
    double longest = 0;
    for (size_t e = 0; e < v->n_elements; e++) {
        double delay = take(&times, is_connected(wires, e));
        wave->weights[e] = take(&weights, is_connected(wires, e));
        bool sends = wave->weights[e] != 0;
        wave->sends |= sends;
        wave->delays_s[e] = sends ? delay / v->frequency_hz : NAN;
        longest = fmax(longest, sends ? fabs(delay) : 0);
    }
    /* A wave that is hardly steered has short delays too, but not as short as seconds would be. */
    if (longest < 1e-4)
        sono_vs_check_periods(&v->w, name, tx, longest);
    if (longest > 1e-3 * v->frequency_hz)
        sono_workspace_refuse(&v->w, name, tx, "%g periods is over a millisecond", longest);
    return v->w.status;
}

/* The outer rows of a multi-row probe are wired together. In the plane between them, either of two
 * such elements stands for both. */
static bool are_mirror_images(const sono_verasonics *v, size_t one, size_t other)
{
    const double *p = v->positions_m + 3 * one, *q = v->positions_m + 3 * other;
    return fabs(p[0] - q[0]) + fabs(fabs(p[1]) - fabs(q[1])) + fabs(p[2] - q[2]) < 1e-8;
}

sono_status sono_vs_add_receivers(double *sign, sono_verasonics *v, size_t rcv)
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
    *sign = 0;
    for (size_t e = 0; e < v->n_elements; e++) {
        double weight = take(&weights, is_connected(wires, e));
        if (weight == 0)
            continue;
        *sign = weight < 0 && *sign <= 0 ? -1 : 1;
        double column = wires.columns && !v->in_element_order ? wires.columns[e] : (double)(e + 1);
        if (column < 1 || column > (double)v->buffer.n_columns || column != floor(column))
            return sono_workspace_refuse(w, wires.name, 0,
                                         "puts element %zu in column %g, but RcvData{%zu} has %zu",
                                         e + 1, column, v->buffer_index + 1, v->buffer.n_columns);
        double *element = &v->elements[(size_t)column - 1];
        if (!isnan(*element) && !are_mirror_images(v, (size_t)*element, e))
            return sono_workspace_refuse(w, name, rcv,
                                         "elements %g and %zu both receive, and %s puts both in "
                                         "column %g",
                                         *element + 1, e + 1, wires.name, column);
        *element = isnan(*element) ? (double)e : *element;
    }
    return SONO_OK;
}
