#include "base/json_text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/free_bytes.h"

enum { MOST_DEPTH = 64, MOST_KEYS = 1024, MOST_SHOWN = 24 };
static const char too_deep[] = "lists and objects nest at most 64 deep";
static const char lone_backslash[] = "a backslash is written \\\\, and folders are parted by /";

static bool begins(const char *at, const char *end, const char *start)
{
    return (size_t)(end - at) >= strlen(start) && memcmp(at, start, strlen(start)) == 0;
}

sono_status sono_text_refuse(const char *text, const char *at, const char *cause, sono_error *err)
{
    static const char mark[] = "\xEF\xBB\xBF";
    size_t line = 1, column = 1;
    for (const char *c = text + (begins(text, at, mark) ? strlen(mark) : 0); c < at; c++) {
        column = *c == '\n' ? 1 : column + ((*c & 0xC0) != 0x80);
        line += *c == '\n';
    }
    return sono_refuse(err, NULL, "line %zu, column %zu: %s", line, column, cause);
}

sono_status sono_json_check_free_bytes(const char *text, size_t length, sono_error *err)
{
    /* A graph and its stages keep copies of the tree. */
    enum { NODE_BYTES = 80, N_COPIES = 3 };
    size_t n_values = 1;
    for (size_t i = 0; i < length; i++)
        n_values += text[i] == ',' || text[i] == '[' || text[i] == '{';
    return sono_host_check_free_bytes(n_values, (size_t)N_COPIES * NODE_BYTES, NULL, "JSON values",
                                      err);
}

/* From an opening quote to the closing one, or to the end. */
static const char *skip_string(const char *at, const char *end)
{
    for (at++; at < end && *at != '"'; at++)
        at += *at == '\\' && at + 1 < end;
    return at;
}

static const char *skip_space(const char *at, const char *end)
{
    while (at < end && isspace((unsigned char)*at))
        at++;
    return at;
}

/* From a comment's first character to just past its last; NULL if it is never closed. */
static char *skip_comment(char *at, const char *end)
{
    const bool is_block = at[1] == '*';
    for (at += 2; at < end; at++)
        if (is_block ? begins(at, end, "*/") : *at == '\n' || *at == '\r')
            return is_block ? at + 2 : at;
    return is_block ? NULL : at;
}

/* cJSON_Minify would lose the line numbers, and would read `1 2` as 12. */
sono_status sono_json_blank_extras(char *text, size_t length, sono_error *err)
{
    const char *end = text + length;
    char *comma = NULL, before = '[';
    for (char *at = text; at < end;) {
        if (begins(at, end, "//") || begins(at, end, "/*")) {
            const char *past = skip_comment(at, end);
            if (!past)
                return sono_text_refuse(text, at, "this comment is never closed", err);
            for (; at < past; at++)
                if (*at != '\n')
                    *at = ' ';
            continue;
        }
        if (!isspace((unsigned char)*at)) {
            if (comma && (*at == ']' || *at == '}'))
                *comma = ' ';
            comma = *at == ',' && !strchr("[{,:", before) ? at : NULL;
            before = *at;
        }
        if (*at == '"')
            at += skip_string(at, end) - at;
        at += at < end;
    }
    return SONO_OK;
}

/* Names a common mistake that JSON does not allow outside a string. */
static const char *name_slip(const char *at, const char *end)
{
    static const char comment[] = "JSON has no comments",
                      other_comment[] = "a config's comments start with //",
                      quotes[] = "text and keys go in straight double quotes",
                      finite[] = "a number must be finite",
                      lower[] = "true, false and null are in lower case";
    static const char *const slips[][2] = {
        {"//", comment},
        {"/*", comment},
        {"#", other_comment},
        {"%", other_comment},
        {"'", quotes},
        {"\u201c", quotes},
        {"\u2018", quotes},
        {"NaN", finite},
        {"Inf", finite},
        {"-Inf", finite},
        {"True", lower},
        {"False", lower},
        {"None", lower},
        {"```", "remove the Markdown fence"},
        {"\u00a0", "this is a no-break space"},
        {"\u2212", "a minus sign is the keyboard's -"},
    };
    for (size_t i = 0; i < SONO_COUNT(slips); i++)
        if (begins(at, end, slips[i][0]))
            return slips[i][1];
    const char *next = skip_space(at + 1, end);
    if (*at == ',' && next < end && (*next == ']' || *next == '}'))
        return "remove the comma after the last item";
    if (*at == '.' && next < end && isdigit((unsigned char)*next))
        return "a number needs a digit before its point";
    return NULL;
}

