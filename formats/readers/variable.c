/* Any array of a MAT, HDF5 or .npz file: the one that is named, or the only one that can be meant.
 * Nothing else is taken from the file. */
#include <stdio.h>
#include <string.h>

#include "formats/containers/numbered.h"
#include "formats/input.h"
#include "model/json/fitting_axes.h"

/* The largest array, where numbered frames or shots count as one. */
typedef struct {
    sono_store *store;
    char name[SONO_NUMBERED_NAME_BYTES];
    size_t size, n_long_axes;
    size_t n_arrays, n_tables; /* of those with one axis or more that is longer than 1, and two */
    bool is_numbered, has_equal;
} search;

static bool is_frame_or_shot(const char *pattern)
{
    const char *star = strrchr(pattern, '*');
    return star && sono_numbered_axis(pattern, star);
}

static void consider(void *context, const char *name)
{
    search *s = context;
    char pattern[SONO_NUMBERED_NAME_BYTES];
    const bool is_numbered = sono_numbered_pattern(pattern, name) && is_frame_or_shot(pattern);
    sono_lazy_array *array = NULL;
    sono_error ignored;
    if ((is_numbered && strcmp(pattern, s->name) == 0) ||
        sono_store_open(&array, s->store, name, &ignored) != SONO_OK)
        return;
    size_t size = sono_lazy_size(array, 0), n_long_axes = 0;
    for (size_t i = 0; size && i < array->rank; i++)
        n_long_axes += array->shape[i] > 1;
    sono_lazy_destroy(&array);
    s->n_arrays += n_long_axes > 0;
    s->n_tables += n_long_axes > 1;
    s->has_equal = size == s->size || (size < s->size && s->has_equal);
    if (size <= s->size)
        return;
    snprintf(s->name, sizeof s->name, "%s", is_numbered ? pattern : name);
    s->size = size;
    s->n_long_axes = n_long_axes;
    s->is_numbered = is_numbered;
}

/* Numbers and lists beside it, such as a sample rate and the angles, cannot be the samples. */
static bool find_only_array(search *out, sono_store *store)
{
    *out = (search){.store = store};
    store->class->visit(store, consider, out);
    return out->n_long_axes > 1 ? out->n_tables == 1 || (out->is_numbered && !out->has_equal)
                                : out->n_arrays == 1;
}

/* The arrays that an acquisition fits, where numbered ones count as one. */
typedef struct {
    sono_store *store;
    const cJSON *acquisition;
    char name[SONO_NUMBERED_NAME_BYTES], joined[SONO_NUMBERED_NAME_BYTES];
    size_t n_tried, n_fitting, size; /* The size is that of the one named. */
} trial;

enum { MOST_TRIED = 64 };

static void try_array(void *context, const char *name)
{
    const size_t least_samples =
        16; /* Shorter rows are settings, such as the elements' positions. */
    trial *t = context;
    char pattern[SONO_NUMBERED_NAME_BYTES];
    const bool has_number = sono_numbered_pattern(pattern, name) && strchr(pattern, '*');
    sono_lazy_array *array = NULL, *joined = NULL;
    sono_error ignored;
    if (t->n_tried > MOST_TRIED || (has_number && strcmp(pattern, t->joined) == 0) ||
        sono_store_open(&array, t->store, name, &ignored) != SONO_OK)
        return;
    if (array->rank > 1 && sono_lazy_size(array, 0) >= least_samples) {
        t->n_tried++;
        if (has_number && sono_numbered_open(&joined, t->store, pattern, &ignored) == SONO_OK &&
            joined)
            name = memcpy(t->joined, pattern, sizeof pattern);
        const sono_lazy_array *a = joined ? joined : array;
        sono_fitting_axes axes;
        if (sono_acquisition_fit_axes(
                &axes, t->acquisition,
                (sono_unnamed_array){a->shape, a->rank, a->is_complex, false}) &&
            axes.n_samples >= least_samples && strcmp(name, t->name) != 0) {
            snprintf(t->name, sizeof t->name, "%s", name);
            t->n_fitting++;
            t->size = sono_lazy_size(a, 0);
        }
    }
    sono_lazy_destroy(&joined);
    sono_lazy_destroy(&array);
}

