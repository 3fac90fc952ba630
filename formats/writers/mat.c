/* MAT version 5, which MATLAB, Octave and SciPy all load. matio writes a variable in one call, so
 * the frames wait in memory. Arrays have the axes that the MATLAB package gives them. */
#include <errno.h>
#include <matio.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arrays/transpose.h"
#include "base/json.h"
#include "base/list.h"
#include "base/os/disk.h"
#include "base/utf8.h"
#include "formats/containers/libraries.h"
#include "formats/recorder/parts.h"
#include "formats/writers/export.h"
#include "model/table.h"

/* MATLAB loads no larger variable from such a file. */
enum { MOST_BYTES = INT32_MAX - 4096, FORMAT_VERSION = 1 };

typedef struct {
    char *parts[SONO_MAX_COLUMNS];   /* the real and imaginary parts, or a table's columns */
    size_t counts[SONO_MAX_COLUMNS]; /* of their frames, or rows */
    size_t bytes;
    char *turned; /* a frame of images, with z fastest */

    mat_t *file;
    bool has_failed;
} mat;

static const struct {
    enum matio_classes class;
    enum matio_types type;
} number_types[] = {
    {MAT_C_INT8, MAT_T_INT8},     {MAT_C_UINT8, MAT_T_UINT8},   {MAT_C_INT16, MAT_T_INT16},
    {MAT_C_UINT16, MAT_T_UINT16}, {MAT_C_INT32, MAT_T_INT32},   {MAT_C_UINT32, MAT_T_UINT32},
    {MAT_C_INT64, MAT_T_INT64},   {MAT_C_UINT64, MAT_T_UINT64}, {MAT_C_SINGLE, MAT_T_SINGLE},
    {MAT_C_DOUBLE, MAT_T_DOUBLE},
};

static const char *const logged_names[] = {SONO_NAME_SEQUENCE, SONO_NAME_TIMESTAMP, SONO_NAME_CLOCK,
                                           SONO_NAME_N_ROWS, SONO_NAME_N_OVERFLOWED};

static sono_status refuse_size(const sono_export_request *request, size_t n_frames, sono_error *err)
{
    return sono_refuse(err, "path",
                       "\"%s\": a MAT file holds 2 GiB, which is %zu of these frames; MATLAB reads "
                       "an .h5 file of any size with h5read",
                       request->path, n_frames);
}

static sono_status check_name(const sono_export_request *request, const char *name, sono_error *err)
{
    static const char *const taken[] = {
        "data",        "axes",  "description", "config",       "x_m",           "y_m",
        "z_m",         "r_m",   "angle_rad",   "apex_m",       "points_m",      "sequence",
        "timestamp_s", "clock", "n_rows",      "n_overflowed", "format_version"};
    for (size_t i = 0; i < SONO_COUNT(taken); i++)
        if (strcmp(name, taken[i]) == 0)
            return sono_refuse(err, "path",
                               "\"%s\": the file uses \"%s\" for something else, so the field or "
                               "axis needs another name",
                               request->path, name);
    return SONO_OK;
}

static bool has_coordinates(const sono_frame_axis *axis) { return axis->is_even || axis->values; }

static sono_status check(const sono_export_request *request, sono_error *err)
{
    const sono_format *f = request->format;
    for (size_t i = 0; i < f->n_fields; i++)
        SONO_TRY(check_name(request, f->fields[i].name, err));
    for (size_t i = 0; i < f->n_axes; i++)
        if (has_coordinates(&f->axes[i]))
            SONO_TRY(check_name(
                request, sono_format_field(f, f->axes[i].name) ? "data" : f->axes[i].name, err));
    size_t most = MOST_BYTES / sono_format_bytes(f);
    return sono_format_is_table(f) || SONO_MAX(request->n_frames, 1) <= most
               ? SONO_OK
               : refuse_size(request, most, err);
}

static sono_status begin(sono_export *e, sono_error *err)
{
    const sono_format *f = e->request.format;
    mat *m = e->state;
    return !sono_format_has_grid(f) || (m->turned = malloc(sono_format_bytes(f)))
               ? SONO_OK
               : sono_fail_memory(err);
}

static sono_status append_rows(mat *m, const sono_format *f, const char *row, sono_error *err)
{
    for (size_t n = sono_table_n_rows(f, row); n--; row += f->row_bytes)
        for (size_t i = 0; i < f->n_columns; i++) {
            size_t bytes = sono_number_bytes(f->columns[i].type);
            void *to = sono_list_extend(&m->parts[i], &m->counts[i], bytes);
            if (!to)
                return sono_fail_memory(err);
            memcpy(to, row + f->columns[i].offset, bytes);
        }
    return SONO_OK;
}

