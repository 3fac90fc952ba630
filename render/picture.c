#include "render/picture.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "render/arrows.h"
#include "render/colour_scale.h"
#include "render/ruler.h"
#include "render/spectrogram.h"

struct sono_picture {
    const sono_format *format;
    const sono_style *style;
    sono_canvas *canvas;
    sono_picture_layout layout;
    sono_projection *projections[3]; /* of the layout's views */
    float *speeds;                   /* of vector flow or a map of speed, with NaN where it is 0 */
    sono_arrow_cell *arrows;
    sono_spectrogram *spectrogram;
    float highest; /* of a movie's scales so far */
};

bool sono_picture_takes(const sono_format *format)
{
    return sono_format_is_image(format) || sono_format_is_overlay(format) ||
           sono_format_has_panels(format) || sono_format_is_vector(format) ||
           sono_format_is_spectrum(format);
}

bool sono_picture_has_history(const sono_format *format) { return sono_format_is_spectrum(format); }

static bool has_outline(const sono_format *f)
{
    return f->outline || sono_format_field(f, "surface_m");
}

static sono_status prepare_images(sono_picture *p, sono_error *err)
{
    const sono_format *f = p->format;
    sono_picture_lay_out(&p->layout, f, p->style->bare);
    for (size_t i = 0; i < p->layout.n_views; i++)
        SONO_TRY(sono_projection_create(&p->projections[i], &f->grid, p->layout.views[i], err));
    if (sono_format_is_vector(f) && !(p->arrows = sono_arrows_allocate(&p->layout)))
        return sono_fail_memory(err);
    bool has_speeds = p->arrows || (sono_format_is_image(f) && sono_format_holds(f, "speed"));
    return !has_speeds || (p->speeds = malloc(sono_format_bytes(f) / f->n_transmits))
               ? SONO_OK
               : sono_fail_memory(err);
}

sono_status sono_picture_create(sono_picture **out, const sono_format *format,
                                const sono_style *style, sono_error *err)
{
    char text[128];
    if (!sono_picture_takes(format) || format->dtype != SONO_F32)
        return sono_refuse(err, "input", "a picture needs a float32 image, got %s",
                           sono_format_text(text, sizeof text, format));
    sono_picture *p = *out = calloc(1, sizeof *p);
    if (!p)
        return sono_fail_memory(err);
    p->format = format;
    p->style = style;
    sono_status status =
        sono_format_is_spectrum(format)
            ? sono_spectrogram_create(&p->spectrogram, &p->layout.whole, format, style, err)
            : prepare_images(p, err);
    bool in_colour =
        sono_colour_scale_has_colour(format, style) || (has_outline(format) && !style->bare);
    if (status == SONO_OK)
        status = sono_canvas_create(&p->canvas, p->layout.whole.width, p->layout.whole.height,
                                    in_colour, style->background == SONO_LIGHT, err);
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
    for (size_t i = 0; i < SONO_COUNT(p->projections); i++)
        sono_projection_destroy(&p->projections[i]);
    sono_spectrogram_destroy(&p->spectrogram);
    free(p->speeds);
    free(p->arrows);
    free(p);
    *picture = NULL;
}

sono_canvas *sono_picture_canvas(sono_picture *picture) { return picture->canvas; }

static const char direction_letters[] = "xyz";

static void draw_panel_title(sono_picture *p, const sono_panel *panel)
{
    const sono_format *f = p->format;
    char title[64] = "";
    if (sono_format_has_panels(f)) {
        const char *name =
            cJSON_GetStringValue(cJSON_GetArrayItem(f->axes[0].values, (int)panel->image));
        snprintf(title, sizeof title, "view %zu", panel->image);
        sono_canvas_text(p->canvas, panel->box.x, panel->box.y - SONO_TITLE_RISE + 4,
                         SONO_ALIGN_LEFT, name ? name : title, SONO_INK_TEXT);
    } else if (p->layout.n_views > 1) {
        snprintf(title, sizeof title, "%s along %c",
                 sono_format_has_velocity(f) || p->speeds ? "fastest" : "maximum",
                 direction_letters[sono_view_direction(&p->layout.views[panel->view])]);
        sono_canvas_text(p->canvas, panel->box.x, panel->box.y - SONO_TITLE_RISE, SONO_ALIGN_LEFT,
                         title, SONO_INK_LABEL);
    }
}

