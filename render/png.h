/* PNG files, with a note in a text chunk. Each function returns 0 or an errno value. */
#ifndef SONO_RENDER_PNG_H
#define SONO_RENDER_PNG_H

#include "base/common.h"

enum { SONO_PICTURE_NOTE_BYTES = 2200 };

/* Writes into an empty file. A pixel has one 8-bit part, grey, or three: red, green and blue. The
 * note may be NULL. */
int sono_png_write(int fd, const uint8_t *pixels, int width, int height, int n_parts,
                   const char *note);

/* The note is empty if the file has none, or is not a whole PNG. The pixels are not decoded. */
int sono_png_read_note(char note[SONO_PICTURE_NOTE_BYTES], const char *path);

#endif
