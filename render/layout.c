#include "render/layout.h"

#include "render/colour_scale.h"

enum { LEAST_AREA_WIDTH = 300, LEAST_AREA_HEIGHT = 240, TITLE_WIDTH = 130, BARE_GAP = 4 };
enum { LEAST_LONG_SIDE = 640, MOST_LONG_SIDE = 1600, GOOD_SHORT_SIDE = 200, LONE_POINT_SIDE = 48 };
enum {
    TILES_WIDTH = 1500,
    TILES_HEIGHT = 900,
    TILE_GAP = 28,
    TILE_TITLE_GAP = 32,
    LEAST_TILE = 64
};

static double choose_pixels_per_m(const sono_picture_layout *l, const sono_grid *g)
{
    double long_m = 0, short_m = INFINITY;
    for (sono_direction d = 0; d < SONO_N_DIRECTIONS; d++) {
        double length_m = sono_span_length_m(l->spans[d]);
        long_m = fmax(long_m, length_m);
        short_m = length_m > 0 ? fmin(short_m, length_m) : short_m;
    }
    if (long_m == 0)
        return 0;
    double n_points = g->kind == SONO_GRID_POINTS
                          ? sqrt((double)sono_grid_size(g))
                          : (double)SONO_MAX(SONO_MAX(g->x.count, g->y.count), g->z.count);
    double n_pixels = fmax(fmax(LEAST_LONG_SIDE, n_points), GOOD_SHORT_SIDE * long_m / short_m);
    return fmin(n_pixels, MOST_LONG_SIDE) / long_m;
}

static sono_view_side make_side(const sono_picture_layout *l, sono_direction direction,
                                double pixels_per_m)
{
    double length_m = sono_span_length_m(l->spans[direction]);
    double n = length_m > 0 ? round(length_m * pixels_per_m) : LONE_POINT_SIDE;
    return (sono_view_side){direction, l->spans[direction], (size_t)fmax(n, 1)};
}

static void add_view(sono_picture_layout *l, sono_direction across, sono_direction down,
                     double pixels_per_m)
{
    l->views[l->n_views++] =
        (sono_view){make_side(l, across, pixels_per_m), make_side(l, down, pixels_per_m)};
}

static void add_views(sono_picture_layout *l, double pixels_per_m)
{
    bool has_x = sono_span_length_m(l->spans[SONO_X]) > 0;
    bool has_y = sono_span_length_m(l->spans[SONO_Y]) > 0;
    bool has_z = sono_span_length_m(l->spans[SONO_Z]) > 0;
    l->n_views = 0;
    if (has_y && !(has_x && has_z)) {
        add_view(l, has_x ? SONO_X : SONO_Y, has_x ? SONO_Y : SONO_Z, pixels_per_m);
        return;
    }
    add_view(l, SONO_X, SONO_Z, pixels_per_m);
    if (!has_y)
        return;
    add_view(l, SONO_Y, SONO_Z, pixels_per_m);
    add_view(l, SONO_X, SONO_Y, pixels_per_m);
}

static sono_panel *add_panel(sono_picture_layout *l, size_t view, int x, int y)
{
    const sono_view *v = &l->views[view];
    l->panels[l->n_panels] =
        (sono_panel){.box = {x, y, (int)v->across.n_pixels, (int)v->down.n_pixels},
                     .view = view,
                     .has_left_axis = true,
                     .has_bottom_axis = true};
    return &l->panels[l->n_panels++];
}

/* A volume is seen from the front, with its side view to the right and its top view below. Returns
 * the rectangle around all panels. */
