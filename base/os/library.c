#include "base/os/library.h"

#include <dlfcn.h>
#include <string.h>

/* A sanitizer ends the process at the sight of RTLD_DEEPBIND. */
static bool is_sanitized(void) { return dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path"); }

sono_status sono_library_load(const char *file, bool isolated, const sono_symbol *symbols,
                              const char *remedy, sono_error *err)
{
    void *library =
        dlopen(file, RTLD_NOW | RTLD_LOCAL | (isolated && !is_sanitized() ? RTLD_DEEPBIND : 0));
    if (!library)
        return sono_refuse(err, NULL, "%s; %s", dlerror(), remedy);
    for (const sono_symbol *s = symbols; s->name; s++) {
        void *found = dlsym(library, s->name);
        if (!found)
            return sono_refuse(err, NULL, "%s lacks %s; %s", file, s->name, remedy);
        memcpy(s->pointer, &found, sizeof found);
    }
    return SONO_OK;
}

sono_status sono_library_open(void **out, const char *path, sono_error *err)
{
    *out = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return *out ? SONO_OK : sono_refuse(err, NULL, "%s", dlerror());
}

void *sono_library_find(void *library, const char *name) { return dlsym(library, name); }
void sono_library_close(void *library) { dlclose(library); }
