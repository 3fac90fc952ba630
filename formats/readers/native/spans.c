#include "formats/readers/native/spans.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "formats/containers/hdf5_store.h"
#include "formats/recorder/differences.h"
#include "formats/recorder/parts.h"

enum { MOST_DIFFERENCES = 64, MOST_DEPTH = 6 };

/* A part being read. A span is added once the next is known to start later. */
typedef struct {
    sono_spans *spans;
    const sono_format *first;
    sono_slice frames;
    sono_span next;
    size_t n_rows;
    uint64_t last_frame; /* of the row before */
} survey;

static sono_status parse_format(sono_span *span, const sono_format *first, sono_error *err)
{
    cJSON *flat = sono_differences_apply(span->description, span->differences);
    cJSON *rest = flat ? sono_description_less_acquisition(flat) : NULL;
    span->format = (sono_format){0};
    sono_status status = rest ? sono_format_parse(&span->format, rest, err) : sono_fail_memory(err);
    if (status == SONO_OK)
        status = sono_differences_check(first, &span->format, err);
    const cJSON *outline = span->format.outline;
    const bool keeps_outline =
        outline && first->outline && sono_json_equal(outline, first->outline);
    sono_format_free(&span->format);
    span->format.outline = keeps_outline ? first->outline : NULL;
    span->format.grid.points_m = first->grid.points_m;
    for (size_t i = 0; i < first->n_axes; i++)
        span->format.axes[i].values = first->axes[i].values;
    cJSON_Delete(rest);
    cJSON_Delete(flat);
    return status;
}

static bool is_same(const sono_span *a, const sono_span *b)
{
    cJSON *one = sono_differences_apply(a->description, a->differences);
    cJSON *other = sono_differences_apply(b->description, b->differences);
    bool same = sono_json_equal(one, other);
    cJSON_Delete(one);
    cJSON_Delete(other);
    return same;
}

static const sono_span *last_of(const sono_spans *spans)
{
    return spans->count ? &spans->list[spans->count - 1] : NULL;
}

static sono_status add_next(survey *s, sono_error *err)
{
    sono_spans *spans = s->spans;
    if (spans->count && is_same(last_of(spans), &s->next))
        return SONO_OK;
    sono_span *added = SONO_LIST_EXTEND(spans->list, spans->count);
    if (!added)
        return sono_fail_memory(err);
    *added = s->next;
    s->next.differences = NULL;
    return SONO_OK;
}

static bool is_deeper_than(const cJSON *json, size_t depth)
{
    for (const cJSON *item = json->child; item; item = item->next)
        if (!depth || is_deeper_than(item, depth - 1))
            return true;
    return false;
}

static sono_status parse_object(cJSON **out, const char *text, sono_error *err)
{
    SONO_TRY(sono_json_parse(out, text, strlen(text), err));
    if (is_deeper_than(*out, MOST_DEPTH))
        return sono_refuse(err, NULL, "is nested more than %d deep", MOST_DEPTH);
    return cJSON_IsObject(*out) ? SONO_OK : sono_json_mismatch(err, NULL, "an object", *out);
}

static sono_status take_row(void *context, const sono_note *row, sono_error *err)
{
    survey *s = context;
    uint64_t frame = row->number;
    if (s->n_rows++ && frame <= s->last_frame)
        return sono_refuse(err, SONO_NAME_FIRST_FRAME,
                           "must rise, but %" PRIu64 " follows %" PRIu64, frame, s->last_frame);
    s->last_frame = frame;
    /* A file that is being written may have gained rows since its frames were counted. */
    if (frame >= s->frames.count)
        return SONO_OK;
    if (frame)
        SONO_TRY(add_next(s, err));
    cJSON_Delete(s->next.differences);
    s->next.differences = NULL;
    s->next.first_frame = s->frames.first + frame;
    SONO_TRY(parse_object(&s->next.differences, row->texts[0], err));
    if (sono_json_length(s->next.differences) > MOST_DIFFERENCES)
        return sono_refuse(err, SONO_NAME_DIFFERENCES, "has more than %d keys", MOST_DIFFERENCES);
    return parse_format(&s->next, s->first, err);
}

static sono_status read_description(survey *s, sono_store *part, sono_error *err)
{
    char *text = sono_store_attribute(part, "/", SONO_NAME_DESCRIPTION);
    sono_status status =
        text ? parse_object(&s->next.description, text, err) : sono_refuse(err, NULL, "missing");
    free(text);
    if (status == SONO_OK)
        status = (s->next.description = sono_description_flatten(s->next.description))
                     ? parse_format(&s->next, s->first, err)
                     : sono_fail_memory(err);
    if (status != SONO_OK)
        sono_error_prefix(err, SONO_NAME_DESCRIPTION);
    return status;
}

static sono_status read_part(survey *s, sono_store *part, sono_error *err)
{
    const sono_table_names names = {
        SONO_NAME_FORMATS, SONO_NAME_FIRST_FRAME, {SONO_NAME_DIFFERENCES}};
    SONO_TRY(read_description(s, part, err));
    SONO_TRY(sono_hdf5_visit_table(part, names, take_row, s, err));
    return add_next(s, err);
}

sono_status sono_spans_add_part(sono_spans *spans, sono_store *part, sono_slice frames,
                                const sono_format *first, sono_error *err)
{
    survey s = {spans, first, frames, .next.first_frame = frames.first};
    sono_status status = frames.count ? read_part(&s, part, err) : SONO_OK;
    cJSON_Delete(s.next.differences);
    if (!spans->count || last_of(spans)->description != s.next.description)
        cJSON_Delete(s.next.description);
    return status;
}

void sono_spans_free(sono_spans *spans)
{
    for (size_t i = spans->count; i--;) {
        cJSON_Delete(spans->list[i].differences);
        if (!i || spans->list[i].description != spans->list[i - 1].description)
            cJSON_Delete(spans->list[i].description);
    }
    free(spans->list);
    *spans = (sono_spans){0};
}

size_t sono_spans_find(const sono_spans *spans, size_t frame, size_t *end)
{
    size_t span = 0;
    for (size_t after = spans->count; span + 1 < after;) {
        size_t middle = (span + after) / 2;
        if (spans->list[middle].first_frame > frame)
            after = middle;
        else
            span = middle;
    }
    *end = span + 1 < spans->count ? spans->list[span + 1].first_frame : SIZE_MAX;
    return span;
}

cJSON *sono_span_acquisition(const sono_span *span)
{
    cJSON *flat = sono_differences_apply(span->description, span->differences);
    cJSON *acquisition = flat ? sono_description_acquisition(flat) : NULL;
    cJSON_Delete(flat);
    return acquisition;
}
