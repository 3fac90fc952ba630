/* A finisher's work at one pixel, which the CPU and the GPU share. */
#ifndef SONO_KERNELS_DAS_METHOD_PIXEL_H
#define SONO_KERNELS_DAS_METHOD_PIXEL_H

#include "kernels/das/method.h"

SONO_BEGIN_C

enum { SONO_MASK_TRANSMITS = 64 };

/* masks[transmit / 64][receiver] has a bit for each pair that was recorded. */
SONO_INLINE size_t sono_count_masks(const sono_das_problem *p)
{
    return sono_ceil_div(p->n_transmits, SONO_MASK_TRANSMITS) * p->n_receivers;
}

/* Back-projection is valid only inside the detectors' surface. A pixel counts as inside if it lies
 * in front of the nearest detector. For any other method, every pixel counts as inside. */
SONO_INLINE bool sono_is_within_detectors(const sono_das_problem *p, sono_point at_m)
{
    double least = INFINITY, depth_m = 1;
    for (const sono_leg *leg = p->receive_legs; leg < p->receive_legs + p->n_receivers; leg++) {
        if (leg->area == 0)
            continue;
        const sono_point way = sono_way_from_strip(leg->position_m, &leg->strip, at_m);
        if (sono_dot(way, way) < least) {
            least = sono_dot(way, way);
            depth_m = sono_dot(way, leg->direction);
        }
    }
    return depth_m > -1e-9;
}

/* Neighbouring receivers mostly record the same transmits, so the sum of those transmits' weights
 * is reused. */
SONO_INLINE float sono_weigh_pixel(const sono_das_problem *p, const uint64_t *masks, size_t pixel)
{
    const sono_pixel point = sono_pixel_of(&p->grid, pixel);
    double total = 0;
    if (!sono_is_within_detectors(p, point.at_m))
        return 0;
    for (size_t first = 0; first < p->n_transmits; first += SONO_MASK_TRANSMITS) {
        const size_t n = SONO_MIN(p->n_transmits - first, (size_t)SONO_MASK_TRANSMITS);
        float sent[SONO_MASK_TRANSMITS], heard = 0;
        for (size_t i = 0; i < n; i++)
            sent[i] = (float)fabs(sono_leg_term(&p->transmit_legs[first + i], point).weight);
        uint64_t mask = 0;
        for (size_t r = 0; r < p->n_receivers; r++, masks++) {
            if (*masks != mask) {
                mask = *masks;
                heard = 0;
                for (size_t i = 0; i < n; i++)
                    heard += sent[i] * (float)(mask >> i & 1);
            }
            const sono_leg *leg = &p->receive_legs[r];
            if (heard != 0)
                total += sono_leg_is_weighted(leg) ? heard * fabs(sono_leg_term(leg, point).weight)
                                                   : heard;
        }
    }
    return (float)total;
}

/* images and powers are [frame][image][pixel]. */
typedef struct {
    sono_method method;
    float *images;
    const float *powers, *weights;
    double n_pairs;
    size_t n_frames, n_images, n_pixels;
} sono_finish_job;

SONO_INLINE sono_das_sums sono_sums_at(const sono_finish_job *job, size_t at)
{
    sono_das_sums sums = {job->images[2 * at], job->images[2 * at + 1],
                          job->powers ? job->powers[at] : 0, 0};
    return sums;
}

SONO_INLINE void sono_finish_pixel(const sono_finish_job *job, size_t frame, size_t pixel)
{
    const size_t first = frame * job->n_images * job->n_pixels + pixel;
    const size_t end = first + job->n_images * job->n_pixels;
    sono_das_sums all = {0, 0, 0, job->weights ? job->weights[pixel] : job->n_pairs};
    for (size_t at = first; at < end; at += job->n_pixels)
        sono_das_sums_add(&all, sono_sums_at(job, at));
    for (size_t at = first; at < end; at += job->n_pixels) {
        double share[2];
        sono_method_share(share, job->method, sono_sums_at(job, at), all);
        job->images[2 * at] = (float)share[0];
        job->images[2 * at + 1] = (float)share[1];
    }
}

/* `masks` is on the host. Complete on return. */
sono_status sono_weigh_cuda(float *weights, const sono_das_problem *problem, const uint64_t *masks,
                            sono_error *err);
sono_status sono_finish_cuda(const sono_finish_job *job, sono_stream stream, sono_error *err);

SONO_END_C

#endif