/* Among several arrays, the channel data is the only one that has the acquisition's transmits and
 * channels. A table of settings may have those too, so it must not be far smaller than the largest.
 */
static bool find_samples(char name[SONO_NUMBERED_NAME_BYTES], const sono_input *input)
{
    search only;
    trial t = {.store = input->store, .acquisition = input->request->acquisition};
    const bool is_only = find_only_array(&only, input->store);
    if (!is_only && sono_json_get(t.acquisition, "probe"))
        t.store->class->visit(t.store, try_array, &t);
    memcpy(name, is_only ? only.name : t.name, SONO_NUMBERED_NAME_BYTES);
    return is_only || (t.n_fitting == 1 && t.n_tried <= MOST_TRIED && t.size >= only.size / 8);
}

static sono_status open_named(sono_input *s, const char *name, sono_error *err)
{
    char arrays[600];
    const bool exists = sono_store_has(s->store, name);
    sono_status status = exists ? sono_store_open(&s->array, s->store, name, err) : SONO_OK;
    /* What is no array may be a group of numbered ones. */
    if (!s->array && (status == SONO_OK || status == SONO_ERR_INPUT)) {
        sono_error why;
        if (sono_numbered_open(&s->array, s->store, name, &why) != SONO_OK) {
            *err = why;
            sono_error_prefix(err, "%s", name);
            return err->status;
        }
    }
    if (!s->array)
        return exists ? status
                      : sono_refuse(err, NULL, "has no \"%s\"; %s", name,
                                    sono_store_list(arrays, sizeof arrays, s->store));
    if (!sono_lazy_size(s->array, 0))
        return sono_refuse(err, NULL, "%s: is empty", name);
    return SONO_OK;
}

static sono_status open_as(sono_input *s, const char *name, sono_error *err)
{
    sono_axis_order order;
    SONO_TRY(sono_input_axes(&order, s, err));
    SONO_TRY(sono_input_blame(s, "variable", open_named(s, name, err)));
    SONO_TRY(sono_input_note(s, err, "%s is stored as %s, slowest axis first", name,
                             sono_lazy_describe(s->array).text));
    const char *stacked = s->array->first_axis;
    if (!order.count && s->array->rank <= 3 && stacked && strcmp(stacked, "frame") == 0)
        order = (sono_axis_order){2, {SONO_AXIS_CHANNEL, SONO_AXIS_SAMPLE}};
    return sono_input_blame(s, "axes", sono_input_use_array(s, order, err));
}

static bool is_named(sono_input *input) { return input->store && input->request->variable; }

static sono_status open_variable(sono_input *s, sono_error *err)
{
    return open_as(s, s->request->variable, err);
}

const sono_file_format sono_file_variable = {
    .takes = SONO_TAKES_VARIABLE | SONO_TAKES_AXES,
    .recognise = is_named,
    .open = open_variable,
};

static bool has_only_array(sono_input *input)
{
    char name[SONO_NUMBERED_NAME_BYTES];
    return input->store && find_samples(name, input);
}

static sono_status open_only_array(sono_input *s, sono_error *err)
{
    char name[SONO_NUMBERED_NAME_BYTES], arrays[480];
    if (!find_samples(name, s))
        return sono_refuse(err, NULL, "could not be read a second time");
    SONO_TRY(open_as(s, name, err));
    if (s->request->purpose != SONO_READ_SUMMARY)
        return SONO_OK;
    return sono_input_note(s, err, "%s", sono_store_list(arrays, sizeof arrays, s->store));
}

const sono_file_format sono_file_only_array = {
    .takes = SONO_TAKES_AXES,
    .recognise = has_only_array,
    .open = open_only_array,
};
