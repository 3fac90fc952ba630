#include "kernels/das/cpu/das_plan.h"

#include <string.h>

#include "base/os/memory.h"
#include "kernels/das/ref/das_input.h"

enum { STORE_AHEAD_FRAMES = 3 };

/* The plan and its arrays are one mapping, which starts with its own size. */
typedef struct {
    size_t bytes;
    sono_das_plan plan;
} mapping;

size_t sono_das_pair_traces(int32_t traces[2], const sono_das_problem *p, size_t t, size_t r)
{
    size_t n = 0;
    if (p->reciprocal && r > t)
        return 0;
    if ((traces[n] = p->trace_of[t * p->n_receivers + r]) >= 0)
        n++;
    if (p->reciprocal && r < t && (traces[n] = p->trace_of[r * p->n_receivers + t]) >= 0)
        n++;
    return n;
}

size_t sono_das_list_strips(sono_strip *strips, const sono_das_problem *p, size_t pass_blocks)
{
    size_t n_rows = 0, most_rows = 0;
    for (size_t r0 = 0; r0 < p->n_receivers; r0 += SONO_STRIP_RECEIVERS) {
        if (r0 / SONO_STRIP_RECEIVERS % pass_blocks == 0)
            n_rows = 0;
        for (size_t t = 0; t < p->n_transmits; t++) {
            sono_strip strip = {.first_row = n_rows};
            for (size_t k = 0; k < SONO_STRIP_RECEIVERS && r0 + k < p->n_receivers; k++) {
                int32_t traces[2];
                if (!sono_das_pair_traces(traces, p, t, r0 + k))
                    continue;
                strip.begin = strip.present ? strip.begin : k;
                strip.end = k + 1;
                strip.present |= 1U << k;
            }
            n_rows += strip.end - strip.begin;
            if (strips)
                *strips++ = strip;
        }
        most_rows = SONO_MAX(most_rows, n_rows);
    }
    return most_rows;
}

static void describe(sono_das_plan *plan, const sono_das_code *code, bool keeps_tables,
                     const sono_das_problem *p, const sono_target *target)
{
    *plan = (sono_das_plan){
        .problem = p,
        .code = code,
        .threads = target->threads,
        .n_legs = p->n_transmits + p->n_receivers,
        .keeps_tables = keeps_tables,
        .is_weighted = sono_das_is_weighted(p->receive_legs, p->n_receivers),
        .n_blocks = sono_ceil_div(p->n_receivers, SONO_STRIP_RECEIVERS),
    };
    sono_das_plan_choose(plan);
    const size_t n_pixels = plan->tiling.tile_pixels;
    plan->tile_floats = n_pixels * 2 * sono_das_most_frames(plan);
    plan->worker_bytes = n_pixels / code->cell_pixels * code->cell_scratch_bytes +
                         (n_pixels + plan->tile_floats) * sizeof(float);
}

typedef struct {
    char *base; /* NULL to count only */
    size_t bytes;
} carver;

/* The count saturates, so that an absurd size fails to be mapped. */
static void *carve(carver *c, size_t n, size_t item_bytes)
{
    void *at = c->base ? c->base + c->bytes : NULL;
    size_t bytes;
    if (__builtin_mul_overflow(n, item_bytes, &bytes) || bytes > SIZE_MAX / 2 ||
        c->bytes > SIZE_MAX / 4)
        c->bytes = SIZE_MAX;
    else
        c->bytes += sono_round_up(bytes, SONO_LINE_BYTES);
    return at;
}

static size_t count_slots(const sono_das_plan *plan)
{
    return plan->keeps_tables ? plan->tiling.n_tiles : sono_threads_count(plan->threads);
}

