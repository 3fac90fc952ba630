/* An SVD filter's basis on a CPU: the Gram matrix on the graph's threads, and its eigenvectors from
 * LAPACK. A BLAS's zherk would not do for the first: it may be slow, start threads of its own, or
 * be unsafe to call from ours. */
#include <complex.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/library.h"
#include "kernels/flow/flow_unit.h"

/* Fortran's, with the lengths of its three texts last. */
typedef void zheevr_function(const char *job, const char *range, const char *triangle, const int *n,
                             double complex *a, const int *a_pitch, const double *least,
                             const double *most, const int *first, const int *last,
                             const double *tolerance, int *n_found, double *values,
                             double complex *vectors, const int *vectors_pitch, int *supports,
                             double complex *work, const int *n_work, double *real_work,
                             const int *n_real_work, int *integer_work, const int *n_integer_work,
                             int *info, size_t, size_t, size_t);

/* Work space for each row: what zheevr asks for, with room for blocks of 64. */
enum { WORK = 66, REAL_WORK = 24, INTEGER_WORK = 10, SUPPORTS = 2 };

typedef struct {
    sono_clutter problem;
    const sono_target *target;
    zheevr_function *zheevr;
    const float *in;
    size_t n_parts;
    void *parts;              /* for each: its share of the Gram matrix, and its scratch */
    double complex *matrices; /* the Gram matrix, its vectors, and work space */
    double *reals;            /* its values, and work space */
    int *integers;
} finder;

/* Debian's serial OpenBLAS, which may stand in for LAPACK, takes one caller at a time. */
static pthread_mutex_t lapack_lock = PTHREAD_MUTEX_INITIALIZER;

static void take_lock(void) { pthread_mutex_lock(&lapack_lock); }
static void free_lock(void) { pthread_mutex_unlock(&lapack_lock); }
static void survive_forks(void) { pthread_atfork(take_lock, free_lock, free_lock); }

static sono_status load(zheevr_function **out, sono_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    SONO_TRY(sono_library_load("liblapack.so.3", true, (sono_symbol[]){{"zheevr_", out}, {0}},
                               "\"svd\" on a CPU needs LAPACK (Debian's liblapack3)", err));
    /* After loading, so that a fork waits for us before OpenBLAS's own handler ends its threads. */
    pthread_once(&once, survive_forks);
    return SONO_OK;
}

static sono_status check(sono_error *err)
{
    zheevr_function *ignored;
    return load(&ignored, err);
}

/* A part has at least as many pixels as frames, so that the shares take less room than the data. */
static size_t count_parts(const sono_clutter *c, const sono_target *target)
{
    size_t most = sono_ceil_div(c->n_pixels, SONO_MAX(2 * c->n_frames, (size_t)SONO_GRAM_PIXELS));
    return SONO_MIN(sono_threads_count(target->threads), most);
}

static size_t part_doubles(const sono_clutter *c)
{
    size_t n = sono_basis_padded(c->n_frames);
    return 2 * n * (n + SONO_GRAM_PIXELS);
}

/* An automatic count also looks at the first component that it cannot remove. */
static size_t count_vectors(const sono_clutter *c)
{
    return c->n_removed + (c->method == SONO_CLUTTER_AUTO_SVD);
}

static size_t count_complex(const sono_clutter *c)
{
    return c->n_frames * (c->n_frames + count_vectors(c) + WORK);
}

static size_t bytes(const sono_clutter *c, const sono_target *target)
{
    return sizeof(double) * (count_parts(c, target) * part_doubles(c) + 2 * count_complex(c) +
                             c->n_frames * (1 + REAL_WORK + INTEGER_WORK + SUPPORTS));
}

static sono_status create(void **plan, const sono_clutter *c, const sono_target *target,
                          sono_error *err)
{
    finder *s = *plan = calloc(1, sizeof *s);
    if (!s)
        return sono_fail_memory(err);
    *s = (finder){*c,
                  target,
                  .n_parts = count_parts(c, target),
                  .matrices = calloc(count_complex(c), sizeof *s->matrices),
                  .reals = calloc(c->n_frames * (1 + REAL_WORK), sizeof *s->reals),
                  .integers = calloc(c->n_frames * (INTEGER_WORK + SUPPORTS), sizeof *s->integers)};
    if (!s->matrices || !s->reals || !s->integers)
        return sono_fail_memory(err);
    SONO_TRY(sono_memory_create(&s->parts, SONO_HOST, s->n_parts * part_doubles(c) * sizeof(double),
                                err));
    return load(&s->zheevr, err);
}

