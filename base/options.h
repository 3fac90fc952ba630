/* Option tables. One table drives the parsing, validation, help and JSON schema of an object. */
#ifndef SONO_BASE_OPTIONS_H
#define SONO_BASE_OPTIONS_H

#include <math.h>

#include "base/json.h"

typedef enum {
    SONO_OPTION_NUMBER, /* double */
    SONO_OPTION_COUNT,  /* size_t */
    SONO_OPTION_FLAG,   /* bool */
    SONO_OPTION_TEXT,   /* const char *, NULL if absent */
    SONO_OPTION_CHOICE, /* int: an index into choices */
    SONO_OPTION_JSON,   /* const cJSON *, NULL if absent, for the owner to read */
} sono_option_type;

typedef enum { SONO_GIVES_NOTHING, SONO_GIVES_ACQUISITION, SONO_GIVES_GRID } sono_attachment;

typedef struct sono_option {
    const char *key; /* NULL ends the table */
    size_t offset;
    sono_option_type type;
    bool required;
    bool live;         /* it may be set while the graph runs, if frames keep their shape */
    const char *needs; /* a stage's list that must have items for this to be offered as a control */
    bool has_auto;     /* a number that may also be "auto", which is read as NAN */
    double def;        /* outside min..max, NAN included, it stands for "not given" */
    double min, max;
    const char *const *choices;
    const char *json_types;            /* SONO_OPTION_JSON: "array", "number array", ... */
    const struct sono_option *members; /* of that object, or of each object of that list */
    const char *help;      /* a phrase, which messages quote; whole sentences may follow a "\n" */
    bool changes_no_frame; /* so a run may be resumed with another value */
    sono_attachment gives; /* to the stage's output, which may complete it from elsewhere */
} sono_option;

/* The field gives the key, offset and type. */
// clang-format off
#define SONO_OPTION(owner, field)                                                                  \
    .key = #field, .offset = offsetof(owner, field),                                               \
    .type = _Generic(((owner *)0)->field,                                                          \
                     double: SONO_OPTION_NUMBER, size_t: SONO_OPTION_COUNT,                        \
                     bool: SONO_OPTION_FLAG, const char *: SONO_OPTION_TEXT,                       \
                     int: SONO_OPTION_CHOICE, const cJSON *: SONO_OPTION_JSON)
// clang-format on

/* Fills the table's fields in `out` from object, which must outlive them; NULL gives the
 * defaults. An unknown or repeated key is an error, unless it is in `others`, a second table that
 * the caller reads separately. Errors name the key as prefix + key. */
sono_status sono_options_parse(void *out, const sono_option *table, const sono_option *others,
                               const cJSON *object, const char *prefix, sono_error *err);

/* Copies the fields of the table's live options from one such object to another. */
void sono_options_copy_live(void *to, const void *from, const sono_option *table);

/* Whether an absent option takes a value that a config could also give. */
static inline bool sono_option_has_default(const sono_option *o)
{
    if (o->required || o->type == SONO_OPTION_TEXT || o->type == SONO_OPTION_JSON)
        return false;
    if (o->has_auto && isnan(o->def))
        return true;
    return o->type == SONO_OPTION_FLAG || o->type == SONO_OPTION_CHOICE
               ? o->def >= 0
               : o->def >= o->min && o->def <= o->max;
}

/* That value, or null if there is none. The caller deletes it; NULL if memory ran out. */
cJSON *sono_option_default(const sono_option *o);

/* The option whose key is the first `length` bytes of this one, or NULL. The table may be NULL. */
const sono_option *sono_option_find(const sono_option *table, const char *key, size_t length);

#endif
