/* The I/O catalog's read_array and read_list: arrays that a config leaves in a file. */
#ifndef SONO_STAGES_IO_ARRAYS_H
#define SONO_STAGES_IO_ARRAYS_H

#include "pipeline/stage.h"

sono_array_reader sono_read_named_array;
sono_list_reader sono_read_as_list;

#endif
