#include "formats/pattern.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"

#include "base/os/path.h"

static const size_t mark_length = sizeof SONO_SEQUENCE_MARK - 1;

/* A {sequence} in a pattern, or one with Python's way to ask for zeros: {sequence:04d}. */
typedef struct {
    const char *at; /* NULL if there is none */
    size_t length;
    int n_digits;
} placeholder;

static placeholder find_placeholder(const char *pattern)
{
    static const char start[] = "{sequence";
    for (const char *at = pattern; (at = strstr(at, start)); at++) {
        const char *end = at + strlen(start);
        int n_digits = 0;
        if (*end == ':') {
            if (*++end == '0')
                for (size_t n = SONO_MIN(strspn(end, "0123456789"), 3); n; n--)
                    n_digits = 10 * n_digits + (*end++ - '0');
            end += *end == 'd';
        }
        if (*end == '}')
            return (placeholder){at, (size_t)(end + 1 - at), n_digits};
    }
    return (placeholder){0};
}

bool sono_is_pattern(const char *path)
{
    return (find_placeholder(path).at || strchr(path, '*')) && !sono_path_exists(path);
}

sono_status sono_pattern_check(bool *is_numbered, const char *pattern, sono_error *err)
{
    *is_numbered = find_placeholder(pattern).at;
    for (const char *at = pattern; (at = strstr(at, "{sequence:")); at++)
        if (find_placeholder(at).at != at)
            return sono_refuse(
                err, NULL, "\"%s\": need {sequence}, or {sequence:04d} for four digits", pattern);
    return SONO_OK;
}

void sono_pattern_fill(char path[PATH_MAX + 1], const char *pattern, uint64_t number)
{
    size_t at = 0;
    for (placeholder p; (p = find_placeholder(pattern)).at && at < PATH_MAX;
         pattern = p.at + p.length)
        at += (size_t)snprintf(path + at, PATH_MAX + 1 - at, "%.*s%0*" PRIu64,
                               (int)(p.at - pattern), pattern, p.n_digits, number);
    if (at < PATH_MAX)
        snprintf(path + at, PATH_MAX + 1 - at, "%s", pattern);
}

/* The pattern with a plain {sequence} for each placeholder. The caller frees it. */
static char *create_plain(const char *pattern)
{
    char *text = malloc(strlen(pattern) + 1), *to = text;
    for (placeholder p; text && (p = find_placeholder(pattern)).at; pattern = p.at + p.length)
        to += sprintf(to, "%.*s" SONO_SEQUENCE_MARK, (int)(p.at - pattern), pattern);
    if (text)
        memcpy(to, pattern, strlen(pattern) + 1);
    return text;
}

/* For sono_path_visit_matches, with * as its only wildcard. The caller frees it. */
static char *create_wildcard(const char *pattern)
{
    bool has_mark = strstr(pattern, SONO_SEQUENCE_MARK);
    char *text = calloc(2 * strlen(pattern) + 1, 1), *to = text;
    while (text && *pattern) {
        bool is_mark = strncmp(pattern, SONO_SEQUENCE_MARK, mark_length) == 0;
        if (strchr(has_mark ? "?[\\*" : "?[\\", *pattern))
            *to++ = '\\';
        *to++ = *(is_mark ? "*" : pattern);
        pattern += is_mark ? mark_length : 1;
    }
    return text;
}

static bool is_digit(char c) { return isdigit((unsigned char)c); }

/* The digits that {sequence} stands for, which are the same wherever it does; otherwise none. */
static const char *find_marked(size_t *n_digits, const char *path, const char *pattern)
{
    size_t n_marks = 0;
    for (const char *at = pattern; (at = strstr(at, SONO_SEQUENCE_MARK)); at += mark_length)
        n_marks++;
    const char *digits = path + (strstr(pattern, SONO_SEQUENCE_MARK) - pattern);
    size_t n = (strlen(path) + n_marks * mark_length - strlen(pattern)) / SONO_MAX(n_marks, 1);
    *n_digits = strspn(digits, "0123456789") >= n ? n : 0;
    for (const char *mark; *n_digits && (mark = strstr(pattern, SONO_SEQUENCE_MARK));
         pattern = mark + mark_length, path += n) {
        path += mark - pattern;
        *n_digits = strncmp(path, digits, n) == 0 ? n : 0;
    }
    return digits;
}

static const char *find_starred(size_t *n_digits, const char *path, const char *pattern)
{
    const char *first = path + (strchr(pattern, '*') - pattern);
    const char *end = path + strlen(path) - strlen(strrchr(pattern, '*') + 1);
    while (end > first && !is_digit(end[-1]))
        end--;
    const char *digits = end;
    while (digits > path && is_digit(digits[-1]))
        digits--;
    *n_digits = strspn(digits, "0123456789");
    return digits;
}

static sono_status add_match(sono_matches *m, const char *path, const char *pattern,
                             sono_error *err)
{
    /* Sequence numbers pass through JSON, whose numbers are exact up to here. */
    const double largest = 9e15;
    bool has_mark = strstr(pattern, SONO_SEQUENCE_MARK);
    size_t n_digits;
    const char *digits = (has_mark ? find_marked : find_starred)(&n_digits, path, pattern);
    if (!n_digits)
        return has_mark ? SONO_OK : sono_refuse(err, NULL, "\"%s\" has no number", path);
    double number = 0;
    for (size_t i = 0; i < n_digits; i++)
        number = 10 * number + (digits[i] - '0');
    if (number > largest)
        return sono_refuse(err, NULL, "\"%s\" has a number above %g", path, largest);
    sono_match *match = SONO_LIST_EXTEND(m->list, m->count);
    if (match)
        *match = (sono_match){strdup(path), (uint64_t)number};
    return match && match->path ? SONO_OK : sono_fail_memory(err);
}

static int by_number(const void *a, const void *b)
{
    const sono_match *p = a, *q = b;
    return p->number != q->number ? (p->number > q->number ? 1 : -1) : strcmp(p->path, q->path);
}

typedef struct {
    sono_matches *found;
    const char *pattern;
    sono_status status;
    sono_error *err;
} search;

static bool visit(void *context, const char *path)
{
    search *s = context;
    return (s->status = add_match(s->found, path, s->pattern, s->err)) == SONO_OK;
}

sono_status sono_pattern_match(sono_matches *out, const char *pattern, sono_error *err)
{
    char *plain = create_plain(pattern), *wildcard = plain ? create_wildcard(plain) : NULL;
    search s = {out, plain, SONO_OK, err};
    *out = (sono_matches){0};
    if (!wildcard || sono_path_visit_matches(wildcard, visit, &s))
        s.status = sono_fail_memory(err);
    if (s.status == SONO_OK && out->count)
        qsort(out->list, out->count, sizeof *out->list, by_number);
    free(wildcard);
    free(plain);
    return s.status;
}

void sono_matches_free(sono_matches *matches)
{
    for (size_t i = 0; i < matches->count; i++)
        free(matches->list[i].path);
    free(matches->list);
    *matches = (sono_matches){0};
}

sono_status sono_pattern_forbid(const char *path, sono_error *err)
{
    if (!strstr(path, "{sequence"))
        return SONO_OK;
    return sono_refuse(err, "path",
                       "\"%s\": this one file holds all the frames, so leave out {sequence}; only "
                       "pictures in .png are numbered",
                       path);
}
