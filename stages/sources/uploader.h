/* Copies a caller's frames from the host to a GPU, through a ring of page-locked memory.
 *
 * The ring is small enough to stay in the processor's cache, from where the bus reads it. So each
 * byte is read from memory once, and is never written there. */
#ifndef SONO_STAGES_SOURCES_UPLOADER_H
#define SONO_STAGES_SOURCES_UPLOADER_H

#include "base/target.h"
#include "model/format.h"

typedef struct sono_uploader sono_uploader;

/* Whether frames that lie like these, as [frame][transmit][channel][sample], can be read a few
 * traces at a time without waste. */
bool sono_uploader_suits(const sono_array *frames);

/* The page-locked memory that it takes. */
size_t sono_uploader_bytes(const sono_format *format, size_t max_frames);

/* Destroy *out after a failure too. */
sono_status sono_uploader_create(sono_uploader **out, const sono_format *format, size_t max_frames,
                                 const sono_target *target, sono_error *err);
void sono_uploader_destroy(sono_uploader **uploader);

/* Each is the index of a frame, or the number of frames if there is none. */
typedef struct {
    size_t first_bad; /* it has a value that is not finite */
    size_t first_silent;
} sono_uploaded;

/* Returns once it is done with `frames`. The
 * last copies may still be queued on its stream. The calling thread's device must be the target's.
 */
sono_status sono_uploader_run(sono_uploader *uploader, sono_uploaded *found, void *to,
                              const sono_array *frames, sono_error *err);

sono_stream sono_uploader_stream(const sono_uploader *uploader);

#endif
