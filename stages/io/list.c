#include "stages/list.h"

#include "formats/maps/map_file.h"
#include "stages/io/arrays.h"

static const sono_stage_class *const classes[] = {
    &sono_stage_replay, &sono_stage_acquire, &sono_stage_image, &sono_stage_video,
    &sono_stage_save,   &sono_stage_record,  &sono_stage_tap,   NULL,
};

const sono_catalog sono_io_catalog = {.classes = classes,
                                      .more = &sono_core_catalog,
                                      .read_array = sono_read_named_array,
                                      .read_list = sono_read_as_list,
                                      .read_map = sono_map_file_read};
