#include "render/canvas.h"

#include <ctype.h>
#include <ft2build.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include FT_FREETYPE_H

#include "base/os/embed.h"
#include "base/utf8.h"
#include "formats/recorder/output_lock.h"
#include "render/png.h"

/* The font is part of the program, so that pictures look the same on a machine without it. */
SONO_EMBED(unsigned char, sono_font, SONO_FONT);

enum { FONT_PX = 14, DIGIT_MIDDLE_PX = 5, GLYPH_PX = 20, FIRST_GLYPH = ' ', N_GLYPHS = 95 };
enum { MINUS_SIGN = 0x2212 };

typedef struct {
    sono_rectangle box; /* from the pen, on the baseline */
    int advance;
    uint8_t coverage[GLYPH_PX][GLYPH_PX];
} glyph;

struct sono_canvas {
    int width, height, n_parts;
    bool is_light;
    FT_Library library;
    FT_Face face;
    glyph glyphs[N_GLYPHS], minus; /* ASCII; any other character is rendered as it is drawn */
    uint8_t pixels[];
};

static bool render_glyph(glyph *g, FT_Face face, FT_ULong character)
{
    if (FT_Load_Char(face, character, FT_LOAD_RENDER | FT_LOAD_TARGET_LIGHT))
        return false;
    const FT_Bitmap *bitmap = &face->glyph->bitmap;
    g->box = (sono_rectangle){face->glyph->bitmap_left, -face->glyph->bitmap_top,
                              SONO_MIN((int)bitmap->width, GLYPH_PX),
                              SONO_MIN((int)bitmap->rows, GLYPH_PX)};
    g->advance = (int)((face->glyph->advance.x + 32) / 64);
    for (int y = 0; y < g->box.height; y++)
        memcpy(g->coverage[y], bitmap->buffer + y * bitmap->pitch, (size_t)g->box.width);
    return true;
}

static bool render_glyphs(sono_canvas *c)
{
    FT_Long font_bytes = (FT_Long)((uintptr_t)sono_font_end - (uintptr_t)sono_font);
    bool ok = !FT_Init_FreeType(&c->library) &&
              !FT_New_Memory_Face(c->library, sono_font, font_bytes, 0, &c->face) &&
              !FT_Set_Pixel_Sizes(c->face, 0, FONT_PX) &&
              render_glyph(&c->minus, c->face, MINUS_SIGN);
    for (size_t i = 0; ok && i < N_GLYPHS; i++)
        ok = render_glyph(&c->glyphs[i], c->face, FIRST_GLYPH + i);
    return ok;
}

sono_status sono_canvas_create(sono_canvas **out, int width, int height, bool in_colour,
                               bool is_light, sono_error *err)
{
    int n_parts = in_colour ? 3 : 1;
    sono_canvas *c = calloc(1, sizeof *c + (size_t)width * (size_t)height * (size_t)n_parts);
    if (!c)
        return sono_fail_memory(err);
    if (!render_glyphs(c)) {
        sono_canvas_destroy(&c);
        return sono_fail(err, SONO_ERR_MEMORY, NULL, "FreeType cannot load the built-in font");
    }
    c->width = width;
    c->height = height;
    c->n_parts = n_parts;
    c->is_light = is_light;
    *out = c;
    return SONO_OK;
}

void sono_canvas_destroy(sono_canvas **canvas)
{
    if (*canvas)
        FT_Done_FreeType((*canvas)->library);
    free(*canvas);
    *canvas = NULL;
}

sono_rectangle sono_canvas_whole(const sono_canvas *canvas)
{
    return (sono_rectangle){0, 0, canvas->width, canvas->height};
}

int sono_canvas_n_parts(const sono_canvas *canvas) { return canvas->n_parts; }

uint8_t *sono_canvas_pixel(sono_canvas *canvas, int x, int y)
{
    return canvas->pixels + (y * canvas->width + x) * canvas->n_parts;
}

static uint8_t grey_of(const sono_canvas *c, sono_ink ink)
{
    static const uint8_t greys[2][SONO_INK_BLACK + 1] = {{22, 112, 164, 220, 0},
                                                         {255, 96, 40, 0, 0}};
    return greys[c->is_light][ink];
}

void sono_canvas_fill(sono_canvas *canvas, sono_rectangle box, sono_ink ink)
{
    int left = SONO_MAX(box.x, 0), right = SONO_MIN(box.x + box.width, canvas->width);
    int bottom = SONO_MIN(box.y + box.height, canvas->height);
    for (int y = SONO_MAX(box.y, 0); left < right && y < bottom; y++)
        memset(sono_canvas_pixel(canvas, left, y), grey_of(canvas, ink),
               (size_t)(right - left) * (size_t)canvas->n_parts);
}

