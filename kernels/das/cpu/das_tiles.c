#include "kernels/das/cpu/das_tiles.h"

#include <string.h>

enum { PLACES_PER_AXIS = 4, N_PLACES = 64, MAX_LEGS_SAMPLED = 12 };

static sono_pixel point_at(const sono_grid *grid, const sono_position *place)
{
    return sono_pixel_at(grid, place->at[0], place->at[1], place->at[2]);
}

/* The mean change of time from a lit pixel to its neighbour along an axis. */
static double mean_step_s(const sono_tiling *tiling, const sono_grid *grid, const sono_leg *legs,
                          size_t n_legs, int axis)
{
    double total_s = 0;
    size_t n = 0, n_sampled = SONO_MIN(n_legs, (size_t)MAX_LEGS_SAMPLED);
    for (size_t i = 0; i < N_PLACES && tiling->count[axis] > 1; i++) {
        sono_position here;
        for (size_t a = 0, rest = i; a < 3; a++, rest /= PLACES_PER_AXIS)
            here.at[a] =
                (tiling->count[a] - 1) * (2 * (rest % PLACES_PER_AXIS) + 1) / PLACES_PER_AXIS / 2;
        sono_position beside = here;
        beside.at[axis]++;
        for (size_t k = 0; k < n_sampled; k++) {
            const sono_leg *leg =
                &legs[(k * N_PLACES + i * 37 % N_PLACES) * n_legs / n_sampled / N_PLACES];
            sono_term term = sono_leg_guess(leg, point_at(grid, &here));
            double step_s = fabs(sono_leg_guess(leg, point_at(grid, &beside)).time_s - term.time_s);
            if (term.weight != 0 && isfinite(step_s)) {
                total_s += step_s;
                n++;
            }
        }
    }
    return n ? total_s / (double)n : 0;
}

/* The axis along which doubling a tile spreads its delays least. Up to the size of a cell, pixels
 * that it would put outside the grid count too, as they are summed like the others. */
static int cheapest_axis(const sono_tiling *tiling, bool is_in_cell)
{
    const double doubling_samples = 30; /* a spread that costs as much as twice the pixels */
    int best = 0;
    double least = INFINITY;
    for (int axis = 0; axis < 3; axis++) {
        const size_t size = tiling->tile_size.at[axis], count = tiling->count[axis];
        double growth = (double)sono_round_up(count, 2 * size) / (double)sono_round_up(count, size);
        double cost = tiling->step_samples[axis] * (double)size +
                      (is_in_cell ? doubling_samples * (growth - 1) : 0);
        if (size < count && cost < least) {
            least = cost;
            best = axis;
        }
    }
    return best;
}

/* A box's last pixel is its far corner. */
static void resize_tiles(sono_tiling *tiling, size_t n_pixels)
{
    tiling->tile_pixels = n_pixels;
    tiling->n_tiles = 1;
    for (int axis = 0; axis < 3; axis++) {
        tiling->tile_size.at[axis] = tiling->offset[n_pixels - 1][axis] + 1U;
        tiling->n_tiles *= sono_ceil_div(tiling->count[axis], tiling->tile_size.at[axis]);
    }
}

void sono_tiling_choose(sono_tiling *tiling, const sono_das_problem *problem, size_t cell_pixels)
{
    const sono_grid *grid = &problem->grid;
    *tiling = (sono_tiling){.count = {grid->x.count, grid->y.count, grid->z.count},
                            .cell_pixels = cell_pixels,
                            .tile_size = {{1, 1, 1}}};
    for (int axis = 0; axis < 3; axis++)
        tiling->step_samples[axis] =
            problem->sample_rate_hz *
            (mean_step_s(tiling, grid, problem->transmit_legs, problem->n_transmits, axis) +
             mean_step_s(tiling, grid, problem->receive_legs, problem->n_receivers, axis));

    for (size_t n = 1; n < SONO_MAX_TILE_PIXELS; n *= 2) {
        int axis = cheapest_axis(tiling, n < cell_pixels);
        memcpy(tiling->offset[n], tiling->offset[0], n * sizeof tiling->offset[0]);
        for (size_t i = n; i < 2 * n; i++)
            tiling->offset[i][axis] += tiling->tile_size.at[axis];
        resize_tiles(tiling, 2 * n);
        if (2 * n == cell_pixels)
            tiling->n_cells = tiling->n_tiles;
    }
}

void sono_tiling_halve(sono_tiling *tiling) { resize_tiles(tiling, tiling->tile_pixels / 2); }

double sono_tiling_spread(const sono_tiling *tiling, size_t n_pixels)
{
    double spread = 0;
    for (int axis = 0; axis < 3; axis++)
        spread += tiling->step_samples[axis] *
                  (double)SONO_MIN(tiling->offset[n_pixels - 1][axis], tiling->count[axis] - 1);
    return spread;
}

size_t sono_tile_cells(sono_position *corners, const sono_tiling *tiling, size_t tile)
{
    sono_position corner;
    for (int axis = 0; axis < 3; axis++) {
        size_t n_along = sono_ceil_div(tiling->count[axis], tiling->tile_size.at[axis]);
        corner.at[axis] = tile % n_along * tiling->tile_size.at[axis];
        tile /= n_along;
    }
    size_t n_cells = 0;
    for (size_t pixel = 0; pixel < tiling->tile_pixels; pixel += tiling->cell_pixels)
        n_cells += sono_cell_place(&corners[n_cells], tiling, &corner, pixel);
    return n_cells;
}
