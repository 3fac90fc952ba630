#include "base/os/program/console.h"

#include "base/os/windows/system.h"

static void (*_Atomic stop_handler)(bool is_hang_up);

/* It counts only if it takes the codes with which the progress line is redrawn. */
bool sono_console_is_terminal(void)
{
    HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
    DWORD mode;
    return GetConsoleMode(console, &mode) &&
           SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

int sono_console_width(void)
{
    CONSOLE_SCREEN_BUFFER_INFO screen;
    return GetConsoleScreenBufferInfo(GetStdHandle(STD_ERROR_HANDLE), &screen)
               ? screen.srWindow.Right - screen.srWindow.Left + 1
               : 0;
}

void sono_console_survive_size_limit(void) {}

/* It has a thread of its own. When the console closes, Windows ends the process as soon as this
 * returns, or after five seconds. */
static BOOL on_event(DWORD event)
{
    bool is_hang_up = event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT;
    stop_handler(is_hang_up);
    if (is_hang_up)
        Sleep(INFINITE);
    return TRUE;
}

void sono_console_catch_stops(void (*on_stop)(bool is_hang_up))
{
    stop_handler = on_stop;
    SetConsoleCtrlHandler(on_event, TRUE);
}
