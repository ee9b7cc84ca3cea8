#include "tools/lib/move_node.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "replication/net/identity.h"
#include "replication/net/socket.h"

/* An address that says nothing for so long is taken to be free. */
enum { PROBE_TIMEOUT_MS = 1000, HANDSHAKE_WAIT_MS = 5000 };

static bool await_socket(int fd, short events, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, timeout_ms) == 1;
}

/* Returns a descriptor, or -1 if nothing takes the connection. */
static int connect_to(const char *text)
{
    struct address address;
    struct endpoints endpoints;
    struct problem problem;
    if (address_parse(text, &address, &problem) < 0 || socket_resolve(&address, &endpoints) != 0)
        return -1;
    for (size_t i = 0; i < endpoints.count; i++) {
        int fd = socket_connect(&endpoints.at[i]);
        if (fd >= 0 && await_socket(fd, POLLOUT, PROBE_TIMEOUT_MS) && socket_outcome(fd) == 0)
            return fd;
        if (fd >= 0)
            close(fd);
    }
    return -1;
}

/* The certificate is not verified: this only guards against a mistake, and the peers check it. */
static bool is_node(int fd, const char *cluster_id, node_number number)
{
    signal(SIGPIPE, SIG_IGN);
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *session = context ? SSL_new(context) : NULL;
    int result = session ? SSL_set_fd(session, fd) : 0;
    while (result && (result = SSL_connect(session)) != 1)
        result = SSL_get_error(session, result) == SSL_ERROR_WANT_READ &&
                 await_socket(fd, POLLIN, HANDSHAKE_WAIT_MS);

    const X509 *certificate = result ? SSL_get0_peer_certificate(session) : NULL;
    struct identity identity;
    bool found = certificate && identity_read(certificate, &identity) &&
                 strcmp(identity.cluster_id, cluster_id) == 0 &&
                 identity_number(&identity) == number;
    SSL_free(session);
    SSL_CTX_free(context);
    ERR_clear_error();
    return found;
}

static int check_free(const struct member_list *members, node_number number, const char *address,
                      struct problem *problem)
{
    node_id occupant = member_list_find(members, address, node_id_of(number));
    if (occupant) {
        problem_set(problem, -EADDRINUSE, "duplicate address: %s is in use by node %u", address,
                    roster_number(&members->roster, occupant));
        return problem_remedy(problem, "choose another, or move that node first");
    }
    int fd = connect_to(address);
    bool usable = fd < 0 || is_node(fd, members->cluster_id, number);
    if (fd >= 0)
        close(fd);
    if (usable)
        return 0;
    problem_set(problem, -EADDRINUSE, "%s is in use: what answers there is not node %u", address,
                number);
    return problem_remedy(problem, "choose another; if that is a proxy for the node, first start "
                                   "the node behind it, with --set listen=HOST:PORT");
}

int move_node_run(const struct target *target, struct member_list *members, node_number number,
                  const struct address_text *address, struct problem *problem)
{
    if (check_free(members, number, address->text, problem) < 0)
        return problem->code;
    json_t *request = json_pack("{ss si ss}", "command", "move-node", "node", (int)number,
                                "address", address->text);
    return member_list_request(target, request, members, NULL, problem);
}
