/* The writer and the reader, in what the command cannot make them do. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "formats/reader.h"
#include "formats/recorder/writer.h"
#include "tests/support.h"
#include "tests/system.h"

enum { N_SAMPLES = 8, N_FRAMES = 2500 };

static char folder[PATH_MAX];
static sono_acquisition *acquisition;
static sono_format format;

static int set_up(void **state)
{
    (void)state;
    cJSON *json =
        cJSON_Parse("{\"sample_rate_hz\": 2e7, \"sound_speed_m_per_s\": 1540, \"t0_s\": 0,"
                    "\"probe\": {\"n_elements\": 1, \"pitch_m\": 3e-4},"
                    "\"transmits\": {\"type\": \"single_element\"}}");
    MUST(sono_acquisition_create(&acquisition, json, 1, 1, false, &err));
    MUST(sono_format_of_channels(&format, SONO_I32, 1, 1, N_SAMPLES, &err));
    format.acquisition = acquisition;
    cJSON_Delete(json);
    return test_enter_new_folder(folder);
}

static int tear_down(void **state)
{
    (void)state;
    sono_acquisition_destroy(&acquisition);
    return chdir("..") || rmdir(folder);
}

static sono_writer *open_writer(const char *path, sono_file_layout layout)
{
    sono_writer *writer = NULL;
    sono_write_request request = {
        .path = path, .layout = layout, .format = &format, .config = "{}"};
    MUST(sono_writer_create(&writer, &request, &err));
    return writer;
}

static sono_reader *open_reader(const char *path)
{
    sono_reader *reader = NULL;
    MUST(sono_reader_create(&reader, &(sono_read_request){.path = path}, &err));
    return reader;
}

static void a_run_of_no_frames_reads_back(void **state)
{
    (void)state;
    for (sono_file_layout layout = SONO_FILE_SAVED; layout <= SONO_FILE_UFF; layout++) {
        sono_writer *writer = open_writer("empty", layout);
        MUST(sono_writer_finish(writer, &err));
        sono_writer_destroy(&writer);
        sono_reader *reader = open_reader("empty");
        assert_int_equal(sono_reader_contents(reader)->n_frames, 0);
        assert_int_equal(sono_reader_contents(reader)->format.n_samples, N_SAMPLES);
        sono_reader_destroy(&reader);
        assert_int_equal(remove("empty"), 0);
    }
}

static void a_path_is_claimed_before_it_exists_and_left_as_it_was(void **state)
{
    (void)state;
    sono_writer *first = open_writer("claimed", SONO_FILE_SAVED), *second = NULL;
    sono_write_request request = {.path = "./claimed", .format = &format, .overwrite = true};
    sono_error err;
    assert_int_equal(sono_writer_check(&request, &err), SONO_ERR_INPUT);
    assert_int_equal(sono_writer_create(&second, &request, &err), SONO_ERR_INPUT);
    sono_writer_destroy(&first);
    assert_int_not_equal(access("claimed", F_OK), 0);
    assert_int_equal(sono_writer_check(&request, &err), SONO_OK);
}

/* With gaps, numbers beyond a double's integers, and a clock that jumps about. */
static sono_stamp stamp_of(size_t frame)
{
    return (sono_stamp){.sequence = ((uint64_t)1 << 60) + 3 * frame,
                        .timestamp_s = frame % 4 == 2 ? 9999 : 0.1 * (double)frame,
                        .clock = (sono_clock)(frame % 3)};
}

typedef struct {
    const char *path;
    sono_file_layout layout;
    int32_t samples[N_FRAMES][N_SAMPLES];
    sono_stamp stamps[N_FRAMES];
    sono_status status;
    sono_error err;
} trip;

static sono_status write_frames(trip *t)
{
    sono_writer *writer = NULL;
    sono_write_request request = {.path = t->path, .layout = t->layout, .format = &format};
    for (size_t i = 0; i < N_FRAMES; i++) {
        t->samples[i][i % N_SAMPLES] = (int32_t)i;
        t->stamps[i] = stamp_of(i);
    }
    sono_status status = sono_writer_create(&writer, &request, &t->err);
    for (size_t at = 0, batch = 1, n = 0; status == SONO_OK && at < N_FRAMES; at += n, batch *= 3)
        status = sono_writer_append(writer, &n,
                                    &(sono_frames){.format = &format,
                                                   .n_frames = SONO_MIN(batch, N_FRAMES - at),
                                                   .data = t->samples[at],
                                                   .stamps = &t->stamps[at]},
                                    NULL, &t->err);
    sono_writer_destroy(&writer);
    return status;
}

static sono_status read_backwards(trip *t)
{
    enum { BATCH = 100 };
    sono_reader *reader = NULL;
    sono_status status =
        sono_reader_create(&reader, &(sono_read_request){.path = t->path}, &t->err);
    for (size_t at = N_FRAMES; status == SONO_OK && at; at -= BATCH)
        status = sono_reader_read(reader, t->samples[at - BATCH], &t->stamps[at - BATCH], NULL,
                                  at - BATCH, BATCH, NULL, &t->err);
    sono_reader_destroy(&reader);
    return status;
}

static void *go_round(void *context)
{
    trip *t = context;
    sono_status status = write_frames(t);
    *t = (trip){.path = t->path, .status = status, .err = t->err};
    if (status == SONO_OK)
        t->status = read_backwards(t);
    return NULL;
}

static void stamps_come_back_exactly_on_two_threads_at_once(void **state)
{
    (void)state;
    static trip trips[] = {{.path = "saved"}, {.path = "recorded", .layout = SONO_FILE_UFF}};
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, go_round, &trips[1]), 0);
    go_round(&trips[0]);
    pthread_join(other, NULL);
    for (const trip *t = trips; t < trips + SONO_COUNT(trips); t++) {
        if (t->status != SONO_OK)
            test_fail("%s", t->err.message);
        for (size_t i = 0; i < N_FRAMES; i++) {
            assert_int_equal(t->samples[i][i % N_SAMPLES], i);
            assert_int_equal(t->stamps[i].sequence, stamp_of(i).sequence);
            assert_true(t->stamps[i].timestamp_s == stamp_of(i).timestamp_s);
            assert_int_equal(t->stamps[i].clock, stamp_of(i).clock);
        }
        assert_int_equal(remove(t->path), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_of_no_frames_reads_back),
        cmocka_unit_test(a_path_is_claimed_before_it_exists_and_left_as_it_was),
        cmocka_unit_test(stamps_come_back_exactly_on_two_threads_at_once),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
