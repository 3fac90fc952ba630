/* The rules of fusion. Each asks one stage what it does, and tells the other to do that too. */
#include "stages/fusion.h"

#include "stages/list.h"

static bool compound_while_beamforming(const sono_fusion *pair)
{
    if (!sono_accumulate_is_coherent(pair->absorbed_state))
        return false;
    sono_beamform_sum_transmits(pair->runner_state);
    return true;
}

static bool demodulate_while_beamforming(const sono_fusion *pair)
{
    const sono_demodulation *demodulation = sono_demodulate_problem(pair->absorbed_state);
    return demodulation &&
           sono_beamform_take_rf(pair->runner, pair->runner_state, demodulation, pair->is_required);
}

static bool take_power_while_filtering(const sono_fusion *pair)
{
    sono_clutter_filter_give_power(pair->runner_state);
    return true;
}

const sono_fusion_rule sono_fusion_rules[] = {
    {&sono_stage_beamform, &sono_stage_accumulate, SONO_ABSORBED_AFTER, compound_while_beamforming},
    {&sono_stage_beamform, &sono_stage_demodulate, SONO_ABSORBED_BEFORE,
     demodulate_while_beamforming},
    {&sono_stage_clutter_filter, &sono_stage_power_doppler, SONO_ABSORBED_AFTER,
     take_power_while_filtering},
    {0},
};
