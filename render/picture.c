#include "render/picture.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/recorder/output_lock.h"
#include "render/colour_scale.h"
#include "render/projection.h"
#include "render/ruler.h"

enum { MARGIN_LEFT = 84, MARGIN_TOP = 48, MARGIN_RIGHT = 148, MARGIN_BOTTOM = 60 };
enum {
    BAR_GAP = 24,
    BAR_WIDTH = 14,
    BAR_PITCH = 108,
    LEAST_AREA_WIDTH = 300,
    LEAST_AREA_HEIGHT = 240
};
enum { LEAST_LONG_SIDE = 640, MOST_LONG_SIDE = 1600, GOOD_SHORT_SIDE = 200, LONE_POINT_SIDE = 48 };
enum { TITLE_WIDTH = 130, TITLE_RISE = 16 };

typedef struct {
    sono_view view;
    sono_rectangle box;
    sono_projection *projection;
} picture_panel;

struct sono_picture {
    const sono_format *format;
    double fastest_m_per_s;
    sono_span spans[SONO_N_DIRECTIONS];
    sono_canvas *canvas;
    sono_rectangle whole, bar; /* an overlay's second bar is BAR_PITCH to the right */
    size_t n_panels;           /* a volume has three */
    picture_panel panels[3];
};

static double choose_pixels_per_m(const sono_picture *p)
{
    const sono_grid *g = &p->format->grid;
    double long_m = 0, short_m = INFINITY;
    for (sono_direction d = 0; d < SONO_N_DIRECTIONS; d++) {
        double length_m = sono_span_length_m(p->spans[d]);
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

static sono_view_side make_side(const sono_picture *p, sono_direction direction)
{
    double length_m = sono_span_length_m(p->spans[direction]);
    double n = length_m > 0 ? round(length_m * choose_pixels_per_m(p)) : LONE_POINT_SIDE;
    return (sono_view_side){direction, p->spans[direction], (size_t)fmax(n, 1)};
}

static sono_rectangle add_panel(sono_picture *p, sono_direction across, sono_direction down, int x,
                                int y)
{
    sono_view view = {make_side(p, across), make_side(p, down)};
    sono_rectangle box = {x, y, (int)view.across.n_pixels, (int)view.down.n_pixels};
    p->panels[p->n_panels++] = (picture_panel){view, box, NULL};
    return box;
}

/* A volume is seen from the front, with its side view to the right and its top view below. Returns
 * the rectangle around all panels. */
static sono_rectangle add_panels(sono_picture *p)
{
    bool has_x = sono_span_length_m(p->spans[SONO_X]) > 0;
    bool has_y = sono_span_length_m(p->spans[SONO_Y]) > 0;
    bool has_z = sono_span_length_m(p->spans[SONO_Z]) > 0;
    if (has_y && !(has_x && has_z))
        return add_panel(p, has_x ? SONO_X : SONO_Y, has_x ? SONO_Y : SONO_Z, 0, 0);
    sono_rectangle front = add_panel(p, SONO_X, SONO_Z, 0, 0);
    if (!has_y)
        return front;
    sono_rectangle side =
        add_panel(p, SONO_Y, SONO_Z, SONO_MAX(front.width, TITLE_WIDTH) + MARGIN_LEFT + BAR_GAP, 0);
    sono_rectangle top = add_panel(p, SONO_X, SONO_Y, 0, front.height + MARGIN_BOTTOM + MARGIN_TOP);
    return (sono_rectangle){0, 0, side.x + SONO_MAX(side.width, TITLE_WIDTH), top.y + top.height};
}

static void lay_out(sono_picture *p)
{
    sono_projection_spans(p->spans, &p->format->grid);
    sono_rectangle all = add_panels(p);
    int top = MARGIN_TOP + (p->n_panels > 1 ? TITLE_RISE : 0);
    int area_width = SONO_MAX(all.width, LEAST_AREA_WIDTH);
    int area_height = SONO_MAX(all.height, LEAST_AREA_HEIGHT);
    int right = MARGIN_RIGHT + (sono_format_is_overlay(p->format) ? BAR_PITCH : 0);
    p->whole =
        (sono_rectangle){0, 0, MARGIN_LEFT + area_width + right, top + area_height + MARGIN_BOTTOM};
    p->bar = (sono_rectangle){MARGIN_LEFT + area_width + BAR_GAP, top, BAR_WIDTH, area_height};
    for (size_t i = 0; i < p->n_panels; i++) {
        p->panels[i].box.x += MARGIN_LEFT + (area_width - all.width) / 2;
        p->panels[i].box.y += top + (area_height - all.height) / 2;
    }
}

static sono_status allocate(sono_picture *p, sono_error *err)
{
    for (picture_panel *each = p->panels; each < p->panels + p->n_panels; each++)
        SONO_TRY(sono_projection_create(&each->projection, &p->format->grid, each->view, err));
    return sono_canvas_create(&p->canvas, p->whole.width, p->whole.height,
                              sono_format_has_flow(p->format), err);
}

sono_status sono_picture_create(sono_picture **out, const sono_format *format,
                                double fastest_m_per_s, sono_error *err)
{
    char text[128];
    if ((!sono_format_is_image(format) && !sono_format_is_overlay(format)) ||
        format->dtype != SONO_F32)
        return sono_refuse(err, "input", "a picture needs a float32 image, got %s",
                           sono_format_text(text, sizeof text, format));
    if (!(*out = calloc(1, sizeof **out)))
        return sono_fail_memory(err);
    (*out)->format = format;
    (*out)->fastest_m_per_s = fastest_m_per_s > 0 ? fastest_m_per_s : format->nyquist_m_per_s;
    lay_out(*out);
    sono_status status = allocate(*out, err);
    if (status != SONO_OK)
        sono_picture_destroy(out);
    return status;
}

void sono_picture_destroy(sono_picture **picture)
{
    sono_picture *p = *picture;
    if (!p)
        return;
    sono_canvas_destroy(&p->canvas);
    for (size_t i = 0; i < p->n_panels; i++)
        sono_projection_destroy(&p->panels[i].projection);
    free(p);
    *picture = NULL;
}

static void draw_border(sono_picture *p, sono_rectangle box)
{
    sono_canvas_fill(p->canvas,
                     (sono_rectangle){box.x - 1, box.y - 1, box.width + 2, box.height + 2},
                     SONO_GREY_LINE);
    sono_canvas_fill(p->canvas, box, SONO_GREY_GROUND);
}

static const char direction_letters[] = "xyz";

static void draw_axes(sono_picture *p, const picture_panel *panel)
{
    static const char *const labels[] = {"x (mm)", "y (mm)", "depth z (mm)"};
    const sono_view_side *across = &panel->view.across, *down = &panel->view.down;
    sono_rectangle box = panel->box;
    draw_border(p, box);
    sono_ruler_draw(p->canvas, box, SONO_SIDE_BOTTOM, 1000 * across->span.low_m,
                    1000 * across->span.high_m);
    sono_ruler_draw(p->canvas, box, SONO_SIDE_LEFT, 1000 * down->span.low_m,
                    1000 * down->span.high_m);
    sono_canvas_text(p->canvas, box.x + box.width / 2, box.y + box.height + 41, SONO_ALIGN_CENTER,
                     labels[across->direction], SONO_GREY_LABEL);
    sono_canvas_text_upwards(p->canvas, box.x - MARGIN_LEFT + 20, box.y + box.height / 2,
                             labels[down->direction], SONO_GREY_LABEL);
    if (p->n_panels == 1)
        return;
    char title[32];
    snprintf(title, sizeof title, "%s along %c",
             sono_format_has_velocity(p->format) ? "fastest" : "maximum",
             direction_letters[sono_view_direction(&panel->view)]);
    sono_canvas_text(p->canvas, box.x, box.y - TITLE_RISE, SONO_ALIGN_LEFT, title, SONO_GREY_LABEL);
}

/* Draws one plane over the earlier ones, with its own colour bar. Returns false if a value is not
 * finite. */
static bool draw_plane(sono_picture *p, size_t plane, const float *pixels, float level)
{
    const float *values = pixels + plane * sono_grid_size(&p->format->grid);
    sono_colour_scale scale;
    if (!sono_colour_scale_choose(&scale, p->format, plane, values, level, p->fastest_m_per_s))
        return false;
    for (const picture_panel *each = p->panels; each < p->panels + p->n_panels; each++)
        sono_colour_scale_paint(&scale, p->canvas, each->box,
                                sono_projection_draw(each->projection, values, scale.sampling));
    sono_rectangle bar = p->bar;
    bar.x += (int)plane * BAR_PITCH;
    draw_border(p, bar);
    sono_colour_scale_draw_bar(&scale, p->canvas, bar);
    return true;
}

static void draw_heading(sono_picture *p, uint64_t sequence)
{
    sono_direction along = sono_view_direction(&p->panels[0].view);
    double at_m = p->spans[along].low_m;
    char text[96] = "";
    int right = p->bar.x - BAR_GAP;
    if (p->n_panels == 1 && (along != SONO_Y || at_m != 0))
        snprintf(text, sizeof text, "%c = %.5g mm", direction_letters[along], 1000 * at_m);
    sono_canvas_text(p->canvas, right, MARGIN_TOP / 2, SONO_ALIGN_RIGHT, text, SONO_GREY_LABEL);
    snprintf(text, sizeof text, "frame %" PRIu64, sequence);
    sono_canvas_text(p->canvas, MARGIN_LEFT, MARGIN_TOP / 2, SONO_ALIGN_LEFT, text, SONO_GREY_TEXT);
}

sono_status sono_picture_write(sono_picture *picture, bool *is_written, const char *path,
                               bool overwrite, const float *pixels, float level, uint64_t sequence,
                               const char *note, sono_error *err)
{
    sono_canvas_fill(picture->canvas, picture->whole, SONO_GREY_GROUND);
    draw_heading(picture, sequence);
    for (size_t i = 0; i < picture->n_panels; i++)
        draw_axes(picture, &picture->panels[i]);
    for (size_t plane = 0; plane < picture->format->n_transmits; plane++)
        if (!draw_plane(picture, plane, pixels, level))
            return sono_refuse(err, "input", "frame %" PRIu64 " has a pixel that is not finite",
                               sequence);

    sono_output_lock lock;
    SONO_TRY(sono_output_lock_take(&lock, path, overwrite, err));
    int errnum = sono_canvas_write_png(picture->canvas, lock.fd, note);
    sono_status status =
        errnum ? sono_fail_errno(err, errnum, "path", path) : sono_output_lock_publish(&lock, err);
    *is_written = lock.is_published;
    sono_output_lock_release(&lock);
    return status;
}
