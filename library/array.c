/* The public calls on arrays. */
#include "base/array.h"
#include "base/device.h"
#include "base/gpu.h"

const char *sono_version(void) { return SONO_VERSION; }

sono_status sono_array_copy(const sono_array *to, const sono_array *from, sono_error *err)
{
    SONO_TRY(sono_array_check(to, err));
    SONO_TRY(sono_array_check(from, err));
    char want[SONO_ARRAY_TEXT], got[SONO_ARRAY_TEXT];
    if (!sono_array_is_like(to, from))
        return sono_refuse(err, NULL, "need %s, got %s", sono_array_text(want, from),
                           sono_array_text(got, to));
    if (!to->data || !from->data)
        return sono_refuse(err, "data", "is NULL");
    return sono_array_transfer(to, from, NULL, err);
}

sono_status sono_array_allocate(sono_array *array, sono_error *err)
{
    array->data = array->imaginary = NULL;
    array->has_strides = false;
    SONO_TRY(sono_array_check(array, err));
    if (array->on_device)
        SONO_TRY(sono_gpu_select(NULL, array->card, err));
    return sono_memory_create(&array->data, array->on_device ? SONO_DEVICE : SONO_HOST,
                              sono_array_bytes(array), err);
}

void sono_array_free(sono_array *array)
{
    sono_device_visit visit = {0};
    if (array->on_device && array->data)
        visit = sono_device_enter(array->card);
    sono_memory_destroy(array->data, array->on_device ? SONO_DEVICE : SONO_HOST);
    sono_device_leave(visit);
    array->data = NULL;
}
