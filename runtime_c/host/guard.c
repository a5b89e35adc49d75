/* Runs a program inside the Python process so that a fault or a hang ends the call, and not the process.
 * Jumping out of a program is safe, because it holds no lock and no heap memory. */
#define _XOPEN_SOURCE 700
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>

#include "barejax_link.h"

typedef int32_t (*exchange_function)(const void *, uint32_t, void *, uint32_t);

struct job {
    sigjmp_buf escape;
    exchange_function exchange;
    volatile sig_atomic_t in_python;
};

/* SIGURG is the request to stop. It is ignored by default, so a late one does no harm. */
static const int caught[] = {SIGURG, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT};
enum { CAUGHT = sizeof caught / sizeof *caught, SIGNAL_STACK_BYTES = 1 << 16 };

static struct sigaction earlier[CAUGHT];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t current_job;
static int running;

static void on_signal(int number) {
    struct job *job = pthread_getspecific(current_job);
    if (job && !job->in_python) {
        siglongjmp(job->escape, number);
    }
    for (int i = 1; i < CAUGHT; i++) { /* someone else's fault: let it take its course */
        if (caught[i] == number) {
            sigaction(number, &earlier[i], NULL);
            raise(number);
        }
    }
}

__attribute__((constructor)) static void create_key(void) {
    pthread_key_create(&current_job, NULL);
}

/* The handlers are in place only while some call runs. */
static void count_running(int change) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK | SA_RESTART};
    sigfillset(&action.sa_mask);
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < CAUGHT; i++) {
        if (running == 0) {
            sigaction(caught[i], &action, &earlier[i]);
        } else if (running + change == 0) {
            sigaction(caught[i], &earlier[i], NULL);
        }
    }
    running += change;
    pthread_mutex_unlock(&mutex);
}

/* Returns 0 and sets `status`, or returns the signal that ended the call. */
int barejax_guarded_call(const struct barejax_service *service, uint32_t entry, uint8_t *arena, uint32_t seed,
                         exchange_function exchange, int32_t *status) {
    const struct barejax_program *program = &service->programs[entry];
    struct job job = {.exchange = exchange};
    stack_t own = {.ss_sp = malloc(SIGNAL_STACK_BYTES), .ss_size = SIGNAL_STACK_BYTES}, theirs;
    int own_stack = own.ss_sp && sigaltstack(&own, &theirs) == 0;
    count_running(1);
    int number = sigsetjmp(job.escape, 1);
    if (number == 0) {
        pthread_setspecific(current_job, &job);
        *status = program->call(program->run, arena, program->open_qpu ? program->open_qpu(seed) : NULL);
    }
    pthread_setspecific(current_job, NULL);
    count_running(-1);
    if (own_stack) {
        sigaltstack(&theirs, NULL);
    }
    free(own.ss_sp);
    return number;
}

int32_t barejax_link_exchange(const void *request, uint32_t request_bytes, void *reply, uint32_t reply_capacity) {
    struct job *job = pthread_getspecific(current_job);
    if (!job || !job->exchange) {
        return -1;
    }
    job->in_python = 1;
    int32_t length = job->exchange(request, request_bytes, reply, reply_capacity);
    job->in_python = 0;
    return length;
}
