/* Each flavour of OpenBLAS needs its own handling:
 * - OpenMP: it starts a team unless the calling thread's OpenMP setting is 1.
 * - pthread: its pool would fight ours, and its one setting is for the whole process. That is held
 *   at 1 only while a convolution runs, so the application's own BLAS calls keep their threads.
 * - serial: it may have been built without locks, so products take turns. */
#include "blas.h"

#include <cblas.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int entered, applications_threads;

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

void blas_enter(void)
{
    if (openblas_get_parallel() != OPENBLAS_THREAD)
        return;
    lock();
    if (entered++ == 0) {
        applications_threads = openblas_get_num_threads();
        openblas_set_num_threads(1);
    }
    unlock();
}

void blas_leave(void)
{
    if (openblas_get_parallel() != OPENBLAS_THREAD)
        return;
    lock();
    if (--entered == 0)
        openblas_set_num_threads(applications_threads);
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
        cblas_sgemm(CblasRowMajor, a, b, m, n, k, 1, p->a.data, lda, p->b.data, ldb, p->accumulate,
                    p->c, ldc);
    else
        cblas_dgemm(CblasRowMajor, a, b, m, n, k, 1, p->a.data, lda, p->b.data, ldb, p->accumulate,
                    p->c, ldc);
}

void blas_multiply(const struct product *product)
{
    const int flavour = openblas_get_parallel();
    if (flavour == OPENBLAS_SEQUENTIAL) {
        lock();
        gemm(product);
        unlock();
    } else if (flavour == OPENBLAS_OPENMP && !omp_in_parallel()) {
        const int callers_threads = omp_get_max_threads();
        omp_set_num_threads(1);
        gemm(product);
        omp_set_num_threads(callers_threads);
    } else {
        gemm(product);
    }
}

void blas_describe(char *text, size_t capacity)
{
    static const char *const flavours[] = {"serial", "pthread", "OpenMP"};
    char version[32] = "";
    sscanf(openblas_get_config(), "OpenBLAS %31s", version);
    snprintf(text, capacity, "OpenBLAS %s, %s kernels, %s flavour", version,
             openblas_get_corename(), flavours[openblas_get_parallel() % 3]);
}
