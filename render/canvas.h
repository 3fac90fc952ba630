/* An 8-bit picture, grey or in colour, to draw boxes, lines and text on. Drawing is clipped to it.
 */
#ifndef SONO_RENDER_CANVAS_H
#define SONO_RENDER_CANVAS_H

#include "base/error.h"

/* In pixels from the top left corner. */
typedef struct {
    int x, y, width, height;
} sono_rectangle;

typedef enum { SONO_ALIGN_LEFT, SONO_ALIGN_CENTER, SONO_ALIGN_RIGHT } sono_align;

/* Greys, which depend on whether the canvas is light or dark, but for the last. */
typedef enum {
    SONO_INK_GROUND,
    SONO_INK_LINE,
    SONO_INK_LABEL,
    SONO_INK_TEXT,
    SONO_INK_BLACK
} sono_ink;

typedef struct sono_canvas sono_canvas;

sono_status sono_canvas_create(sono_canvas **out, int width, int height, bool in_colour,
                               bool is_light, sono_error *err);
void sono_canvas_destroy(sono_canvas **canvas);

sono_rectangle sono_canvas_whole(const sono_canvas *canvas);

/* A pixel is one grey, or red, green and blue. Pixels and rows follow one another with no gaps. */
int sono_canvas_n_parts(const sono_canvas *canvas);
uint8_t *sono_canvas_pixel(sono_canvas *canvas, int x, int y);

void sono_canvas_fill(sono_canvas *canvas, sono_rectangle box, sono_ink ink);

/* Draws a line one pixel wide around the box, and clears the box. */
void sono_canvas_frame(sono_canvas *canvas, sono_rectangle box);

/* A straight line with smooth edges and round ends. Its ends are in pixels from a box's corner. */
typedef struct {
    double x[2], y[2], width;
    uint32_t colour; /* 0xRRGGBB */
} sono_stroke;

/* Draws the part of it that lies in the box, on a canvas in colour. */
void sono_canvas_stroke(sono_canvas *canvas, sono_rectangle box, sono_stroke stroke);

/* UTF-8, with the middle of its digits at y. A hyphen that signs a number is drawn as a minus. */
void sono_canvas_text(sono_canvas *canvas, int x, int y, sono_align align, const char *text,
                      sono_ink ink);

/* The same, reading upwards and centred on (x, y). */
void sono_canvas_text_upwards(sono_canvas *canvas, int x, int y, const char *text, sono_ink ink);

/* Writes a PNG, which appears whole or not at all, and replaces a file only with `overwrite`. The
 * note (render/png.h) may be NULL. If the folder cannot be synced, the call fails although
 * *is_written is set. */
sono_status sono_canvas_write_png(const sono_canvas *canvas, bool *is_written, const char *path,
                                  bool overwrite, const char *note, sono_error *err);

#endif
