#include "formats/writers/sidecar.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/json_build.h"
#include "base/os/disk.h"

enum { FORMAT_VERSION = 1 };

void sono_sidecar_name(char out[PATH_MAX], const char *nifti_path)
{
    size_t n = strlen(sono_path_has_extension(nifti_path, ".gz") ? ".nii.gz" : ".nii");
    snprintf(out, PATH_MAX, "%.*s.json", (int)(strlen(nifti_path) - n), nifti_path);
}

/* Ours never has the key, since it holds no config. */
static bool holds_config(const char *path)
{
    char start[1 << 14];
    sono_file_info info;
    int fd;
    if (sono_file_open(&fd, path, SONO_FILE_READ))
        return false;
    sono_file_inspect(&info, fd);
    size_t n = SONO_MIN(info.bytes, sizeof start - 1);
    start[sono_disk_read(fd, start, n, 0, NULL) ? 0 : n] = '\0';
    sono_file_close(fd);
    return strstr(start, "\"stages\"");
}

sono_status sono_sidecar_check(const sono_export_request *request, sono_error *err)
{
    char path[PATH_MAX];
    sono_sidecar_name(path, request->path);
    if (holds_config(path))
        return sono_refuse(err, "path",
                           "\"%s\": its sidecar would replace \"%s\", which lists stages; choose "
                           "another name",
                           request->path, path);
    return sono_output_lock_check(path, request->overwrite, err);
}

/* Since the first frame. */
static double time_of(const sono_export *e, size_t frame)
{
    return sono_export_logged(e, frame)[SONO_LOG_TIMESTAMP] - e->log[SONO_LOG_TIMESTAMP];
}

/* Gives the reason why the frames have no times that BIDS could state, or NULL if they have. */
static const char *lack_of_times(const sono_export *e)
{
    for (size_t i = 0; i < e->n_frames; i++) {
        const double *row = sono_export_logged(e, i);
        if (row[SONO_LOG_CLOCK] == SONO_CLOCK_ARRIVAL &&
            row[SONO_LOG_TIMESTAMP] >= e->request.began_unix_s)
            return "the input has none; give acquisition.frame_rate_hz";
        if (i && !(time_of(e, i) > time_of(e, i - 1)))
            return "the timestamps do not rise";
    }
    return NULL;
}

double sono_sidecar_spacing_s(const sono_export *e)
{
    const double most_share = 0.01;
    if (e->n_frames < 2 || lack_of_times(e))
        return 0;
    double spacing_s = time_of(e, e->n_frames - 1) / (double)(e->n_frames - 1);
    for (size_t i = 0; i < e->n_frames; i++)
        if (fabs(time_of(e, i) - (double)i * spacing_s) > most_share * spacing_s)
            return 0;
    return spacing_s;
}

/* Differences of timestamps, and changes of unit, leave noise in a number's last digits. */
static void add_rounded(cJSON *to, const char *key, double value)
{
    sono_json_add_number(to, key, round(value * 1e9) / 1e9);
}

static void add_if_known(cJSON *json, const char *key, double value)
{
    if (value > 0)
        add_rounded(json, key, value);
}

static void warn(const sono_export *e, const char *what, const char *why)
{
    char message[PATH_MAX + 256];
    snprintf(message, sizeof message, "\"%s\" states no %s, since %s", e->request.path, what, why);
    e->request.warn(e->request.context, message);
}

/* BIDS times each volume by its onset, counted here from the first one's. */
static void add_timing(cJSON *json, const sono_export *e)
{
    const sono_format *f = e->request.format;
    const char *lack = lack_of_times(e);
    double spacing_s = sono_sidecar_spacing_s(e);
    double duration_s = f->frame_rate_hz ? (double)e->request.window_frames / f->frame_rate_hz : 0;
    if (sono_format_is_power(f))
        add_if_known(json, "PowerDopplerIntegrationDuration", 1e3 * duration_s);
    if (lack && e->n_frames > 1)
        warn(e, "times", lack);
    if (lack || (e->n_frames == 1 && !duration_s))
        return;
    if (spacing_s) {
        add_rounded(json, "RepetitionTime", spacing_s);
        if (duration_s && spacing_s - duration_s > 1e-6)
            add_rounded(json, "DelayTime", spacing_s - duration_s);
        return;
    }
    cJSON *onsets = sono_json_add_list(json, "VolumeTiming");
    for (size_t i = 0; i < e->n_frames; i++)
        add_rounded(onsets, NULL, time_of(e, i));
    add_if_known(json, "FrameAcquisitionDuration", duration_s);
    if (!duration_s)
        warn(e, "FrameAcquisitionDuration",
             "the input does not say how long a frame took; BIDS needs it for uneven times");
}

/* Lists `width` numbers of the log for each frame. */
static void add_logged(cJSON *to, const char *key, const sono_export *e, size_t at, size_t width)
{
    cJSON *list = sono_json_add_list(to, key);
    for (size_t i = 0; i < e->n_frames; i++) {
        const double *values = sono_export_logged(e, i) + at;
        sono_json_add(list, NULL,
                      width > 1 ? cJSON_CreateDoubleArray(values, (int)width)
                                : cJSON_CreateNumber(*values));
    }
}

static void add_our_own(cJSON *json, const sono_export *e)
{
    const sono_format *f = e->request.format;
    sono_json_add_text(json, "SonopipeVersion", SONO_VERSION);
    sono_json_add_number(json, "SonopipeFormatVersion", FORMAT_VERSION);
    sono_json_add(json, "SonopipeDescription", sono_format_describe(f));
    cJSON *frames = sono_json_add_object(json, "SonopipeFrames");
    add_logged(frames, "sequence", e, SONO_LOG_SEQUENCE, 1);
    add_logged(frames, "timestamp_s", e, SONO_LOG_TIMESTAMP, 1);
    for (size_t i = 0, at = SONO_LOG_FIELDS; i < f->n_fields;
         at += sono_field_size(&f->fields[i++]))
        add_logged(frames, f->fields[i].name, e, at, sono_field_size(&f->fields[i]));
}

sono_status sono_sidecar_write(const sono_export *e, int fd, sono_error *err)
{
    const sono_format *f = e->request.format;
    cJSON *json = cJSON_CreateObject();
    add_timing(json, e);
    cJSON *depth = sono_json_add_list(json, "Depth");
    add_rounded(depth, NULL, 1e3 * fmin(f->grid.z.first, f->grid.z.last));
    add_rounded(depth, NULL, 1e3 * fmax(f->grid.z.first, f->grid.z.last));
    add_if_known(json, "CompoundSamplingFrequency", f->frame_rate_hz);
    add_if_known(json, "BeamformingSoundVelocity", f->sound_speed_m_per_s);
    add_our_own(json, e);
    char *text = cJSON_Print(json);
    cJSON_Delete(json);
    if (!text)
        return sono_fail_memory(err);
    size_t n = strlen(text);
    text[n] = '\n';
    sono_status status = sono_export_write_to(e, fd, &(size_t){0}, text, n + 1, err);
    cJSON_free(text);
    return status;
}
