/* sonopipe view */
#include "tools/commands.h"

int command_view(const arguments *args)
{
    (void)args;
    print_message("", "view: not available yet");
    return EXIT_BAD_INPUT;
}
