/* How a plan arranges its work: the layout of the traces, the frames taken at once, the passes, and
 * the shares of the threads. They bear on speed and on rounding alone. */
#include "kernels/das/cpu/das_plan.h"

enum {
    SAMPLE_BYTES = 2 * sizeof(float),
    MAX_COARSE_SAMPLES = 1 << 24, /* offsets within a strip are 32-bit */
    MAX_SLAB_FRAMES = 64,
    AMPLE_SLAB_FRAMES = 16, /* with fewer, working out the weights takes much of the time */
    MAX_STEP_TRANSMITS = 8,
    ITEMS_PER_THREAD = 8, /* so that the last to finish keeps the others waiting little */
    AMPLE_REUSE = 8,      /* pixels of a tile for each sample that it reads of a trace */
};

/* What a step reads, and the next one prefetches, must stay in a core's own cache. */
static const double plane_step_bytes = 110e3, slab_step_bytes = 900e3;

/* A slab holds fewer frames rather than grow past this. */
static const size_t slab_budget_bytes = (size_t)1 << 29;

/* Short passes stay in the last cache. But threads wait for each other twice in each, so more of
 * them get a longer one, and so does a fine grid, whose time goes to other things. */
static const double pass_bytes_per_thread = 16e6, fine_pass_bytes = 256e6;

static void choose_layout(sono_das_plan *plan)
{
    const sono_das_problem *p = plan->problem;
    const sono_das_code *code = plan->code;
    if (p->method != SONO_METHOD_DAS || p->interpolation != SONO_LINEAR ||
        p->n_samples > MAX_COARSE_SAMPLES ||
        sono_tiling_spread(&plan->tiling, code->cell_pixels) <= code->most_planes_spread)
        plan->layout = SONO_LAYOUT_PLANES;
    else if (sono_tiling_spread(&plan->tiling, code->lanes) <= code->most_polyphase_spread)
        plan->layout = SONO_LAYOUT_POLYPHASE;
    else
        plan->layout = SONO_LAYOUT_COMPLEX;

    const size_t n = sono_round_up(p->n_samples, SONO_PACK_SAMPLES);
    const bool is_polyphase = plan->layout == SONO_LAYOUT_POLYPHASE;
    plan->plane_floats = is_polyphase ? n / 2 + SONO_POLYPHASE_PAD : n + SONO_PLANE_PAD;
    /* Odd strides spread the same sample of neighbouring rows over the sets of a cache. */
    plan->trace_floats =
        (is_polyphase ? 4 : 2) * plan->plane_floats + SONO_LINE_BYTES / sizeof(float);
}

static bool may_keep_partial_sums(const sono_das_plan *plan)
{
    const sono_das_problem *p = plan->problem;
    return plan->keeps_tables && p->method == SONO_METHOD_DAS && !p->per_transmit;
}

/* A pass reads and writes every pixel's sums, which takes several strips to outweigh. */
static size_t least_pass_blocks(const sono_das_plan *plan)
{
    enum { LEAST_STRIPS = 8 };
    const size_t n = sono_ceil_div(LEAST_STRIPS, plan->problem->n_transmits);
    return may_keep_partial_sums(plan) ? SONO_MIN(n, plan->n_blocks) : plan->n_blocks;
}

/* The bytes of one frame that a tile reads of a strip, if each read takes some more samples. */
static double strip_bytes(const sono_das_plan *plan, double n_more)
{
    return SONO_STRIP_RECEIVERS * SAMPLE_BYTES *
           (sono_tiling_spread(&plan->tiling, plan->tiling.tile_pixels) + n_more);
}

static size_t choose_slab_frames(const sono_das_plan *plan)
{
    const size_t unit = sono_das_vector_frames(plan),
                 row_bytes = plan->slab_row_samples * SAMPLE_BYTES;
    const size_t n_rows = sono_das_list_strips(NULL, plan->problem, least_pass_blocks(plan));
    size_t n = SONO_MIN(sono_round_up(plan->problem->max_frames, unit), (size_t)MAX_SLAB_FRAMES);
    while (n > AMPLE_SLAB_FRAMES && (double)n * strip_bytes(plan, SONO_SLAB_PAD) > slab_step_bytes)
        n = (n - 1) / AMPLE_SLAB_FRAMES * AMPLE_SLAB_FRAMES;
    while (n > unit && n * row_bytes * n_rows > slab_budget_bytes)
        n -= unit;
    /* Offsets within a strip are 32-bit. */
    return n * row_bytes * SONO_STRIP_RECEIVERS <= INT32_MAX ? n : 0;
}