/* From [z][y][x] to MATLAB's (z, x, y). */
static const char *turn_images(mat *m, const sono_format *f, const char *images)
{
    size_t n_z = f->grid.z.count, n_lines = f->grid.x.count * f->grid.y.count;
    size_t value_bytes = sono_dtype_bytes(f->dtype);
    for (size_t at = 0; at < sono_format_bytes(f); at += n_z * n_lines * value_bytes)
        sono_transpose(m->turned + at, images + at,
                       (sono_transposition){n_z, n_lines, n_lines, n_z, value_bytes});
    return m->turned;
}

static sono_status append(sono_export *e, const sono_frames *frame, sono_error *err)
{
    const sono_format *f = frame->format;
    mat *m = e->state;
    size_t bytes = sono_format_is_table(f) ? sono_table_n_rows(f, frame->data) * f->row_bytes
                                           : sono_format_bytes(f);
    if (m->bytes + bytes > MOST_BYTES)
        return refuse_size(&e->request, e->n_frames, err);
    m->bytes += bytes;
    if (sono_format_is_table(f))
        return append_rows(m, f, frame->data, err);
    const char *values = m->turned ? turn_images(m, f, frame->data) : frame->data;
    size_t n_parts = sono_dtype_is_complex(f->dtype) ? 2 : 1;
    size_t size = sono_dtype_bytes(f->dtype) / n_parts;
    for (size_t part = 0; part < n_parts; part++) {
        char *to = sono_list_extend(&m->parts[part], &m->counts[part], bytes / n_parts);
        if (!to)
            return sono_fail_memory(err);
        if (n_parts == 1)
            memcpy(to, values, bytes);
        else
            sono_transpose(to, values + part * size,
                           (sono_transposition){sono_format_size(f), 1, 2, 0, size});
    }
    return SONO_OK;
}

/* The variable borrows the values. */
static matvar_t *create_numbers(const char *name, sono_number_type type, size_t rank, size_t *shape,
                                const void *values, int flags)
{
    return Mat_VarCreate(name, number_types[type].class, number_types[type].type, (int)rank, shape,
                         (void *)values, flags | MAT_F_DONT_COPY_DATA);
}

/* In UTF-16, as MATLAB writes it. Octave and SciPy disagree on the length of a text in UTF-8.
 * SciPy refuses a file with a surrogate pair, so one is escaped as in JSON, which most of these
 * texts are. */
static matvar_t *create_text(const char *name, const char *text)
{
    enum { SECOND_PLANE = 0x10000, HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00 };
    uint16_t *units = calloc(3 * strlen(text) + 1, sizeof *units);
    size_t n = 0;
    while (units && *text) {
        uint32_t code = sono_utf8_next(&text);
        if (code < SECOND_PLANE) {
            units[n++] = (uint16_t)code;
            continue;
        }
        char escapes[sizeof "\\ud800\\udc00"];
        snprintf(escapes, sizeof escapes, "\\u%04x\\u%04x",
                 HIGH_SURROGATE + ((code - SECOND_PLANE) >> 10 & 0x3ff),
                 LOW_SURROGATE + (code & 0x3ff));
        for (const char *at = escapes; *at; at++)
            units[n++] = (uint16_t)*at;
    }
    matvar_t *variable =
        units ? Mat_VarCreate(name, MAT_C_CHAR, MAT_T_UTF16, 2, (size_t[]){1, n}, units, 0) : NULL;
    free(units);
    return variable;
}

/* Takes the variable, which may be NULL from a failed allocation. */
static void put(mat *m, matvar_t *variable)
{
    m->has_failed |= !variable || Mat_VarWrite(m->file, variable, MAT_COMPRESSION_NONE);
    Mat_VarFree(variable);
}

/* Takes the values, which may be NULL too. */
static void put_doubles(mat *m, const char *name, size_t rank, size_t *shape, double *values)
{
    put(m, values ? create_numbers(name, SONO_NUMBER_F64, rank, shape, values, 0) : NULL);
    free(values);
}

static void put_axis(mat *m, const char *name, const sono_axis *axis)
{
    double *values = malloc(axis->count * sizeof *values);
    for (size_t i = 0; values && i < axis->count; i++)
        values[i] = sono_axis_at(axis, i);
    put_doubles(m, name, 2, (size_t[]){axis->count, 1}, values);
}

