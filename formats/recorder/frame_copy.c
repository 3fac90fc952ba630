#include "formats/recorder/frame_copy.h"

#include <stdlib.h>

#include "base/json.h"
#include "formats/reader.h"

enum { BATCH_BYTES = 1 << 22, MOST_BATCH_FRAMES = 256 };

typedef struct {
    sono_reader *from;
    sono_writer *to;
    const char *config;
    sono_threads *threads;
    size_t batch_frames;
    sono_frames frames;
} copier;

static sono_status open_alone(sono_reader **out, const char *path, sono_error *err)
{
    return sono_reader_create(out, &(sono_read_request){.path = path, .one_part = true}, err);
}

static sono_status restate(const copier *c, size_t span, sono_error *err)
{
    sono_format format;
    sono_acquisition *acquisition = NULL;
    cJSON *json = NULL;
    sono_status status = sono_reader_span_format(&format, &json, c->from, span, err);
    if (status == SONO_OK && json && json->child)
        status = sono_acquisition_create(&acquisition, json, format.n_transmits, format.n_channels,
                                         sono_json_get(json, "demodulation_frequency_hz"), err);
    format.acquisition = acquisition;
    if (status == SONO_OK)
        status = sono_writer_restate(c->to, &format, c->config, err);
    sono_acquisition_destroy(&acquisition);
    cJSON_Delete(json);
    return status;
}

static sono_status copy_all(const copier *c, sono_error *err)
{
    sono_frames frames = c->frames;
    size_t n_frames = sono_reader_contents(c->from)->n_frames, stated_span = SIZE_MAX;
    for (size_t at = 0, n, n_written; at < n_frames; at += n) {
        size_t span = sono_reader_span(c->from, at, &n);
        frames.n_frames = n = SONO_MIN(n, c->batch_frames);
        if (span != stated_span)
            SONO_TRY(restate(c, stated_span = span, err));
        SONO_TRY(sono_reader_read(c->from, frames.data, frames.stamps, sono_frames_levels(&frames),
                                  at, n, c->threads, err));
        SONO_TRY(sono_writer_append(c->to, &n_written, &frames, c->threads, err));
    }
    return SONO_OK;
}

sono_status sono_frame_copy(sono_writer *to, const char *path, const char *config,
                            sono_threads *threads, sono_error *err)
{
    copier c = {.to = to, .config = config, .threads = threads};
    SONO_TRY(open_alone(&c.from, path, err));
    const sono_format *format = c.frames.format = &sono_reader_contents(c.from)->format;
    size_t bytes = sono_format_bytes(format);
    c.batch_frames = SONO_MIN(sono_ceil_div(BATCH_BYTES, bytes), (size_t)MOST_BATCH_FRAMES);
    sono_frames_place(&c.frames, format, malloc(sono_frames_bytes(format, c.batch_frames)),
                      c.batch_frames);
    c.frames.stamps = calloc(c.batch_frames, sizeof *c.frames.stamps);
    sono_status status =
        c.frames.data && c.frames.stamps ? copy_all(&c, err) : sono_fail_memory(err);
    free(c.frames.data);
    free(c.frames.stamps);
    sono_reader_destroy(&c.from);
    return status;
}

sono_status sono_frame_copy_stamps(sono_stamp *to, const char *path, size_t n_frames,
                                   sono_error *err)
{
    sono_reader *reader = NULL;
    SONO_TRY(open_alone(&reader, path, err));
    sono_status status = sono_reader_read(reader, NULL, to, NULL, 0, n_frames, NULL, err);
    sono_reader_destroy(&reader);
    return status;
}
