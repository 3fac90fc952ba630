#include "model/format.h"

#include <stdio.h>
#include <stdlib.h>

#include "model/keys.h"
#include "model/table.h"

sono_status sono_format_nyquist(double *m_per_s, const sono_format *f, sono_error *err)
{
    const char *missing = !f->frame_rate_hz         ? "acquisition.frame_rate_hz"
                          : !f->center_frequency_hz ? "acquisition.center_frequency_hz"
                          : !f->sound_speed_m_per_s ? "acquisition.sound_speed_m_per_s"
                                                    : NULL;
    if (missing)
        return sono_refuse(err, missing,
                           "a velocity needs it, and the source does not state it; add {\"%s\": "
                           "<number>} to its acquisition (--acquisition)",
                           strchr(missing, '.') + 1);
    double n_legs = f->one_way ? 1 : 2;
    *m_per_s = f->sound_speed_m_per_s * f->frame_rate_hz / (2 * n_legs * f->center_frequency_hz);
    return SONO_OK;
}

bool sono_format_must_be_finite(const sono_format *f)
{
    bool is_built_in = sono_format_holds(f, SONO_SIGNAL) || sono_format_holds(f, SONO_MAGNITUDE) ||
                       sono_format_holds(f, SONO_DECIBELS) || sono_format_holds(f, SONO_POWER) ||
                       sono_format_has_velocity(f) || sono_format_is_overlay(f);
    return sono_format_is_channels(f) || (sono_format_has_grid(f) && is_built_in);
}

/* ---- Axes ---- */

static void append_axis(sono_layout *layout, const char *name, size_t length)
{
    layout->axes[layout->rank] = name;
    layout->shape[layout->rank++] = length;
}

static bool has_iq_axis(const sono_format *f)
{
    return sono_dtype_is_complex(f->dtype) && sono_dtype_is_integer(f->dtype);
}

sono_layout sono_format_layout(const sono_format *f)
{
    sono_layout layout = {0};
    const sono_grid *g = &f->grid;
    for (size_t i = 0; i < f->n_axes; i++)
        append_axis(&layout, f->axes[i].name, f->axes[i].length);
    if (sono_format_is_table(f)) {
        append_axis(&layout, "row", f->capacity);
    } else if (sono_format_is_channels(f)) {
        append_axis(&layout, "channel", f->n_channels);
        append_axis(&layout, "sample", f->n_samples);
    } else if (sono_format_has_grid(f)) {
        static const char *const fastest[] = {"x", "angle", "point"};
        if (g->kind != SONO_GRID_POINTS)
            append_axis(&layout, g->kind == SONO_GRID_SECTOR ? "r" : "z", g->z.count);
        if (g->y.count > 1)
            append_axis(&layout, "y", g->y.count);
        append_axis(&layout, fastest[g->kind], g->x.count);
    }
    if (has_iq_axis(f) && layout.rank < SONO_MAX_RANK)
        append_axis(&layout, "iq", 2);
    return layout;
}

sono_array sono_format_array(const sono_format *f)
{
    if (sono_format_is_table(f))
        return (sono_array){.dtype = f->dtype, .rank = 1, .shape = {sono_format_size(f)}};
    sono_layout layout = sono_format_layout(f);
    sono_array a = {.dtype = f->dtype, .rank = layout.rank - has_iq_axis(f)};
    memcpy(a.shape, layout.shape, a.rank * sizeof *a.shape);
    return a;
}

void sono_format_stack(sono_format *f, const char *axis, size_t length)
{
    bool is_attached = sono_format_is_channels(f) || sono_format_has_grid(f);
    sono_frame_axis only = {.length = length};
    snprintf(only.name, sizeof only.name, "%s", axis ? axis : "");
    f->axes[0] = only;
    f->n_axes = axis != NULL;
    f->n_transmits = axis && is_attached ? length : 1;
}

sono_status sono_format_add_axis(sono_format *f, const sono_frame_axis *axis, sono_error *err)
{
    sono_frame_axis added = *axis;
    sono_layout layout = sono_format_layout(f);
    SONO_TRY(sono_name_copy(added.name, axis->name, "axes", err));
    if (sono_format_is_table(f) || sono_format_is_channels(f))
        return sono_refuse(err, "axes", "a table or channel data takes no further axis");
    if (layout.rank == SONO_MAX_RANK)
        return sono_refuse(err, "axes", "a frame has at most %d", SONO_MAX_RANK);
    for (size_t i = 0; i < layout.rank; i++)
        if (strcmp(layout.axes[i], axis->name) == 0)
            return sono_refuse(err, "axes", "two are named \"%s\"", axis->name);
    if (!axis->length || axis->length > SONO_MAX_VALUES / sono_format_size(f))
        return sono_refuse(err, "shape", "a frame has 1 to %zu values", SONO_MAX_VALUES);
    f->axes[f->n_axes++] = added;
    f->n_transmits *= sono_format_has_grid(f) ? axis->length : 1;
    return SONO_OK;
}

