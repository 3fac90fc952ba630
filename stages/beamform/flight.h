/* Where beamform's flight times come from, if not from straight lines: its keys layers,
 * sound_speed_map, tables and table_index. */
#ifndef SONO_STAGES_BEAMFORM_FLIGHT_H
#define SONO_STAGES_BEAMFORM_FLIGHT_H

#include "stages/beamform/medium_map.h"
#include "stages/beamform/tables.h"

typedef struct {
    sono_layers layers; /* with a map, only those that stand for it while the grid is chosen */
    sono_medium_map map;
    const cJSON *paths;
    size_t table_index;
    sono_tables *tables;
    bool owns_tables;
} sono_flight;

/* Destroy it after a failure too. */
sono_status sono_flight_parse(sono_flight *out, const sono_acquisition *a, const cJSON *layers,
                              const cJSON *tables, size_t table_index, bool has_map, bool has_grid,
                              sono_error *err);
void sono_flight_destroy(sono_flight *flight);

/* After sono_flight_parse. It does nothing unless a map is given. */
sono_status sono_flight_read_map(sono_flight *flight, sono_stage *stage, const sono_acquisition *a,
                                 const cJSON *map, sono_error *err);

/* Refuses layers that leave something unsaid about the lens, or about a slope under the probe. */
sono_status sono_flight_check_layers(sono_stage *stage, const sono_layers *layers,
                                     const sono_acquisition *a, sono_error *err);

/* The wavelength may be NAN. */
void sono_warn_of_coarse_rows(sono_stage *stage, const sono_grid *grid, double wavelength_m);

/* In configure: changes the setup's legs. If the stage is a copy, `first` is its original's, whose
 * tables it shares. */
sono_status sono_flight_apply(sono_flight *flight, const sono_flight *first, sono_stage *stage,
                              sono_das_setup *setup, const sono_acquisition *a,
                              const sono_grid *grid, const sono_arrangement *arranged,
                              sono_error *err);

/* What the stage's start takes for it, in the target's space. */
size_t sono_flight_bytes(const sono_flight *flight, const sono_das_setup *setup,
                         const sono_target *target);

/* Chooses the fastest kernel whose tables fit beside the flight's, or else splits the grid. It sets
 * *flight_bytes to what those then take. */
const sono_das_variant *sono_flight_select(size_t *flight_bytes, const sono_flight *flight,
                                           sono_das_setup *setup, const sono_plan *plan);

/* Before there is a plan: whether a kernel that takes RF and this much memory, or one like it,
 * is sure to be chosen. */
bool sono_flight_has_room(const sono_flight *flight, const sono_das_setup *setup,
                          const sono_target *target, size_t kernel_bytes);

/* Before a reference: makes the legs exact on the host. */
sono_status sono_flight_need_host(const sono_flight *flight, sono_stage *stage, sono_error *err);

/* In start: sono_das_setup_place, with the tables. */
sono_status sono_flight_place(const sono_flight *flight, sono_das_setup *setup,
                              const sono_target *target, sono_error *err);

#endif
