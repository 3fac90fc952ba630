#include "stages/beamform/flight.h"

#include <stdio.h>

#include "kernels/das/parts.h"
#include "model/refraction/wedge.h"

enum { MOST_TABLES = 4096 };

sono_status sono_flight_parse(sono_flight *out, const sono_acquisition *a, const cJSON *layers,
                              const cJSON *tables, size_t table_index, bool has_map, bool has_grid,
                              sono_error *err)
{
    *out =
        (sono_flight){.paths = tables && tables->child ? tables : NULL, .table_index = table_index};
    SONO_TRY(out->paths || has_map ? sono_layers_parse(&out->layers, layers, err)
                                   : sono_layers_choose(&out->layers, layers, a, err));
    if (out->paths && out->layers.count)
        return sono_refuse(err, "tables", "give layers or tables, not both");
    if (has_map && (out->paths || out->layers.count))
        return sono_refuse(err, "sound_speed_map", "give it or %s, not both",
                           out->paths ? "tables" : "layers");
    if (sono_json_length(tables) > MOST_TABLES)
        return sono_refuse(err, "tables", "need at most %d, got %zu", MOST_TABLES,
                           sono_json_length(tables));
    if (out->paths && !has_grid)
        return sono_refuse(
            err, "grid",
            "missing (the pixels that the tables were made for, with both x_m and z_m)");
    if (!out->paths && table_index)
        return sono_refuse(err, "table_index", "there are no tables to choose from");
    return SONO_OK;
}

sono_status sono_flight_read_map(sono_flight *flight, sono_stage *stage, const sono_acquisition *a,
                                 const cJSON *map, sono_error *err)
{
    return sono_speed_map_is_given(map)
               ? sono_medium_map_create(&flight->map, &flight->layers, stage, map, &a->probe, err)
               : SONO_OK;
}

void sono_flight_destroy(sono_flight *flight)
{
    sono_medium_map_destroy(&flight->map);
    sono_layers_destroy(&flight->layers);
    if (flight->owns_tables)
        sono_tables_destroy(&flight->tables);
}

/* An interface is level beyond its ends. One that stops on a slope under the probe may as well
 * stand for a slope that goes on, unless its ends have one depth, as a groove's do. */
static sono_status check_interfaces(sono_stage *stage, const sono_layers *layers,
                                    const sono_probe *probe, sono_error *err)
{
    for (int k = 0; k + 1 < layers->count; k++) {
        const sono_interface *face = &layers->bottoms[k];
        const sono_vertex *first = layers->vertices + face->first, *last = first + face->count - 1;
        double first_m = first->x, last_m = last->x;
        if (face->steepest == 0)
            continue;
        bool starts_on_slope =
            first_m - probe->box.low_m.x > probe->pitch_m && first[1].z != first->z;
        bool ends_on_slope = probe->box.high_m.x - last_m > probe->pitch_m && last[-1].z != last->z;
        if (!starts_on_slope && !ends_on_slope)
            continue;
        char spans[128];
        snprintf(spans, sizeof spans, "spans x %.4g to %.4g mm and the probe %.4g to %.4g mm",
                 1e3 * first_m, 1e3 * last_m, 1e3 * probe->box.low_m.x, 1e3 * probe->box.high_m.x);
        if (fabs(last->z - first->z) > SONO_ON_INTERFACE_M)
            return sono_refuse(err, "layers",
                               "a sloping bottom_m %s; give it points beyond the probe's ends, to "
                               "say whether it goes on or levels off",
                               spans);
        sono_stage_warn(stage, "layers: an interface %s; beyond its ends it is taken to be level",
                        spans);
    }
    return SONO_OK;
}

sono_status sono_flight_check_layers(sono_stage *stage, const sono_layers *layers,
                                     const sono_acquisition *a, sono_error *err)
{
    if (layers->has_lens && isnan(a->lens_delay_s))
        return sono_refuse(err, "acquisition.lens_delay_s",
                           "missing (layers[0] is a lens, so say how much of its delay has been "
                           "taken off t0_s already; 0 for none)");
    return check_interfaces(stage, layers, &a->probe, err);
}

void sono_warn_of_coarse_rows(sono_stage *stage, const sono_grid *grid, double wavelength_m)
{
    const double step_m = fabs(sono_axis_step(&grid->z));
    if (step_m > wavelength_m)
        sono_stage_warn(stage,
                        "grid: its depth step of %.3g mm exceeds the wavelength of %.3g mm, so a "
                        "point can fall between its rows",
                        1e3 * step_m, 1e3 * wavelength_m);
}

static void describe_rays(sono_stage *stage, const sono_refraction *r, const sono_acquisition *a,
                          const sono_grid *grid)
{
    const sono_layers *layers = &r->medium.layers;
    size_t n_stopped = 0, n_focused = 0;
    for (size_t v = 0; v < r->n_wavefronts; v++) {
        n_focused +=
            r->wavefronts[v].leg.kind == SONO_LEG_FOCUSED && r->wavefronts[v].leg.n_firings;
        n_stopped += r->wavefronts[v].n_layers_entered < layers->count;
    }
    if (n_stopped)
        sono_stage_warn(stage,
                        "layers: %zu of the %zu plane waves are past a critical angle, and weigh 0 "
                        "beyond that interface",
                        n_stopped, a->n_transmits);
    if (n_focused)
        sono_stage_note(stage,
                        "the delays of %zu transmits converge, and are followed beyond their focus",
                        n_focused);
    if (a->wave != SONO_WAVE_PULSE_ECHO) /* whose positions may share their rays */
        sono_stage_note(stage, "%zu rays through %d layer%s", r->n_elements * sono_grid_size(grid),
                        layers->count, layers->count > 1 ? "s" : "");
}