sono_status sono_format_check_axes(const sono_format *f, sono_error *err)
{
    size_t n = 1;
    for (size_t i = 0; i < f->n_axes && (sono_format_is_channels(f) || sono_format_has_grid(f));
         i++)
        n *= f->axes[i].length;
    return n == f->n_transmits ? SONO_OK
                               : sono_refuse(err, NULL,
                                             "its output's axes give %zu for n_transmits, not %zu; "
                                             "set both with sono_format_stack",
                                             n, f->n_transmits);
}

sono_status sono_format_of_channels(sono_format *out, sono_dtype dtype, size_t n_transmits,
                                    size_t n_channels, size_t n_samples, sono_error *err)
{
    if (!n_transmits || !n_channels || !n_samples || n_samples > SONO_MAX_SAMPLES ||
        n_channels > SONO_MAX_TRACES / n_transmits)
        return sono_refuse(err, "shape",
                           "need 1 to %d traces of 1 to %d samples, got %zu x %zu of %zu",
                           SONO_MAX_TRACES, SONO_MAX_SAMPLES, n_transmits, n_channels, n_samples);
    *out = (sono_format){.dtype = dtype, .n_channels = n_channels, .n_samples = n_samples};
    sono_format_stack(out, SONO_TRANSMIT, n_transmits);
    return SONO_OK;
}

sono_status sono_format_attach(sono_acquisition **out, sono_format *format, const cJSON *json,
                               sono_error *err)
{
    /* An envelope of channel data keeps the acquisition of the IQ that it came from. */
    bool from_iq = sono_dtype_is_complex(format->dtype) || !sono_format_holds(format, SONO_SIGNAL);
    SONO_TRY(
        sono_acquisition_create(out, json, format->n_transmits, format->n_channels, from_iq, err));
    format->acquisition = *out;
    return SONO_OK;
}

/* ---- Fields and columns ---- */

static const sono_field_spec *find(const sono_field_spec *list, size_t n, const char *name)
{
    for (size_t i = 0; i < n; i++)
        if (strcmp(list[i].name, name) == 0)
            return &list[i];
    return NULL;
}

const sono_field_spec *sono_format_field(const sono_format *f, const char *name)
{
    return find(f->fields, f->n_fields, name);
}

const sono_field_spec *sono_format_column(const sono_format *f, const char *name)
{
    return find(f->columns, f->n_columns, name);
}

/* Refuses a name that every frame has, and a known name with another type or shape. */
static sono_status check_meaning(const sono_field_spec *field, sono_error *err)
{
    static const char *const built_in[] = {"sequence", "timestamp_s", "clock", "n_rows",
                                           "n_overflowed"};
    static const struct {
        const sono_field_spec *field;
        const char *text;
    } known[] = {{&sono_field_level, "the field that comes with decibels"},
                 {&sono_field_pose, "float64 [4, 4]"},
                 {&sono_field_wavelength, "one float64"}};
    for (size_t i = 0; i < SONO_COUNT(built_in); i++)
        if (strcmp(field->name, built_in[i]) == 0)
            return sono_refuse(err, "fields", "\"%s\" is built in, and is not declared",
                               field->name);
    for (size_t i = 0; i < SONO_COUNT(known); i++)
        if (strcmp(field->name, known[i].field->name) == 0 &&
            !sono_field_is_like(field, known[i].field))
            return sono_refuse(err, "fields", "\"%s\" is %s", field->name, known[i].text);
    return SONO_OK;
}

