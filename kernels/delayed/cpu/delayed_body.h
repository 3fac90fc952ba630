/* A CPU unit's kernels. The including file defines UNIT and LANES. One thread does a whole strip.
 */
#include "kernels/delayed/combine_lanes.h"
#include "kernels/delayed/delay_lanes.h"

static sono_status tabulate(const sono_delayed_plan *plan, const sono_strip *strip,
                            sono_stream stream, sono_error *err)
{
    (void)stream, (void)err;
    for (size_t i = 0; i < sono_round_up(strip->n_pixels, LANES); i++)
        tabulate_pixel(plan, strip, i, 0, 1);
    return SONO_OK;
}

static void store_channel(const sono_delayed_plan *plan, const sono_strip *strip, size_t block,
                          size_t channel, const vc *value, const vf *weight)
{
    const size_t first = block * LANES, n = SONO_MIN(strip->n_pixels - first, LANES);
    if (plan->options.output != SONO_DELAYED_CHANNELS) {
        for (size_t l = 0; l < n; l++) {
            float *to =
                strip->scratch + (first + l) * SONO_SCRATCH_PLANES * plan->n_padded + channel;
            to[0] = value->re[l];
            to[plan->n_padded] = value->im[l];
            to[2 * plan->n_padded] = (*weight)[l];
        }
    } else if (channel < plan->problem.n_receivers) {
        float *to = strip->out + 2 * (channel * plan->n_columns + strip->first_column + first);
        for (size_t l = 0; l < n; l++) {
            to[2 * l] = value->re[l];
            to[2 * l + 1] = value->im[l];
        }
    }
}

static sono_status delay(const sono_delayed_plan *plan, const sono_strip *strip, sono_stream stream,
                         sono_error *err)
{
    (void)stream, (void)err;
    for (size_t block = 0; block * LANES < strip->n_pixels; block++)
        for (size_t first = 0; first < plan->problem.n_receivers; first += CHANNELS) {
            vc values[CHANNELS];
            vf weights[CHANNELS];
            if (plan->problem.interpolation == SONO_CUBIC)
                delay_channels(values, weights, plan, strip, block, first, true);
            else
                delay_channels(values, weights, plan, strip, block, first, false);
            for (size_t c = 0; c < CHANNELS; c++)
                store_channel(plan, strip, block, first + c, &values[c], &weights[c]);
        }
    return SONO_OK;
}

static sono_status combine(const sono_delayed_plan *plan, const sono_strip *strip,
                           sono_stream stream, sono_error *err)
{
    (void)stream, (void)err;
    for (size_t i = 0; i < strip->n_pixels; i++) {
        aperture a = find_aperture(plan, strip, i, strip->workspace);
        write_pixel(plan, strip, i, apply_method(&a, &plan->options, plan->options.output));
    }
    return SONO_OK;
}

const sono_delayed_unit UNIT = {tabulate, delay, combine};
