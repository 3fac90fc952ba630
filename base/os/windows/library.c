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

/* NVIDIA's libcublas.so.13 is cublas64_13.dll. A copy that the host program has loaded comes first,
 * then ours, that of NVIDIA's wheel beside our wheel, and that of the CUDA Toolkit. */
static sono_status open_nvidia(void **out, const char *file, const char *remedy, sono_error *err)
{
    static const char *const ours[] = {"", "..\\nvidia\\cu13\\bin\\x86_64\\"};
    static const char *const toolkits[] = {"\\bin\\x64\\", "\\bin\\"};
    char stem[32], version[8], dll[64], name[128], path[PATH_MAX], toolkit[PATH_MAX];
    wchar_t wide[PATH_MAX];
    if (sscanf(file, "lib%31[a-z].so.%7[0-9]", stem, version) != 2)
        return sono_refuse(err, NULL, "there is no %s on Windows; %s", file, remedy);
    snprintf(dll, sizeof dll, "%s64_%s.dll", stem, version);
    if (sono_widen(wide, PATH_MAX, dll) == 0 &&
        GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN, wide, (HMODULE *)out))
        return SONO_OK;
    for (size_t i = 0; i < SONO_COUNT(ours); i++) {
        snprintf(name, sizeof name, "%s%s", ours[i], dll);
        if (sono_library_find_beside(path, name))
            return open_library(out, path, false, err);
    }
    const DWORD length = GetEnvironmentVariableW(L"CUDA_PATH", wide, PATH_MAX);
    const bool has_toolkit = length && length < PATH_MAX && !sono_narrow(toolkit, PATH_MAX, wide);
    for (size_t i = 0; i < SONO_COUNT(toolkits) && has_toolkit; i++)
        if (snprintf(path, PATH_MAX, "%s%s%s", toolkit, toolkits[i], dll) < PATH_MAX &&
            sono_path_exists(path))
            return open_library(out, path, false, err);
    return sono_refuse(
        err, NULL,
        "%s is neither in sonopipe's folder nor in the toolkit that CUDA_PATH names; %s. "
        "The device \"cpu\" does without it",
        dll, remedy);
}

static sono_status open_equivalent(void **out, const char *file, const char *remedy,
                                   sono_error *err)
{
    char beside[PATH_MAX];
    size_t i = 0;
    while (i < SONO_COUNT(equivalents) && strcmp(file, equivalents[i].file) != 0)
        i++;
    if (i == SONO_COUNT(equivalents))
        return open_nvidia(out, file, remedy, err);
    const char *dll = equivalents[i].dll;
    if (equivalents[i].is_systems) {
        sono_error why;
        return open_library(out, dll, true, &why) == SONO_OK
                   ? SONO_OK
                   : sono_refuse(err, NULL, "%s; %s", why.message, remedy);
    }
    if (!sono_library_find_beside(beside, dll))
        return sono_refuse(err, NULL, "%s is missing from sonopipe's folder", dll);
    return open_library(out, beside, false, err);
}

/* Every DLL is isolated, since each of its imports names the DLL that supplies it. */
sono_status sono_library_load(const char *file, bool isolated, const sono_symbol *symbols,
                              const char *remedy, sono_error *err)
{
    void *library = NULL;
    (void)isolated;
    SONO_TRY(open_equivalent(&library, file, remedy, err));
    for (const sono_symbol *s = symbols; s->name; s++) {
        void *found = sono_library_find(library, s->name);
        if (!found)
            return sono_refuse(err, NULL, "the DLL for %s lacks %s; %s", file, s->name, remedy);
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
