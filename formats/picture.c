#include "formats/picture.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/claim.h"
#include "formats/resample.h"
#include "formats/ruler.h"

enum { MARGIN_LEFT = 84, MARGIN_TOP = 48, MARGIN_RIGHT = 148, MARGIN_BOTTOM = 60 };
enum { BAR_GAP = 24, BAR_WIDTH = 14, LEAST_AREA_WIDTH = 300, LEAST_AREA_HEIGHT = 240 };
enum { LEAST_LONG_SIDE = 640, MOST_LONG_SIDE = 1600, GOOD_SHORT_SIDE = 200, LONE_POINT_SIDE = 48 };

struct sono_picture {
    const sono_format *format;
    sono_canvas *canvas;
    sono_rectangle whole, image, bar;
    sono_footprint *columns, *rows;
    float *line;   /* a depth of the grid, strongest along y */
    float *scaled; /* [depth][column] */
    float *row;
};

/* Each point stands for a cell one step wide. */
static double extent_m(const sono_axis *a) { return fabs(sono_axis_step(a)) * (double)a->count; }

static double choose_pixels_per_m(const sono_grid *g)
{
    double long_m = fmax(extent_m(&g->x), extent_m(&g->z));
    double short_m = fmin(extent_m(&g->x), extent_m(&g->z));
    if (long_m == 0)
        return 0;
    double n_pixels = fmax(LEAST_LONG_SIDE, (double)SONO_MAX(g->x.count, g->z.count));
    if (short_m > 0)
        n_pixels = fmax(n_pixels, GOOD_SHORT_SIDE * long_m / short_m);
    return fmin(n_pixels, MOST_LONG_SIDE) / long_m;
}

static int count_pixels(const sono_axis *a, double pixels_per_m)
{
    int n = extent_m(a) > 0 ? (int)round(extent_m(a) * pixels_per_m) : LONE_POINT_SIDE;
    return SONO_MAX(n, 1);
}

static void lay_out(sono_picture *p)
{
    const sono_grid *g = &p->format->grid;
    double pixels_per_m = choose_pixels_per_m(g);
    int width = count_pixels(&g->x, pixels_per_m), height = count_pixels(&g->z, pixels_per_m);
    int area_width = SONO_MAX(width, LEAST_AREA_WIDTH);
    int area_height = SONO_MAX(height, LEAST_AREA_HEIGHT);
    p->whole = (sono_rectangle){0, 0, MARGIN_LEFT + area_width + MARGIN_RIGHT,
                                MARGIN_TOP + area_height + MARGIN_BOTTOM};
    p->image = (sono_rectangle){MARGIN_LEFT + (area_width - width) / 2,
                                MARGIN_TOP + (area_height - height) / 2, width, height};
    p->bar =
        (sono_rectangle){MARGIN_LEFT + area_width + BAR_GAP, MARGIN_TOP, BAR_WIDTH, area_height};
}

static sono_status allocate(sono_picture *p, sono_error *err)
{
    const sono_grid *g = &p->format->grid;
    size_t width = (size_t)p->image.width, height = (size_t)p->image.height;
    if (!g->x.count || !g->z.count || !height || !width)
        return sono_refuse(err, "input", "the image has no pixels");
    p->columns = calloc(width, sizeof *p->columns);
    p->rows = calloc(height, sizeof *p->rows);
    p->line = calloc(g->x.count, sizeof *p->line);
    p->scaled = calloc(g->z.count * width, sizeof *p->scaled);
    p->row = calloc(width, sizeof *p->row);
    if (!p->columns || !p->rows || !p->line || !p->scaled || !p->row)
        return sono_fail_memory(err);
    sono_resample_plan(p->columns, width, g->x.count, g->x.last < g->x.first);
    sono_resample_plan(p->rows, height, g->z.count, g->z.last < g->z.first);
    return sono_canvas_create(&p->canvas, p->whole.width, p->whole.height, err);
}

sono_status sono_picture_create(sono_picture **out, const sono_format *format, sono_error *err)
{
    char text[128];
    if (format->kind != SONO_IMAGE || format->dtype != SONO_F32)
        return sono_refuse(err, "input", "a picture needs a float32 image, got %s",
                           sono_format_text(text, sizeof text, format));
    if (!(*out = calloc(1, sizeof **out)))
        return sono_fail_memory(err);
    (*out)->format = format;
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
    free(p->columns);
    free(p->rows);
    free(p->line);
    free(p->scaled);
    free(p->row);
    free(p);
    *picture = NULL;
}

/* The values that black and white stand for, and the one that means no echo. */
typedef struct {
    float black, white, nothing;
} shades;

/* Fails if a value is not finite. */
static bool choose_shades(shades *out, const sono_format *f, const float *pixels)
{
    float peak = 0;
    bool finite = true;
    for (size_t i = 0, n = sono_format_size(f); i < n; i++) {
        finite &= isfinite(pixels[i]) != 0;
        peak = SONO_MAX(peak, fabsf(pixels[i]));
    }
    peak = peak > 0 ? peak : 1;
    if (f->quantity == SONO_DECIBELS)
        *out = (shades){(float)-f->range_db, 0, (float)-f->range_db};
    else
        *out = (shades){f->quantity == SONO_SIGNAL ? -peak : 0, peak, 0};
    return finite;
}

