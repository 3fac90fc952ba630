/* What comes from another process: acquire's messages, a ring's header, and a tap's messages. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "producer/sonopipe_producer.h"
#include "stages/sources/acquire/ring_file.h"
#include "tests/fuzz/fuzz.h"
#include "tools/viewer/plane.h"
#include "tools/viewer/tap_message.h"

enum { MOST_BYTES = 1 << 18, N_TRANSMITS = 3, TRANSMIT_BYTES = 2 * 4 * sizeof(float), N_SLOTS = 4 };

#define SOCKET "ipc://" FUZZ_SCRATCH "/in"
#define RING "shm://in"

static char filling[MOST_BYTES];

static size_t get_count(const cJSON *object, const char *key, size_t most)
{
    double value = cJSON_GetNumberValue(sono_json_get(object, key));
    return value > 0 ? (size_t)fmin(value, (double)most) : 0;
}

/* The same frames in three layouts: in place, reordered within a transmit, and across them. */
static sono_graph *start_acquire(const char *keys, size_t layout)
{
    static const char *const layouts[] = {
        "\"shape\": [3, 2, 4]",
        "\"shape\": [3, 4, 2], \"axes\": [\"transmit\", \"sample\", \"channel\"]",
        "\"shape\": [2, 3, 4], \"axes\": [\"channel\", \"transmit\", \"sample\"]",
    };
    char text[512];
    int n = snprintf(text, sizeof text,
                     "{\"stages\": [{\"type\": \"acquire\", \"dtype\": \"float32\", %s, %s, "
                     "\"batch_frames\": %zu, \"backlog_bytes\": 1e6, "
                     "\"acquisition\": {\"sample_rate_hz\": 1e6}}]}",
                     keys, layouts[layout % SONO_COUNT(layouts)], 1 + layout % 2);
    cJSON *config = fuzz_parse((const uint8_t *)text, (size_t)n);
    sono_graph *graph = fuzz_start_graph(config);
    cJSON_Delete(config);
    return graph;
}

static void send_message(void *socket, const cJSON *message)
{
    const cJSON *header = sono_json_get(message, "header");
    char *printed = cJSON_PrintUnformatted(header);
    const char *text = cJSON_IsString(header) ? header->valuestring : printed ? printed : "";
    size_t n_parts = get_count(message, "n_parts", 3), bytes = get_count(message, "bytes", 4096);
    memset(filling, (int)get_count(message, "byte", 255), bytes);
    zmq_send(socket, text, strlen(text), ZMQ_DONTWAIT | (n_parts > 1 ? ZMQ_SNDMORE : 0));
    for (size_t part = 2; part <= n_parts; part++)
        zmq_send(socket, filling, bytes, ZMQ_DONTWAIT | (part < n_parts ? ZMQ_SNDMORE : 0));
    cJSON_free(printed);
}

/* {"layout", "messages": [{"header", "n_parts", "bytes", "byte"}]} */
void fuzz_acquire(const uint8_t *data, size_t size)
{
    enum { MOST_MESSAGES = 64 };
    static const char end[] = "{\"end\": true}";
    static void *context;
    cJSON *script = fuzz_parse(data, size);
    const cJSON *messages = sono_json_get(script, "messages");
    if (messages && sono_json_length(messages) <= MOST_MESSAGES) {
        sono_graph *graph =
            start_acquire("\"endpoint\": \"ipc://in\"", get_count(script, "layout", 5));
        context = context ? context : zmq_ctx_new();
        void *socket = zmq_socket(context, ZMQ_PUSH);
        /* Or what one input left unsent would reach the next one's graph. */
        zmq_setsockopt(socket, ZMQ_RECONNECT_IVL, &(int){-1}, sizeof(int));
        zmq_setsockopt(socket, ZMQ_LINGER, &(int){0}, sizeof(int));
        FUZZ_NEED(zmq_connect(socket, SOCKET) == 0);
        for (const cJSON *message = messages->child; message; message = message->next)
            send_message(socket, message);
        zmq_send(socket, end, strlen(end), ZMQ_DONTWAIT);
        fuzz_pull(graph, SIZE_MAX);
        zmq_close(socket);
        sono_graph_destroy(&graph);
    }
    cJSON_Delete(script);
}