sono_status sono_format_add_field(sono_format *f, const sono_field_spec *field, sono_error *err)
{
    sono_field_spec added = *field;
    SONO_TRY(sono_name_copy(added.name, field->name, "fields", err));
    SONO_TRY(check_meaning(field, err));
    const sono_field_spec *same = sono_format_field(f, field->name);
    if (same)
        return sono_field_is_like(same, field)
                   ? SONO_OK
                   : sono_refuse(err, "fields", "\"%s\" is there with another dtype or shape",
                                 field->name);
    /* One place is kept for the level, so that setting a quantity cannot fail. */
    size_t n_others = f->n_fields - (sono_format_field(f, sono_field_level.name) != NULL), end = 0;
    if (n_others == SONO_MAX_FIELDS - 1)
        return sono_refuse(err, "fields", "a frame has at most %d", SONO_MAX_FIELDS - 1);
    /* A file gives back every field but the level in the stamp, so all of those must fit there. */
    size_t bytes = sono_round_up(sono_field_bytes(field), sizeof(double));
    for (const sono_field_spec *other = f->fields; other < f->fields + f->n_fields; other++) {
        if (!other->is_with_data)
            end = other->offset + sono_field_bytes(other);
        if (!sono_field_is_like(other, &sono_field_level))
            bytes += sono_round_up(sono_field_bytes(other), sizeof(double));
    }
    end = field->is_with_data ? 0 : sono_round_up(end, sono_number_bytes(field->type));
    if (bytes > SONO_STAMP_FIELD_BYTES)
        return sono_refuse(err, "fields", "with \"%s\" they take over %d bytes a frame",
                           field->name, SONO_STAMP_FIELD_BYTES);
    added.offset = (uint16_t)end;
    f->fields[f->n_fields++] = added;
    return SONO_OK;
}

sono_status sono_format_inherit_fields(sono_format *out, const sono_format *in, sono_error *err)
{
    sono_field_spec own[SONO_MAX_FIELDS];
    size_t n_own = out->n_fields;
    bool has_level = false;
    memcpy(own, out->fields, sizeof own);
    out->n_fields = 0;
    for (size_t i = 0; i < in->n_fields; i++)
        if (!in->fields[i].is_with_data)
            out->fields[out->n_fields++] = in->fields[i];
    for (size_t i = 0; i < n_own; i++) {
        if (sono_field_is_like(&own[i], &sono_field_level))
            has_level = true;
        else
            SONO_TRY(sono_format_add_field(out, &own[i], err));
    }
    if (has_level)
        out->fields[out->n_fields++] = sono_field_level;
    return SONO_OK;
}

void sono_format_set_quantity(sono_format *f, const char *quantity)
{
    size_t n = 0;
    snprintf(f->quantity, sizeof f->quantity, "%s", quantity);
    *f->unit = '\0';
    for (size_t i = 0; i < f->n_fields; i++)
        if (!sono_field_is_like(&f->fields[i], &sono_field_level))
            f->fields[n++] = f->fields[i];
    if (sono_format_holds(f, SONO_DECIBELS))
        f->fields[n++] = sono_field_level;
    f->n_fields = n;
}

void sono_format_clear(sono_format *f)
{
    sono_format clear = {.dtype = SONO_F32, .n_transmits = 1, .frame_rate_hz = f->frame_rate_hz};
    for (size_t i = 0; i < f->n_fields; i++)
        if (!f->fields[i].is_with_data)
            clear.fields[clear.n_fields++] = f->fields[i];
    *f = clear;
}

sono_status sono_format_set_table(sono_format *f, const sono_field_spec *columns, size_t n_columns,
                                  size_t capacity, sono_error *err)
{
    size_t alignment = 1;
    if (!n_columns || n_columns > SONO_MAX_COLUMNS)
        return sono_refuse(err, "columns", "need 1 to %d, got %zu", SONO_MAX_COLUMNS, n_columns);
    if (!capacity || capacity > SONO_MAX_ROWS)
        return sono_refuse(err, "shape", "a table has a capacity of 1 to %d rows", SONO_MAX_ROWS);
    sono_format_clear(f);
    sono_format_set_quantity(f, "table");
    f->dtype = SONO_F64;
    f->capacity = capacity;
    for (size_t i = 0; i < n_columns; i++) {
        sono_field_spec *c = &f->columns[i];
        size_t bytes = sono_number_bytes(columns[i].type);
        *c = (sono_field_spec){.type = columns[i].type,
                               .offset = (uint16_t)sono_round_up(f->row_bytes, bytes)};
        SONO_TRY(sono_name_copy(c->name, columns[i].name, "columns", err));
        SONO_TRY(sono_unit_copy(c->unit, columns[i].unit, "columns", err));
        if (sono_format_column(f, c->name))
            return sono_refuse(err, "columns", "two are named \"%s\"", c->name);
        f->n_columns++;
        f->row_bytes = c->offset + bytes;
        alignment = SONO_MAX(alignment, bytes);
    }
    f->row_bytes = sono_round_up(f->row_bytes, alignment);
    return SONO_OK;
}

/* ---- Words ---- */

typedef struct {
    char *text;
    size_t size, length;
} words;

#define SAY(w, ...)                                                                                \
    ((w)->length +=                                                                                \
     (w)->length < (w)->size                                                                       \
         ? (size_t)snprintf((w)->text + (w)->length, (w)->size - (w)->length, __VA_ARGS__)         \
         : 0)

