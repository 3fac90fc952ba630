#include "stages/flight.h"

#include "model/wedge.h"

enum { MOST_TABLES = 4096 };

sono_status sono_flight_parse(sono_flight *out, const sono_acquisition *a, const cJSON *layers,
                              const cJSON *tables, size_t table_index, bool has_grid,
                              sono_error *err)
{
    *out =
        (sono_flight){.paths = tables && tables->child ? tables : NULL, .table_index = table_index};
    SONO_TRY(out->paths ? sono_layers_parse(&out->layers, layers, err)
                        : sono_layers_choose(&out->layers, layers, a, err));
    if (out->paths && out->layers.count)
        return sono_refuse(err, "tables", "give layers or tables, not both");
    if (sono_json_length(tables) > MOST_TABLES)
        return sono_refuse(err, "tables", "need at most %d, got %zu", MOST_TABLES,
                           sono_json_length(tables));
    if (out->paths && !has_grid)
        return sono_refuse(err, "grid", "missing (the pixels that the tables were made for)");
    if (!out->paths && table_index)
        return sono_refuse(err, "table_index", "there are no tables to choose from");
    return SONO_OK;
}

void sono_flight_destroy(sono_flight *flight)
{
    sono_layers_destroy(&flight->layers);
    if (flight->owns_tables)
        sono_tables_destroy(&flight->tables);
}

static void warn_of_short_interface(sono_stage *stage, const sono_layers *layers,
                                    const sono_probe *probe)
{
    for (int k = 0; k + 1 < layers->count; k++) {
        const sono_interface *face = &layers->bottoms[k];
        double first_m = layers->vertices[face->first].x,
               last_m = layers->vertices[face->first + face->count - 1].x;
        if (face->steepest > 0 &&
            fmax(first_m - probe->box.low_m.x, probe->box.high_m.x - last_m) > probe->pitch_m) {
            sono_stage_warn(stage,
                            "layers: an interface spans x %.4g to %.4g mm and the probe %.4g to "
                            "%.4g mm; beyond its ends it is taken to be level",
                            1e3 * first_m, 1e3 * last_m, 1e3 * probe->box.low_m.x,
                            1e3 * probe->box.high_m.x);
            return;
        }
    }
}

/* Whether delays that fit no straight wave, such as a focal law for these layers, fire the middle
 * of their aperture over half a period after the line through its ends. */
static bool converges(const sono_transmit *t, const sono_acquisition *a)
{
    size_t first = SIZE_MAX, last = 0;
    for (size_t e = 0; e < a->probe.n_elements && t->front == SONO_LEG_FIRST_ARRIVAL; e++)
        if (sono_transmit_uses(t, e)) {
            first = SONO_MIN(first, e);
            last = e;
        }
    if (first >= last)
        return false;
    const double *delays_s = t->delays_s;
    size_t left = (first + last) / 2, right = first + last - left;
    double late_s = (delays_s[left] + delays_s[right] - delays_s[first] - delays_s[last]) / 2;
    return late_s * a->center_frequency_hz > 0.5;
}

static void warn_of_foci(sono_stage *stage, const sono_acquisition *a)
{
    size_t n = 0;
    for (size_t t = 0; t < a->n_transmits; t++)
        n += converges(&a->transmits[t], a);
    if (n)
        sono_stage_warn(stage,
                        "layers: the delays of %zu of the %zu transmits converge, and are timed by "
                        "their first arrival, so an echo from beyond a focus shows too deep; "
                        "beamform.tables can time it",
                        n, a->n_transmits);
}

static void describe_rays(sono_stage *stage, const sono_refraction *r, const sono_acquisition *a,
                          const sono_grid *grid)
{
    const sono_layers *layers = &r->medium.layers;
    size_t n_stopped = 0;
    for (size_t v = 0; v < r->n_volleys; v++)
        n_stopped += r->volleys[v].n_layers_entered < layers->count;
    if (n_stopped)
        sono_stage_warn(stage,
                        "layers: %zu of the %zu plane waves are past a critical angle, and weigh 0 "
                        "beyond that interface",
                        n_stopped, a->n_transmits);
    warn_of_short_interface(stage, layers, &a->probe);
    warn_of_foci(stage, a);
    sono_stage_note(stage, "%zu rays through %d layer%s, solved once",
                    r->n_elements * sono_grid_size(grid), layers->count,
                    layers->count > 1 ? "s" : "");
}

sono_status sono_flight_apply(sono_flight *flight, const sono_flight *first, sono_stage *stage,
                              sono_das_setup *setup, const sono_acquisition *a,
                              const sono_grid *grid, const sono_arrangement *arranged,
                              sono_error *err)
{
    if (flight->paths) {
        flight->owns_tables = !first;
        if (first)
            flight->tables = first->tables;
        else
            SONO_TRY(
                sono_tables_read(&flight->tables, stage, flight->paths, a, grid, arranged, err));
        sono_stage_declare_held(stage, first ? 0 : sono_tables_bytes(flight->tables));
        sono_stage_note(stage, "times from table %zu of %zu; they take %.3g MB",
                        flight->table_index, sono_json_length(flight->paths),
                        1e-6 * (double)sono_tables_bytes(flight->tables));
        return sono_tables_use(setup, flight->tables, flight->table_index, a, grid, err);
    }
    if (flight->layers.has_lens && isnan(a->lens_delay_s))
        sono_stage_warn(stage, "layers[0].lens: the acquisition has no lens_delay_s, so t0_s stays "
                               "as it is; it must not allow for the lens");
    SONO_TRY(sono_das_setup_refract(setup, &flight->layers, a, err));
    if (setup->refraction)
        describe_rays(stage, setup->refraction, a, grid);
    return SONO_OK;
}

size_t sono_flight_bytes(const sono_flight *flight, const sono_das_setup *setup,
                         const sono_target *target)
{
    if (flight->owns_tables && sono_target_is_gpu(target))
        return sono_tables_bytes(flight->tables);
    const sono_refraction *r = setup->refraction;
    return r ? sono_refraction_table_bytes(r, sono_grid_size(&setup->problem.grid)) +
                   sono_refraction_contour_bytes(r)
             : 0;
}

sono_status sono_flight_place(const sono_flight *flight, sono_das_setup *setup,
                              const sono_target *target, sono_error *err)
{
    if (flight->tables && sono_target_is_gpu(target))
        SONO_TRY(sono_tables_place(setup, flight->tables, flight->table_index, err));
    return sono_das_setup_place(setup, target, err);
}
