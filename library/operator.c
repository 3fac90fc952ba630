/* The public calls on an operator. All but create leave the thread's current device as it was. */
#include <string.h>

#include "analysis/operator/operator.h"
#include "base/device.h"
#include "library/catalog.h"

static sono_device_visit enter(const sono_operator *op)
{
    return op->target && sono_target_is_gpu(op->target) ? sono_device_enter(op->target->gpu.index)
                                                        : (sono_device_visit){0};
}

static sono_status leave(sono_operator *op, sono_device_visit visit, sono_status status,
                         sono_error *err)
{
    status = sono_operator_end(op, status, err);
    sono_device_leave(visit);
    return status;
}

sono_status sono_operator_create(sono_operator **out, const char *keys_json,
                                 const sono_options *options, sono_error *err)
{
    cJSON *keys = NULL;
    *out = NULL;
    if (!keys_json)
        return sono_refuse(err, "keys", "need JSON text, got NULL");
    SONO_TRY(sono_config_parse(&keys, keys_json, strlen(keys_json), err));
    const sono_status status = sono_operator_open(out, keys, options ? options : &(sono_options){0},
                                                  sono_library_catalog(), err);
    cJSON_Delete(keys);
    if (status != SONO_OK)
        sono_operator_destroy(out);
    return status;
}

void sono_operator_destroy(sono_operator **op)
{
    if (!*op)
        return;
    const sono_device_visit visit = enter(*op);
    sono_operator_close(*op);
    sono_device_leave(visit);
    *op = NULL;
}

const char *sono_operator_describe(const sono_operator *op) { return op->about_text; }
void sono_operator_samples(const sono_operator *op, sono_array *out) { *out = op->samples; }
void sono_operator_images(const sono_operator *op, sono_array *out) { *out = op->images; }

sono_status sono_operator_forward(sono_operator *op, const sono_array *images,
                                  const sono_array *samples, sono_error *err)
{
    const sono_device_visit visit = enter(op);
    return leave(op, visit, sono_operator_run_forward(op, images, samples, err), err);
}

sono_status sono_operator_adjoint(sono_operator *op, const sono_array *samples,
                                  const sono_array *images, sono_error *err)
{
    const sono_device_visit visit = enter(op);
    return leave(op, visit, sono_operator_run_adjoint(op, samples, images, err), err);
}

sono_status sono_operator_set(sono_operator *op, const sono_array values[SONO_N_PARAMETERS],
                              sono_error *err)
{
    const sono_device_visit visit = enter(op);
    return leave(op, visit, sono_operator_run_set(op, values, err), err);
}

sono_status sono_operator_gradient(sono_operator *op, const sono_array out[SONO_N_PARAMETERS],
                                   const sono_array *samples, const sono_array *by_images,
                                   sono_error *err)
{
    const sono_device_visit visit = enter(op);
    return leave(op, visit, sono_operator_run_gradient(op, out, samples, by_images, err), err);
}
