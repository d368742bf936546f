/* OpenBLAS is opened for the first plan that needs it, since starting it takes time and memory. Its
 * functions are looked up in it alone, so a BLAS that the application has loaded is never used.
 *
 * Each flavour needs its own handling:
 * - OpenMP: it starts a team unless the calling thread's OpenMP setting is 1.
 * - pthread: its pool would fight ours, and its one setting is for the whole process. That is held
 *   at 1 only while a convolution runs, so the application's own BLAS calls keep their threads.
 * - serial: it may have been built without locks, so products take turns. */
#include "blas.h"

#include "../common/room.h"
#include "../common/util.h"

#ifdef CBLAS_IN_OWN_FOLDER
#include <openblas/cblas.h>
#else
#include <cblas.h>
#endif
#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* OpenBLAS maps a buffer of 128 MB for each processor as it starts, and one for each product that
 * runs at the same time as others. If it cannot, it tries again for ever. Its code is smaller than
 * a buffer, and its table holds 50 of them at least. */
enum { BUFFER_BYTES = 129 << 20, MOST_RESERVED = 24 };

static struct {
    bool open;
    int flavour, applications_threads;
    int products, buffers; /* Products that may be running, and buffers known to be mapped. */
    __typeof__(cblas_sgemm) *sgemm;
    __typeof__(cblas_dgemm) *dgemm;
    int (*get_parallel)(void), (*get_threads)(void);
    void (*set_threads)(int threads);
    char *(*get_config)(void), *(*get_core)(void);
    void *(*take_buffer)(int unused);
    void (*return_buffer)(void *buffer);
} blas;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock, unlock, unlock);
}

static opd_status find_functions(const opd_host *host, void *library)
{
    const struct {
        const char *name;
        void *pointer;
    } functions[] = {{"cblas_sgemm", &blas.sgemm},
                     {"cblas_dgemm", &blas.dgemm},
                     {"openblas_get_parallel", &blas.get_parallel},
                     {"openblas_get_num_threads", &blas.get_threads},
                     {"openblas_set_num_threads", &blas.set_threads},
                     {"openblas_get_config", &blas.get_config},
                     {"openblas_get_corename", &blas.get_core},
                     {"blas_memory_alloc", &blas.take_buffer},
                     {"blas_memory_free", &blas.return_buffer}};
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        void *address = dlsym(library, functions[i].name);
        if (!address)
            return host->fail(OPD_DEVICE_FAILURE, "%s", dlerror());
        memcpy(functions[i].pointer, &address, sizeof address);
    }
    return OPD_OK;
}

/* The pthread flavour starts its threads as it loads, and ends the process if it cannot. */
static opd_status open_library(const opd_host *host)
{
    const int processors = omp_get_num_procs();
    void *library = dlopen(OPENBLAS_SONAME, RTLD_NOW | RTLD_NOLOAD);
    if (!library && !room_for_bytes((size_t)(processors + 1) * BUFFER_BYTES))
        return host->fail(OPD_DEVICE_FAILURE,
                          "OpenBLAS needs %d MB of address space to start, which is past the "
                          "process's limit",
                          (processors + 1) * (BUFFER_BYTES >> 20));
    if (!library && room_for_threads(processors - 1) < processors - 1)
        return host->fail(OPD_DEVICE_FAILURE,
                          "OpenBLAS may start threads, and the process is at its limit");
    if (!library && !(library = dlopen(OPENBLAS_SONAME, RTLD_NOW | RTLD_NODELETE)))
        return host->fail(OPD_DEVICE_FAILURE, "%s", dlerror());
    TRY(find_functions(host, library));
    blas.flavour = blas.get_parallel();
    blas.open = true;
    return OPD_OK;
}

