/* Numbered files as one stream. The first stays open, to hold the others against, and one more is
 * open at a time. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/input.h"
#include "formats/pattern.h"

typedef struct {
    size_t first_frame, n_frames; /* of the stream */
    uint64_t own_first, own_end;  /* the sequence numbers that the file has by itself */
    uint64_t first_sequence;      /* and its first in the stream */
} member;

typedef struct {
    sono_read_request request;
    sono_matches files;
    member *members;
    sono_reader *first, *current;
    size_t current_index;
} series;

static sono_status open_file(sono_reader **out, const series *s, size_t index, sono_error *err)
{
    sono_read_request request = s->request;
    request.path = s->files.list[index].path;
    return sono_reader_create(out, &request, err);
}

/* The name of a member that two objects do not share, or NULL. */
static const char *find_difference(const cJSON *a, const cJSON *b)
{
    for (const cJSON *item = a->child; item; item = item->next)
        if (!sono_json_equal(item, sono_json_get(b, item->string)))
            return item->string;
    for (const cJSON *item = b->child; item; item = item->next)
        if (!sono_json_get(a, item->string))
            return item->string;
    return NULL;
}

static sono_status compare_formats(bool *out, const sono_format *a, const sono_format *b,
                                   sono_error *err)
{
    cJSON *one = sono_format_describe_briefly(a), *other = sono_format_describe_briefly(b);
    bool is_described = one && other, is_same = sono_json_equal(one, other);
    cJSON_Delete(one);
    cJSON_Delete(other);
    for (size_t i = 0; is_same && a->grid.kind == SONO_GRID_POINTS && i < a->grid.x.count; i++)
        is_same = sono_distance(sono_grid_pixel(&a->grid, i), sono_grid_pixel(&b->grid, i)) == 0;
    *out = is_same;
    return is_described ? SONO_OK : sono_fail_memory(err);
}

static sono_status check_agreement(const series *s, size_t index, sono_error *err)
{
    const sono_contents *want = sono_reader_contents(s->first);
    const sono_contents *got = sono_reader_contents(s->current);
    const char *path = s->files.list[index].path, *first_path = s->files.list[0].path;
    char texts[2][SONO_FORMAT_TEXT];
    if (!sono_format_is_like(texts, &got->format, &want->format) ||
        strcmp(got->format_name, want->format_name) != 0)
        return sono_refuse(err, NULL, "\"%s\" is %s with %s, but \"%s\" is %s with %s", path,
                           got->format_name, texts[0], first_path, want->format_name, texts[1]);
    size_t n_alike = 0;
    sono_reader_span(s->current, 0, &n_alike);
    if (n_alike < got->n_frames)
        return sono_refuse(err, NULL,
                           "\"%s\" changes its format at frame %zu, which a file of a series may "
                           "not; replay it alone",
                           path, n_alike);
    bool is_same;
    SONO_TRY(compare_formats(&is_same, &got->format, &want->format, err));
    if (!is_same)
        return sono_refuse(err, NULL, "\"%s\" has another grid or kind of value than \"%s\"", path,
                           first_path);
    const char *key = find_difference(got->acquisition, want->acquisition);
    return key ? sono_refuse(err, NULL, "\"%s\" has another acquisition.%s than \"%s\"", path, key,
                             first_path)
               : SONO_OK;
}

static sono_status make_current(series *s, size_t index, sono_error *err)
{
    if (s->current && s->current_index == index)
        return SONO_OK;
    sono_reader_destroy(&s->current);
    s->current_index = SIZE_MAX;
    SONO_TRY(open_file(&s->current, s, index, err));
    SONO_TRY(check_agreement(s, index, err));
    s->current_index = index;
    return SONO_OK;
}

static sono_status find_own_sequences(member *m, sono_reader *reader, sono_error *err)
{
    const sono_contents *contents = sono_reader_contents(reader);
    m->own_end = m->n_frames;
    if (!contents->has_stamps || !m->n_frames)
        return SONO_OK;
    sono_stamp first = {0}, last = {0};
    SONO_TRY(sono_reader_read(reader, NULL, &first, NULL, 0, 1, NULL, err));
    SONO_TRY(sono_reader_read(reader, NULL, &last, NULL, m->n_frames - 1, 1, NULL, err));
    m->own_first = first.sequence;
    m->own_end = last.sequence + 1;
    return SONO_OK;
}

static sono_status survey(sono_input *input, size_t index, sono_error *err)
{
    series *s = input->state;
    const sono_match *file = &s->files.list[index];
    sono_contents *all = &input->contents;
    if (index && file->number == file[-1].number)
        return sono_refuse(err, NULL, "\"%s\" and \"%s\" have the same number", file[-1].path,
                           file->path);
    SONO_TRY(make_current(s, index, err));
    const sono_contents *contents = sono_reader_contents(s->current);
    s->members[index] = (member){.first_frame = all->n_frames, .n_frames = contents->n_frames};
    all->n_frames += contents->n_frames;
    all->held_bytes = SONO_MAX(all->held_bytes, contents->held_bytes);
    if (*contents->warning && !*all->warning)
        snprintf(all->warning, sizeof all->warning, "\"%.100s\": %.400s", file->path,
                 contents->warning);
    for (size_t i = 0; i < contents->n_parts; i++)
        SONO_TRY(sono_input_add_part(input, contents->part_paths[i], err));
    return find_own_sequences(&s->members[index], s->current, err);
}

