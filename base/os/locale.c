#include "base/os/locale.h"

#include <locale.h>

/* The C library keeps one static object for this locale, so making it cannot fail. */
void *sono_locale_use_plain(void) { return uselocale(newlocale(LC_ALL_MASK, "C", NULL)); }

void sono_locale_restore(void *before) { freelocale(uselocale(before)); }