static void choose_frames(sono_das_plan *plan)
{
    const sono_das_problem *p = plan->problem;
    const size_t unit = sono_das_vector_frames(plan);
    plan->slab_row_samples = (sono_round_up(p->n_samples, unit) + 2 * (size_t)SONO_SLAB_PAD) | 1;
    plan->max_plane_frames = 1;
    plan->min_slab_frames = p->interpolation == SONO_CUBIC
                                ? SONO_MIN(unit, (size_t)4)
                                : plan->code->least_slab_frames[plan->layout != SONO_LAYOUT_PLANES];
    /* A larger tile reads each sample fewer times. Only the polyphase loops gain more by that than
     * they lose as the tile's sums and terms fill the cache. */
    if (plan->layout != SONO_LAYOUT_POLYPHASE || p->max_frames >= plan->min_slab_frames)
        sono_tiling_halve(&plan->tiling);
    /* Slabs and planes round differently, so only one of them can be deterministic. A slab's
     * samples are not interpolated before they are weighted, as the other methods need. */
    if (p->deterministic || p->method != SONO_METHOD_DAS)
        return;
    if (p->max_frames >= plan->min_slab_frames)
        plan->max_slab_frames = choose_slab_frames(plan);
    /* Beside a slab, planes take only the frames that are left over. */
    const size_t most =
        SONO_MIN(plan->max_slab_frames ? 2 : p->max_frames, plan->min_slab_frames - 1);
    plan->max_plane_frames = SONO_MAX(most, (size_t)1);
}

static void choose_passes(sono_das_plan *plan)
{
    const sono_das_problem *p = plan->problem;
    const double n_frames = (double)sono_das_most_frames(plan);
    const double rows_bytes = (double)sono_das_list_strips(NULL, p, plan->n_blocks) *
                              (double)p->n_samples * n_frames * SAMPLE_BYTES;
    double pass_bytes = pass_bytes_per_thread * (double)sono_threads_count(plan->threads);
    if (plan->layout == SONO_LAYOUT_PLANES)
        pass_bytes = fmax(pass_bytes, fine_pass_bytes);
    /* The sums that wait between passes must take less than the rows of one. */
    pass_bytes = fmax(pass_bytes, 2 * (double)sono_grid_size(&p->grid) * n_frames * SAMPLE_BYTES);
    const double n_passes = fmax(ceil(rows_bytes / pass_bytes), 1);
    plan->pass_blocks =
        SONO_MAX((size_t)ceil((double)plan->n_blocks / n_passes), least_pass_blocks(plan));
    plan->n_rows = sono_das_list_strips(NULL, p, plan->pass_blocks);
}

/* Tiles shrink for as long as that costs little, and then they are cut into parts. */
static void share_work(sono_das_plan *plan)
{
    const sono_das_problem *p = plan->problem;
    sono_tiling *tiling = &plan->tiling;
    const size_t n_threads = sono_threads_count(plan->threads);
    const size_t n_items = n_threads > 1 ? ITEMS_PER_THREAD * n_threads : 1;
    const size_t least_strips = plan->max_slab_frames ? 4 : 8; /* of a part */
    const size_t most_parts =
        may_keep_partial_sums(plan) && !p->deterministic
            ? SONO_MAX(plan->pass_blocks * p->group_transmits / least_strips, (size_t)1)
            : 1;
    while (tiling->tile_pixels > tiling->cell_pixels && tiling->n_tiles < n_items) {
        const size_t half = tiling->tile_pixels / 2;
        if (tiling->n_tiles * most_parts >= n_items &&
            (double)half < AMPLE_REUSE * sono_tiling_spread(tiling, half))
            break;
        sono_tiling_halve(tiling);
    }
    const size_t n_parts = SONO_MIN(sono_ceil_div(n_items, tiling->n_tiles), most_parts);
    plan->block_parts = SONO_MIN(n_parts, plan->pass_blocks);
    plan->transmit_parts = sono_ceil_div(n_parts, plan->block_parts);
}

void sono_das_plan_choose(sono_das_plan *plan)
{
    sono_tiling_choose(&plan->tiling, plan->problem, plan->code->cell_pixels);
    choose_layout(plan);
    choose_frames(plan);
    choose_passes(plan);
    share_work(plan);
    const double window_samples = 64;
    plan->step_transmits = (size_t)fmax(
        1, fmin(MAX_STEP_TRANSMITS, plane_step_bytes / strip_bytes(plan, window_samples)));
}
