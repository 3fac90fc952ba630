/* A transmit's share of a pixel needs the sums over all transmits, which are worked out once. */
#include "stages/beamform/method_reference.h"

#include <stdlib.h>

#include "stages/reference.h"

typedef struct {
    size_t pixel, value;
} request;

typedef struct {
    const sono_query *query;
    const sono_das_problem *problem;
    const uint32_t *places;
    size_t n_pixels;
    request *requests;   /* by pixel */
    double *term_powers; /* [request] */
} job;

static int by_pixel(const void *a, const void *b)
{
    size_t left = ((const request *)a)->pixel, right = ((const request *)b)->pixel;
    return (left > right) - (left < right);
}

/* An error in S grows by the image's degree in S where it is in phase with S, and else not. */
static double error_gain(sono_method method)
{
    double degree = method == SONO_METHOD_COHERENCE_FACTOR ? 3 : 2;
    return (degree * degree + 1) / 2;
}

/* The first request for a pixel answers them all. */
static void answer_pixel(void *context, size_t first, size_t worker)
{
    const job *j = context;
    const sono_query *q = j->query;
    const sono_das_problem *p = j->problem;
    size_t pixel = j->requests[first].pixel, place = j->places ? j->places[pixel] : pixel;
    (void)worker;
    if (first > 0 && j->requests[first - 1].pixel == pixel)
        return;
    sono_das_sums all, part;
    sono_das_ref_sums(&all, p, q->in.data, q->in.format->dtype, place, 0, p->n_transmits);
    double gain = error_gain(p->method) * pow(sono_method_factor(p->method, all), 2);
    for (size_t i = first; i < q->n_values && j->requests[i].pixel == pixel; i++) {
        size_t value = j->requests[i].value, transmit = sono_query_index(q, value) / j->n_pixels;
        j->term_powers[i] =
            gain * sono_das_ref_sums(&part, p, q->in.data, q->in.format->dtype, place, transmit, 1);
        sono_method_share(q->values[value], p->method, part, all);
    }
}

sono_status sono_answer_by_method(sono_stage *stage, sono_query *query,
                                  const sono_das_problem *problem, const uint32_t *places,
                                  size_t n_pixels, sono_error *err)
{
    size_t n = query->n_values;
    job j = {
        query, problem, places, n_pixels, calloc(n, sizeof(request)), calloc(n, sizeof(double))};
    bool has_memory = j.requests && j.term_powers;
    if (has_memory) {
        for (size_t i = 0; i < n; i++)
            j.requests[i] = (request){sono_query_index(query, i) % n_pixels, i};
        qsort(j.requests, n, sizeof *j.requests, by_pixel);
        sono_threads_for(sono_stage_threads(stage), n, answer_pixel, &j);
        for (size_t i = 0; i < n; i++)
            query->term_power += j.term_powers[i];
    }
    free(j.requests);
    free(j.term_powers);
    return has_memory ? SONO_OK : sono_fail_memory(err);
}