static double *share_of(const finder *s, size_t part)
{
    return (double *)s->parts + part * part_doubles(&s->problem);
}

static void sum_part(void *context, size_t part, size_t worker)
{
    const finder *s = context;
    const sono_clutter *c = &s->problem;
    size_t pitch = sono_basis_padded(c->n_frames);
    (void)worker;
    sono_flow_unit_of(s->target)->gram(
        share_of(s, part), share_of(s, part) + 2 * pitch * pitch, s->in, c->n_frames, c->n_pixels,
        part * c->n_pixels / s->n_parts, (part + 1) * c->n_pixels / s->n_parts);
}

/* Into the lower triangle of a matrix whose columns are contiguous. */
static void gather_row(void *context, size_t f, size_t worker)
{
    const finder *s = context;
    size_t n = s->problem.n_frames, pitch = sono_basis_padded(n);
    (void)worker;
    for (size_t g = 0; g <= f; g++) {
        double complex sum = 0;
        for (size_t part = 0; part < s->n_parts; part++) {
            const double *row = share_of(s, part) + 2 * f * pitch;
            sum += row[g] + I * row[pitch + g];
        }
        s->matrices[g * n + f] = sum;
    }
}

/* LAPACK ends the process at a bad argument, so 0 < n_removed <= n_frames must hold; and it may
 * never return from a matrix that is not finite. */
static sono_status find_vectors(const finder *s, double complex *vectors, sono_error *err)
{
    const int n = (int)s->problem.n_frames, k = (int)count_vectors(&s->problem), first = n - k + 1;
    const double unused = 0;
    int n_found = 0, info = 0;
    pthread_mutex_lock(&lapack_lock);
    s->zheevr("V", "I", "L", &n, s->matrices, &n, &unused, &unused, &first, &n, &unused, &n_found,
              s->reals, vectors, &n, s->integers, vectors + (size_t)k * n, &(int){WORK * n},
              s->reals + n, &(int){REAL_WORK * n}, s->integers + SUPPORTS * n,
              &(int){INTEGER_WORK * n}, &info, 1, 1, 1);
    pthread_mutex_unlock(&lapack_lock);
    if (info || n_found != k)
        return sono_fail(err, SONO_ERR_DEVICE, "LAPACK",
                         "zheevr gave %d of %d vectors, with status %d", n_found, k, info);
    return SONO_OK;
}

/* LAPACK's strongest vectors come last. */
static sono_status run(void *plan, sono_component *list, const float *in, sono_stream stream,
                       sono_error *err)
{
    finder *s = plan;
    size_t n = s->problem.n_frames, k = count_vectors(&s->problem);
    double complex *vectors = s->matrices + n * n;
    (void)stream;
    s->in = in;
    sono_threads_for(s->target->threads, s->n_parts, sum_part, s);
    sono_threads_for(s->target->threads, n, gather_row, s);
    SONO_TRY(find_vectors(s, vectors, err));
    for (size_t j = 0; list && j < k; j++)
        list[k - 1 - j] = sono_component_of(s->reals[j], (const double *)(vectors + j * n), n);
    return SONO_OK;
}

static sono_status fill(const void *plan, float *basis, size_t k, sono_stream stream,
                        sono_error *err)
{
    const finder *s = plan;
    size_t n = s->problem.n_frames, pitch = sono_basis_padded(k);
    const double complex *vectors = s->matrices + (n + count_vectors(&s->problem) - k) * n;
    (void)stream, (void)err;
    memset(basis, 0, sono_basis_bytes(&s->problem));
    for (size_t f = 0; f < n; f++)
        for (size_t j = 0; j < k; j++) {
            basis[2 * (f * pitch + j)] = (float)creal(vectors[j * n + f]);
            basis[2 * (f * pitch + j) + 1] = (float)cimag(vectors[j * n + f]);
        }
    return SONO_OK;
}

static void destroy(void *plan)
{
    finder *s = plan;
    if (!s)
        return;
    sono_memory_destroy(s->parts, SONO_HOST);
    free(s->matrices);
    free(s->reals);
    free(s->integers);
    free(s);
}

const sono_subspace_finder sono_subspace_lapack = {check, bytes, create, run, fill, destroy};