static sono_rectangle add_panels(sono_picture_layout *l, bool is_bare)
{
    sono_rectangle front = add_panel(l, 0, 0, 0)->box;
    if (l->n_views == 1)
        return front;
    int least_width = is_bare ? 0 : TITLE_WIDTH;
    int right =
        SONO_MAX(front.width, least_width) + (is_bare ? BARE_GAP : SONO_MARGIN_LEFT + SONO_BAR_GAP);
    int below = front.height + (is_bare ? BARE_GAP : SONO_MARGIN_BOTTOM + SONO_MARGIN_TOP);
    sono_rectangle side = add_panel(l, 1, right, 0)->box, top = add_panel(l, 2, 0, below)->box;
    return (sono_rectangle){0, 0, side.x + SONO_MAX(side.width, least_width), top.y + top.height};
}

/* The share of its size alone at which each of n images fits, in rows of n_columns. */
static double find_shrinkage(const sono_view *alone, size_t n, size_t n_columns)
{
    double width = (double)TILES_WIDTH / (double)n_columns - TILE_GAP;
    double height = (double)TILES_HEIGHT / (double)sono_ceil_div(n, n_columns) - TILE_TITLE_GAP;
    return fmin(fmin(width / (double)alone->across.n_pixels, height / (double)alone->down.n_pixels),
                1);
}

/* Each image is seen from the front, in the rows that make them largest. They share their axes. */
static sono_rectangle add_tiles(sono_picture_layout *l, size_t n, double pixels_per_m, bool is_bare)
{
    size_t n_columns = n;
    for (size_t tried = n; --tried;)
        if (find_shrinkage(l->views, n, tried) > find_shrinkage(l->views, n, n_columns))
            n_columns = tried;
    n_columns = sono_ceil_div(n, sono_ceil_div(n, n_columns));
    add_views(l, pixels_per_m * find_shrinkage(l->views, n, n_columns));
    l->n_views = 1;
    int width = (int)l->views->across.n_pixels, height = (int)l->views->down.n_pixels;
    int across = is_bare ? width + BARE_GAP : SONO_MAX(width, LEAST_TILE) + TILE_GAP;
    int down = height + (is_bare ? BARE_GAP : TILE_TITLE_GAP);
    for (size_t i = 0; i < n; i++) {
        sono_panel *p = add_panel(l, 0, (int)(i % n_columns) * across, (int)(i / n_columns) * down);
        p->image = i;
        p->has_left_axis = i % n_columns == 0;
        p->has_bottom_axis = i + n_columns >= n;
    }
    return (sono_rectangle){0, 0, (int)(n_columns - 1) * across + width,
                            l->panels[n - 1].box.y + height};
}

void sono_picture_lay_out(sono_picture_layout *out, const sono_format *format, bool is_bare)
{
    out->n_panels = 0;
    sono_projection_spans(out->spans, &format->grid);
    double pixels_per_m = choose_pixels_per_m(out, &format->grid);
    bool has_tiles = sono_format_has_panels(format);
    add_views(out, pixels_per_m);
    sono_rectangle all = out->whole =
        has_tiles ? add_tiles(out, format->n_transmits, pixels_per_m, is_bare)
                  : add_panels(out, is_bare);
    if (is_bare)
        return;
    int top = SONO_MARGIN_TOP + (has_tiles || out->n_panels > 1 ? SONO_TITLE_RISE : 0);
    int width = SONO_MAX(all.width, LEAST_AREA_WIDTH);
    int height = SONO_MAX(all.height, LEAST_AREA_HEIGHT);
    int right = SONO_MARGIN_RIGHT + (sono_format_is_overlay(format) ? SONO_BAR_PITCH : 0);
    out->whole =
        (sono_rectangle){0, 0, SONO_MARGIN_LEFT + width + right, top + height + SONO_MARGIN_BOTTOM};
    out->bar =
        (sono_rectangle){SONO_MARGIN_LEFT + width + SONO_BAR_GAP, top, SONO_BAR_WIDTH, height};
    for (size_t i = 0; i < out->n_panels; i++) {
        out->panels[i].box.x += SONO_MARGIN_LEFT + (width - all.width) / 2;
        out->panels[i].box.y += top + (height - all.height) / 2;
    }
}
