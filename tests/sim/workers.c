#include "tests/sim/workers.h"

#include <utlist.h>

static void submit(struct workers *base, struct job *job)
{
    struct sim_workers *workers = CONTAINER_OF(base, struct sim_workers, workers);
    DL_APPEND(workers->submitted, job);
}

void sim_workers_init(struct sim_workers *workers)
{
    *workers = (struct sim_workers){.workers.submit = submit};
}

bool sim_workers_run(struct sim_workers *workers)
{
    struct job *job = workers->submitted;
    if (!job)
        return false;
    DL_DELETE(workers->submitted, job);
    job->run(job);
    DL_APPEND(workers->ran, job);
    return true;
}

bool sim_workers_finish(struct sim_workers *workers)
{
    struct job *job = workers->ran;
    if (!job)
        return false;
    DL_DELETE(workers->ran, job);
    job->done(job);
    return true;
}

size_t sim_workers_drain(struct sim_workers *workers)
{
    size_t count = 0;
    while (workers->ran || sim_workers_run(workers))
        count += sim_workers_finish(workers);
    return count;
}
