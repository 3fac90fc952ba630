/* Builds delay and sum for one instruction set. The including file gives the vocabulary of
 * das_vector.h and these constants:
 *
 *   CELL_VECTORS       vectors of pixels whose sums the one-frame kernel keeps in registers
 *   HELD_VECTORS       vectors of frames whose sums the many-frame kernel keeps in registers
 *   MOST_PLANES_SPREAD the samples that a cell may span before the grid counts as coarse
 *   LEAST_FINE_SLAB_FRAMES, LEAST_COARSE_SLAB_FRAMES
 *                      the fewest that the many-frame kernel sums faster, on either kind of grid
 *   DEMODULATOR        the sono_span_demodulator of this instruction set
 *   HAS_LOOK_UP        whether look_up is a single instruction
 *   WIDE_IS_CHEAP      whether look_up_wide is too
 *   TAPS_SHARE_WINDOW  whether to shift the index for each tap, rather than load a shifted window
 */
#ifndef SONO_KERNELS_DAS_CPU_DAS_VARIANTS_H
#define SONO_KERNELS_DAS_CPU_DAS_VARIANTS_H

#include "kernels/das/cpu/das_planes.h"
#include "kernels/das/cpu/das_slab.h"

_Static_assert(CELL_PIXELS - SONO_MIN_CELL_PIXELS >= 0 && CELL_PIXELS - SONO_MAX_CELL_PIXELS <= 0,
               "the tiling bounds the size of a cell");

static const sono_das_code code = {
    .lanes = LANES,
    .cell_pixels = CELL_PIXELS,
    .term_bytes = sizeof(term),
    .head_bytes = sizeof(head),
    .cell_scratch_bytes = sizeof(receivers),
    .most_planes_spread = MOST_PLANES_SPREAD,
    .most_polyphase_spread = HAS_POLYPHASE ? 4 * LANES : -1,
    .least_slab_frames = {LEAST_FINE_SLAB_FRAMES, LEAST_COARSE_SLAB_FRAMES},
    .demodulator = &DEMODULATOR,
    .tabulate = tabulate,
    .pack_planes = pack_planes,
    .sum_planes = sum_planes,
    .pack_slab = pack_slab,
    .sum_slab = sum_slab,
};

static size_t tabled_bytes(const sono_das_problem *problem, const sono_target *target)
{
    return sono_das_plan_bytes(&code, true, problem, target);
}

static size_t lean_bytes(const sono_das_problem *problem, const sono_target *target)
{
    return sono_das_plan_bytes(&code, false, problem, target);
}

static sono_status tabled_create(void **plan, const sono_das_problem *problem,
                                 const sono_target *target, sono_error *err)
{
    return sono_das_plan_create(plan, &code, true, problem, target, err);
}

static sono_status lean_create(void **plan, const sono_das_problem *problem,
                               const sono_target *target, sono_error *err)
{
    return sono_das_plan_create(plan, &code, false, problem, target, err);
}

#define TABLED_VARIANT(name, unit)                                                                 \
    {                                                                                              \
        name, "any job whose delay tables fit in memory", unit, sono_das_plan_declines,            \
            tabled_bytes, tabled_create, sono_das_plan_run, sono_das_plan_destroy                  \
    }

#define LEAN_VARIANT(name, unit)                                                                   \
    {                                                                                              \
        name, "grids too large to keep delay tables for", unit, sono_das_plan_declines,            \
            lean_bytes, lean_create, sono_das_plan_run, sono_das_plan_destroy                      \
    }

#endif
