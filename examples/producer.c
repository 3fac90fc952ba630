/* A pretend scanner for configs/live.json and configs/live_record.json: a point that starts at
 * x = -2 mm, z = 20 mm and moves 0.1 mm along x in each frame.
 *
 *   example_producer ENDPOINT [N_FRAMES]
 */
#include <stdio.h>
#include <stdlib.h>

#include "sonopipe_producer.h"

enum { N_TRANSMITS = 3, N_CHANNELS = 64, N_SAMPLES = 1024 };

static const double steer_rad[N_TRANSMITS] = {-0.1, 0, 0.1};
static const double sample_rate_hz = 20e6, center_frequency_hz = 5e6, frame_rate_hz = 20;
static const double sound_speed_m_per_s = 1540, pitch_m = 0.3e-3, pulse_s = 0.2e-6;

static void receive_echoes(int16_t *traces, double steer, double x_m, double z_m)
{
    for (int c = 0; c < N_CHANNELS; c++) {
        double element_m = (c - (N_CHANNELS - 1) / 2.0) * pitch_m;
        double path_m = x_m * sin(steer) + z_m * cos(steer) + hypot(x_m - element_m, z_m);
        for (int n = 0; n < N_SAMPLES; n++) {
            double t_s = n / sample_rate_hz - path_m / sound_speed_m_per_s;
            double envelope = 1000 * exp(-0.5 * pow(t_s / pulse_s, 2));
            *traces++ = (int16_t)lrint(envelope * cos(2 * M_PI * center_frequency_hz * t_s));
        }
    }
}

static sono_producer_status scan(sono_producer *producer, uint64_t sequence)
{
    void *frame;
    sono_producer_status status =
        sono_producer_begin(producer, &frame, sequence, (double)sequence / frame_rate_hz);
    /* Each transmit sets off while the next is still being received. */
    for (size_t t = 0; t < N_TRANSMITS && status == SONO_PRODUCER_OK; t++) {
        receive_echoes((int16_t *)frame + t * N_CHANNELS * N_SAMPLES, steer_rad[t],
                       -2e-3 + 0.1e-3 * (double)(sequence % 40), 20e-3);
        status = sono_producer_publish(producer, t + 1);
    }
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: %s ENDPOINT [N_FRAMES]\n", argv[0]);
        return 2;
    }
    uint64_t n_frames = argc > 2 ? strtoull(argv[2], NULL, 10) : 200;
    sono_producer_options options = {.endpoint = argv[1],
                                     .n_transmits = N_TRANSMITS,
                                     .transmit_bytes = sizeof(int16_t) * N_CHANNELS * N_SAMPLES};
    sono_producer *producer;
    sono_producer_status status = sono_producer_open(&producer, &options);
    for (uint64_t sequence = 0; sequence < n_frames && status == SONO_PRODUCER_OK; sequence++)
        status = scan(producer, sequence);
    if (status == SONO_PRODUCER_OK)
        status = sono_producer_end(producer);
    if (status != SONO_PRODUCER_OK)
        fprintf(stderr, "%s\n", sono_producer_error(producer));
    sono_producer_close(&producer);
    return status != SONO_PRODUCER_OK;
}
