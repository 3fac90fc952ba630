/* Answers the requests of the process that started it, until that closes the connection. */
#include <stdlib.h>
#include <string.h>

#include "base/os/program/parent.h"
#include "formats/containers/hdf5/child.h"

static operation *const operations[SONO_HDF5_N_OPERATIONS] = {
    [SONO_HDF5_OPEN_FILE] = open_file,
    [SONO_HDF5_CLOSE_FILE] = close_file,
    [SONO_HDF5_FIND] = find_object,
    [SONO_HDF5_NAMES] = list_names,
    [SONO_HDF5_ATTRIBUTE_TEXT] = read_attribute_text,
    [SONO_HDF5_ATTRIBUTE_NUMBERS] = read_attribute_numbers,
    [SONO_HDF5_REFERENCES] = list_references,
    [SONO_HDF5_TABLE] = read_table,
    [SONO_HDF5_OPEN_DATASET] = open_dataset,
    [SONO_HDF5_DESCRIBE] = describe_datasets,
    [SONO_HDF5_CLOSE_DATASET] = close_dataset,
    [SONO_HDF5_LOCATE] = locate_chunks,
    [SONO_HDF5_READ] = read_values,
};

void *reply_extend(child *c, size_t bytes)
{
    if (bytes > SIZE_MAX / 4)
        return NULL;
    if (c->reply_bytes + bytes > c->reply_capacity) {
        size_t capacity = 2 * c->reply_bytes + bytes;
        char *larger = realloc(c->reply, capacity);
        if (!larger)
            return NULL;
        c->reply = larger;
        c->reply_capacity = capacity;
    }
    c->reply_bytes += bytes;
    return c->reply + c->reply_bytes - bytes;
}

sono_status reply_add(child *c, const void *data, size_t bytes, sono_error *err)
{
    void *place = reply_extend(c, bytes);
    if (!place)
        return sono_fail_memory(err);
    memcpy(place, data, bytes);
    return SONO_OK;
}

static bool receive_request(child *c)
{
    return sono_parent_receive(&c->request, sizeof c->request, &c->passed_fd) &&
           c->request.operation < SONO_HDF5_N_OPERATIONS;
}

/* The reply's buffer begins with room for its header. */
static bool send_reply(child *c, sono_status status)
{
    sono_hdf5_reply_header header = {.status = status, .bytes = c->reply_bytes - sizeof header};
    memcpy(c->reply, &header, sizeof header);
    return sono_parent_send(c->reply, c->reply_bytes);
}

static bool answer(child *c, char *texts)
{
    sono_error err;
    if (!sono_parent_receive(texts, c->request.text_bytes, NULL))
        return false;
    for (size_t i = 0, at = 0; i < SONO_HDF5_MAX_TEXTS; i++) {
        c->texts[i] = at < c->request.text_bytes ? texts + at : NULL;
        at += c->texts[i] ? strlen(c->texts[i]) + 1 : 0;
    }
    c->reply_bytes = sizeof(sono_hdf5_reply_header);
    watchdog_begin_request(c->file_bytes);
    sono_status status = operations[c->request.operation](c, &err);
    watchdog_end_request();
    if (status != SONO_OK) {
        c->reply_bytes = sizeof(sono_hdf5_reply_header);
        reply_add(c, err.message, strlen(err.message), &err);
    }
    return c->request.operation == SONO_HDF5_CLOSE_DATASET || send_reply(c, status);
}

/* An argument is a folder of filters, which come before the system's. */
int main(int argc, char **argv)
{
    static child c;
    sono_parent_attach("sonopipe-hdf5");
    H5dont_atexit();
    bool goes_on = reply_extend(&c, sizeof(sono_hdf5_reply_header) + sizeof(sono_error)) &&
                   H5Eset_auto2(H5E_DEFAULT, NULL, NULL) >= 0 &&
                   (argc < 2 || H5PLprepend(argv[1]) >= 0) && watchdog_start();
    while (goes_on && receive_request(&c)) {
        char *texts = calloc(c.request.text_bytes + 1, 1);
        goes_on = texts && answer(&c, texts);
        free(texts);
    }
    _Exit(!goes_on);
}
