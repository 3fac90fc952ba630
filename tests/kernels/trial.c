#include "tests/kernels/trial.h"

#include <stdlib.h>

#include "base/json.h"
#include "tests/support.h"

#define OR(value, otherwise) ((value) ? (value) : (otherwise))

static scene with_defaults(scene s)
{
    s.elements = OR(s.elements, 17);
    s.rows = OR(s.rows, 1);
    s.nx = OR(s.nx, 35);
    s.ny = OR(s.ny, 1);
    s.nz = OR(s.nz, 37);
    s.samples = OR(s.samples, 333);
    s.frames = OR(s.frames, 1);
    s.max_frames = OR(s.max_frames, s.frames);
    s.step_mm = OR(s.step_mm, 0.11);
    s.z0_mm = OR(s.z0_mm, 10);
    s.sample_rate_mhz = OR(s.sample_rate_mhz, 7.3);
    s.carrier_mhz = s.no_carrier || s.method == SONO_METHOD_REAL_DMAS ? 0 : OR(s.carrier_mhz, 5);
    s.scale = OR(s.scale, 1);
    s.frame_gain = OR(s.frame_gain, 1);
    return s;
}

static size_t count_transmits(const scene *s) { return OR(s->angles, s->elements * s->rows); }

static void add_numbers(cJSON *list, const double *values, int n)
{
    cJSON_AddItemToArray(list, cJSON_CreateDoubleArray(values, n));
}

static void describe_transmits(cJSON *json, const scene *s)
{
    static const char *const kinds[][2] = {
        {"plane", "steer_rad"}, {"point", "source_m"}, {"delays", "delays_s"}};
    size_t kind = s->ragged_delays ? 2 : s->source_z_mm != 0;
    uint64_t seed = 2;
    cJSON_AddStringToObject(json, "type", s->angles ? kinds[kind][0] : "single_element");
    cJSON *list = s->angles ? cJSON_AddArrayToObject(json, kinds[kind][1]) : NULL;
    for (size_t t = 0; t < s->angles; t++) {
        double place = 0.5 * (t + 0.3) / s->angles - 0.25, delays_s[64];
        for (size_t e = 0; e < SONO_COUNT(delays_s); e++)
            delays_s[e] = 1e-6 * test_random(&seed);
        if (s->ragged_delays)
            add_numbers(list, delays_s, (int)s->elements);
        else if (s->source_z_mm)
            add_numbers(list, (double[]){0.01 * place, 0, 1e-3 * s->source_z_mm}, 3);
        else
            cJSON_AddItemToArray(list, cJSON_CreateNumber(place));
    }
}

static cJSON *describe_acquisition(const scene *s, bool rf)
{
    cJSON *json = cJSON_CreateObject(), *t0 = cJSON_AddArrayToObject(json, "t0_s");
    cJSON_AddNumberToObject(json, "sample_rate_hz",
                            1e6 * s->sample_rate_mhz * (rf ? s->decimation : 1));
    cJSON_AddNumberToObject(json, rf ? "center_frequency_hz" : "demodulation_frequency_hz",
                            1e6 * s->carrier_mhz);
    cJSON_AddStringToObject(json, "iq_phase_zero", "flight_time");
    cJSON_AddNumberToObject(json, "sound_speed_m_per_s", 1540);
    cJSON *positions =
        cJSON_AddArrayToObject(cJSON_AddObjectToObject(json, "probe"), "positions_m");
    for (size_t y = 0; y < s->rows; y++)
        for (size_t x = 0; x < s->elements; x++)
            add_numbers(positions,
                        (double[]){3e-4 * (x - 0.5 * (s->elements - 1)),
                                   3e-4 * (y - 0.5 * (s->rows - 1)), 0},
                        3);
    if (s->has_strips) {
        cJSON *probe = sono_json_get(json, "probe");
        cJSON_AddNumberToObject(probe, "length_m", 1e-3);
        cJSON_AddItemToObject(probe, "along", cJSON_CreateDoubleArray((double[]){0, 1, 0}, 3));
    }
    describe_transmits(cJSON_AddObjectToObject(json, "transmits"), s);
    cJSON *pairs = s->half_matrix || s->gaps ? cJSON_AddArrayToObject(json, "pairs") : NULL;
    for (size_t t = 0; t < count_transmits(s); t++) {
        double t0_us = s->t0_us + 0.137 * t * s->t0_varies + (t == 5 ? s->stray_us : 0);
        cJSON_AddItemToArray(t0, cJSON_CreateNumber(1e-6 * t0_us));
        for (size_t e = s->elements; pairs && e-- > 0;)
            if (s->half_matrix ? e >= t : (3 * t + e) % 5 != 0)
                add_numbers(pairs, (double[]){t, e}, 2);
    }
    return json;
}

