/* relay PORT TARGET_PORT
 *
 * Passes each connection to 127.0.0.1:PORT on to 127.0.0.1:TARGET_PORT, and holds the bytes of
 * each direction for a millisecond. Many can be on their way at once, as on a long wire. */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "replication/base/base.h"

enum { DELAY_NS = 1000000, PACKETS_MAX = 256, PACKET_BYTES_MAX = 64 * KIB };

struct packet {
    int64_t due_ns;
    size_t size; /* 0 is the end of the stream. */
    char data[PACKET_BYTES_MAX];
};

static int64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Carries one direction, until it ends or fails. */
static void carry(int from, int to)
{
    static struct packet wire[PACKETS_MAX];
    size_t received = 0;
    size_t delivered = 0;
    bool ended = false;
    for (;;) {
        const struct packet *next = delivered < received ? &wire[delivered % PACKETS_MAX] : NULL;
        struct timespec wait = {.tv_nsec = next ? next->due_ns - now_ns() : 0};
        if (next && wait.tv_nsec <= 0) {
            if (next->size == 0 || write(to, next->data, next->size) != (ssize_t)next->size)
                return;
            delivered++;
            continue;
        }

        bool can_receive = !ended && received - delivered < PACKETS_MAX;
        struct pollfd source = {.fd = can_receive ? from : -1, .events = POLLIN};
        if (ppoll(&source, 1, next ? &wait : NULL, NULL) > 0) {
            struct packet *packet = &wire[received++ % PACKETS_MAX];
            ssize_t size = read(from, packet->data, sizeof packet->data);
            ended = size <= 0;
            packet->size = ended ? 0 : (size_t)size;
            packet->due_ns = now_ns() + DELAY_NS;
        }
    }
}

static void start_carrier(int from, int to)
{
    pid_t child = fork();
    if (child < 0)
        err(1, "fork");
    if (child > 0)
        return;
    prctl(PR_SET_TIMERSLACK, 1);
    setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    carry(from, to);
    shutdown(to, SHUT_RDWR); /* Which ends the other direction too. */
    _exit(0);
}

static struct sockaddr_in loopback(const char *port_text)
{
    char *end = NULL;
    unsigned long port = strtoul(port_text, &end, 10);
    if (*end != '\0' || port == 0 || port > UINT16_MAX)
        errx(2, "'%s' is not a port", port_text);
    return (struct sockaddr_in){
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: relay PORT TARGET_PORT");
    struct sockaddr_in own = loopback(argv[1]);
    struct sockaddr_in target = loopback(argv[2]);
    signal(SIGCHLD, SIG_IGN);

    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&own, sizeof own) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        err(1, "port %s", argv[1]);
    for (;;) {
        int caller = accept(listener, NULL, NULL);
        int callee = socket(AF_INET, SOCK_STREAM, 0);
        if (caller < 0 || callee < 0)
            err(1, "taking a connection");
        if (connect(callee, (struct sockaddr *)&target, sizeof target) == 0) {
            start_carrier(caller, callee);
            start_carrier(callee, caller);
        }
        close(caller);
        close(callee);
    }
}