void sono_canvas_frame(sono_canvas *canvas, sono_rectangle box)
{
    sono_canvas_fill(canvas, (sono_rectangle){box.x - 1, box.y - 1, box.width + 2, box.height + 2},
                     SONO_INK_LINE);
    sono_canvas_fill(canvas, box, SONO_INK_GROUND);
}

static void blend(sono_canvas *c, int x, int y, uint32_t colour, int coverage)
{
    if (x < 0 || x >= c->width || y < 0 || y >= c->height)
        return;
    uint8_t *pixel = sono_canvas_pixel(c, x, y);
    for (int i = 0; i < c->n_parts; i++) {
        int part = (int)(colour >> (16 - 8 * i) & 255);
        pixel[i] = (uint8_t)(pixel[i] + (part - pixel[i]) * coverage / 255);
    }
}

/* The first and last pixel, of n, that lie within reach of the two ends. */
static void find_range(int range[2], const double ends[2], double reach, int n)
{
    range[0] = (int)fmin(fmax(fmin(ends[0], ends[1]) - reach, 0), n);
    range[1] = (int)fmax(fmin(fmax(ends[0], ends[1]) + reach, n - 1), -1);
}

void sono_canvas_stroke(sono_canvas *canvas, sono_rectangle box, sono_stroke s)
{
    double dx = s.x[1] - s.x[0], dy = s.y[1] - s.y[0], squared = dx * dx + dy * dy;
    double reach = s.width / 2 + 0.5;
    int rows[2], columns[2];
    if (!isfinite(squared) || squared == 0)
        return;
    find_range(rows, s.y, reach, box.height);
    find_range(columns, s.x, reach, box.width);
    for (int y = rows[0]; y <= rows[1]; y++)
        for (int x = columns[0]; x <= columns[1]; x++) {
            double across = x + 0.5 - s.x[0], down = y + 0.5 - s.y[0];
            double along = fmin(fmax((across * dx + down * dy) / squared, 0), 1);
            double cover = reach - hypot(across - along * dx, down - along * dy);
            if (cover > 0)
                blend(canvas, box.x + x, box.y + y, s.colour, (int)(255 * fmin(cover, 1)));
        }
}

/* Gives the glyph of the character at *at, and moves past it. */
static const glyph *next_glyph(sono_canvas *c, glyph *scratch, const char *text, const char **at)
{
    const char *t = *at;
    uint32_t code = sono_utf8_next(at);
    if (*t == '-' && isdigit((unsigned char)t[1]) && (t == text || strchr(" e(", t[-1])))
        return &c->minus;
    if (code - FIRST_GLYPH < N_GLYPHS)
        return &c->glyphs[code - FIRST_GLYPH];
    return code >= 0xa0 && render_glyph(scratch, c->face, code) ? scratch
                                                                : &c->glyphs['?' - FIRST_GLYPH];
}

static void draw_text(sono_canvas *c, int x, int y, sono_align align, bool upwards,
                      const char *text, sono_ink ink)
{
    glyph scratch;
    int width = 0;
    for (const char *t = text; *t && width < c->width + c->height;)
        width += next_glyph(c, &scratch, text, &t)->advance;
    int pen = align == SONO_ALIGN_LEFT ? 0 : align == SONO_ALIGN_CENTER ? -width / 2 : -width;
    for (const char *t = text; *t && pen < c->width + c->height;) {
        const glyph *g = next_glyph(c, &scratch, text, &t);
        for (int row = 0; row < g->box.height; row++)
            for (int column = 0; column < g->box.width; column++) {
                int along = pen + g->box.x + column, down = DIGIT_MIDDLE_PX + g->box.y + row;
                blend(c, x + (upwards ? down : along), y + (upwards ? -along : down),
                      0x010101U * grey_of(c, ink), g->coverage[row][column]);
            }
        pen += g->advance;
    }
}

void sono_canvas_text(sono_canvas *canvas, int x, int y, sono_align align, const char *text,
                      sono_ink ink)
{
    draw_text(canvas, x, y, align, false, text, ink);
}

void sono_canvas_text_upwards(sono_canvas *canvas, int x, int y, const char *text, sono_ink ink)
{
    draw_text(canvas, x, y, SONO_ALIGN_CENTER, true, text, ink);
}

sono_status sono_canvas_write_png(const sono_canvas *canvas, bool *is_written, const char *path,
                                  bool overwrite, const char *note, sono_error *err)
{
    sono_output_lock lock;
    SONO_TRY(sono_output_lock_take(&lock, path, overwrite, err));
    int errnum = sono_png_write(lock.fd, canvas->pixels, canvas->width, canvas->height,
                                canvas->n_parts, note);
    sono_status status =
        errnum ? sono_fail_errno(err, errnum, "path", path) : sono_output_lock_publish(&lock, err);
    *is_written = lock.is_published;
    sono_output_lock_release(&lock);
    return status;
}
