/* Makes the calls of the producer's library that it reads from standard input, and prints the
 * status of each, the open first.
 *
 *   scripted_producer ENDPOINT FILE N_TRANSMITS TRANSMIT_BYTES SKIP TIMEOUT_S
 *
 *   begin SEQUENCE TIMESTAMP_S INDEX    fills the frame with that one of FILE
 *   field NAME NUMBER...
 *   publish N_TRANSMITS
 *   end
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sonopipe_producer.h"

static void reply(const sono_producer *producer, sono_producer_status status)
{
    static const char *const names[] = {"ok", "skipped", "timeout", "closed", "error"};
    printf("%s %s\n", names[status],
           status > SONO_PRODUCER_SKIPPED ? sono_producer_error(producer) : "");
    fflush(stdout);
}

static sono_producer_status begin(sono_producer *producer, char *words, FILE *file,
                                  size_t frame_bytes)
{
    uint64_t sequence = strtoull(words, &words, 10);
    double timestamp_s = strtod(words, &words);
    long offset = (long)(strtoull(words, NULL, 10) * frame_bytes);
    void *frame;
    sono_producer_status status = sono_producer_begin(producer, &frame, sequence, timestamp_s);
    if (frame && (!file || fseek(file, offset, SEEK_SET) ||
                  fread(frame, 1, frame_bytes, file) != frame_bytes))
        abort();
    return status;
}

static sono_producer_status set_field(sono_producer *producer, char *words)
{
    double values[256];
    size_t n = 0;
    char *rest, *name = strtok_r(words, " \n", &rest);
    for (char *word; n < sizeof values / sizeof *values && (word = strtok_r(NULL, " \n", &rest));)
        values[n++] = strtod(word, NULL);
    return sono_producer_set_field(producer, name, values, n);
}

int main(int argc, char **argv)
{
    if (argc != 7)
        return 2;
    FILE *file = fopen(argv[2], "rb");
    if (file)
        setvbuf(file, NULL, _IONBF, 0);
    sono_producer_options options = {.endpoint = argv[1],
                                     .n_transmits = strtoull(argv[3], NULL, 10),
                                     .transmit_bytes = strtoull(argv[4], NULL, 10),
                                     .skip_when_full = argv[5][0] == '1',
                                     .timeout_s = strtod(argv[6], NULL)};
    sono_producer *producer;
    sono_producer_status status = sono_producer_open(&producer, &options);
    reply(producer, status);
    for (char line[8192]; fgets(line, sizeof line, stdin); reply(producer, status)) {
        char *words = line + strcspn(line, " ");
        if (line[0] == 'b')
            status = begin(producer, words, file, options.n_transmits * options.transmit_bytes);
        else if (line[0] == 'f')
            status = set_field(producer, words);
        else if (line[0] == 'p')
            status = sono_producer_publish(producer, strtoull(words, NULL, 10));
        else
            status = sono_producer_end(producer);
    }
    sono_producer_close(&producer);
    return 0;
}
