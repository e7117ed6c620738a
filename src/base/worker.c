#include "base/worker.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"
#include "base/thread.h"

struct lgn_worker {
    pthread_mutex_t mutex; /* Guards the fields down to `stopping`. Never held during a job. */
    pthread_cond_t submitted, drained;
    struct lgn_mailbox_node *first, *last;
    int unfinished;
    int waiting, spare_count, spare_max;
    pthread_t *spares;
    bool stopping;

    struct lgn_mailbox finished;
    void (*wake)(void *context);
    void *context;
    const char *name;
    int thread_count;
    pthread_t threads[];
};

static _Thread_local struct lgn_worker *own_worker;

static struct lgn_job *job_of(struct lgn_mailbox_node *node)
{
    return LGN_CONTAINER_OF(node, struct lgn_job, node);
}

/* Called and left with the mutex held. */
static void run_first_job(struct lgn_worker *worker)
{
    LGN_RUN_AS(LGN_WORKER_THREAD);
    struct lgn_job *job = job_of(worker->first);
    worker->first = job->node.next;
    pthread_mutex_unlock(&worker->mutex);

    job->run(job);
    lgn_mailbox_post(&worker->finished, &job->node);
    if (worker->wake)
        worker->wake(worker->context);

    pthread_mutex_lock(&worker->mutex);
    if (--worker->unfinished == 0)
        pthread_cond_signal(&worker->drained);
}

static void *serve(void *argument)
{
    struct lgn_worker *worker = own_worker = argument;
    pthread_mutex_lock(&worker->mutex);
    while (!worker->stopping) {
        if (worker->first)
            run_first_job(worker);
        else
            pthread_cond_wait(&worker->submitted, &worker->mutex);
    }
    pthread_mutex_unlock(&worker->mutex);
    return NULL;
}

int lgn_worker_start(struct lgn_worker **started, const char *name, int threads,
                     void (*wake)(void *context), void *context)
{
    struct lgn_worker *worker = calloc(1, sizeof *worker + (size_t)threads * sizeof(pthread_t));
    if (!worker)
        return lgn_fail_no_memory();
    pthread_mutex_init(&worker->mutex, NULL);
    pthread_cond_init(&worker->submitted, NULL);
    pthread_cond_init(&worker->drained, NULL);
    worker->wake = wake;
    worker->context = context;
    worker->name = name;

    for (; worker->thread_count < threads; worker->thread_count++) {
        const int rc =
            lgn_thread_start(&worker->threads[worker->thread_count], name, serve, worker);
        if (rc < 0) {
            lgn_worker_stop(worker);
            return rc;
        }
    }
    *started = worker;
    return 0;
}

int lgn_worker_allow_spares(struct lgn_worker *worker, int count)
{
    if (!(worker->spares = calloc((size_t)count, sizeof *worker->spares)))
        return lgn_fail_no_memory();
    worker->spare_max = count;
    return 0;
}

void lgn_worker_begin_wait(void)
{
    struct lgn_worker *worker = own_worker;
    if (!worker || !worker->spares)
        return;
    pthread_mutex_lock(&worker->mutex);
    if (++worker->waiting > worker->spare_count && worker->spare_count < worker->spare_max)
        worker->spare_count += lgn_thread_start(&worker->spares[worker->spare_count], worker->name,
                                                serve, worker) == 0;
    pthread_mutex_unlock(&worker->mutex);
}

void lgn_worker_end_wait(void)
{
    struct lgn_worker *worker = own_worker;
    if (!worker || !worker->spares)
        return;
    pthread_mutex_lock(&worker->mutex);
    worker->waiting--;
    pthread_mutex_unlock(&worker->mutex);
}

void lgn_worker_submit(struct lgn_worker *worker, struct lgn_job *job)
{
    job->node.next = NULL;
    pthread_mutex_lock(&worker->mutex);
    LGN_ASSERT(!worker->stopping);
    if (worker->first)
        worker->last->next = &job->node;
    else
        worker->first = &job->node;
    worker->last = &job->node;
    worker->unfinished++;
    pthread_mutex_unlock(&worker->mutex);
    pthread_cond_signal(&worker->submitted);
}

/* Returns once every submitted job has run: here, if there is no thread for it. */
static void drain(struct lgn_worker *worker)
{
    pthread_mutex_lock(&worker->mutex);
    while (worker->unfinished > 0) {
        if (worker->thread_count == 0)
            run_first_job(worker);
        else
            pthread_cond_wait(&worker->drained, &worker->mutex);
    }
    pthread_mutex_unlock(&worker->mutex);
}

int lgn_worker_collect(struct lgn_worker *worker)
{
    if (worker->thread_count == 0 && worker->first)
        drain(worker);
    int count = 0;
    for (struct lgn_mailbox_node *node = lgn_mailbox_take(&worker->finished); node; count++) {
        struct lgn_job *job = job_of(node);
        node = node->next;
        job->done(job);
    }
    return count;
}

void lgn_worker_stop(struct lgn_worker *worker)
{
    if (!worker)
        return;
    do /* A job's `done` may submit another. */
        drain(worker);
    while (lgn_worker_collect(worker) > 0);

    pthread_mutex_lock(&worker->mutex);
    worker->stopping = true;
    pthread_cond_broadcast(&worker->submitted);
    pthread_mutex_unlock(&worker->mutex);
    for (int i = 0; i < worker->thread_count; i++)
        pthread_join(worker->threads[i], NULL);
    for (int i = 0; i < worker->spare_count; i++)
        pthread_join(worker->spares[i], NULL);
    free(worker->spares);

    pthread_cond_destroy(&worker->drained);
    pthread_cond_destroy(&worker->submitted);
    pthread_mutex_destroy(&worker->mutex);
    free(worker);
}
