#include "base/os/library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "base/os/path.h"

/* A sanitizer ends the process at the sight of RTLD_DEEPBIND. */
static bool is_sanitized(void) { return dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path"); }

bool sono_library_find_beside(char path[PATH_MAX], const char *name)
{
    static const char in_our_code;
    char folder[PATH_MAX];
    Dl_info info;
    struct link_map *module;
    if (!dladdr1(&in_our_code, &info, (void **)&module, RTLD_DL_LINKMAP))
        return false;
    /* The program itself has no name. A relative one would depend on the current folder. */
    if (*module->l_name ? !sono_path_is_absolute(module->l_name) : sono_path_of_program(folder))
        return false;
    if (*module->l_name)
        sono_path_split(folder, module->l_name);
    return snprintf(path, PATH_MAX, "%s%s", folder, name) < PATH_MAX && sono_path_exists(path);
}

sono_status sono_library_load(const char *file, bool isolated, const sono_symbol *symbols,
                              const char *remedy, sono_error *err)
{
    char name[NAME_MAX], beside[PATH_MAX];
    snprintf(name, sizeof name, "sonopipe-%s", file);
    void *library =
        dlopen(sono_library_find_beside(beside, name) ? beside : file,
               RTLD_NOW | RTLD_LOCAL | (isolated && !is_sanitized() ? RTLD_DEEPBIND : 0));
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
