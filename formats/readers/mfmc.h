/* What the two parts of the MFMC reader share. */
#ifndef SONO_FORMATS_READERS_MFMC_H
#define SONO_FORMATS_READERS_MFMC_H

#include "formats/field.h"

/* A law or a probe. */
typedef struct {
    uint64_t address;
    char *name;
    size_t first_element, n_elements; /* a probe's, among those of all the probes */
    size_t transmit, receiver;        /* what a law stands for, plus 1; 0 until it is read */
    bool is_inverted;                 /* as a receive law, its weighting is negative */
} sono_mfmc_object;

typedef struct {
    sono_field sequence;
    double rate_hz, centre_hz;
    sono_mfmc_object *objects; /* by address */
    size_t n_objects;
    sono_status listing;
    sono_error *err; /* for the listing */

    sono_mfmc_object *probes; /* copies of the sequence's own, in its order */
    size_t n_probes, n_elements, n_transmits;
    double *positions_m, *normals; /* [element][3] */
    double *delays_s, *weights;    /* [transmit][element], and a row for the law in hand */
    size_t most_transmits;
} sono_mfmc;

static inline sono_field sono_mfmc_member(const sono_mfmc *m, const sono_mfmc_object *o,
                                          const char *name)
{
    return sono_field_in(sono_field_at(m->sequence.input, o->name), name);
}

static inline sono_field sono_mfmc_attribute(const sono_mfmc *m, const sono_mfmc_object *o,
                                             const char *name)
{
    return sono_field_attribute(sono_field_at(m->sequence.input, o->name), name);
}

/* States the listed probes as one, with its wedge and centre frequency. */
sono_status sono_mfmc_put_probes(sono_mfmc *m, sono_error *err);

#endif
