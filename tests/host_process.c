/* opdock as a guest: in an application with OpenMP and a BLAS of its own, and under limits. */
#include "cli/files.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <omp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(host_process, .init = enter_sandbox, .fini = leave_sandbox);

/* The backends that start threads in a way of their own. */
static const char *const backends[] = {"dense_simd", "mkldnn", "gemm_cpu"};

/* Ones times ones, so every output is 72. */
static struct job layer_of_ones(void)
{
    return (struct job){
        "conv2d",
        "",
        {{"input", tensor_full(OPD_DESC(OPD_F32, OPD_NHWC, 2, 8, 66, 66), 1), INPUT},
         {"filter", tensor_full(OPD_DESC(OPD_F32, OPD_NCHW, 32, 8, 3, 3), 1), INPUT},
         {"output", tensor_new(OPD_DESC(OPD_F32, OPD_NHWC, 2, 32, 64, 64)), OUTPUT}}};
}

/* It makes no assertion, so a child or another thread can call it. */
static bool runs_rightly(const char *backend)
{
    const opd_options options = test_options("[dense_simd]\nwinograd = false");
    const struct job job = layer_of_ones();
    const struct tensor *output = job_get(&job, "output");
    opd_context *context = NULL;
    const bool right = opd_context_create(&options, &context) == OPD_OK &&
                       job_try(context, &job, backend) == OPD_OK &&
                       difference(output, tensor_full(&output->desc, 72)) == 0;
    opd_context_destroy(context);
    return right;
}

Test(host_process, a_child_of_an_application_that_has_used_openmp_finishes)
{
    int threads = 0;
#pragma omp parallel num_threads(4) reduction(+ : threads)
    threads++;
    cr_assert_eq(threads, 4);
    /* First with nothing loaded before the fork, and then with everything used. */
    for (int i = 0; i < 2 * COUNT(backends); i++) {
        const char *backend = backends[i % COUNT(backends)];
        cr_assert(i < COUNT(backends) || runs_rightly(backend));
        const pid_t child = fork();
        if (child == 0) {
            alarm(60);
            _exit(!runs_rightly(backend));
        }
        int status = -1;
        cr_assert(waitpid(child, &status, 0) == child && status == 0, "%s: %d", backend, status);
    }
}

static void *do_nothing(void *arg)
{
    return arg;
}

/* Root is not bound by `ulimit -u`, so this thread has the kernel refuse it in the same way. */
static void *run_without_threads(void *backend)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 2, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 1, 0),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAGAIN)};
    pthread_t thread;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(rules), rules}) ||
        pthread_create(&thread, NULL, do_nothing, NULL) != EAGAIN)
        return strdup("threads can still be made");
    return strdup(runs_rightly(backend) ? "right" : opd_last_error());
}

Test(host_process, where_no_thread_can_start_it_runs_on_one_or_says_so)
{
    for (int i = 0; i < COUNT(backends); i++) {
        pthread_t thread;
        void *result = NULL;
        cr_assert(!pthread_create(&thread, NULL, run_without_threads, (void *)backends[i]) &&
                  !pthread_join(thread, &result));
        const bool may_refuse = strcmp(backends[i], "gemm_cpu") == 0;
        cr_assert(strcmp(result, "right") == 0 || (may_refuse && strstr(result, "at its limit")),
                  "%s: %s", backends[i], (char *)result);
        free(result);
    }
}

/* The program exports this, as one that has loaded MKL does. */
OPD_API void cblas_sgemm(void);
OPD_API void cblas_sgemm(void)
{
    abort();
}

Test(host_process, openblas_is_loaded_when_it_is_needed_and_no_other_blas_is_used)
{
    cr_assert(runs_rightly(NULL));
    assert_exits(1, "grep libopenblas /proc/%d/maps", getpid());
    cr_assert(runs_rightly("gemm_cpu"));
    assert_exits(0, "grep libopenblas /proc/%d/maps", getpid());
}

#ifndef __SANITIZE_ADDRESS__ /* It needs terabytes of addresses. */
Test(host_process, under_a_tight_limit_on_addresses_it_runs_or_says_why_not)
{
    const opd_desc *one = OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 1);
    save("x.npy", tensor_full(one, 3));
    const char *command = "ulimit -v 300000; ulimit -t 20; opdock run conv2d --threads 2 "
                          "-i input=x.npy -i filter=x.npy -o output=y.npy";
    assert_exits(0, "%s", command);
    assert_values(load("y.npy", one), VALUES(9), 0);
    assert_exits(1, "%s --backend gemm_cpu", command);
    assert_contains(err, "MB of address space");
}
#endif
