#include "formats/writers/export.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "base/json.h"
#include "base/list.h"
#include "base/os/disk.h"
#include "model/table.h"

bool sono_path_has_extension(const char *path, const char *extension)
{
    size_t n = strlen(path), n_end = strlen(extension);
    return n >= n_end && strcasecmp(path + n - n_end, extension) == 0;
}

bool sono_export_format_takes(const sono_export_format *file_format, const char *path)
{
    for (const char *const *extension = file_format->extensions; *extension; extension++)
        if (sono_path_has_extension(path, *extension))
            return true;
    return false;
}

const sono_export_format *sono_export_format_of(const char *path)
{
    static const sono_export_format *const formats[] = {&sono_export_nifti, &sono_export_mat,
                                                        &sono_export_npy, &sono_export_csv};
    for (size_t i = 0; i < SONO_COUNT(formats); i++)
        if (sono_export_format_takes(formats[i], path))
            return formats[i];
    return NULL;
}

sono_status sono_export_check(const sono_export_request *request, sono_error *err)
{
    if (request->file_format->check)
        SONO_TRY(request->file_format->check(request, err));
    return sono_output_lock_check(request->path, request->overwrite, err);
}

sono_status sono_export_create(sono_export **out, const sono_export_request *request,
                               sono_error *err)
{
    const sono_export_format *file_format = request->file_format;
    SONO_TRY(sono_export_check(request, err));
    sono_export *e = *out = calloc(1, sizeof *e);
    if (!e || !(e->state = calloc(1, SONO_MAX(file_format->state_bytes, 1))))
        return sono_fail_memory(err);
    e->request = *request;
    e->log_width = SONO_LOG_FIELDS;
    for (size_t i = 0; i < request->format->n_fields; i++)
        e->log_width += sono_field_size(&request->format->fields[i]);
    SONO_TRY(sono_output_lock_take(&e->lock, request->path, request->overwrite, err));
    return file_format->begin ? file_format->begin(e, err) : SONO_OK;
}

static sono_status log_frame(sono_export *e, const sono_frames *frame, sono_error *err)
{
    const sono_format *f = frame->format;
    size_t n_logged = e->n_frames;
    double *row = sono_list_extend(&e->log, &n_logged, e->log_width * sizeof *row);
    if (!row)
        return sono_fail_memory(err);
    row[SONO_LOG_SEQUENCE] = (double)frame->stamps->sequence;
    row[SONO_LOG_TIMESTAMP] = frame->stamps->timestamp_s;
    row[SONO_LOG_CLOCK] = frame->stamps->clock;
    if (sono_format_is_table(f)) {
        row[SONO_LOG_N_ROWS] = (double)sono_table_n_rows(f, frame->data);
        row[SONO_LOG_N_OVERFLOWED] = (double)sono_table_n_overflowed(f, frame->data);
    }
    row += SONO_LOG_FIELDS;
    for (size_t i = 0; i < f->n_fields; i++) {
        const char *values = sono_frames_field_at(frame, i, 0);
        sono_number_type type = f->fields[i].type;
        for (size_t k = 0; k < sono_field_size(&f->fields[i]); k++)
            *row++ = sono_number_load(values + k * sono_number_bytes(type), type);
    }
    return SONO_OK;
}

sono_status sono_export_append(sono_export *e, const sono_frames *frames, sono_error *err)
{
    for (size_t i = 0; i < frames->n_frames; i++, e->n_frames++) {
        const sono_frames frame = sono_frames_part(frames, i, 1);
        if (e->request.file_format->keeps_log)
            SONO_TRY(log_frame(e, &frame, err));
        sono_status status = e->request.file_format->append(e, &frame, err);
        e->is_lost = status != SONO_OK && status != SONO_ERR_INPUT;
        SONO_TRY(status);
    }
    return SONO_OK;
}

sono_status sono_export_restate(sono_export *e, const sono_format *format, sono_error *err)
{
    if (e->request.file_format->restate)
        return e->request.file_format->restate(e, format, err);
    cJSON *first = sono_format_describe(e->request.format), *next = sono_format_describe(format);
    bool is_known = first && next, is_same = is_known && sono_json_equal(first, next);
    cJSON_Delete(first);
    cJSON_Delete(next);
    if (!is_known)
        return sono_fail_memory(err);
    return is_same
               ? SONO_OK
               : sono_refuse(err, "path",
                             "\"%s\": a %s file has one grid, acquisition and range, so it ends "
                             "at this change; an .h5 file can hold several",
                             e->request.path, e->request.file_format->name);
}

static sono_status check_intact(const sono_export *e, int fd, size_t bytes, sono_error *err)
{
    sono_file_info info;
    SONO_TRY(sono_export_check_disk(e, sono_file_inspect(&info, fd), err));
    if (info.n_names && info.bytes >= bytes)
        return SONO_OK;
    return sono_fail(err, SONO_ERR_IO, "path",
                     "\"%s\": its draft was removed or truncated by another program",
                     e->request.path);
}

sono_status sono_export_finish(sono_export *e, sono_error *err)
{
    const sono_export_format *file_format = e->request.file_format;
    if (file_format->end)
        SONO_TRY(file_format->end(e, err));
    SONO_TRY(check_intact(e, e->lock.fd, e->end, err));
    SONO_TRY(sono_output_lock_publish(&e->lock, err));
    return file_format->after_publishing ? file_format->after_publishing(e, err) : SONO_OK;
}

void sono_export_destroy(sono_export **e)
{
    if (!*e)
        return;
    if ((*e)->state && (*e)->request.file_format->release)
        (*e)->request.file_format->release(*e);
    sono_output_lock_release(&(*e)->lock);
    free((*e)->state);
    free((*e)->log);
    free(*e);
    *e = NULL;
}

sono_status sono_export_check_disk(const sono_export *e, int errnum, sono_error *err)
{
    return errnum ? sono_fail_errno(err, errnum, "path", e->request.path) : SONO_OK;
}

sono_status sono_export_write_to(const sono_export *e, int fd, size_t *end, const void *bytes,
                                 size_t n, sono_error *err)
{
    /* Writing on after a truncation would leave zeros in place of what was lost. */
    SONO_TRY(check_intact(e, fd, *end, err));
    int errnum = *end + n > sono_disk_size_limit() ? EFBIG : sono_disk_write(fd, bytes, n, *end);
    *end += n;
    return sono_export_check_disk(e, errnum, err);
}
