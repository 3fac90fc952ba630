/* beamform.tables: the user's own flight times and weights. Every file is read once and kept, on a
 * GPU too, so that a live change from one to another reads and copies nothing. */
#ifndef SONO_STAGES_BEAMFORM_TABLES_H
#define SONO_STAGES_BEAMFORM_TABLES_H

#include "kernels/problems.h"
#include "model/arrangement.h"
#include "pipeline/stage.h"

typedef struct sono_tables sono_tables;

/* Pixels are put in the order of `arranged`, if that has places. Destroy them after a failure too.
 */
sono_status sono_tables_read(sono_tables **out, sono_stage *stage, const cJSON *paths,
                             const sono_acquisition *a, const sono_grid *grid,
                             const sono_arrangement *arranged, sono_error *err);
void sono_tables_destroy(sono_tables **tables);

/* Of them all. */
size_t sono_tables_bytes(const sono_tables *tables);

/* Times the setup's legs by one file's tables. The grid must be the one that they were read for. */
sono_status sono_tables_use(sono_das_setup *setup, const sono_tables *tables, size_t index,
                            const sono_acquisition *a, const sono_grid *grid, sono_error *err);

/* Points those legs to the GPU's copies, which the first call makes. Any thread may call it. */
sono_status sono_tables_place(sono_das_setup *setup, sono_tables *tables, size_t index,
                              sono_error *err);

#endif
