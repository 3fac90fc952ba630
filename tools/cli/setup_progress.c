#include "tools/cli/setup_progress.h"

#include <stdio.h>

#include "base/os/clock.h"
#include "base/os/program/console.h"
#include "base/os/spawn.h"
#include "tools/cli/progress.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ended;
static pthread_t thread;
static bool has_thread, is_under_way;
static double begin_s, total_s;
static char step_text[160];

static void *draw_until_end(void *unused)
{
    const double interval_s = 0.25;
    pthread_mutex_lock(&lock);
    while (is_under_way)
        if (!sono_cond_wait_until(&ended, &lock, sono_now_s() + interval_s)) {
            char line[sizeof step_text + 64];
            snprintf(line, sizeof line, "setting up, %.1f s%s", total_s + sono_now_s() - begin_s,
                     step_text);
            progress_draw(line);
        }
    pthread_mutex_unlock(&lock);
    return unused;
}

void setup_progress_begin(void)
{
    begin_s = sono_now_s();
    *step_text = '\0';
    if (!sono_console_is_terminal())
        return;
    sono_error ignored; /* The command can do without the line. */
    sono_cond_init(&ended);
    is_under_way = true;
    has_thread = sono_spawn(&thread, draw_until_end, NULL, &ignored) == SONO_OK;
    if (!has_thread)
        pthread_cond_destroy(&ended);
}

void setup_progress_end(void)
{
    if (has_thread) {
        pthread_mutex_lock(&lock);
        is_under_way = false;
        pthread_cond_signal(&ended);
        pthread_mutex_unlock(&lock);
        pthread_join(thread, NULL);
        pthread_cond_destroy(&ended);
        has_thread = false;
        progress_clear();
    }
    total_s += sono_now_s() - begin_s;
}

void setup_progress_announce(const char *step, const char *stage_name)
{
    pthread_mutex_lock(&lock);
    snprintf(step_text, sizeof step_text, ": %s stage \"%s\"", step, stage_name);
    pthread_mutex_unlock(&lock);
}

double setup_progress_total_s(void) { return total_s; }
