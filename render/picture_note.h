/* A note in a PNG, as a text chunk at its end, where it is found without decoding the picture. */
#ifndef SONO_RENDER_PICTURE_NOTE_H
#define SONO_RENDER_PICTURE_NOTE_H

#include "base/common.h"

enum { SONO_PICTURE_NOTE_BYTES = 2200 };

/* Each gives 0 or an errno value. */
int sono_picture_note_add(int fd, const char *note);

/* The note is empty if the file has none. */
int sono_picture_note_read(char note[SONO_PICTURE_NOTE_BYTES], const char *path);

#endif
