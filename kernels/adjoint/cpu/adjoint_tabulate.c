/* Fills a plan's tables on the host. */
#include "kernels/adjoint/adjoint_unit.h"

static void tabulate_leg(const sono_adjoint_tables *t, const sono_table_side *side, size_t tile,
                         size_t leg, const sono_pixel *pixels)
{
    const sono_slot *slots = sono_tile_slots(t, tile);
    sono_slot_term terms[SONO_TILE_SLOTS];
    double least = INFINITY, greatest = -INFINITY;
    float heaviest = 0;
    bool has_nan = false;
    for (size_t i = 0; i < SONO_TILE_SLOTS; i++) {
        const sono_slot_term term = terms[i] = sono_slot_term_of(t, side, leg, slots[i], pixels[i]);
        if (term.weight == 0)
            continue;
        has_nan |= isnan(term.delay_samples + term.weight);
        least = SONO_MIN(term.delay_samples, least);
        greatest = SONO_MAX(term.delay_samples, greatest);
        heaviest = SONO_MAX(fabsf(term.weight), heaviest);
    }
    const size_t row = tile * side->n_legs + leg;
    const sono_tile_span span = side->spans[row] =
        sono_tile_span_of(t, side->first_leg + leg, least, greatest, heaviest, has_nan);
    for (size_t i = 0; i < SONO_TILE_SLOTS; i++)
        side->delays[row * SONO_TILE_SLOTS + i] = sono_slot_delay(terms[i], span);
    for (size_t i = 0; side->weights && i < SONO_TILE_SLOTS; i++)
        side->weights[row * SONO_TILE_SLOTS + i] = terms[i].weight;
}

static void tabulate_tile(void *context, size_t tile, size_t worker)
{
    const sono_adjoint_tables *t = context;
    sono_pixel pixels[SONO_TILE_SLOTS];
    (void)worker;
    for (size_t i = 0; i < SONO_TILE_SLOTS; i++)
        pixels[i] = sono_pixel_of(&t->grid, sono_tile_slots(t, tile)[i].pixel);
    for (const sono_table_side *side = t->sides; side < t->sides + 2; side++)
        for (size_t leg = 0; leg < side->n_legs; leg++)
            tabulate_leg(t, side, tile, leg, pixels);
}

sono_status sono_adjoint_tabulate_on_host(const sono_adjoint_call *call, sono_error *err)
{
    (void)err;
    sono_threads_for(call->target->threads, call->tables->n_tiles, tabulate_tile,
                     (void *)call->tables);
    return SONO_OK;
}
