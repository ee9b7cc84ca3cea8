#include "replication/net/lookup.h"

#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "replication/base/memory.h"
#include "replication/base/thread.h"

struct question {
    struct address address;
    int fd;
};

struct answer {
    int error;
    struct endpoints endpoints;
};

static void *resolve(void *context)
{
    struct question *question = context;
    struct answer answer;
    memset(&answer, 0, sizeof answer);
    answer.error = socket_resolve(&question->address, &answer.endpoints);
    send(question->fd, &answer, sizeof answer, MSG_NOSIGNAL);
    close(question->fd);
    free(question);
    return NULL;
}

int lookup_start(const struct address *address)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;

    struct question *question =
        memory_copy(&(struct question){*address, ends[1]}, sizeof *question);
    pthread_t thread;
    int rc = thread_start(&thread, "isrfs-lookup", resolve, question);
    if (rc < 0) {
        free(question);
        close(ends[0]);
        close(ends[1]);
        return rc;
    }
    pthread_detach(thread);
    return ends[0];
}

int lookup_finish(int fd, struct endpoints *out)
{
    struct answer answer;
    if (recv(fd, &answer, sizeof answer, 0) != sizeof answer)
        return EAI_AGAIN;
    if (answer.error == 0)
        *out = answer.endpoints;
    return answer.error;
}
