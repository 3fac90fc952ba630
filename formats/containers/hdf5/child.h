/* The program that calls the HDF5 library for a store; see formats/containers/hdf5_process.h. It
 * has one thread and one open file, and answers one request at a time. */
#ifndef SONO_FORMATS_CONTAINERS_HDF5_CHILD_H
#define SONO_FORMATS_CONTAINERS_HDF5_CHILD_H

#include <hdf5.h>

#include "formats/containers/hdf5_protocol.h"
#include "formats/containers/libraries.h"

typedef struct {
    hid_t file, links;
    size_t file_bytes;
    bool met_external_link;

    /* The current request. Texts that it lacks are NULL. */
    sono_hdf5_request request;
    const char *texts[SONO_HDF5_MAX_TEXTS];
    int passed_fd;

    char *reply;
    size_t reply_bytes, reply_capacity;
} child;

/* Each lengthens the reply. The first returns a pointer to the new bytes, or NULL if memory ran
 * out. */
void *reply_extend(child *c, size_t bytes);
sono_status reply_add(child *c, const void *data, size_t bytes, sono_error *err);

/* watchdog.c ends the process, with a last reply, if the library crashes or is stuck. */
bool watchdog_start(void);
void watchdog_begin_request(size_t file_bytes);
void watchdog_end_request(void);
void watchdog_note_progress(void);
void watchdog_note_read(size_t bytes);
void watchdog_allow(double cpu_s); /* more for each step of this request */

/* One for each sono_hdf5_operation. */
typedef sono_status operation(child *c, sono_error *err);
operation open_file, close_file;
operation find_object, list_names, read_attribute_text, read_attribute_numbers, list_references;
operation read_table;
operation open_dataset, describe_datasets, close_dataset, locate_chunks, read_values;

/* file.c. Where the chunk that begins at `origin` lies in the file. */
sono_status locate_chunk(sono_hdf5_chunk *out, hid_t dataset, const hsize_t *origin,
                         sono_error *err);

/* objects.c. *out is negative if there is no such object. The caller closes it. */
sono_status open_named(hid_t *out, child *c, const char *name, sono_error *err);
bool is_matlab_text(hid_t object);

/* dataset.c. Fails for a dataset whose values lie in other files. Ask before anything else of it,
 * since even its shape can make HDF5 open them. */
sono_status check_local(hid_t dataset, sono_error *err);

#endif
