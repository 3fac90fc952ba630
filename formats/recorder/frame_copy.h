/* Copies from one file that save or record wrote, without its other parts. */
#ifndef SONO_FORMATS_RECORDER_FRAME_COPY_H
#define SONO_FORMATS_RECORDER_FRAME_COPY_H

#include "formats/recorder/writer.h"

/* Appends all its frames, each with its own stamp and format. */
sono_status sono_frame_copy(sono_writer *to, const char *path, const char *config,
                            sono_threads *threads, sono_error *err);

/* The stamps of its first n_frames. */
sono_status sono_frame_copy_stamps(sono_stamp *to, const char *path, size_t n_frames,
                                   sono_error *err);

#endif
