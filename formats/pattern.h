/* Paths in which {sequence}, or for reading a *, stands for a number. Errors name no key. */
#ifndef SONO_FORMATS_PATTERN_H
#define SONO_FORMATS_PATTERN_H

#include <limits.h>

#include "base/error.h"

#define SONO_SEQUENCE_MARK "{sequence}"

/* Whether a path to read stands for many files. One that exists as it is spelled does not. */
bool sono_is_pattern(const char *path);

/* For a path to write: says whether it has a {sequence}, which may be written {sequence:04d}, and
 * refuses any other format. */
sono_status sono_pattern_check(bool *is_numbered, const char *pattern, sono_error *err);

/* For a path to write all frames to, which would have a {sequence} in its name as it stands. */
sono_status sono_pattern_forbid(const char *path, sono_error *err);

/* Puts the number for each {sequence}. A path that is too long comes out PATH_MAX bytes long. */
void sono_pattern_fill(char path[PATH_MAX + 1], const char *pattern, uint64_t number);

typedef struct {
    char *path;
    uint64_t number;
} sono_match;

typedef struct {
    sono_match *list;
    size_t count;
} sono_matches;

/* The files that exist, by rising number, however it is padded. With a *, a file's number is the
 * last one in or beside what that stands for. Free them after a failure too. */
sono_status sono_pattern_match(sono_matches *out, const char *pattern, sono_error *err);
void sono_matches_free(sono_matches *matches);

#endif
