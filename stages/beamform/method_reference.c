/* A transmit's share of a pixel needs the sums over all transmits, which are worked out once. */
#include "stages/beamform/method_reference.h"

#include <stdlib.h>

#include "stages/reference.h"

typedef struct {
    size_t pixel, value;
} request;

typedef struct {
    const sono_query *query;
    sono_pixel_ref *answer;
    const void *context;
    request *requests;   /* by pixel */
    size_t *values;      /* [request] */
    double *term_powers; /* [request] */
} job;

static int by_pixel(const void *a, const void *b)
{
    size_t left = ((const request *)a)->pixel, right = ((const request *)b)->pixel;
    return (left > right) - (left < right);
}

/* The first request for a pixel answers them all. */
static void answer_request(void *context, size_t first, size_t worker)
{
    const job *j = context;
    size_t pixel = j->requests[first].pixel, end = first;
    (void)worker;
    if (first > 0 && j->requests[first - 1].pixel == pixel)
        return;
    for (; end < j->query->n_values && j->requests[end].pixel == pixel; end++)
        j->values[end] = j->requests[end].value;
    j->term_powers[first] = j->answer(j->context, j->query, pixel, j->values + first, end - first);
}

sono_status sono_answer_by_pixel(sono_stage *stage, sono_query *query, size_t n_pixels,
                                 sono_pixel_ref *answer, const void *context, sono_error *err)
{
    size_t n = query->n_values;
    job j = {query,
             answer,
             context,
             calloc(n, sizeof(request)),
             calloc(n, sizeof(size_t)),
             calloc(n, sizeof(double))};
    bool has_memory = j.requests && j.values && j.term_powers;
    if (has_memory) {
        for (size_t i = 0; i < n; i++)
            j.requests[i] = (request){sono_query_index(query, i) % n_pixels, i};
        qsort(j.requests, n, sizeof *j.requests, by_pixel);
        sono_threads_for(sono_stage_threads(stage), n, answer_request, &j);
        for (size_t i = 0; i < n; i++) {
            has_memory &= !(j.term_powers[i] < 0);
            query->term_power += j.term_powers[i];
        }
    }
    free(j.requests);
    free(j.values);
    free(j.term_powers);
    return has_memory ? SONO_OK : sono_fail_memory(err);
}

typedef struct {
    const sono_das_problem *problem;
    const uint32_t *places;
    size_t n_pixels;
} images;

/* An error in S grows by the image's degree in S where it is in phase with S, and else not. */
static double error_gain(sono_method method)
{
    double degree = method == SONO_METHOD_COHERENCE_FACTOR ? 3 : 2;
    return (degree * degree + 1) / 2;
}

static double answer_shares(const void *context, const sono_query *q, size_t pixel,
                            const size_t *indices, size_t n)
{
    const images *of = context;
    const sono_das_problem *p = of->problem;
    size_t place = of->places ? of->places[pixel] : pixel;
    sono_das_sums all, part;
    sono_das_ref_sums(&all, p, q->in.data, q->in.format->dtype, place, 0, p->n_transmits);
    double power = 0;
    for (size_t i = 0; i < n; i++) {
        size_t transmit = sono_query_index(q, indices[i]) / of->n_pixels;
        power += sono_das_ref_sums(&part, p, q->in.data, q->in.format->dtype, place, transmit, 1);
        sono_method_share(q->values[indices[i]], p->method, part, all);
    }
    return power * error_gain(p->method) * pow(sono_method_factor(p->method, all), 2);
}

sono_status sono_answer_by_method(sono_stage *stage, sono_query *query,
                                  const sono_das_problem *problem, const uint32_t *places,
                                  size_t n_pixels, sono_error *err)
{
    const images of = {problem, places, n_pixels};
    return sono_answer_by_pixel(stage, query, n_pixels, answer_shares, &of, err);
}
