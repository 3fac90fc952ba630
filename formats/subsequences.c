#include "formats/subsequences.h"

#include <math.h>
#include <string.h>

#include "base/json_build.h"
#include "base/options.h"

static const char list_key[] = "subsequences";

/* Each table has an entry for each shot. */
typedef struct {
    sono_input *input;
    const sono_shot *shots;
    size_t n;
    size_t *labels, *n_repeats; /* as they were found, if is_found */
    bool is_found;
    sono_subsequence *found; /* by label, without their shots */
    size_t *by_wave;         /* the shots, with the firings of each wave together and in order */
    size_t *place;           /* where a shot is in by_wave */
    size_t *members;         /* the shots of one subsequence, in the order of by_wave */
    bool *is_member;
} survey;

static sono_status begin_survey(survey *s, sono_error *err)
{
    uint64_t *keys = NULL;
    size_t **tables[] = {&s->labels, &s->n_repeats, &s->by_wave, &s->place, &s->members};
    for (size_t i = 0; i < SONO_COUNT(tables); i++)
        SONO_TRY(SONO_INPUT_SCRATCH(tables[i], s->input, s->n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&s->found, s->input, s->n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&s->is_member, s->input, s->n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&keys, s->input, s->n, err));
    for (size_t i = 0; i < s->n; i++)
        keys[i] = s->shots[i].wave;
    return sono_order_by_key(s->by_wave, keys, s->n, err);
}

static sono_status find_all(survey *s, sono_error *err)
{
    SONO_TRY(sono_repeats_find(s->labels, s->n_repeats, s->shots, s->n, err));
    s->is_found = true;
    for (size_t i = s->n; i--;)
        s->found[s->labels[i]].first = i;
    for (size_t i = 0; i < s->n; i++)
        s->found[s->labels[i]].n_transmits++;
    for (size_t label = 0; label < s->n && s->found[label].n_transmits; label++) {
        s->found[label].n_repeats = s->n_repeats[label];
        s->found[label].n_transmits /= s->n_repeats[label];
    }
    return SONO_OK;
}

static void describe(cJSON *list, sono_subsequence one)
{
    cJSON *item = sono_json_add_object(list, NULL);
    sono_json_add_number(item, "first", (double)one.first);
    sono_json_add_number(item, "n_transmits", (double)one.n_transmits);
    sono_json_add_number(item, "n_repeats", (double)one.n_repeats);
}

static sono_status parse(sono_subsequence *out, const cJSON *item, size_t n, sono_error *err)
{
    static const sono_option keys[] = {
        {SONO_OPTION(sono_subsequence, first), .max = INT32_MAX},
        {SONO_OPTION(sono_subsequence, n_transmits), .required = true, .min = 1, .max = INT32_MAX,
         .help = "the transmits in one frame"},
        {SONO_OPTION(sono_subsequence, n_repeats), .def = 1, .min = 1, .max = INT32_MAX},
        {0},
    };
    *out = (sono_subsequence){0};
    if (!cJSON_IsObject(item))
        return sono_json_mismatch(err, NULL, "an object of first, n_transmits and n_repeats", item);
    SONO_TRY(sono_options_parse(out, keys, NULL, item, "", err));
    if (out->first + out->n_transmits * out->n_repeats > n)
        return sono_refuse(err, NULL,
                           "%zu x %zu transmits from %zu on go beyond the %zu that each of the "
                           "file's frames holds",
                           out->n_repeats, out->n_transmits, out->first, n);
    return SONO_OK;
}

/* Lists the user's, or else those that were found, in the order in which they begin. */
static sono_status list_all(cJSON *list, const survey *s, sono_error *err)
{
    const cJSON *given = s->input->request->subsequences;
    if (given && !(cJSON_IsArray(given) && given->child))
        return sono_json_mismatch(err, NULL, "a list of one or more objects", given);
    for (const cJSON *item = given ? given->child : NULL; item; item = item->next) {
        sono_subsequence one;
        SONO_TRY(parse(&one, item, s->n, err));
        describe(list, one);
    }
    for (size_t i = 0; !given && i < s->n; i++)
        if (s->found[s->labels[i]].first == i)
            describe(list, s->found[s->labels[i]]);
    return sono_json_check_built(list, err);
}

/* Deals the members out: each frame takes its share of each wave's firings, in turn. False unless
 * those make frames that are alike. */
static bool deal(sono_subsequence *out, survey *s)
{
    size_t n_members = 0, n_dealt = 0;
    for (size_t i = 0; i < s->n; i++)
        if (s->is_member[s->by_wave[i]]) {
            s->place[s->by_wave[i]] = n_members;
            s->members[n_members++] = s->by_wave[i];
        }
    if (n_members != out->n_transmits * out->n_repeats)
        return false;
    /* From here on, labels holds the share of each firing that the first frame takes, or 0. */
    memset(s->labels, 0, s->n * sizeof *s->labels);
    for (size_t first = 0, end = 0; first < n_members; first = end) {
        while (end < n_members &&
               s->shots[s->members[end]].wave == s->shots[s->members[first]].wave)
            end++;
        size_t share = (end - first) / out->n_repeats;
        if ((end - first) % out->n_repeats)
            return false;
        for (size_t i = first; i < first + share; i++)
            s->labels[s->members[i]] = share;
    }
    for (size_t i = 0; i < s->n; i++) {
        for (size_t k = 0; s->labels[i] && k < out->n_repeats; k++)
            out->shots[k * out->n_transmits + n_dealt] = s->members[s->place[i] + k * s->labels[i]];
        n_dealt += s->labels[i] != 0;
    }
    return true;
}