static void draw_axes(sono_picture *p, const sono_panel *panel)
{
    static const char *const labels[] = {"x (mm)", "y (mm)", "depth z (mm)"};
    const sono_view *view = &p->layout.views[panel->view];
    const sono_view_side *across = &view->across, *down = &view->down;
    sono_canvas_frame(p->canvas, panel->box);
    if (panel->has_bottom_axis)
        sono_ruler_draw_axis(p->canvas, panel->box, SONO_SIDE_BOTTOM, 1000 * across->span.low_m,
                             1000 * across->span.high_m, labels[across->direction]);
    if (panel->has_left_axis)
        sono_ruler_draw_axis(p->canvas, panel->box, SONO_SIDE_LEFT, 1000 * down->span.low_m,
                             1000 * down->span.high_m, labels[down->direction]);
    draw_panel_title(p, panel);
}

/* Where nothing flows there is no speed, and none is blended in from there. */
static const float *find_speeds(sono_picture *p, const float *components)
{
    size_t n = sono_grid_size(&p->format->grid);
    for (size_t i = 0; i < n; i++) {
        float speed = 0;
        for (size_t k = 0; k < p->format->n_transmits; k++)
            speed = hypotf(speed, components[k * n + i]);
        p->speeds[i] = speed == 0 ? NAN : speed;
    }
    return p->speeds;
}

/* Draws one plane over the earlier ones, with its own colour bar. Returns false if a value is not
 * finite. */
static bool draw_plane(sono_picture *p, size_t plane, const float *pixels, float level)
{
    const sono_format *f = p->format;
    const sono_picture_layout *l = &p->layout;
    size_t n = sono_grid_size(&f->grid);
    const float *values = p->speeds ? find_speeds(p, pixels) : pixels + plane * n;
    const sono_scaled scaled = {values, sono_format_has_panels(f) ? n * f->n_transmits : n, plane,
                                level, p->highest};
    sono_colour_scale scale;
    if (!sono_colour_scale_choose(&scale, f, p->style, scaled))
        return false;
    p->highest = p->style->is_movie && scale.has_values ? scale.high : p->highest;
    for (const sono_panel *each = l->panels; each < l->panels + l->n_panels; each++) {
        if (p->speeds)
            sono_canvas_fill(p->canvas, each->box, SONO_INK_BLACK);
        sono_colour_scale_paint(&scale, p->canvas, each->box,
                                sono_projection_draw(p->projections[each->view],
                                                     values + each->image * n, scale.sampling));
        if (p->arrows)
            sono_arrows_draw(p->arrows, p->canvas, each->box, &l->views[each->view], f, pixels,
                             scale.high);
    }
    sono_rectangle bar = l->bar;
    bar.x += (int)plane * SONO_BAR_PITCH;
    if (!p->style->bare)
        sono_colour_scale_draw_bar(&scale, p->canvas, bar);
    return true;
}

/* Draws a piece of the outline, between two points (x, z), on each panel that is seen along y. */
static void draw_edge(sono_picture *p, const double from_m[2], const double to_m[2])
{
    const sono_picture_layout *l = &p->layout;
    for (const sono_panel *each = l->panels; each < l->panels + l->n_panels; each++) {
        const sono_view *v = &l->views[each->view];
        if (sono_view_direction(v) == SONO_Y)
            sono_canvas_stroke(p->canvas, each->box,
                               (sono_stroke){{sono_view_side_pixel(&v->across, from_m[0]),
                                              sono_view_side_pixel(&v->across, to_m[0])},
                                             {sono_view_side_pixel(&v->down, from_m[1]),
                                              sono_view_side_pixel(&v->down, to_m[1])},
                                             .width = 1.2,
                                             .colour = 0x38c8f0});
    }
}

static void draw_outline(sono_picture *p, const sono_frames *frame)
{
    double ends_m[2][2] = {{0}};
    const cJSON *line;
    cJSON_ArrayForEach(line, p->format->outline) for (const cJSON *point = line->child;
                                                      point && point->next; point = point->next)
    {
        for (int k = 0; k < 4; k++)
            ends_m[k / 2][k % 2] =
                cJSON_GetNumberValue(cJSON_GetArrayItem(k / 2 ? point->next : point, k % 2));
        draw_edge(p, ends_m[0], ends_m[1]);
    }
    const sono_field_spec *surface = sono_format_field(p->format, "surface_m");
    if (!surface || surface->shape[1] != 2)
        return;
    const char *points = sono_frames_field(frame, surface->name, 0);
    for (size_t i = 0; i + 1 < surface->shape[0]; i++) {
        for (size_t k = 0; k < 4; k++)
            ends_m[k / 2][k % 2] = sono_number_load(
                points + (2 * i + k) * sono_number_bytes(surface->type), surface->type);
        draw_edge(p, ends_m[0], ends_m[1]);
    }
}

