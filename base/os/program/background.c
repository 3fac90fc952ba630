#include "base/os/program/background.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

bool sono_background_start(sono_background *out, bool (*prepare)(void *context),
                           void (*run)(void *context), void *context)
{
    int ready[2];
    if (pipe(ready) != 0)
        return false;
    out->id = fork();
    if (out->id == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (!prepare(context) || write(ready[1], "", 1) != 1)
            _exit(1);
        run(context);
        _exit(0);
    }
    close(ready[1]);
    char byte;
    bool has_started = read(ready[0], &byte, 1) == 1;
    close(ready[0]);
    if (!has_started)
        sono_background_stop(out);
    return has_started;
}

void sono_background_stop(sono_background *background)
{
    if (background->id > 0) {
        kill(background->id, SIGKILL);
        waitpid(background->id, NULL, 0);
    }
    background->id = 0;
}
