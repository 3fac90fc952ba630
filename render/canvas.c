#include "render/canvas.h"

#include <ft2build.h>
#include <stdlib.h>
#include <string.h>
#include FT_FREETYPE_H

#include "render/png.h"

/* The font is part of the program, so that pictures look the same on a machine without it. */
__asm__(".pushsection .rodata\n"
        "sono_font_start: .incbin \"" SONO_FONT "\"\n"
        "sono_font_end:\n"
        ".popsection\n");
extern const unsigned char sono_font_start[] __attribute__((visibility("hidden")));
extern const unsigned char sono_font_end[] __attribute__((visibility("hidden")));

enum { FONT_PX = 14, DIGIT_MIDDLE_PX = 5, GLYPH_PX = 20, FIRST_GLYPH = ' ', N_GLYPHS = 95 };

typedef struct {
    sono_rectangle box; /* from the pen, on the baseline */
    int advance;
    uint8_t coverage[GLYPH_PX][GLYPH_PX];
} glyph;

struct sono_canvas {
    int width, height, n_parts;
    glyph glyphs[N_GLYPHS];
    uint8_t pixels[];
};

static bool render_glyph(glyph *g, FT_Face face, FT_ULong character)
{
    enum { MINUS_SIGN = 0x2212 };
    if (FT_Load_Char(face, character == '-' ? MINUS_SIGN : character,
                     FT_LOAD_RENDER | FT_LOAD_TARGET_LIGHT))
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

static bool render_glyphs(glyph *glyphs)
{
    FT_Library library;
    FT_Face face;
    FT_Long font_bytes = (FT_Long)((uintptr_t)sono_font_end - (uintptr_t)sono_font_start);
    if (FT_Init_FreeType(&library))
        return false;
    bool ok = !FT_New_Memory_Face(library, sono_font_start, font_bytes, 0, &face) &&
              !FT_Set_Pixel_Sizes(face, 0, FONT_PX);
    for (size_t i = 0; ok && i < N_GLYPHS; i++)
        ok = render_glyph(&glyphs[i], face, FIRST_GLYPH + i);
    FT_Done_FreeType(library);
    return ok;
}

sono_status sono_canvas_create(sono_canvas **out, int width, int height, bool in_colour,
                               sono_error *err)
{
    int n_parts = in_colour ? 3 : 1;
    sono_canvas *c = calloc(1, sizeof *c + (size_t)width * (size_t)height * (size_t)n_parts);
    if (!c)
        return sono_fail_memory(err);
    if (!render_glyphs(c->glyphs)) {
        free(c);
        return sono_fail(err, SONO_ERR_MEMORY, NULL, "FreeType cannot load the built-in font");
    }
    c->width = width;
    c->height = height;
    c->n_parts = n_parts;
    *out = c;
    return SONO_OK;
}

void sono_canvas_destroy(sono_canvas **canvas)
{
    free(*canvas);
    *canvas = NULL;
}

int sono_canvas_n_parts(const sono_canvas *canvas) { return canvas->n_parts; }

uint8_t *sono_canvas_pixel(sono_canvas *canvas, int x, int y)
{
    return canvas->pixels + (y * canvas->width + x) * canvas->n_parts;
}

void sono_canvas_fill(sono_canvas *canvas, sono_rectangle box, uint8_t grey)
{
    int left = SONO_MAX(box.x, 0), right = SONO_MIN(box.x + box.width, canvas->width);
    int bottom = SONO_MIN(box.y + box.height, canvas->height);
    for (int y = SONO_MAX(box.y, 0); left < right && y < bottom; y++)
        memset(sono_canvas_pixel(canvas, left, y), grey,
               (size_t)(right - left) * (size_t)canvas->n_parts);
}

static const glyph *find_glyph(const sono_canvas *c, char character)
{
    unsigned index = (unsigned char)character - (unsigned)FIRST_GLYPH;
    return &c->glyphs[index < N_GLYPHS ? index : '?' - FIRST_GLYPH];
}

static void blend(sono_canvas *c, int x, int y, uint8_t grey, int coverage)
{
    if (x < 0 || x >= c->width || y < 0 || y >= c->height)
        return;
    uint8_t *pixel = sono_canvas_pixel(c, x, y);
    for (int i = 0; i < c->n_parts; i++)
        pixel[i] = (uint8_t)(pixel[i] + (grey - pixel[i]) * coverage / 255);
}

static void draw_text(sono_canvas *c, int x, int y, sono_align align, bool upwards,
                      const char *text, uint8_t grey)
{
    int width = 0;
    for (const char *t = text; *t; t++)
        width += find_glyph(c, *t)->advance;
    int pen = align == SONO_ALIGN_LEFT ? 0 : align == SONO_ALIGN_CENTER ? -width / 2 : -width;
    for (; *text; text++) {
        const glyph *g = find_glyph(c, *text);
        for (int row = 0; row < g->box.height; row++)
            for (int column = 0; column < g->box.width; column++) {
                int along = pen + g->box.x + column, down = DIGIT_MIDDLE_PX + g->box.y + row;
                blend(c, x + (upwards ? down : along), y + (upwards ? -along : down), grey,
                      g->coverage[row][column]);
            }
        pen += g->advance;
    }
}

void sono_canvas_text(sono_canvas *canvas, int x, int y, sono_align align, const char *text,
                      uint8_t grey)
{
    draw_text(canvas, x, y, align, false, text, grey);
}

void sono_canvas_text_upwards(sono_canvas *canvas, int x, int y, const char *text, uint8_t grey)
{
    draw_text(canvas, x, y, SONO_ALIGN_CENTER, true, text, grey);
}

int sono_canvas_write_png(const sono_canvas *canvas, int fd, const char *note)
{
    return sono_png_write(fd, canvas->pixels, canvas->width, canvas->height, canvas->n_parts, note);
}