static sono_format make_format(sono_acquisition **acquisition, const scene *s, bool rf)
{
    cJSON *json = describe_acquisition(s, rf);
    MUST(sono_acquisition_create(acquisition, json, 0, 0, !rf, &err));
    cJSON_Delete(json);
    size_t n_rows = (*acquisition)->has_pairs ? 1 : count_transmits(s);
    return (sono_format){.dtype = rf ? s->dtype : SONO_C64,
                         .n_transmits = n_rows,
                         .n_channels = (*acquisition)->n_traces / n_rows,
                         .n_samples =
                             rf ? s->samples * s->decimation - (s->decimation > 1) : s->samples,
                         .acquisition = *acquisition};
}

static void fill_frames(trial *t)
{
    const scene *s = &t->scene;
    size_t width = s->decimation ? 1 : 2, n = width * sono_format_size(&t->input);
    size_t spike = width * (t->input.n_samples * 3 + t->input.n_samples / 3);
    uint64_t seed = 1;
    t->frames = test_array(s->frames, sono_format_bytes(&t->input));
    for (size_t f = 0; f < s->frames; f++) {
        double scale = s->scale * pow(s->frame_gain, (double)f);
        for (size_t i = f * n; i < (f + 1) * n; i++) {
            double value = scale * (s->content == CONSTANT ? 1 : test_random(&seed));
            if (s->content == WEAK_AFTER_LOUD && i / width % t->input.n_samples > 20)
                value *= 1e-3;
            if (s->content == STILL && f)
                value = 1e-3 * value + sono_dtype_load(t->frames, t->input.dtype, i % n);
            if (s->content == SPIKE && f % 3 == 1 && i % n == spike)
                value = 1e6 * scale;
            if (s->content == SILENCE || (s->method == SONO_METHOD_REAL_DMAS && i % 2))
                value = 0;
            sono_dtype_store(t->frames, t->input.dtype, i, value + s->offset);
        }
    }
}

static sono_axis centred(size_t count, double step_mm)
{
    double half_m = 0.5e-3 * step_mm * (double)(count - 1);
    return (sono_axis){-half_m, half_m, count};
}

static sono_grid make_grid(trial *t)
{
    const scene *s = &t->scene;
    sono_grid grid = {.x = centred(s->nx, s->step_mm * (s->pixels == SONO_GRID_SECTOR ? 100 : 1)),
                      .y = centred(s->ny, s->step_mm),
                      .z = {1e-3 * s->z0_mm, 1e-3 * (s->z0_mm + s->step_mm * (s->nz - 1)), s->nz}};
    size_t n = sono_grid_size(&grid);
    if (s->pixels == SONO_GRID_POINTS)
        grid.points_m.host = t->points = test_array(n, sizeof *t->points);
    for (size_t i = 0; t->points && i < n; i++)
        t->points[i] = sono_grid_pixel(&grid, i * 2654435761u % n);
    grid.kind = s->pixels;
    return grid;
}

static sono_leg *leg_of(trial *t, size_t i)
{
    size_t n = t->setup.problem.n_transmits;
    return i < n ? &t->setup.legs.transmit[i] : &t->setup.legs.receive[i - n];
}

/* A third of the weights are 0, with a time that is nowhere near, and a third are negative. */
static void scramble(trial *t)
{
    sono_das_problem *p = &t->setup.problem;
    size_t n_pixels = sono_grid_size(&p->grid), n = (p->n_transmits + p->n_receivers) * n_pixels;
    double *times_s = t->table = test_array(n, sizeof(double) + sizeof(float));
    float *weights = (float *)(times_s + n);
    uint64_t seed = 3;
    for (size_t i = 0; i < n; i++) {
        sono_leg *leg = leg_of(t, i / n_pixels);
        double weight = test_random(&seed),
               noise_s = 1e-6 * t->scene.scrambled_us * test_random(&seed);
        weights[i] = fabs(weight) < 0.33 ? 0 : (float)weight;
        times_s[i] =
            weights[i] == 0
                ? -1
                : noise_s + sono_straight_term(leg, sono_grid_pixel(&p->grid, i % n_pixels)).time_s;
        leg->timing = SONO_TIMING_GIVEN;
        leg->is_shaded = true;
        leg->times_s.host = times_s + i / n_pixels * n_pixels;
        leg->weights.host = weights + i / n_pixels * n_pixels;
    }
    p->reciprocal = false;
}

