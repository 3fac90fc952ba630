/* sonopipe view */
#include "tools/cli/commands.h"
#include "tools/cli/session.h"
#include "tools/viewer/remote.h"

int command_view(const arguments *args)
{
    sono_error err;
    view_remote *viewer;
    session_catch_signals();
    sono_status status = view_remote_create(&viewer, args->words[0], args, &err);
    while (status == SONO_OK && !session_is_interrupted())
        view_remote_receive(viewer);
    view_remote_destroy(&viewer);
    return status == SONO_OK ? EXIT_DONE : complain(&err, EXIT_BAD_INPUT);
}