static void say_quantity(words *w, const sono_format *f)
{
    static const char *const known[][2] = {{SONO_SIGNAL, ""},
                                           {SONO_MAGNITUDE, ""},
                                           {SONO_DECIBELS, " dB"},
                                           {SONO_VELOCITY, " m/s"},
                                           {SONO_POWER_OVERLAY, " dB and dB"},
                                           {SONO_VELOCITY_OVERLAY, " dB and m/s"}};
    size_t i = 0;
    while (i < SONO_COUNT(known) && !sono_format_holds(f, known[i][0]))
        i++;
    if (i < SONO_COUNT(known))
        SAY(w, "%s", known[i][1]);
    else
        SAY(w, " %s", f->quantity);
    if (*f->unit)
        SAY(w, " in %s", f->unit);
}

const char *sono_format_noun(const sono_format *f)
{
    return sono_format_is_channels(f)               ? "channel data"
           : sono_format_is_table(f)                ? "a table"
           : !sono_format_has_grid(f)               ? "an array with no grid"
           : sono_format_is_overlay(f)              ? "an overlay"
           : sono_format_is_stack(f, SONO_TRANSMIT) ? "an image for each transmit"
           : sono_format_is_stack(f, SONO_ENSEMBLE) ? "an ensemble"
           : sono_format_is_stack(f, SONO_VIEW)     ? "an image for each view"
           : f->n_axes                              ? "a stack of images"
                                                    : "an image";
}

char *sono_format_text(char *text, size_t size, const sono_format *f)
{
    words w = {text, size, 0};
    sono_layout layout = sono_format_layout(f);
    if (sono_format_is_table(f)) {
        SAY(&w, "table");
    } else {
        SAY(&w, "%s", sono_dtype_name(f->dtype));
        say_quantity(&w, f);
    }
    SAY(&w, " [");
    for (size_t i = 0; i < layout.rank; i++)
        SAY(&w, "%s%s %zu", i ? ", " : "", layout.axes[i], layout.shape[i]);
    SAY(&w, "]");
    for (size_t i = 0; i < f->n_columns; i++)
        SAY(&w, "%s %s", i ? "," : " of", f->columns[i].name);
    for (size_t i = 0, n_said = 0; i < f->n_fields; i++)
        if (!sono_field_is_like(&f->fields[i], &sono_field_level))
            SAY(&w, "%s %s", n_said++ ? "," : " with", f->fields[i].name);
    return text;
}

static bool are_alike(const sono_field_spec *a, const sono_field_spec *b, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (!sono_field_is_like(&a[i], &b[i]))
            return false;
    return true;
}

/* The words leave out the types of fields and columns, and long ones are cut off. */
bool sono_format_is_like(char texts[2][SONO_FORMAT_TEXT], const sono_format *a,
                         const sono_format *b)
{
    return strcmp(sono_format_text(texts[0], SONO_FORMAT_TEXT, a),
                  sono_format_text(texts[1], SONO_FORMAT_TEXT, b)) == 0 &&
           sono_format_bytes(a) == sono_format_bytes(b) && a->n_fields == b->n_fields &&
           a->n_columns == b->n_columns && are_alike(a->fields, b->fields, a->n_fields) &&
           are_alike(a->columns, b->columns, a->n_columns);
}

/* ---- Lists that a format owns ---- */

sono_status sono_format_copy(sono_format *out, const sono_format *f, sono_error *err)
{
    bool has_all = true;
    *out = *f;
    out->grid.points_m = (sono_mirrored){0};
    if (f->grid.points_m.host) {
        size_t bytes = sono_grid_size(&f->grid) * sizeof(sono_point);
        void *points_m = malloc(bytes);
        if ((has_all = points_m))
            out->grid.points_m.host = memcpy(points_m, f->grid.points_m.host, bytes);
    }
    for (size_t i = 0; i < f->n_axes; i++)
        if (f->axes[i].values && !(out->axes[i].values = cJSON_Duplicate(f->axes[i].values, true)))
            has_all = false;
    if (f->outline && !(out->outline = cJSON_Duplicate(f->outline, true)))
        has_all = false;
    return has_all ? SONO_OK : sono_fail_memory(err);
}

void sono_format_free(sono_format *f)
{
    sono_grid_destroy(&f->grid);
    cJSON_Delete((cJSON *)f->outline);
    f->outline = NULL;
    for (size_t i = 0; i < f->n_axes; i++) {
        cJSON_Delete((cJSON *)f->axes[i].values);
        f->axes[i].values = NULL;
    }
}
