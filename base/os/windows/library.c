#include "base/os/library.h"

#include "base/os/path.h"
#include "base/os/windows/system.h"

/* What stands in for the libraries that callers name as Linux does. */
static const struct {
    const char *file, *dll;
    bool is_systems;
} equivalents[] = {
    {"libcuda.so.1", "nvcuda.dll", true},
    {"libkissfft-float.so.131", "kissfft.dll", false},
    {"liblapack.so.3", "openblas.dll", false},
};

static HMODULE our_module;

/* It is never unloaded: plugins cannot be, and a host such as MATLAB tries. */
__attribute__((constructor)) static void pin_our_module(void)
{
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (const wchar_t *)&our_module, &our_module);
}

/* A program is found without its ".exe". */
bool sono_library_find_beside(char path[PATH_MAX], const char *name)
{
    char folder[PATH_MAX];
    return sono_folder_of_module(folder, our_module) == 0 &&
           ((snprintf(path, PATH_MAX, "%s%s", folder, name) < PATH_MAX && sono_path_exists(path)) ||
            (snprintf(path, PATH_MAX, "%s%s.exe", folder, name) < PATH_MAX &&
             sono_path_exists(path)));
}

/* Neither it nor what it needs is looked for in the current folder or on PATH. */
static sono_status open_library(void **out, const char *path, bool is_systems, sono_error *err)
{
    wchar_t name[PATH_MAX];
    char cause[256];
    DWORD mode, places = is_systems
                             ? LOAD_LIBRARY_SEARCH_SYSTEM32
                             : LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
    int errnum = is_systems ? sono_widen(name, PATH_MAX, path) : sono_wide_path(name, path);
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
    if (!errnum && !(*out = LoadLibraryExW(name, NULL, places)))
        errnum = sono_last_errno();
    SetThreadErrorMode(mode, NULL);
    return errnum ? sono_refuse(err, NULL, "%s: %s", path, strerror_r(errnum, cause, sizeof cause))
                  : SONO_OK;
}

/* Every DLL is isolated, since each of its imports names the DLL that supplies it. */
sono_status sono_library_load(const char *file, bool isolated, const sono_symbol *symbols,
                              const char *remedy, sono_error *err)
{
    char beside[PATH_MAX];
    void *library;
    size_t i = 0;
    (void)isolated;
    while (i < SONO_COUNT(equivalents) && strcmp(file, equivalents[i].file) != 0)
        i++;
    if (i == SONO_COUNT(equivalents))
        return sono_refuse(err, NULL, "there is no %s on Windows; %s", file, remedy);
    const char *dll = equivalents[i].dll;
    bool is_systems = equivalents[i].is_systems;
    if (!is_systems && !sono_library_find_beside(beside, dll))
        return sono_refuse(err, NULL, "%s is missing from sonopipe's folder", dll);
    SONO_TRY(open_library(&library, is_systems ? dll : beside, is_systems, err));
    for (const sono_symbol *s = symbols; s->name; s++) {
        void *found = sono_library_find(library, s->name);
        if (!found)
            return sono_refuse(err, NULL, "%s lacks %s", dll, s->name);
        memcpy(s->pointer, &found, sizeof found);
    }
    return SONO_OK;
}

sono_status sono_library_open(void **out, const char *path, sono_error *err)
{
    *out = NULL;
    return open_library(out, path, false, err);
}

void *sono_library_find(void *library, const char *name) { return GetProcAddress(library, name); }
void sono_library_close(void *library) { FreeLibrary(library); }
