#include "model/transmits/firing.h"

#include <stdlib.h>

#include "base/free_bytes.h"
#include "model/transmits/transmits.h"

/* The result is a flight time, except that a `delays` transmit uses the clock of its delays. */
static double firing_s(const sono_acquisition *a, const sono_transmit *t, size_t element)
{
    if (a->wave == SONO_WAVE_DELAYS)
        return t->delays_s[element];
    if (t->front == SONO_LEG_ELEMENT)
        return 0;
    return t->passage_s +
           sono_front_travel_m(t, a->probe.positions_m[element]) / sono_transmit_speed(t, a);
}

sono_status sono_firing_times_create(double **out_s, const sono_acquisition *a, sono_error *err)
{
    size_t n = a->probe.n_elements;
    SONO_TRY(sono_host_check_free_bytes(a->n_transmits * n, sizeof(double), "acquisition.transmits",
                                        "firings", err));
    if (!(*out_s = malloc(a->n_transmits * n * sizeof(double))))
        return sono_fail_memory(err);
    for (size_t t = 0; t < a->n_transmits; t++) {
        const sono_transmit *transmit = &a->transmits[t];
        double *row_s = *out_s + t * n, first_s = INFINITY;
        for (size_t e = 0; e < n; e++) {
            row_s[e] = sono_acquisition_amplitude(a, t, e) != 0 ? firing_s(a, transmit, e) : NAN;
            first_s = fmin(first_s, row_s[e]);
        }
        for (size_t e = 0; e < n; e++)
            row_s[e] -= transmit->t0_s + (a->from_first_firing ? first_s : 0);
    }
    return SONO_OK;
}