/* Makes OpenBLAS map its buffers now, while a failure can still be reported. It keeps them. */
static opd_status reserve_buffers(const opd_host *host, int products)
{
    const int wanted = (int)min64(products, MOST_RESERVED);
    void *taken[MOST_RESERVED];
    int count = 0;
    while (blas.buffers < wanted && count < wanted &&
           (count < blas.buffers - blas.products || room_for_bytes(BUFFER_BYTES)))
        taken[count++] = blas.take_buffer(0);
    blas.buffers = (int)max64(blas.buffers, count);
    while (count > 0)
        blas.return_buffer(taken[--count]);
    if (blas.buffers < wanted)
        return host->fail(OPD_DEVICE_FAILURE,
                          "OpenBLAS needs %d MB of address space for each of %d threads, which is "
                          "past the process's limit",
                          BUFFER_BYTES >> 20, products);
    return OPD_OK;
}

opd_status blas_open(const opd_backend *backend)
{
    lock();
    opd_status status = blas.open ? OPD_OK : open_library(backend->host);
    if (status == OPD_OK)
        status = reserve_buffers(backend->host, backend->threads);
    unlock();
    return status;
}

opd_status blas_enter(const opd_backend *backend)
{
    lock();
    const opd_status status = reserve_buffers(backend->host, blas.products + backend->threads);
    if (status == OPD_OK && blas.products == 0 && blas.flavour == OPENBLAS_THREAD) {
        blas.applications_threads = blas.get_threads();
        blas.set_threads(1);
    }
    blas.products += status == OPD_OK ? backend->threads : 0;
    unlock();
    return status;
}

void blas_leave(const opd_backend *backend)
{
    lock();
    blas.products -= backend->threads;
    if (blas.products == 0 && blas.flavour == OPENBLAS_THREAD)
        blas.set_threads(blas.applications_threads);
    unlock();
}

static void gemm(const struct product *p)
{
    const enum CBLAS_TRANSPOSE a = p->a.transposed ? CblasTrans : CblasNoTrans;
    const enum CBLAS_TRANSPOSE b = p->b.transposed ? CblasTrans : CblasNoTrans;
    const blasint m = (blasint)p->m, n = (blasint)p->n, k = (blasint)p->k;
    const blasint lda = (blasint)p->a.stride, ldb = (blasint)p->b.stride,
                  ldc = (blasint)p->c_stride;
    if (p->dtype == OPD_F32)
        blas.sgemm(CblasRowMajor, a, b, m, n, k, 1, p->a.data, lda, p->b.data, ldb, p->accumulate,
                   p->c, ldc);
    else
        blas.dgemm(CblasRowMajor, a, b, m, n, k, 1, p->a.data, lda, p->b.data, ldb, p->accumulate,
                   p->c, ldc);
}

static void multiply_on_one_thread(const struct product *product)
{
    if (blas.flavour == OPENBLAS_SEQUENTIAL) {
        lock();
        gemm(product);
        unlock();
    } else if (blas.flavour == OPENBLAS_OPENMP && !omp_in_parallel()) {
        const int callers_threads = omp_get_max_threads();
        omp_set_num_threads(1);
        gemm(product);
        omp_set_num_threads(callers_threads);
    } else {
        gemm(product);
    }
}

void blas_multiply(const struct product *product)
{
    const int64_t width = product->dtype == OPD_F64 ? sizeof(double) : sizeof(float);
    const int64_t a_step = width * (product->a.transposed ? product->a.stride : 1),
                  b_step = width * (product->b.transposed ? 1 : product->b.stride);
    struct product part = *product;
    for (int64_t done = 0; done < product->k; done += part.k, part.accumulate = true) {
        part.k = product->k - done < BLAS_MOST_TERMS ? product->k - done : BLAS_MOST_TERMS;
        part.a.data = (const char *)product->a.data + done * a_step;
        part.b.data = (const char *)product->b.data + done * b_step;
        multiply_on_one_thread(&part);
    }
}

void blas_describe(char *text, size_t capacity)
{
    static const char *const flavours[] = {"serial", "pthread", "OpenMP"};
    char version[32] = "";
    sscanf(blas.get_config(), "OpenBLAS %31s", version);
    snprintf(text, capacity, "OpenBLAS %s, %s kernels, %s flavour", version, blas.get_core(),
             flavours[blas.flavour % 3]);
}