/* The first of those up to `limit`, which it moves there; NULL if there is none. */
static const char *find_slip(const char **limit, const char *text, const char *end)
{
    size_t depth = 0;
    const char *at = text;
    for (; at < end && at <= *limit; at += at < end) {
        const char *slip = name_slip(at, end);
        if (slip && !(*at == '.' && at > text && isdigit((unsigned char)at[-1]))) {
            *limit = at;
            return slip;
        }
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        if (depth == MOST_DEPTH + 1) {
            *limit = at;
            return too_deep;
        }
        if (*at == '"' && (at = skip_string(at, end)) > *limit && **limit == '\\')
            return lone_backslash;
    }
    if (skip_space(text, end) == end)
        return "it is empty";
    return depth && at == end ? "it ends before its brackets close" : NULL;
}

sono_status sono_json_explain(const char *text, size_t length, const char *at, sono_error *err)
{
    const char *end = text + length, *slip = find_slip(&at, text, end);
    int n_shown = 0;
    while (at + n_shown < end && n_shown < MOST_SHOWN && isprint((unsigned char)at[n_shown]))
        n_shown++;
    char cause[160];
    if (slip)
        snprintf(cause, sizeof cause, "not valid JSON: %s", slip);
    else if (n_shown)
        snprintf(cause, sizeof cause, "not valid JSON at or just before `%.*s`", n_shown, at);
    else
        snprintf(cause, sizeof cause, "not valid JSON");
    return sono_text_refuse(text, at, cause, err);
}

/* The keys of the objects that are open, each at its first quote. */
typedef struct {
    const char *text, *end;
    size_t depth, n_keys;
    size_t first_key[MOST_DEPTH + 1];
    const char *keys[MOST_KEYS];
} walk;

static sono_status check_key(walk *w, const char *first, const char *last, sono_error *err)
{
    size_t length = (size_t)(last + 1 - first), i = w->first_key[w->depth];
    while (i < w->n_keys && strncmp(w->keys[i], first, length) != 0)
        i++;
    if (i == w->n_keys && w->n_keys < MOST_KEYS) {
        w->keys[w->n_keys++] = first;
        return SONO_OK;
    }
    char cause[128];
    if (i < w->n_keys)
        snprintf(cause, sizeof cause, "%.*s: given twice", (int)SONO_MIN(length - 2, 64),
                 first + 1);
    else
        snprintf(cause, sizeof cause, "an object and those around it have at most %d keys",
                 MOST_KEYS);
    return sono_text_refuse(w->text, first, cause, err);
}

static sono_status check_string(walk *w, const char *first, const char *last, sono_error *err)
{
    for (const char *at = first; at < last; at += 1 + (*at == '\\')) {
        /* cJSON ends a string at a zero or an invalid escape, so it would read C:\users as C:
         * alone. */
        bool is_code = at[0] == '\\' && at[1] == 'u';
        if (!*at || (is_code && begins(at, last, "\\u0000")))
            return sono_text_refuse(w->text, at, "text cannot hold a NUL", err);
        if (is_code && strspn(at + 2, "0123456789abcdefABCDEF") < 4)
            return sono_text_refuse(w->text, at, lone_backslash, err);
    }
    const char *next = skip_space(last + 1, w->end);
    return next < w->end && *next == ':' ? check_key(w, first, last, err) : SONO_OK;
}

sono_status sono_json_check_text(const char *text, size_t length, sono_error *err)
{
    walk w = {.text = text, .end = text + length};
    for (const char *at = text; at < w.end; at++) {
        if (*at == '"') {
            const char *first = at;
            at = skip_string(at, w.end);
            SONO_TRY(check_string(&w, first, at, err));
        } else if (*at == '[' || *at == '{') {
            if (w.depth == MOST_DEPTH)
                return sono_text_refuse(text, at, too_deep, err);
            w.first_key[++w.depth] = w.n_keys;
        } else if (*at == ']' || *at == '}') {
            w.n_keys = w.first_key[w.depth--];
        }
    }
    return SONO_OK;
}