/* Points the plan's arrays into the mapping at `base`, and returns the mapping's size. */
static size_t lay_out(sono_das_plan *plan, void *base)
{
    const sono_tiling *tiling = &plan->tiling;
    size_t n_slots = count_slots(plan), n_legs = plan->n_legs;
    size_t n_cells = plan->keeps_tables ? tiling->n_cells
                                        : n_slots * (tiling->tile_pixels / tiling->cell_pixels);
    carver c = {base, 0};
    carve(&c, 1, sizeof(mapping));
    plan->first_cell = carve(&c, n_slots, sizeof(size_t));
    plan->wild = carve(&c, n_cells, sizeof(bool));
    plan->tile_reach = carve(&c, n_slots, n_legs * sizeof(sono_reach));
    plan->grid_reach = carve(&c, n_legs, sizeof(sono_reach));
    plan->strips = carve(&c, plan->n_blocks * plan->problem->n_transmits, sizeof(sono_strip));
    plan->scratch = carve(&c, sono_threads_count(plan->threads), plan->worker_bytes);
    plan->heads = carve(&c, n_cells, n_legs * plan->code->head_bytes);
    plan->terms = carve(&c, n_cells, n_legs * plan->code->term_bytes);
    if (plan->problem->demodulation)
        plan->demodulator =
            carve(&c, 1, plan->code->demodulator->bytes(plan->problem->demodulation));
    if (plan->pass_blocks < plan->n_blocks || sono_das_count_parts(plan) > 1)
        plan->partial_sums = carve(&c, sono_das_count_parts(plan) * tiling->n_tiles,
                                   plan->tile_floats * sizeof(float));
    carve(&c, SONO_POLYPHASE_PAD,
          4 * sizeof(float)); /* each later row has the padding of the one before */
    plan->planes =
        carve(&c, plan->n_rows, plan->max_plane_frames * plan->trace_floats * sizeof(float));
    plan->slab =
        carve(&c, plan->n_rows * plan->slab_row_samples, plan->max_slab_frames * 2 * sizeof(float));
    return c.bytes;
}

const char *sono_das_plan_declines(const sono_das_problem *problem, const sono_target *target)
{
    (void)problem, (void)target;
    return NULL;
}

size_t sono_das_plan_bytes(const sono_das_code *code, bool keeps_tables,
                           const sono_das_problem *problem, const sono_target *target)
{
    sono_das_plan plan;
    describe(&plan, code, keeps_tables, problem, target);
    return lay_out(&plan, NULL);
}

void sono_das_evaluate_terms(double *time_s, double *weight, const sono_leg *leg,
                             const sono_cell_points *points, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        sono_pixel p = {{points->x[i], points->y[i], points->z[i]}, points->index[i]};
        sono_term term = sono_leg_term(leg, p);
        time_s[i] = term.time_s;
        weight[i] = term.weight;
    }
}

static void number_cells(sono_das_plan *plan)
{
    const sono_tiling *tiling = &plan->tiling;
    sono_position corners[SONO_MAX_TILE_CELLS];
    for (size_t slot = 1; slot < count_slots(plan); slot++)
        plan->first_cell[slot] = plan->first_cell[slot - 1] +
                                 (plan->keeps_tables ? sono_tile_cells(corners, tiling, slot - 1)
                                                     : tiling->tile_pixels / tiling->cell_pixels);
}

/* Samples that no pixel reads need not be packed. Without tables, any may be read. */
static void measure_grid_reach(sono_das_plan *plan)
{
    sono_reach anywhere = {-SONO_MAX_DELAY_SAMPLES, SONO_MAX_DELAY_SAMPLES};
    for (size_t leg = 0; leg < plan->n_legs; leg++)
        plan->grid_reach[leg] = plan->keeps_tables ? SONO_NO_REACH : anywhere;
    for (size_t tile = 0; plan->keeps_tables && tile < plan->tiling.n_tiles; tile++)
        for (size_t leg = 0; leg < plan->n_legs; leg++)
            sono_reach_extend(&plan->grid_reach[leg], plan->tile_reach[tile * plan->n_legs + leg]);
}