void trial_place(trial *t, const sono_target *target)
{
    const sono_das_problem *p = &t->setup.problem;
    size_t n_legs = p->n_transmits + p->n_receivers, n_pixels = sono_grid_size(&p->grid);
    MUST(sono_das_setup_place(&t->setup, target, &err));
    if (!t->table || t->device_table || !sono_target_is_gpu(target))
        return;
    MUST(sono_gpu_duplicate(&t->device_table, t->table,
                            n_legs * n_pixels * (sizeof(double) + sizeof(float)), &err));
    for (size_t i = 0; i < n_legs; i++) {
        leg_of(t, i)->times_s.device = (double *)t->device_table + i * n_pixels;
        leg_of(t, i)->weights.device =
            (float *)((double *)t->device_table + n_legs * n_pixels) + i * n_pixels;
    }
}

void trial_create(trial *t, const scene *given)
{
    *t = (trial){.scene = with_defaults(*given)};
    const scene *s = &t->scene;
    sono_grid grid = make_grid(t);
    t->input = make_format(&t->iq, s, false);
    sono_das_problem *p = &t->setup.problem;
    MUST(sono_das_setup_create(&t->setup, &t->input, &grid, &s->aperture, &err));
    cJSON *layers = cJSON_Parse(s->layers);
    MUST(sono_layers_parse(&t->layers, layers, &err));
    cJSON_Delete(layers);
    MUST(sono_das_setup_refract(&t->setup, &t->layers, t->iq, &err));
    if (s->scrambled_us)
        scramble(t);
    if (s->decimation) {
        t->input = make_format(&t->rf, s, true);
        MUST(sono_demodulation_create(&t->demodulation, &t->input, s->decimation, 0, &err));
        p->demodulation = &t->demodulation;
    }
    p->interpolation = s->interpolation;
    p->per_transmit = s->per_transmit;
    p->deterministic = s->deterministic;
    p->exact_samples = s->content == STILL;
    p->method = s->method;
    p->reciprocal &= !s->no_fold && !s->per_transmit && s->method == SONO_METHOD_DAS;
    p->max_frames = s->max_frames;
    p->group_transmits = OR(s->group, p->n_transmits);
    t->n_out = 2 * sono_grid_size(&grid) * (s->per_transmit ? p->n_transmits : 1);
    fill_frames(t);
}

void trial_destroy(trial *t)
{
    sono_das_setup_destroy(&t->setup);
    sono_layers_destroy(&t->layers);
    sono_memory_destroy(t->device_table, SONO_DEVICE);
    free(t->table);
    free(t->points);
    sono_demodulation_destroy(&t->demodulation);
    sono_acquisition_destroy(&t->rf);
    sono_acquisition_destroy(&t->iq);
    free(t->frames);
    free(t->want);
}

void trial_compute_reference(trial *t)
{
    const sono_das_problem *p = &t->setup.problem;
    size_t n_pixels = sono_grid_size(&p->grid);
    double *iq = test_array(p->n_traces * p->n_samples, 2 * sizeof *iq);
    t->want = test_array(t->scene.frames * t->n_out, sizeof *t->want);
    for (size_t f = 0; f < t->scene.frames; f++) {
        const void *frame = (char *)t->frames + f * sono_format_bytes(&t->input);
        if (p->demodulation)
            sono_demodulate_ref(iq, frame, p->demodulation);
        for (size_t i = 0; i < t->n_out / 2; i++)
            sono_das_ref(t->want + f * t->n_out + 2 * i, p, p->demodulation ? iq : frame,
                         p->demodulation ? SONO_C128 : SONO_C64, i % n_pixels, i / n_pixels,
                         p->per_transmit ? 1 : p->n_transmits);
    }
    free(iq);
}

void test_run_groups(float *images, const void *frames, size_t n_frames, size_t frame_bytes,
                     const sono_das_variant *v, void *plan, const sono_finisher *finisher)
{
    const sono_das_problem *p = finisher->problem;
    const sono_target *target = finisher->target;
    size_t in_bytes = n_frames * frame_bytes;
    size_t out_bytes =
        n_frames * sono_das_count_images(p) * sono_grid_size(&p->grid) * 2 * sizeof *images;
    void *in = test_buffer_create(target, frames, in_bytes);
    sono_das_call call = {.out = test_buffer_create(target, NULL, out_bytes),
                          .in = in,
                          .n_frames = n_frames,
                          .powers = finisher->powers};
    MUST(sono_finisher_clear(finisher, call.out, test_stream(target, 0), &err));
    test_finish_streams(target);
    for (; call.first_transmit < p->n_transmits; call.first_transmit += call.n_transmits) {
        call.n_transmits = SONO_MIN(p->group_transmits, p->n_transmits - call.first_transmit);
        call.stream = test_stream(target, call.first_transmit / p->group_transmits);
        MUST(v->run(plan, &call, &err));
    }
    test_finish_streams(target);
    MUST(sono_finisher_run(finisher, call.out, n_frames, test_stream(target, 0), &err));
    test_buffer_destroy(target, call.out, images, out_bytes);
    test_buffer_destroy(target, in, NULL, in_bytes);
}