/* Files keep their own sequence numbers if those rise through the series. Otherwise a number with
 * no file stands for as many frames as the file before it has, or else the first. */
static sono_status number_frames(series *s, bool has_stamps, sono_error *err)
{
    bool keeps_own = has_stamps;
    for (size_t i = 1; i < s->files.count; i++)
        keeps_own &= s->members[i].own_first >= s->members[i - 1].own_end;
    uint64_t sequence = 0;
    for (size_t i = 0; i < s->files.count; i++) {
        const member *before = &s->members[i ? i - 1 : 0];
        uint64_t n_files = s->files.list[i].number - (i ? s->files.list[i - 1].number : 0);
        uint64_t n_frames = before->own_end - before->own_first;
        if (!keeps_own && (double)sequence + (double)n_files * (double)n_frames > (double)INT64_MAX)
            return sono_refuse(err, NULL, "\"%s\" has too large a number to count frames by",
                               s->files.list[i].path);
        sequence += n_files * n_frames;
        s->members[i].first_sequence = keeps_own ? s->members[i].own_first : sequence;
    }
    return SONO_OK;
}

static void warn_of_gaps(sono_contents *all, const sono_matches *files)
{
    uint64_t n_missing =
        files->list[files->count - 1].number - files->list[0].number + 1 - files->count;
    size_t at = strlen(all->warning), i = 0;
    if (!n_missing)
        return;
    while (files->list[i + 1].number == files->list[i].number + 1)
        i++;
    snprintf(all->warning + at, sizeof all->warning - at,
             "%sthe series lacks %" PRIu64 " of its numbers, first %" PRIu64, at ? "; " : "",
             n_missing, files->list[i].number + 1);
}

/* All but the counts are the first file's. */
static sono_status adopt_contents(sono_input *input, sono_error *err)
{
    series *s = input->state;
    sono_contents *all = &input->contents;
    cJSON_Delete(all->acquisition);
    cJSON_Delete(all->notes);
    *all = *sono_reader_contents(s->first);
    all->acquisition = cJSON_Duplicate(all->acquisition, true);
    all->notes = cJSON_Duplicate(all->notes, true);
    const cJSON *subsequences = all->subsequences;
    all->subsequences = cJSON_Duplicate(subsequences, true);
    all->n_frames = all->n_parts = 0;
    all->part_paths = NULL;
    all->warning[0] = '\0';
    all->series = &s->files;
    bool is_whole = all->acquisition && all->notes && (all->subsequences || !subsequences);
    return is_whole ? SONO_OK : sono_fail_memory(err);
}

static sono_status open_series(sono_input *input, sono_error *err)
{
    series *s = input->state;
    const sono_matches *files = &s->files;
    s->request = *input->request;
    SONO_TRY(sono_pattern_match(&s->files, input->path, err));
    if (!files->count)
        return sono_refuse(err, NULL, "matches no file");
    if (!(s->members = calloc(files->count, sizeof *s->members)))
        return sono_fail_memory(err);
    SONO_TRY(open_file(&s->first, s, 0, err));
    SONO_TRY(adopt_contents(input, err));
    for (size_t i = 0; i < files->count; i++)
        SONO_TRY(survey(input, i, err));
    SONO_TRY(number_frames(s, input->contents.has_stamps, err));
    warn_of_gaps(&input->contents, files);
    return sono_input_note(input, err, "a series of %zu files, numbered %" PRIu64 " to %" PRIu64,
                           files->count, files->list[0].number,
                           files->list[files->count - 1].number);
}

/* Frames are read in order, so the search starts where the last one ended. */
static size_t find_member(const series *s, size_t frame)
{
    size_t i = s->current_index < s->files.count ? s->current_index : 0;
    if (frame < s->members[i].first_frame)
        i = 0;
    while (frame >= s->members[i].first_frame + s->members[i].n_frames)
        i++;
    return i;
}

static sono_status read_series(sono_input *input, const sono_frame_order *order, sono_error *err)
{
    series *s = input->state;
    for (size_t done = 0, n; done < order->n_frames; done += n) {
        size_t index = find_member(s, order->first_frame + done);
        const member *m = &s->members[index];
        size_t first = order->first_frame + done - m->first_frame;
        sono_stamp *stamps = order->stamps ? order->stamps + done : NULL;
        n = SONO_MIN(order->n_frames - done, m->n_frames - first);
        if (order->data || input->contents.has_stamps) {
            SONO_TRY(make_current(s, index, err));
            SONO_TRY(sono_reader_read(s->current, sono_frame_order_data(order, input, done), stamps,
                                      order->levels ? order->levels + done : NULL, first, n,
                                      order->threads, err));
        }
        for (size_t i = 0; stamps && i < n; i++)
            stamps[i].sequence =
                m->first_sequence +
                (input->contents.has_stamps ? stamps[i].sequence - m->own_first : first + i);
    }
    return SONO_OK;
}

static void release(sono_input *input)
{
    series *s = input->state;
    sono_reader_destroy(&s->current);
    sono_reader_destroy(&s->first);
    sono_matches_free(&s->files);
    free(s->members);
}

const sono_file_format sono_file_series = {
    .state_bytes = sizeof(series),
    .open = open_series,
    .read = read_series,
    .release = release,
};
