/* Listing a folder, and matching wildcards. Windows's own matching would also try the short names
 * of files, and takes no wildcard in a folder's name. */
#include "base/os/path.h"
#include "base/os/windows/system.h"

void sono_folder_visit(const char *folder, sono_path_visitor *visit, void *context)
{
    wchar_t all[PATH_MAX + 2];
    WIN32_FIND_DATAW entry;
    char name[NAME_MAX + 1];
    if (sono_wide_path(all, folder))
        return;
    wcscat(all, all[wcslen(all) - 1] == L'\\' ? L"*" : L"\\*");
    HANDLE search = FindFirstFileW(all, &entry);
    if (search == INVALID_HANDLE_VALUE)
        return;
    while ((sono_narrow(name, sizeof name, entry.cFileName) || visit(context, name)) &&
           FindNextFileW(search, &entry))
        continue;
    FindClose(search);
}

typedef struct {
    char path[PATH_MAX]; /* the folders that have matched so far */
    sono_path_visitor *visit;
    void *context;
    bool is_over;
} search;

/* One name of the pattern, which has no escapes left: no name on Windows can hold a star. */
typedef struct {
    search *search;
    size_t folder_length;
    const char *start, *end;
} step;

/* Callers find a number in a match by comparing it with the pattern, and the case of an ASCII
 * letter does not change a length. */
static char folded(char c) { return c >= 'A' && c <= 'Z' ? (char)(c + 'a' - 'A') : c; }

static bool matches(const char *name, const char *pattern, const char *end)
{
    const char *after_star = NULL, *tried = NULL;
    if (*name == '.' && *pattern != '.')
        return false;
    while (*name) {
        if (pattern < end && *pattern == '*') {
            after_star = ++pattern;
            tried = name;
        } else if (pattern < end && folded(*pattern) == folded(*name)) {
            pattern++;
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++tried;
        } else {
            return false;
        }
    }
    return pattern + strspn(pattern, "*") >= end;
}

static void expand(search *s, size_t length, const char *rest);

static bool try_name(void *context, const char *name)
{
    const step *at = context;
    search *s = at->search;
    size_t length = at->folder_length + strlen(name);
    if (length < PATH_MAX && matches(name, at->start, at->end)) {
        memcpy(s->path + at->folder_length, name, strlen(name) + 1);
        expand(s, length, at->end);
    }
    return !s->is_over;
}

static void expand(search *s, size_t length, const char *rest)
{
    const char *star = strchr(rest, '*'), *start = star ? star : rest + strlen(rest);
    while (star && start > rest && !strchr("/\\:", start[-1]))
        start--;
    if (length + (size_t)(start - rest) >= PATH_MAX)
        return;
    length += (size_t)sprintf(s->path + length, "%.*s", (int)(start - rest), rest);
    if (star)
        sono_folder_visit(length ? s->path : ".", try_name,
                          &(step){s, length, start, star + strcspn(star, "/\\")});
    else if (sono_path_exists(s->path))
        s->is_over = !s->visit(s->context, s->path);
}

int sono_path_visit_matches(const char *pattern, sono_path_visitor *visit, void *context)
{
    char *plain = calloc(strlen(pattern) + 1, 1), *to = plain;
    if (!plain)
        return ENOMEM;
    for (; *pattern; pattern++) {
        if (*pattern == '\\' && pattern[1])
            *to++ = *++pattern == '*' ? '?' : *pattern;
        else
            *to++ = *pattern;
    }
    expand(&(search){.visit = visit, .context = context}, 0, plain);
    free(plain);
    return 0;
}