sono_status sono_flight_apply(sono_flight *flight, const sono_flight *first, sono_stage *stage,
                              sono_das_setup *setup, const sono_acquisition *a,
                              const sono_grid *grid, const sono_arrangement *arranged,
                              sono_error *err)
{
    if (flight->map.json) {
        SONO_TRY(sono_medium_map_apply(&flight->map, stage, setup, a, err));
        if (first && first->map.legs)
            sono_map_legs_follow(flight->map.legs, first->map.legs);
        return SONO_OK;
    }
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
    SONO_TRY(sono_das_setup_refract(setup, &flight->layers, a, err));
    SONO_TRY(sono_flight_check_layers(stage, &flight->layers, a, err));
    if (setup->refraction)
        describe_rays(stage, setup->refraction, a, grid);
    return SONO_OK;
}

size_t sono_flight_bytes(const sono_flight *flight, const sono_das_setup *setup,
                         const sono_target *target)
{
    if (flight->map.legs)
        return sono_map_legs_table_bytes(flight->map.legs) +
               sono_map_legs_scratch_bytes(flight->map.legs);
    if (flight->owns_tables && sono_target_is_gpu(target))
        return sono_tables_bytes(flight->tables);
    const sono_refraction *r = setup->refraction;
    return r ? sono_refraction_table_bytes(r, sono_grid_size(&setup->problem.grid)) +
                   sono_refraction_contour_bytes(r)
             : 0;
}

/* The most that all tables should take together, however much memory is free. */
static size_t most_table_bytes(const sono_flight *flight, const sono_das_problem *p,
                               bool is_used_once)
{
    /* A volume through a map then fits a card of 8 GB. */
    const size_t mapped_bytes = 6000000000;
    /* Tables save nothing if they are read once. A scan of positions is nearly always one frame. */
    const size_t passing_bytes = 500000000;
    if (is_used_once || p->receive_legs->is_round_trip)
        return passing_bytes;
    return flight->map.legs ? mapped_bytes : SIZE_MAX;
}

const sono_das_variant *sono_flight_select(size_t *flight_bytes, const sono_flight *flight,
                                           sono_das_setup *setup, const sono_plan *plan)
{
    const sono_das_problem *p = &setup->problem;
    const sono_target *target = plan->target;
    const bool is_used_once = !sono_target_is_gpu(target) && plan->n_frames <= p->max_frames &&
                              p->group_transmits == p->n_transmits;
    const size_t most_bytes = most_table_bytes(flight, p, is_used_once);
    const size_t room = SONO_MIN(plan->free_bytes, most_bytes);
    *flight_bytes = sono_flight_bytes(flight, setup, target);
    const sono_das_variant *kept = sono_das_select(p, target, room - SONO_MIN(*flight_bytes, room));
    /* Solving rays again is so slow that they may take most of the memory that the plan reserves.
     */
    const double most_share = 1.8;
    const size_t kept_bytes = *flight_bytes + kept->bytes(p, target);
    setup->is_split =
        (kept_bytes > most_bytes || (double)kept_bytes > most_share * (double)plan->free_bytes) &&
        !sono_das_parts.declines(p, target) && sono_das_parts.bytes(p, target) < kept_bytes;
    *flight_bytes = setup->is_split ? 0 : *flight_bytes;
    return setup->is_split ? &sono_das_parts : kept;
}

bool sono_flight_has_room(const sono_flight *flight, const sono_das_setup *setup,
                          const sono_target *target, size_t kernel_bytes)
{
    /* A CPU's kernels take RF with or without tables. Only rays through layers may go to
     * sono_das_parts, which does not, and which is chosen soonest if they are used once. */
    const bool is_cpu = !sono_target_is_gpu(target);
    if (is_cpu && setup->problem.receive_legs->timing != SONO_TIMING_REFRACTED)
        return true;
    const size_t free_bytes = sono_target_free_bytes(target);
    return kernel_bytes <= free_bytes / 4 &&
           kernel_bytes + sono_flight_bytes(flight, setup, target) <=
               SONO_MIN(free_bytes / 2, most_table_bytes(flight, &setup->problem, is_cpu));
}

sono_status sono_flight_need_host(const sono_flight *flight, sono_stage *stage, sono_error *err)
{
    return flight->map.legs
               ? sono_map_legs_need_host(flight->map.legs, sono_stage_threads(stage), err)
               : SONO_OK;
}

sono_status sono_flight_place(const sono_flight *flight, sono_das_setup *setup,
                              const sono_target *target, sono_error *err)
{
    if (flight->map.legs)
        SONO_TRY(sono_map_legs_solve(flight->map.legs, target, err));
    if (flight->tables && sono_target_is_gpu(target))
        SONO_TRY(sono_tables_place(setup, flight->tables, flight->table_index, err));
    return sono_das_setup_place(setup, target, err);
}