/* Returns false unless the frame has a field of this name with n float64 values. */
static bool read_field(double *out, size_t n, const sono_frames *frame, const char *name)
{
    const sono_field_spec *field = sono_format_field(frame->format, name);
    if (!field || field->type != SONO_NUMBER_F64 || sono_field_bytes(field) != n * sizeof *out)
        return false;
    memcpy(out, sono_frames_field(frame, name, 0), n * sizeof *out);
    return true;
}

/* Says where the image's plane lies, or the gate of a spectrum or a C-scan. */
static void describe_place(char *text, size_t size, const sono_picture *p, const sono_frames *frame)
{
    const sono_picture_layout *l = &p->layout;
    if (p->spectrogram) {
        double at_m[3];
        if (!read_field(at_m, SONO_COUNT(at_m), frame, "gate_m"))
            return;
        snprintf(text, size,
                 at_m[1] != 0 ? "gate at x = %.4g, z = %.4g, y = %.4g mm"
                              : "gate at x = %.4g, z = %.4g mm",
                 1000 * at_m[0], 1000 * at_m[2], 1000 * at_m[1]);
        return;
    }
    sono_direction along = sono_view_direction(l->views);
    double at_m = l->spans[along].low_m, ends_m[2];
    if (read_field(ends_m, SONO_COUNT(ends_m), frame, "gate_z_m"))
        snprintf(text, size, "z = %.5g to %.5g mm", 1000 * ends_m[0], 1000 * ends_m[1]);
    else if (l->n_views == 1 && sono_span_length_m(l->spans[along]) > 0)
        snprintf(text, size, "maximum along %c", direction_letters[along]);
    else if (l->n_views == 1 && (along != SONO_Y || at_m != 0))
        snprintf(text, size, "%c = %.5g mm", direction_letters[along], 1000 * at_m);
}

static void draw_heading(sono_picture *p, const sono_frames *frame)
{
    const sono_stamp *stamp = frame->stamps;
    char text[96] = "";
    int right = p->layout.whole.width - SONO_MARGIN_RIGHT -
                (sono_format_is_overlay(p->format) ? SONO_BAR_PITCH : 0);
    describe_place(text, sizeof text, p, frame);
    size_t n = strlen(text);
    if (p->style->is_movie && stamp->clock != SONO_CLOCK_ARRIVAL)
        snprintf(text + n, sizeof text - n, "    %.4f s", stamp->timestamp_s);
    sono_canvas_text(p->canvas, right, SONO_MARGIN_TOP / 2, SONO_ALIGN_RIGHT, text, SONO_INK_LABEL);
    snprintf(text, sizeof text, "frame %" PRIu64, stamp->sequence);
    sono_canvas_text(p->canvas, SONO_MARGIN_LEFT, SONO_MARGIN_TOP / 2, SONO_ALIGN_LEFT,
                     p->style->title ? p->style->title : text, SONO_INK_TEXT);
}

void sono_picture_remember(sono_picture *picture, const sono_frames *frame)
{
    if (picture->spectrogram)
        sono_spectrogram_add(picture->spectrogram, frame->data, frame->stamps->timestamp_s);
}

sono_status sono_picture_draw(sono_picture *picture, const sono_frames *frame, float level,
                              sono_error *err)
{
    const sono_style *style = picture->style;
    sono_canvas_fill(picture->canvas, picture->layout.whole,
                     style->bare && style->background == SONO_DARK ? SONO_INK_BLACK
                                                                   : SONO_INK_GROUND);
    if (!style->bare)
        draw_heading(picture, frame);
    if (picture->spectrogram) {
        sono_spectrogram_draw(picture->spectrogram, picture->canvas);
        return SONO_OK;
    }
    for (size_t i = 0; !style->bare && i < picture->layout.n_panels; i++)
        draw_axes(picture, &picture->layout.panels[i]);
    for (size_t plane = 0; plane < (sono_format_is_overlay(picture->format) ? 2 : 1); plane++)
        if (!draw_plane(picture, plane, frame->data, level))
            return sono_refuse(err, "input", "frame %" PRIu64 " has a pixel that is not finite",
                               frame->stamps->sequence);
    if (!style->bare)
        draw_outline(picture, frame);
    return SONO_OK;
}