sono_status sono_das_plan_create(void **out, const sono_das_code *code, bool keeps_tables,
                                 const sono_das_problem *problem, const sono_target *target,
                                 sono_error *err)
{
    size_t bytes = sono_das_plan_bytes(code, keeps_tables, problem, target);
    /* The padding needs zeros. Without large pages, each trace that a tile reads would miss the
     * TLB. */
    mapping *m = sono_pages_allocate(bytes);
    if (!m)
        return sono_fail(err, SONO_ERR_MEMORY, NULL, "no memory for %zu MB of tables and traces",
                         bytes / 1000000);
    *out = m;
    m->bytes = bytes;
    sono_das_plan *plan = &m->plan;
    describe(plan, code, keeps_tables, problem, target);
    lay_out(plan, m);
    sono_das_list_strips(plan->strips, problem, plan->pass_blocks);
    if (problem->demodulation)
        code->demodulator->prepare(plan->demodulator, problem->demodulation,
                                   problem->precision == SONO_PRECISION_AUTO);
    number_cells(plan);
    if (keeps_tables)
        sono_threads_for(plan->threads, plan->tiling.n_tiles, code->tabulate, plan);
    measure_grid_reach(plan);
    return SONO_OK;
}

void sono_das_plan_destroy(void *state)
{
    mapping *m = state;
    if (m)
        sono_pages_free(m, m->bytes);
}

static size_t frame_floats_out(const sono_das_problem *p)
{
    return 2 * sono_grid_size(&p->grid) * sono_das_count_images(p);
}

/* How many of the frames that are left to take at once: slabs come out about equal. */
static size_t next_frames(const sono_das_plan *plan, size_t n_left)
{
    if (!plan->max_slab_frames || n_left < plan->min_slab_frames)
        return SONO_MIN(n_left, plan->max_plane_frames);
    /* Frames that would leave most of a vector empty wait for the planes. */
    const size_t unit = sono_das_vector_frames(plan);
    if (n_left % unit <= unit / 4)
        n_left -= n_left % unit;
    size_t share = sono_ceil_div(n_left, sono_ceil_div(n_left, plan->max_slab_frames));
    return SONO_MIN(sono_round_up(share, unit), n_left);
}

/* A coarse grid reads each sample so few times that fetching the lines that packing overwrites
 * would take much of its time. That is worth avoiding once the last cache cannot be relied on. */
static bool should_stream(const sono_das_plan *plan)
{
    const size_t cached_bytes = (size_t)24 << 20;
    const size_t n_samples = plan->call.n_frames * plan->n_rows * plan->problem->n_samples;
    return plan->layout != SONO_LAYOUT_PLANES && n_samples * 2 * sizeof(float) > cached_bytes;
}

static void run_passes(sono_das_plan *plan, sono_loop_body *pack, size_t items_per_row,
                       sono_loop_body *sum)
{
    const size_t n_tiles = plan->tiling.n_tiles, n_parts = sono_das_count_parts(plan);
    for (plan->first_block = 0; plan->first_block < plan->n_blocks;
         plan->first_block = plan->end_block) {
        plan->end_block = SONO_MIN(plan->first_block + plan->pass_blocks, plan->n_blocks);
        size_t n_strips = (plan->end_block - plan->first_block) * plan->call.n_transmits;
        sono_threads_for(plan->threads, n_strips * SONO_STRIP_RECEIVERS * items_per_row, pack,
                         plan);
        sono_threads_for(plan->threads, n_parts * n_tiles, sum, plan);
    }
    if (n_parts > 1)
        sono_threads_for(plan->threads, n_tiles, sum, plan);
}

sono_status sono_das_plan_run(void *state, const sono_das_call *call, sono_error *err)
{
    sono_das_plan *plan = &((mapping *)state)->plan;
    const sono_das_code *code = plan->code;
    (void)err;
    plan->call = *call;
    for (size_t frame = 0; frame < call->n_frames; frame += plan->call.n_frames) {
        plan->call.in = (const char *)call->in + frame * sono_das_frame_bytes(plan->problem);
        plan->call.out = call->out + frame * frame_floats_out(plan->problem);
        if (call->powers)
            plan->call.powers = call->powers + frame * frame_floats_out(plan->problem) / 2;
        plan->call.n_frames = next_frames(plan, call->n_frames - frame);
        plan->is_streamed = should_stream(plan);
        if (plan->call.n_frames <= plan->max_plane_frames)
            run_passes(plan, code->pack_planes, plan->call.n_frames, code->sum_planes);
        else
            run_passes(plan, code->pack_slab, 1, code->sum_slab);
    }
    return SONO_OK;
}

