/* The files of --report and --trace. */
#include <errno.h>
#include <string.h>

#include "base/os/file.h"
#include "base/os/path.h"
#include "formats/recorder/output_lock.h"
#include "tools/cli/commands.h"
#include "tools/cli/session.h"

typedef struct {
    const char *flag, *path;
    FILE *file;
    sono_output_lock lock; /* It is not held if the log is written in place. */
} log_file;

static bool starts_with(const char *path, const char *start)
{
    sono_file_info entry;
    char head[32] = {0};
    FILE *file = sono_file_inspect_path(&entry, path) == 0 && entry.type == SONO_FILE_REGULAR
                     ? fopen(path, "rbe")
                     : NULL;
    if (!file)
        return false;
    bool same = fread(head, 1, sizeof head - 1, file) && strncmp(head, start, strlen(start)) == 0;
    fclose(file);
    return same;
}

/* A log never replaces a file of frames, even with --overwrite. */
static sono_status refuse_frames(const char *flag, const char *path, sono_error *err)
{
    return starts_with(path, "\211HDF") || starts_with(path, "\211PNG")
               ? sono_refuse(err, flag, "\"%s\" is an HDF5 file or a picture; choose another path",
                             path)
               : SONO_OK;
}

/* An earlier report or trace is replaced without asking; any other file is not. */
static sono_status check_log(const sono_graph *graph, const char *flag, const char *path,
                             const char *start, const arguments *args, sono_error *err)
{
    if (!path)
        return SONO_OK;
    char folder[PATH_MAX];
    sono_file_info entry;
    bool exists = sono_file_inspect_path(&entry, path) == 0;
    if (!*sono_path_split(folder, path) || (exists && entry.type == SONO_FILE_FOLDER))
        return sono_refuse(err, flag, "\"%s\" names no file", path);
    int errnum = sono_path_check_writable(exists ? path : folder);
    if (errnum)
        return sono_fail_errno(err, errnum, flag, path);
    if (!args->overwrite && exists && entry.type == SONO_FILE_REGULAR && entry.bytes &&
        !starts_with(path, start))
        return sono_refuse(err, flag,
                           "\"%s\" exists and holds something else; give --overwrite to replace it",
                           path);
    if (sono_graph_check_output(graph, path, err) != SONO_OK) {
        sono_error_prefix(err, "%s", flag);
        return err->status;
    }
    return refuse_frames(flag, path, err);
}

sono_status session_check_logs(const sono_graph *graph, const arguments *args, sono_error *err)
{
    if (args->report && args->trace && sono_is_same_file(args->report, args->trace))
        return sono_refuse(err, "--trace", "\"%s\" is also written by --report", args->trace);
    SONO_TRY(check_log(graph, "--report", args->report, "{\n\t\"device\":", args, err));
    return check_log(graph, "--trace", args->trace, "{\"displayTimeUnit\":", args, err);
}

/* A log is written in place, with no draft, if it is a pipe, a device or a name such as
 * /dev/stdout, or if we may not write in its folder. */
static bool can_be_drafted(const char *path)
{
    char folder[PATH_MAX];
    sono_file_info entry;
    sono_path_split(folder, path);
    return sono_file_inspect_link(&entry, path) != 0 ||
           (entry.type == SONO_FILE_REGULAR && sono_path_check_writable(folder) == 0);
}

static sono_status open_log(log_file *log, sono_error *err)
{
    SONO_TRY(refuse_frames(log->flag, log->path, err));
    if (can_be_drafted(log->path) &&
        sono_output_lock_take(&log->lock, log->path, true, err) != SONO_OK) {
        sono_error_prefix(err, "%s", log->flag);
        return err->status;
    }
    if ((log->file = fopen(log->lock.is_held ? log->lock.draft : log->path, "we")))
        return SONO_OK;
    sono_status status = sono_fail_errno(err, errno, log->flag, log->path);
    sono_output_lock_release(&log->lock);
    return status;
}

static sono_status close_log(log_file *log, sono_status status, sono_error *err)
{
    bool failed = ferror(log->file);
    if ((fclose(log->file) != 0 || failed) && status == SONO_OK)
        status = sono_fail_errno(err, errno, log->flag, log->path);
    if (status == SONO_OK && log->lock.is_held &&
        (status = sono_output_lock_publish(&log->lock, err)) != SONO_OK)
        sono_error_prefix(err, "%s", log->flag);
    /* Half a log would not be valid JSON, so it is emptied. That fails for a pipe or a device. */
    if (status != SONO_OK && !log->lock.is_held)
        sono_path_empty_file(log->path);
    sono_output_lock_release(&log->lock);
    return status;
}

sono_status session_write_report(cJSON *report, const arguments *args, sono_error *err)
{
    log_file log = {.flag = "--report", .path = args->report};
    sono_status status = log.path ? open_log(&log, err) : SONO_OK;
    if (log.file)
        return close_log(&log, print_json(log.file, report, err), err);
    cJSON_Delete(report);
    return status;
}

sono_status session_write_logs(sono_graph *graph, const arguments *args, sono_error *err)
{
    log_file log = {.flag = "--trace", .path = args->trace};
    if (args->report)
        SONO_TRY(session_write_report(sono_graph_report(graph), args, err));
    if (!log.path)
        return SONO_OK;
    SONO_TRY(open_log(&log, err));
    return close_log(&log, sono_graph_write_trace(graph, log.file, err), err);
}
