/* An 8-bit picture, grey or in colour, to draw grey boxes and text on. Drawing is clipped to it. */
#ifndef SONO_RENDER_CANVAS_H
#define SONO_RENDER_CANVAS_H

#include "base/error.h"

/* In pixels from the top left corner. */
typedef struct {
    int x, y, width, height;
} sono_rectangle;

typedef enum { SONO_ALIGN_LEFT, SONO_ALIGN_CENTER, SONO_ALIGN_RIGHT } sono_align;

typedef struct sono_canvas sono_canvas;

sono_status sono_canvas_create(sono_canvas **out, int width, int height, bool in_colour,
                               sono_error *err);
void sono_canvas_destroy(sono_canvas **canvas);

/* A pixel is one grey, or red, green and blue; those of a row follow one another. */
int sono_canvas_n_parts(const sono_canvas *canvas);
uint8_t *sono_canvas_pixel(sono_canvas *canvas, int x, int y);

void sono_canvas_fill(sono_canvas *canvas, sono_rectangle box, uint8_t grey);

/* ASCII, with the middle of its digits at y. A hyphen is drawn as a minus sign. */
void sono_canvas_text(sono_canvas *canvas, int x, int y, sono_align align, const char *text,
                      uint8_t grey);

/* The same, reading upwards and centred on (x, y). */
void sono_canvas_text_upwards(sono_canvas *canvas, int x, int y, const char *text, uint8_t grey);

/* Writes into an empty file. The note may be NULL. Returns 0 or an errno value. */
int sono_canvas_write_png(const sono_canvas *canvas, int fd, const char *note);

#endif