/* One byte for the layout, and then what a producer leaves in the header and slots. */
void fuzz_ring(const uint8_t *data, size_t size)
{
    enum { SLOTS_BYTES = N_SLOTS * sizeof(sono_ring_slot) };
    if (size <= SLOTS_BYTES)
        return;
    sono_graph *graph = start_acquire("\"endpoint\": \"" RING "\", \"n_slots\": 4", data[0]);
    struct stat file;
    int fd = shm_open("/sonopipe.in", O_RDWR, 0);
    FUZZ_NEED(fd >= 0 && fstat(fd, &file) == 0);
    sono_ring *ring = mmap(NULL, (size_t)file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    FUZZ_NEED(ring != MAP_FAILED);
    memset((char *)ring + ring->data_offset, data[0], (size_t)N_TRANSMITS * TRANSMIT_BYTES);
    memcpy(ring->slots, data + 1, SLOTS_BYTES);
    /* The bells are left alone: a producer that silences them only makes the wait longer. */
    memcpy(ring, data + 1 + SLOTS_BYTES,
           SONO_MIN(size - 1 - SLOTS_BYTES, offsetof(sono_ring, published)));
    ring->ended = 1;
    sono_shared_event_signal(&ring->published);
    fuzz_pull(graph, SIZE_MAX);
    sono_graph_destroy(&graph);
    munmap(ring, (size_t)file.st_size);
    close(fd);
}

/* The bits in which the ring that a producer finds differs from a good one. */
void fuzz_producer(const uint8_t *data, size_t size)
{
    sono_ring_file file = {RING, "/sonopipe.in", N_SLOTS, N_TRANSMITS,
                           .frame_bytes = (size_t)N_TRANSMITS * TRANSMIT_BYTES};
    sono_error err;
    fuzz_need_ok(sono_ring_file_open(&file, false, &err), &err);
    for (size_t i = 0; i < SONO_MIN(size, sono_ring_file_bytes(&file)); i++)
        ((uint8_t *)file.ring)[i] ^= data[i];
    const sono_producer_options options = {RING, N_TRANSMITS, TRANSMIT_BYTES, true, 1e-6};
    sono_producer *producer = NULL;
    if (sono_producer_open(&producer, &options) == SONO_PRODUCER_OK) {
        void *frame;
        for (uint64_t sequence = 0; sequence <= N_SLOTS; sequence++)
            if (sono_producer_begin(producer, &frame, sequence, 0) == SONO_PRODUCER_OK) {
                memset(frame, 0, file.frame_bytes);
                sono_producer_publish(producer, 1);
                sono_producer_publish(producer, N_TRANSMITS);
            }
        sono_producer_end(producer);
    }
    sono_producer_close(&producer);
    sono_ring_file_close(&file);
}

/* What the header asks for, if that is little, so that most messages get past their size. */
static size_t count_array_bytes(const cJSON *header)
{
    sono_dtype dtype;
    const char *name = cJSON_GetStringValue(sono_json_get(header, "dtype"));
    const cJSON *shape = sono_json_get(header, "shape");
    double bytes = name && sono_dtype_from_name(&dtype, name) ? (double)sono_dtype_bytes(dtype) : 1;
    for (const cJSON *length = shape ? shape->child : NULL; length; length = length->next)
        bytes *= cJSON_GetNumberValue(length);
    return bytes >= 0 && bytes <= MOST_BYTES ? (size_t)bytes : 1;
}

static void show(const view_frame *frame, size_t index)
{
    view_reply reply = {0};
    sono_error err;
    cJSON *point_m = cJSON_CreateDoubleArray((double[]){0, 0, 0.01}, 3);
    view_refracted_delays refracted_delays = {0};
    const view_choice choice = {index,
                                index,
                                index,
                                index,
                                (int)(index % 3),
                                point_m,
                                1,
                                .refracted_delays = &refracted_delays,
                                .projects = index % 2,
                                .has_tiles = true,
                                .slices = {index, index, index},
                                .as_tracks = index % 2};
    view_reply_begin(&reply, cJSON_CreateObject());
    view_add_fields(reply.header, frame);
    if (view_cut(&reply, frame, &choice, true, &err) == SONO_OK)
        fuzz_need_ok(view_reply_end(&reply, &err), &err);
    view_refracted_delays_clear(&refracted_delays);
    view_reply_destroy(&reply);
    cJSON_Delete(point_m);
}

/* A header. It comes three times, and each time a page asks for another part of its frame. */
void fuzz_tap(const uint8_t *data, size_t size)
{
    cJSON *header = fuzz_parse(data, size);
    zmq_msg_t parts[VIEW_TAP_PARTS];
    const size_t sizes[VIEW_TAP_PARTS] = {2, size, count_array_bytes(header)};
    for (size_t i = 0; i < VIEW_TAP_PARTS; i++) {
        zmq_msg_init_size(&parts[i], sizes[i]);
        memset(zmq_msg_data(&parts[i]), 'a', sizes[i]);
    }
    memcpy(zmq_msg_data(&parts[1]), data, size);
    view_tap_reader reader = {0};
    view_frame *frame;
    sono_error err;
    for (size_t i = 0; i < 3 && view_tap_read(&frame, &reader, parts, &err) == SONO_OK; i++) {
        show(frame, 1000 * i);
        view_frame_release(&frame);
    }
    view_tap_reader_clear(&reader);
    for (size_t i = 0; i < VIEW_TAP_PARTS; i++)
        zmq_msg_close(&parts[i]);
    cJSON_Delete(header);
}