/* A cell's pixels that lie in the grid, as offsets in floats. */
typedef struct {
    size_t n;
    size_t in_image[SONO_MAX_CELL_PIXELS], in_sums[SONO_MAX_CELL_PIXELS];
} cell_pixels;

static void list_pixels(cell_pixels *pixels, const sono_tiling *tiling, const sono_position *corner,
                        size_t pixel_floats)
{
    size_t n = 0;
    for (size_t i = 0; i < tiling->cell_pixels; i++) {
        sono_position place;
        bool inside = sono_cell_place(&place, tiling, corner, i);
        size_t line = place.at[2] * tiling->count[1] + place.at[1];
        pixels->in_image[n] = 2 * (line * tiling->count[0] + place.at[0]);
        pixels->in_sums[n] = i * pixel_floats;
        n += inside;
    }
    pixels->n = n;
}

static void sum_by_reference(float *sums, float *powers, const cell_pixels *pixels,
                             const sono_das_problem *p, const void *in, size_t first_transmit,
                             size_t n_transmits)
{
    for (size_t i = 0; i < pixels->n; i++) {
        sono_das_sums exact;
        sono_das_ref_input_sums(&exact, p, in, pixels->in_image[i] / 2, first_transmit,
                                n_transmits);
        sums[pixels->in_sums[i]] = (float)exact.re;
        sums[pixels->in_sums[i] + 1] = (float)exact.im;
        if (sono_method_has_powers(p->method))
            powers[pixels->in_sums[i] / 2] = (float)exact.power;
    }
}

static void store_powers(float *image, const float *powers, const cell_pixels *pixels, bool adds)
{
    for (size_t i = 0; i < pixels->n; i++) {
        float *to = image + pixels->in_image[i] / 2;
        *to = powers[pixels->in_sums[i] / 2] + (adds ? *to : 0);
    }
}

void sono_das_store(const sono_das_plan *plan, const sono_position *corner, bool wild,
                    size_t first_transmit, size_t n_transmits, float *sums, size_t pixel_floats,
                    size_t frame_floats, float *powers)
{
    const sono_das_problem *p = plan->problem;
    const size_t n_frames = plan->call.n_frames, image_floats = frame_floats_out(p);
    cell_pixels pixels;
    list_pixels(&pixels, &plan->tiling, corner, pixel_floats);
    const size_t first = p->per_transmit ? first_transmit * sono_grid_size(&p->grid) : 0;
    const bool adds = !p->per_transmit && n_transmits < p->n_transmits;
    float *image = plan->call.out + 2 * first;
    for (size_t frame = 0; frame < n_frames; frame++, image += image_floats, sums += frame_floats) {
        if (wild)
            sum_by_reference(sums, powers, &pixels, p,
                             (const char *)plan->call.in + frame * sono_das_frame_bytes(p),
                             first_transmit, n_transmits);
        for (size_t i = 0; adds && i < pixels.n; i++) {
            sums[pixels.in_sums[i]] += image[pixels.in_image[i]];
            sums[pixels.in_sums[i] + 1] += image[pixels.in_image[i] + 1];
        }
        /* Stores leave the core in order, so each miss would hold up all the rest. */
        const float *later =
            image + (frame + STORE_AHEAD_FRAMES < n_frames ? STORE_AHEAD_FRAMES * image_floats : 0);
        for (size_t i = 0; i < pixels.n; i++) {
            __builtin_prefetch(later + pixels.in_image[i], 1);
            memcpy(image + pixels.in_image[i], sums + pixels.in_sums[i], 2 * sizeof(float));
        }
    }
    if (plan->call.powers)
        store_powers(plan->call.powers + first, powers, &pixels, adds);
}
