#include "formats/containers/numbered.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/list.h"

enum { MOST_NUMBERS = 8, NAME_BYTES = SONO_NUMBERED_NAME_BYTES };
static const char digits[] = "0123456789";

bool sono_numbered_pattern(char out[NAME_BYTES], const char *name)
{
    size_t n_numbers = 0;
    if (strlen(name) >= NAME_BYTES)
        return false;
    while (*name) {
        const size_t n = strspn(name, digits);
        *out++ = *(n ? "*" : name);
        name += SONO_MAX(n, 1);
        n_numbers += n > 0;
    }
    *out = '\0';
    return n_numbers <= MOST_NUMBERS;
}

const char *sono_numbered_axis(const char *name, const char *number)
{
    static const char *const words[] = {"frame", "shot", "transmit", "tx", "angle"};
    while (number > name && strchr("_- /.", number[-1]))
        number--;
    number -= number > name && number[-1] == 's';
    for (size_t i = 0; i < SONO_COUNT(words); i++) {
        const size_t n = strlen(words[i]);
        if ((size_t)(number - name) >= n && strncasecmp(number - n, words[i], n) == 0)
            return i ? "transmit" : "frame";
    }
    return NULL;
}

typedef struct {
    char name[NAME_BYTES];
    uint64_t numbers[MOST_NUMBERS];
    size_t starts[MOST_NUMBERS]; /* of each in the name */
} member;

typedef struct {
    sono_store *store;
    const char *pattern;
    member *members;
    size_t n_members;
    size_t lengths[MOST_NUMBERS]; /* how many values each number takes */
    sono_status status;
    sono_error *err;
} family;

static bool is_separator(char c) { return c == '/' || c == '.'; }

static bool matches(const char *name, const char *pattern)
{
    name += *name == '/';
    pattern += *pattern == '/';
    for (; *pattern && strcmp(pattern, "/") != 0; pattern++) {
        const size_t n = *pattern == '*'
                             ? strspn(name, digits)
                             : *name == *pattern || (is_separator(*name) && is_separator(*pattern));
        if (!n)
            return false;
        name += n;
    }
    return !*name || is_separator(*name);
}

static sono_status add_member(family *f, const char *name, sono_error *err)
{
    char own[NAME_BYTES], first[NAME_BYTES];
    sono_lazy_array *array = NULL;
    sono_error why;
    if (!sono_numbered_pattern(own, name))
        return sono_refuse(err, NULL, "\"%.100s\" is too long, or has too many numbers", name);
    const bool is_alike =
        f->n_members && sono_numbered_pattern(first, f->members[0].name) && strcmp(own, first) == 0;
    /* Groups are passed over. */
    if (!is_alike && sono_store_open(&array, f->store, name, &why) != SONO_OK)
        return why.status == SONO_ERR_INPUT ? SONO_OK : (*err = why).status;
    sono_lazy_destroy(&array);
    if (f->n_members && !is_alike)
        return sono_refuse(
            err, NULL,
            "holds both \"%s\" and \"%s\"; name one array, or numbered ones with a * "
            "for each number",
            first, own);
    member *m = SONO_LIST_EXTEND(f->members, f->n_members);
    if (!m)
        return sono_fail_memory(err);
    *m = (member){0};
    snprintf(m->name, sizeof m->name, "%s", name);
    char *at = m->name;
    for (size_t k = 0; *(at += strcspn(at, digits)); k++) {
        m->starts[k] = (size_t)(at - m->name);
        m->numbers[k] = strtoull(at, &at, 10);
    }
    return SONO_OK;
}

static void consider(void *context, const char *name)
{
    family *f = context;
    if (f->status == SONO_OK && strpbrk(name, digits) && matches(name, f->pattern))
        f->status = add_member(f, name, f->err);
}

static int by_numbers(const void *a, const void *b)
{
    const member *p = a, *q = b;
    for (size_t k = 0; k < MOST_NUMBERS; k++)
        if (p->numbers[k] != q->numbers[k])
            return p->numbers[k] < q->numbers[k] ? -1 : 1;
    return 0;
}

/* A store may name only so many of its arrays. */
static bool goes_on(const family *f, size_t k)
{
    const member *last = &f->members[f->n_members - 1];
    const char *number = last->name + last->starts[k];
    const size_t n = strspn(number, digits);
    char next[NAME_BYTES + 32];
    snprintf(next, sizeof next, "%.*s%0*zu%s", (int)last->starts[k], last->name, (int)n,
             (size_t)last->numbers[k] + 1, number + n);
    return sono_store_has(f->store, next);
}

/* The sorted members must count up from the first to the last with none left out. */
static sono_status find_lengths(family *f, sono_error *err)
{
    const member *first = f->members, *last = &f->members[f->n_members - 1];
    member next = *first;
    for (const member *m = first + 1; m <= last; m++) {
        size_t k = MOST_NUMBERS - 1;
        for (; k && next.numbers[k] == last->numbers[k]; k--)
            next.numbers[k] = first->numbers[k];
        next.numbers[k]++;
        if (by_numbers(&next, m) != 0)
            return sono_refuse(
                err, NULL,
                "\"%s\" is followed by \"%s\", but the arrays up to \"%s\" must count on "
                "in steps of 1, with none missing",
                m[-1].name, m->name, last->name);
    }
    for (size_t k = 0; k < MOST_NUMBERS; k++) {
        f->lengths[k] = (size_t)(last->numbers[k] - first->numbers[k]) + 1;
        if (f->lengths[k] > 1 && goes_on(f, k))
            return sono_refuse(err, NULL, "has too many arrays to list; they go on after \"%s\"",
                               last->name);
    }
    return SONO_OK;
}

/* The members that share all their numbers before one. */
typedef struct {
    const family *family;
    size_t first, count, number;
} branch;

static sono_status open_branch(sono_lazy_array **out, branch b, sono_error *err);

static sono_status open_part(sono_lazy_array **out, void *context, size_t index, sono_error *err)
{
    const branch *b = context;
    const size_t count = b->count / b->family->lengths[b->number];
    return open_branch(out, (branch){b->family, b->first + index * count, count, b->number + 1},
                       err);
}

static sono_status open_branch(sono_lazy_array **out, branch b, sono_error *err)
{
    const family *f = b.family;
    const member *m = &f->members[b.first];
    while (b.number < MOST_NUMBERS && f->lengths[b.number] == 1)
        b.number++;
    if (b.number < MOST_NUMBERS)
        return sono_lazy_create_stack(out,
                                      sono_numbered_axis(m->name, m->name + m->starts[b.number]),
                                      f->lengths[b.number], open_part, &b, err);
    SONO_TRY(sono_store_open(out, f->store, m->name, err));
    if ((*out)->is_reversed && f->n_members > 1)
        return sono_refuse(err, m->name,
                           "is in Fortran order; save numpy.ascontiguousarray of each");
    return SONO_OK;
}

sono_status sono_numbered_open(sono_lazy_array **out, sono_store *store, const char *pattern,
                               sono_error *err)
{
    family f = {.store = store, .pattern = pattern, .err = err};
    store->class->visit(store, consider, &f);
    if (f.status == SONO_OK && f.n_members) {
        qsort(f.members, f.n_members, sizeof *f.members, by_numbers);
        f.status = find_lengths(&f, err);
        if (f.status == SONO_OK)
            f.status = open_branch(out, (branch){&f, 0, f.n_members, 0}, err);
    }
    free(f.members);
    return f.status;
}
