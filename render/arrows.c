#include "render/arrows.h"

#include <stdlib.h>

enum { CELL_PX = 26 };

/* Sums over the points of a square that have flow. */
struct sono_arrow_cell {
    double at[2], velocity[2];
    size_t n_flowing, n_points;
};

static size_t count_cells(const sono_view_side *side) { return side->n_pixels / CELL_PX + 1; }

sono_arrow_cell *sono_arrows_allocate(const sono_picture_layout *layout)
{
    size_t most = 1;
    for (const sono_view *v = layout->views; v < layout->views + layout->n_views; v++)
        most = SONO_MAX(most, count_cells(&v->across) * count_cells(&v->down));
    return calloc(most, sizeof(sono_arrow_cell));
}

static void gather(sono_arrow_cell *cells, const sono_view *view, const sono_format *format,
                   const float *components)
{
    const sono_view_side *sides[] = {&view->across, &view->down};
    size_t n = sono_grid_size(&format->grid);
    for (size_t i = 0; i < n; i++) {
        sono_point p = sono_grid_pixel(&format->grid, i);
        const double at_m[] = {p.x, p.y, p.z};
        const float velocity[] = {components[i], format->n_transmits == 3 ? components[n + i] : 0,
                                  components[(format->n_transmits - 1) * n + i]};
        double at[2];
        size_t index = 0;
        for (size_t k = 2; k--;) {
            at[k] = sono_view_side_pixel(sides[k], at_m[sides[k]->direction]);
            index = index * count_cells(sides[k]) +
                    SONO_MIN((size_t)fmax(at[k] / CELL_PX, 0), count_cells(sides[k]) - 1);
        }
        sono_arrow_cell *c = &cells[index];
        c->n_points++;
        if (!(fabsf(velocity[0]) + fabsf(velocity[1]) + fabsf(velocity[2]) > 0))
            continue;
        c->n_flowing++;
        for (size_t k = 0; k < 2; k++) {
            c->at[k] += at[k];
            c->velocity[k] += velocity[sides[k]->direction];
        }
    }
}

/* White with a dark edge, so that it shows on any colour. */
static void draw_arrow(sono_canvas *canvas, sono_rectangle box, const sono_arrow_cell *c,
                       double fastest)
{
    const double least_px = 3, most_head_px = 6, head_spread = 0.5;
    const sono_stroke layers[] = {{.width = 2.6, .colour = 0x101010},
                                  {.width = 1.2, .colour = 0xffffff}};
    double n = (double)c->n_flowing, size = hypot(c->velocity[0], c->velocity[1]);
    double length = CELL_PX * fmin(size / n / fastest, 1), head = fmin(0.45 * length, most_head_px);
    if (!(length >= least_px))
        return;
    double dx = c->velocity[0] / size, dy = c->velocity[1] / size;
    double x = c->at[0] / n + dx * length / 2, y = c->at[1] / n + dy * length / 2;
    for (size_t i = 0; i < SONO_COUNT(layers); i++)
        for (int side = -1; side <= 1; side++) {
            sono_stroke s = layers[i];
            double back = side ? head : length, aside = side * head_spread * head;
            s.x[0] = x, s.x[1] = x - back * dx - aside * dy;
            s.y[0] = y, s.y[1] = y - back * dy + aside * dx;
            sono_canvas_stroke(canvas, box, s);
        }
}

void sono_arrows_draw(sono_arrow_cell *cells, sono_canvas *canvas, sono_rectangle box,
                      const sono_view *view, const sono_format *format, const float *components,
                      double fastest)
{
    /* A few stray points get no arrow. In a volume a vessel fills little of the depth behind it. */
    const double least_share = format->n_transmits == 3 ? 0.01 : 0.15;
    size_t n_cells = count_cells(&view->across) * count_cells(&view->down);
    memset(cells, 0, n_cells * sizeof *cells);
    gather(cells, view, format, components);
    for (const sono_arrow_cell *c = cells; c < cells + n_cells; c++)
        if ((double)c->n_flowing > least_share * (double)c->n_points)
            draw_arrow(canvas, box, c, fastest);
}
