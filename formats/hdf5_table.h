/* An HDF5 dataset whose rows have a number and texts. */
#ifndef SONO_FORMATS_HDF5_TABLE_H
#define SONO_FORMATS_HDF5_TABLE_H

#include <hdf5.h>

#include "formats/hdf5_store.h"

/* sono_hdf5_visit_table for an open dataset, under the libraries' lock. Errors name no table. */
sono_status sono_hdf5_table_visit(const sono_store *store, hid_t dataset, sono_table_names names,
                                  sono_row_visitor *visitor, void *context, sono_error *err);

#endif