/* A row of x, y and z for each point. */
static void put_points(mat *m, const char *name, const sono_point *points, size_t n)
{
    double *values = malloc(3 * n * sizeof *values);
    if (values)
        sono_transpose(values, points, (sono_transposition){n, 3, 3, n, sizeof *values});
    put_doubles(m, name, 2, (size_t[]){n, 3}, values);
}

static void put_grid(mat *m, const sono_grid *g)
{
    if (g->kind == SONO_GRID_POINTS) {
        put_points(m, SONO_NAME_POINTS, g->points_m.host, sono_grid_size(g));
        return;
    }
    bool is_sector = g->kind == SONO_GRID_SECTOR;
    put_axis(m, is_sector ? "angle_rad" : "x_m", &g->x);
    put_axis(m, is_sector ? "r_m" : "z_m", &g->z);
    if (is_sector)
        put_points(m, "apex_m", &g->apex_m, 1);
    else
        put_axis(m, "y_m", &g->y);
}

/* Numbers make a column, and texts a cell array. */
static void put_list(mat *m, const char *name, const cJSON *list)
{
    size_t shape[] = {sono_json_length(list), 1};
    int i = 0;
    if (!cJSON_IsString(list->child)) {
        double *values = malloc(shape[0] * sizeof *values);
        for (const cJSON *item = list->child; values && item; item = item->next)
            values[i++] = item->valuedouble;
        put_doubles(m, name, 2, shape, values);
        return;
    }
    matvar_t *cells = Mat_VarCreate(name, MAT_C_CELL, MAT_T_CELL, 2, shape, NULL, 0);
    for (const cJSON *item = list->child; cells && item; item = item->next) {
        matvar_t *text = create_text(NULL, item->valuestring);
        m->has_failed |= !text;
        Mat_VarSetCell(cells, i++, text);
    }
    put(m, cells);
}

/* MATLAB's order is ours reversed, except that z comes first in an image. */
static void put_array(sono_export *e)
{
    const sono_format *f = e->request.format;
    mat *m = e->state;
    sono_layout ours = sono_format_layout(f);
    const char *names[SONO_MAX_RANK + 2] = {0};
    size_t shape[SONO_MAX_RANK + 2] = {1, 1}, rank = 0;
    bool is_complex = sono_dtype_is_complex(f->dtype);
    size_t n_axes = ours.rank - (is_complex && sono_dtype_is_integer(f->dtype));
    size_t first = sono_format_has_grid(f) ? f->n_axes : n_axes - 1;
    for (size_t i = n_axes + 1; n_axes && i--;) {
        if (i == first)
            continue;
        names[rank] = ours.axes[i == n_axes ? first : i];
        shape[rank++] = ours.shape[i == n_axes ? first : i];
    }
    names[rank] = "frame";
    shape[rank++] = e->n_frames;

    const sono_number_type types[] = {[SONO_I16] = SONO_NUMBER_I16,
                                      [SONO_I32] = SONO_NUMBER_I32,
                                      [SONO_F32] = SONO_NUMBER_F32,
                                      [SONO_F64] = SONO_NUMBER_F64};
    const mat_complex_split_t split = {m->parts[0], m->parts[1]};
    put(m, create_numbers(SONO_NAME_SAVED_DATA, types[sono_dtype_real(f->dtype)], SONO_MAX(rank, 2),
                          shape, is_complex ? (const void *)&split : m->parts[0],
                          is_complex ? MAT_F_COMPLEX : 0));
    cJSON *axes = cJSON_CreateStringArray(names, (int)rank);
    m->has_failed |= !axes;
    if (axes)
        put_list(m, "axes", axes);
    cJSON_Delete(axes);
}

/* A struct of columns, which struct2table takes. */
static void put_table(mat *m, const sono_format *f)
{
    const char *names[SONO_MAX_COLUMNS];
    for (size_t i = 0; i < f->n_columns; i++)
        names[i] = f->columns[i].name;
    matvar_t *table = Mat_VarCreateStruct(SONO_NAME_SAVED_DATA, 2, (size_t[]){1, 1}, names,
                                          (unsigned)f->n_columns);
    for (size_t i = 0; table && i < f->n_columns; i++) {
        matvar_t *column = create_numbers(NULL, f->columns[i].type, 2, (size_t[]){m->counts[i], 1},
                                          m->parts[i], 0);
        m->has_failed |= !column;
        Mat_VarSetStructFieldByIndex(table, i, 0, column);
    }
    put(m, table);
}