/* The next shots of the first one's kind. */
static void take_next(survey *s, sono_subsequence want)
{
    size_t n_left = want.n_transmits * want.n_repeats;
    for (size_t i = want.first; i < s->n; i++) {
        s->is_member[i] = n_left && s->shots[i].kind == s->shots[want.first].kind;
        n_left -= s->is_member[i];
    }
}

/* The next firings of the next different waves, whatever is fired between them. */
static void take_waves(survey *s, sono_subsequence want)
{
    memset(s->is_member, false, s->n);
    for (size_t i = 0; i < s->n; i++)
        s->place[s->by_wave[i]] = i;
    for (size_t i = want.first, n_left = want.n_transmits; i < s->n && n_left; i++) {
        const size_t *firings = s->by_wave + s->place[i];
        uint64_t wave = s->shots[i].wave;
        if (s->shots[i].kind != s->shots[want.first].kind ||
            (s->place[i] && firings[-1] >= want.first && s->shots[firings[-1]].wave == wave))
            continue;
        size_t n = SONO_MIN(want.n_repeats, s->n - s->place[i]);
        for (size_t k = 0; k < n && s->shots[firings[k]].wave == wave; k++)
            s->is_member[firings[k]] = true;
        n_left--;
    }
}

static sono_status list_shots(sono_subsequence *out, survey *s, sono_error *err)
{
    SONO_TRY(SONO_INPUT_SCRATCH(&out->shots, s->input, out->n_transmits * out->n_repeats, err));
    size_t label = s->labels[out->first];
    if (s->is_found && s->found[label].first == out->first &&
        s->found[label].n_transmits == out->n_transmits &&
        s->found[label].n_repeats == out->n_repeats)
        for (size_t i = 0; i < s->n; i++)
            s->is_member[i] = s->labels[i] == label;
    else
        take_next(s, *out);
    if (deal(out, s))
        return SONO_OK;
    take_waves(s, *out);
    if (deal(out, s))
        return SONO_OK;
    return sono_input_refuse(s->input, err, list_key,
                             "the transmits from %zu on do not make %zu like frame%s of %zu with "
                             "one record length, sampling and pulse",
                             out->first, out->n_repeats, out->n_repeats == 1 ? "" : "s",
                             out->n_transmits);
}

static sono_status pick(sono_subsequence *out, survey *s, sono_error *err)
{
    sono_input *input = s->input;
    const cJSON *list = input->contents.subsequences, *given = input->request->subsequence;
    size_t n = sono_json_length(list), index = 0;
    if (given)
        SONO_TRY(sono_input_blame(input, "subsequence",
                                  sono_json_count(&index, given, 0, INT32_MAX, NULL, err)));
    if (index >= n)
        return sono_input_refuse(input, err, "subsequence",
                                 "is %zu, but there %s %zu, numbered from 0", index,
                                 n == 1 ? "is" : "are", n);
    if (!given && n > 1)
        sono_input_warn(input,
                        "the file has %zu subsequences, and this is subsequence 0; the key "
                        "subsequence chooses another",
                        n);
    SONO_TRY(parse(out, cJSON_GetArrayItem(list, (int)index), s->n, err));
    return list_shots(out, s, err);
}

sono_status sono_subsequence_choose(sono_subsequence *out, sono_input *input,
                                    const sono_shot *shots, size_t n, sono_error *err)
{
    survey s = {.input = input, .shots = shots, .n = n};
    SONO_TRY(begin_survey(&s, err));
    sono_error why;
    if (find_all(&s, &why) == SONO_ERR_MEMORY)
        return sono_fail_memory(err);
    if (!s.is_found && !input->request->subsequences) {
        *out = (sono_subsequence){.n_transmits = 1, .n_repeats = 1};
        SONO_TRY(SONO_INPUT_SCRATCH(&out->shots, input, out->n_transmits, err));
        return sono_input_lack(input, err, list_key,
                               "missing (%s). List them as [{\"first\": 0, \"n_transmits\": N, "
                               "\"n_repeats\": N}, ...] among the %zu transmits",
                               why.message, n);
    }
    if (!(input->contents.subsequences = cJSON_CreateArray()))
        return sono_fail_memory(err);
    SONO_TRY(sono_input_blame(input, list_key, list_all(input->contents.subsequences, &s, err)));
    return pick(out, &s, err);
}

bool sono_subsequence_is_rate_contradicted(const sono_input *input, double spacing_s)
{
    const cJSON *rate_hz = sono_json_get(input->request->acquisition, "frame_rate_hz");
    return fabs(cJSON_GetNumberValue(rate_hz) * spacing_s - 1) > 0.01;
}
