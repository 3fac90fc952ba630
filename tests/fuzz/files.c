/* Reading a file as replay, info, acquire's `like` and beamform's `tables` do. */
#include <string.h>

#include "formats/maps/map_file.h"
#include "model/aperture.h"
#include "stages/io/arrays.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_FRAME_BYTES = 8 << 20, MOST_SPANS = 4 };

static void use_span(const sono_reader *reader, size_t span)
{
    sono_format format;
    cJSON *json;
    sono_acquisition *acquisition = NULL;
    sono_legs legs = {0};
    sono_error err;
    fuzz_need_ok(sono_reader_span_format(&format, &json, reader, span, &err), &err);
    if (json && sono_format_attach(&acquisition, &format, json, &err) == SONO_OK &&
        sono_acquisition_need_geometry(acquisition, &err) == SONO_OK)
        sono_legs_create(&legs, acquisition, &(sono_aperture){0}, &err);
    sono_legs_destroy(&legs);
    sono_acquisition_destroy(&acquisition);
    cJSON_Delete(json);
}

static void read_frames(sono_reader *reader)
{
    const sono_contents *c = sono_reader_contents(reader);
    size_t bytes = sono_format_bytes(&c->format), n = SONO_MIN(c->n_frames, 2), n_in_span = 0;
    /* The planner would refuse more. */
    if (!n || bytes > MOST_FRAME_BYTES || c->held_bytes > MOST_FRAME_BYTES)
        return;
    for (size_t i = 0, frame = 0; i < MOST_SPANS && frame < c->n_frames; i++, frame += n_in_span)
        use_span(reader, sono_reader_span(reader, frame, &n_in_span));
    void *data = malloc(n * bytes);
    sono_stamp stamps[2];
    float levels[2];
    sono_error err;
    sono_reader_read(reader, data, stamps, levels, 0, 1, NULL, &err);
    sono_reader_read(reader, data, stamps, levels, c->n_frames - n, n, NULL, &err);
    free(data);
}

static void read_as(const sono_read_request *request)
{
    sono_reader *reader;
    sono_error err = {0};
    if (sono_reader_create(&reader, request, &err) != SONO_OK)
        FUZZ_NEED(*err.message);
    else if (request->purpose != SONO_READ_LAYOUT && !sono_reader_contents(reader)->arrays)
        read_frames(reader);
    sono_reader_destroy(&reader);
}

/* Opening is slow, so each input is given one purpose. */
void fuzz_read_file(const char *path, size_t purpose)
{
    static const sono_read_request requests[] = {
        {.purpose = SONO_READ_FRAMES},
        {.purpose = SONO_READ_SUMMARY},
        {.purpose = SONO_READ_AS_SENT},
        {.purpose = SONO_READ_LAYOUT},
        {.variable = "rf"},
    };
    purpose %= SONO_COUNT(requests) + 1;
    if (purpose < SONO_COUNT(requests)) {
        sono_read_request request = requests[purpose];
        request.path = path;
        read_as(&request);
        return;
    }
    const sono_wanted_array want = {"/rf", false, 3, {2, 3, 4}, {"element", "z", "x"}};
    double *values = NULL;
    sono_error err;
    sono_read_named_array(&values, path, &want, &err);
    free(values);
}

/* A purpose, and then a NumPy, MAT v4 or v5, CSV or NIfTI file, which is also read as a sound-speed
 * map. What libhdf5 makes of bad bytes is not ours. */
void fuzz_bytes(const uint8_t *data, size_t size)
{
    static const char path[] = FUZZ_SCRATCH "/in.csv";
    if (!size || memmem(data, size, "\211HDF", 4))
        return;
    fuzz_write_file(path, data + 1, size - 1);
    fuzz_read_file(path, data[0]);
    sono_stored_map stored;
    sono_speed_map map = {0};
    sono_error err;
    if (sono_map_file_read(&stored, path, NULL, &err) == SONO_OK)
        sono_speed_map_create(&map, &stored, &err);
    free(stored.speeds_m_per_s);
    sono_speed_map_destroy(&map);
}
