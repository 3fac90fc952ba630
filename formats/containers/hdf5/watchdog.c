/* The library is stuck when it has computed for a while without reading the file or finishing an
 * item. Only CPU time counts, so a slow disk or a busy machine is never taken for damage. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/program/parent.h"
#include "formats/containers/hdf5/child.h"

static const double tick_s = 0.02;

/* A step of a sound file takes about a millisecond. Sorting or walking what has been read takes
 * time in proportion to it, at many times the rate below. */
static const double step_cpu_s = 0.3, least_bytes_per_s = 20e6;

static atomic_bool is_busy;
static _Atomic double used_cpu_s, allowed_cpu_s;
static size_t n_bytes_read, most_bytes_read;

static void give_up(const char *message)
{
    sono_hdf5_reply_header header = {SONO_ERR_INPUT, true, strlen(message)};
    _Exit(!is_busy || !sono_parent_send(&header, sizeof header) ||
          !sono_parent_send(message, header.bytes));
}

/* Exiting from here also leaves no core file. */
static void on_crash(void) { give_up("the file is damaged: the HDF5 library crashed on it"); }

static void on_tick(void)
{
    used_cpu_s = used_cpu_s + tick_s;
    if (is_busy && used_cpu_s > allowed_cpu_s)
        give_up("the file is damaged: the HDF5 library was stuck in it");
}

bool watchdog_start(void) { return sono_watch_self(on_crash, on_tick, tick_s); }

void watchdog_begin_request(size_t file_bytes)
{
    n_bytes_read = 0;
    most_bytes_read = file_bytes;
    used_cpu_s = 0;
    allowed_cpu_s = step_cpu_s;
    is_busy = true;
}

void watchdog_end_request(void) { is_busy = false; }

void watchdog_note_progress(void) { used_cpu_s = 0; }

void watchdog_allow(double cpu_s) { allowed_cpu_s = allowed_cpu_s + cpu_s; }

/* A loop may read the same records for ever, so no more than the file's size counts. */
void watchdog_note_read(size_t bytes)
{
    if (bytes > most_bytes_read - n_bytes_read)
        return;
    n_bytes_read += bytes;
    watchdog_note_progress();
    watchdog_allow((double)bytes / least_bytes_per_s);
}
