/* Starts a program's main with arguments in UTF-8, and with streams that change no byte. */
#include <fcntl.h>
#include <io.h>

#include "base/os/windows/system.h"

#include <mmsystem.h>

int main(int argc, char **argv);

/* A * in an argument is a pattern that the command matches itself. */
int _dowildcard = 0; // NOLINT(bugprone-reserved-identifier): the C runtime's name

static UINT code_page;

static void restore_console(void)
{
    fflush(NULL);
    SetConsoleOutputCP(code_page);
}

int wmain(int argc, wchar_t **wide)
{
    static char **argv; /* It lasts until the program ends. */
    if (!(argv = calloc((size_t)argc + 1, sizeof *argv)))
        return EXIT_FAILURE;
    for (int i = 0; i < argc; i++) {
        size_t size = 3 * wcslen(wide[i]) + 1;
        if (!(argv[i] = malloc(size)) || sono_narrow(argv[i], size, wide[i]))
            return EXIT_FAILURE;
    }
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    setvbuf(stderr, NULL, _IONBF, 0);
    if ((code_page = GetConsoleOutputCP()) && SetConsoleOutputCP(CP_UTF8))
        atexit(restore_console);
    /* Otherwise a wait with a deadline can be 16 ms late. */
    timeBeginPeriod(1);
    return main(argc, argv);
}