/* A scalar makes a column. A vector or a matrix gets a last axis of frames. */
static void put_logged(sono_export *e, const char *name, size_t at, const uint16_t lengths[2])
{
    size_t n_rows = SONO_MAX(lengths[0], 1), n_columns = SONO_MAX(lengths[1], 1);
    size_t rank = (size_t) !!lengths[0] + !!lengths[1], shape[3] = {n_rows, n_columns};
    double *values = malloc(e->n_frames * n_rows * n_columns * sizeof *values);
    for (size_t i = 0; values && i < e->n_frames; i++)
        sono_transpose(values + i * n_rows * n_columns, sono_export_logged(e, i) + at,
                       (sono_transposition){n_rows, n_columns, n_columns, n_rows, sizeof *values});
    shape[rank++] = e->n_frames;
    put_doubles(e->state, name, SONO_MAX(rank, 2), shape, values);
}

static void put_variables(sono_export *e, const char *description)
{
    const sono_format *f = e->request.format;
    mat *m = e->state;
    if (sono_format_is_table(f))
        put_table(m, f);
    else
        put_array(e);
    if (sono_format_has_grid(f))
        put_grid(m, &f->grid);
    for (const sono_frame_axis *a = f->axes; a < f->axes + f->n_axes; a++)
        if (a->is_even)
            put_axis(m, a->name, &(sono_axis){a->first, a->last, a->length});
        else if (a->values)
            put_list(m, a->name, a->values);
    for (size_t i = 0; i < (sono_format_is_table(f) ? SONO_LOG_FIELDS : SONO_LOG_N_ROWS); i++)
        put_logged(e, logged_names[i], i, (uint16_t[2]){0});
    for (size_t i = 0, at = SONO_LOG_FIELDS; i < f->n_fields;
         at += sono_field_size(&f->fields[i++]))
        put_logged(e, f->fields[i].name, at, f->fields[i].shape);
    put(m, create_text(SONO_NAME_DESCRIPTION, description));
    put(m, create_text("config", e->request.config ? e->request.config : ""));
    put(m, create_numbers(SONO_NAME_FORMAT_VERSION, SONO_NUMBER_F64, 2, (size_t[]){1, 1},
                          &(double){FORMAT_VERSION}, 0));
}

/* matio does not notice a write that fails, so the last variable is read back. */
static bool is_complete(const sono_export *e)
{
    sono_file_info info;
    mat_t *file = Mat_Open(e->lock.draft, MAT_ACC_RDONLY);
    matvar_t *last = file ? Mat_VarRead(file, SONO_NAME_FORMAT_VERSION) : NULL;
    bool is_read = last && last->data && *(const double *)last->data == FORMAT_VERSION;
    Mat_VarFree(last);
    if (file)
        Mat_Close(file);
    return is_read && sono_file_inspect(&info, e->lock.fd) == 0 && info.bytes;
}

static sono_status write_file(sono_export *e, const char *description, sono_error *err)
{
    mat *m = e->state;
    /* The texts take up to six bytes for each of UTF-8. Passing the limit would end the process. */
    size_t most_bytes =
        m->bytes + 8 * (e->n_frames * e->log_width) + (1 << 14) +
        6 * (strlen(description) + (e->request.config ? strlen(e->request.config) : 0)) +
        sizeof(sono_point) * sono_format_transmit_size(e->request.format);
    if (most_bytes > sono_disk_size_limit())
        return sono_export_check_disk(e, EFBIG, err);
    errno = 0;
    if (!(m->file = Mat_CreateVer(e->lock.draft, NULL, MAT_FT_MAT5)))
        return sono_export_check_disk(e, errno ? errno : EIO, err);
    put_variables(e, description);
    m->has_failed |= Mat_Close(m->file) != 0;
    int errnum = errno ? errno : EIO;
    return sono_export_check_disk(e, m->has_failed || !is_complete(e) ? errnum : 0, err);
}

static sono_status end(sono_export *e, sono_error *err)
{
    cJSON *json = sono_format_describe_briefly(e->request.format);
    char *description = cJSON_PrintUnformatted(json);
    cJSON_Delete(json);
    if (!description)
        return sono_fail_memory(err);
    sono_libraries_lock();
    sono_status status = write_file(e, description, err);
    sono_libraries_unlock();
    cJSON_free(description);
    return status;
}

static void release(sono_export *e)
{
    mat *m = e->state;
    for (size_t i = 0; i < SONO_COUNT(m->parts); i++)
        free(m->parts[i]);
    free(m->turned);
}

const sono_export_format sono_export_mat = {
    .name = "MAT",
    .extensions = {".mat"},
    .state_bytes = sizeof(mat),
    .keeps_log = true,
    .check = check,
    .begin = begin,
    .append = append,
    .end = end,
    .release = release,
};