static void draw_image(sono_picture *p, const float *pixels, shades s)
{
    const sono_grid *g = &p->format->grid;
    size_t width = (size_t)p->image.width;
    for (size_t z = 0; z < g->z.count; z++) {
        for (size_t y = 0; y < g->y.count; y++, pixels += g->x.count)
            for (size_t x = 0; x < g->x.count; x++)
                p->line[x] = sono_stronger(y ? p->line[x] : 0, pixels[x] - s.nothing);
        for (size_t i = 0; i < width; i++)
            sono_resample(&p->scaled[z * width + i], p->line, 1, p->columns[i]);
    }
    double greys_per_unit = 255 / ((double)s.white - s.black), offset = (double)s.nothing - s.black;
    for (int y = 0; y < p->image.height; y++) {
        uint8_t *greys = sono_canvas_row(p->canvas, p->image.y + y) + p->image.x;
        sono_resample(p->row, p->scaled, width, p->rows[y]);
        for (size_t i = 0; i < width; i++) {
            double grey = (p->row[i] + offset) * greys_per_unit + 0.5;
            greys[i] = (uint8_t)(grey > 0 ? SONO_MIN(grey, 255) : 0);
        }
    }
}

static void draw_border(sono_picture *p, sono_rectangle box)
{
    sono_canvas_fill(p->canvas,
                     (sono_rectangle){box.x - 1, box.y - 1, box.width + 2, box.height + 2},
                     SONO_GREY_LINE);
}

static void draw_axis(sono_picture *p, sono_side side, const sono_axis *a)
{
    double middle_mm = 500 * (a->first + a->last), half_mm = 500 * extent_m(a);
    sono_ruler_draw(p->canvas, p->image, side, middle_mm - half_mm, middle_mm + half_mm);
}

static void draw_axes(sono_picture *p)
{
    sono_rectangle box = p->image;
    draw_border(p, box);
    draw_axis(p, SONO_SIDE_BOTTOM, &p->format->grid.x);
    draw_axis(p, SONO_SIDE_LEFT, &p->format->grid.z);
    sono_canvas_text(p->canvas, box.x + box.width / 2, box.y + box.height + 41, SONO_ALIGN_CENTER,
                     "x (mm)", SONO_GREY_LABEL);
    sono_canvas_text_upwards(p->canvas, box.x - MARGIN_LEFT + 20, box.y + box.height / 2,
                             "depth z (mm)", SONO_GREY_LABEL);
}

static void draw_bar(sono_picture *p, shades s, float level)
{
    sono_rectangle box = p->bar;
    char title[64] = "amplitude (input units)";
    draw_border(p, box);
    for (int y = 0; y < box.height; y++)
        sono_canvas_fill(p->canvas, (sono_rectangle){box.x, box.y + y, box.width, 1},
                         (uint8_t)(255 - 255 * y / (box.height - 1)));
    sono_ruler_draw(p->canvas, box, SONO_SIDE_RIGHT, s.white, s.black);
    bool is_decibels = p->format->quantity == SONO_DECIBELS;
    if (is_decibels)
        snprintf(title, sizeof title, "level (dB), 0 dB = %.4g", (double)level);
    sono_canvas_text_upwards(p->canvas, box.x + (is_decibels ? 76 : 108), box.y + box.height / 2,
                             title, SONO_GREY_LABEL);
}

static void draw_heading(sono_picture *p, uint64_t sequence)
{
    const sono_axis *y = &p->format->grid.y;
    char text[96] = "";
    int right = p->bar.x - BAR_GAP;
    if (y->count > 1)
        snprintf(text, sizeof text, "maximum along y");
    else if (y->first != 0)
        snprintf(text, sizeof text, "y = %.5g mm", 1000 * y->first);
    sono_canvas_text(p->canvas, right, MARGIN_TOP / 2, SONO_ALIGN_RIGHT, text, SONO_GREY_LABEL);
    snprintf(text, sizeof text, "frame %" PRIu64, sequence);
    sono_canvas_text(p->canvas, MARGIN_LEFT, MARGIN_TOP / 2, SONO_ALIGN_LEFT, text, SONO_GREY_TEXT);
}

sono_status sono_picture_write(sono_picture *picture, const char *path, bool overwrite,
                               const float *pixels, float level, uint64_t sequence, sono_error *err)
{
    shades s;
    if (!choose_shades(&s, picture->format, pixels))
        return sono_refuse(err, "input", "frame %" PRIu64 " has a pixel that is not finite",
                           sequence);
    sono_canvas_fill(picture->canvas, picture->whole, SONO_GREY_GROUND);
    draw_heading(picture, sequence);
    draw_axes(picture);
    draw_bar(picture, s, level);
    draw_image(picture, pixels, s);

    sono_claim claim;
    SONO_TRY(sono_claim_take(&claim, path, overwrite, err));
    int errnum = sono_canvas_write_png(picture->canvas, claim.fd);
    sono_status status =
        errnum ? sono_fail_errno(err, errnum, "path", path) : sono_claim_publish(&claim, err);
    sono_claim_release(&claim);
    return status;
}
