#include "base/os/locale.h"

#include <locale.h>

typedef struct {
    int mode;
    char name[];
} saved_locale;

/* NULL stands for a locale that needed no change. */
void *sono_locale_use_plain(void)
{
    const char *name = setlocale(LC_NUMERIC, NULL);
    if (!name || strcmp(name, "C") == 0)
        return NULL;
    saved_locale *before = malloc(sizeof *before + strlen(name) + 1);
    if (!before)
        return NULL;
    memcpy(before->name, name, strlen(name) + 1);
    before->mode = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
    setlocale(LC_NUMERIC, "C");
    return before;
}

void sono_locale_restore(void *before)
{
    saved_locale *saved = before;
    if (!saved)
        return;
    setlocale(LC_NUMERIC, saved->name);
    _configthreadlocale(saved->mode);
    free(saved);
}
