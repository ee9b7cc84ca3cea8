/* Who the transport lets in, and what it does with the rest. Node 1 is the one under test. */
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <time.h>
#include <unistd.h>

#include "replication/base/workers.h"
#include "replication/net/framing.h"
#include "replication/net/throttle.h"
#include "tests/unit/mesh.h"

/* A client whose every step the test takes. */
struct client {
    struct mesh *mesh;
    struct tls *tls;
    struct tls_peer peer;
    SSL *session;
};

static void client_open(struct client *client, struct mesh *mesh, node_id id)
{
    *client = (struct client){.mesh = mesh, .peer.allowed = nodeset_of(1)};
    client->tls = mesh_issue(mesh, &mesh->authority, id, authority_validity(time(NULL)));
    client->session = tls_session(client->tls, true, &client->peer);
    SSL_set_fd(client->session, mesh_connect(&mesh->nodes[1]));
}

static void client_close(struct client *client)
{
    close(SSL_get_fd(client->session));
    SSL_free(client->session);
    tls_close(client->tls);
    ERR_clear_error();
}

static bool must_wait(struct client *client, int result)
{
    return SSL_get_error(client->session, result) == SSL_ERROR_WANT_READ;
}

static void client_write(struct client *client, const void *data, size_t size)
{
    int result;
    MESH_AWAIT(client->mesh,
               !must_wait(client, result = SSL_write(client->session, data, (int)size)));
    assert_int_equal(result, size);
}

static void client_greet(struct client *client, struct hello hello)
{
    struct buffer frame = {0};
    buffer_extend(&frame, FRAME_HEADER_BYTES);
    hello_encode(&frame, &hello);
    framing_header(frame.data, frame.size - FRAME_HEADER_BYTES);
    client_write(client, frame.data, frame.size);
    buffer_free(&frame);
}

/* Returns 0 with the node's hello, the TLS alert that it sent, or -1 if it just closed. */
static int client_hear(struct client *client, struct hello *hello)
{
    uint8_t bytes[HELLO_BYTES_MAX];
    int size;
    MESH_AWAIT(client->mesh,
               !must_wait(client, size = SSL_read(client->session, bytes, sizeof bytes)));
    if (size <= 0) {
        int reason = ERR_GET_REASON(ERR_peek_error());
        ERR_clear_error();
        return reason > SSL_AD_REASON_OFFSET ? reason - SSL_AD_REASON_OFFSET : -1;
    }
    struct slice frame;
    assert_int_equal(framing_split((struct slice){bytes, (size_t)size}, sizeof bytes, &frame), 0);
    assert_int_equal(hello_decode(frame, hello), 0);
    return 0;
}

static struct hello hello_of(uint64_t instance, uint64_t serial)
{
    return (struct hello){.version = WIRE_VERSION, .instance = instance, .serial = serial};
}

/* Opens a client as node 2, and returns whether its hello was answered. */
static bool client_link(struct client *client, struct mesh *mesh, struct hello hello)
{
    client_open(client, mesh, 2);
    client_greet(client, hello);
    return client_hear(client, &hello) == 0;
}

static void assert_alert(struct client *client, int alert)
{
    struct hello hello;
    assert_int_equal(client_hear(client, &hello), alert);
    client_close(client);
}

static void assert_only_problem(const struct mesh_node *node, const char *words)
{
    assert_int_equal(node->problem_count, 1);
    assert_problem_says(&node->problems[0], words);
}

static void await_problem(struct mesh *mesh, const struct mesh_node *node, const char *words)
{
    for (uint32_t i = 0;; i++) {
        MESH_AWAIT(mesh, node->problem_count > i);
        if (strstr(node->problems[i].cause, words) && node->problems[i].remedy[0])
            return;
    }
}

static bool is_closed(int fd)
{
    char bytes[256];
    ssize_t size = recv(fd, bytes, sizeof bytes, 0);
    return size == 0 || (size < 0 && errno != EAGAIN);
}

static void a_member_gets_tls_1_3_with_aes_128_and_no_ticket(void **state)
{
    struct client client;
    mesh_start(*state, 1);
    assert_true(client_link(&client, *state, hello_of(1, 1)));
    assert_string_equal(SSL_get_version(client.session), "TLSv1.3");
    assert_string_equal(SSL_get_cipher_name(client.session), "TLS_AES_128_GCM_SHA256");
    assert_false(SSL_SESSION_is_resumable(SSL_get_session(client.session)));
    client_close(&client);
}

static void a_client_without_a_certificate_is_told_and_reported_once(void **state)
{
    struct mesh_node *node = mesh_start(*state, 1);
    for (int attempt = 0; attempt < 3; attempt++) {
        struct client client;
        client_open(&client, *state, 2);
        SSL_certs_clear(client.session);
        client_greet(&client, hello_of(1, 1));
        assert_alert(&client, SSL_AD_CERTIFICATE_REQUIRED);
    }
    assert_only_problem(node, "a client at 127.0.0.1 showed no certificate");
}

static void an_older_tls_is_refused(void **state)
{
    struct mesh_node *node = mesh_start(*state, 1);
    struct client client;
    client_open(&client, *state, 2);
    SSL_set_min_proto_version(client.session, TLS1_2_VERSION);
    SSL_set_max_proto_version(client.session, TLS1_2_VERSION);
    assert_alert(&client, SSL_AD_PROTOCOL_VERSION);
    assert_only_problem(node, "does not speak TLS 1.3");
}

static void another_protocol_is_refused(void **state)
{
    struct mesh_node *node = mesh_start(*state, 1);
    static const char request[] = "GET / HTTP/1.1\r\n\r\n";
    int fd = mesh_connect(node);
    assert_int_equal(send(fd, request, sizeof request, 0), sizeof request);
    MESH_AWAIT(*state, is_closed(fd));
    close(fd);
    assert_only_problem(node, "does not speak TLS 1.3");
}

static void a_certificate_must_name_a_peer(void **state)
{
    struct mesh_node *node = mesh_start(*state, 1);
    struct client client;
    client_open(&client, *state, 1);
    assert_alert(&client, SSL_AD_BAD_CERTIFICATE);
    assert_only_problem(node, "node 1, which is not a peer");
}

static void a_node_that_is_shut_out_loses_its_links_and_is_told(void **state)
{
    struct mesh *mesh = *state;
    struct mesh_node *node = mesh_start(mesh, 1);
    struct mesh_node *outcast = mesh_start(mesh, 2);
    mesh_converse(mesh, 1, 2);

    struct roster roster;
    cluster_roster(&mesh->cluster, &roster);
    roster_remove(&roster, nodeset_of(2));
    node->network->set_roster(node->network, &roster);
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        MESH_AWAIT(mesh, outcast->links[1][lane].count[LINK_DISOWNED] > 0);
        assert_false(node->links[2][lane].up);
    }
    assert_only_problem(node, "node 2, which was removed");
}

static void a_node_newer_than_the_roster_is_linked_when_it_dials(void **state)
{
    struct mesh *mesh = *state;
    mesh->cluster.node_count = 1;
    struct mesh_node *node = mesh_start(mesh, 1);
    mesh->cluster.node_count = MESH_NODES;
    struct mesh_node *newcomer = mesh_start(mesh, 3);
    mesh_converse(mesh, 1, 3);

    /* Once it has the address, it dials too, and so finds out that the newcomer has gone. */
    struct roster roster;
    cluster_roster(&mesh->cluster, &roster);
    node->network->set_roster(node->network, &roster);
    mesh_stop(newcomer);
    MESH_AWAIT(mesh, node->links[3][LANE_CONTROL].count[LINK_REFUSED] > 0);
}

/* Its authority even has the same name, so only the signature tells them apart. */
static void another_authority_is_refused(void **state)
{
    struct mesh *mesh = *state;
    struct validity validity = authority_validity(time(NULL));
    struct credential foreign;
    struct problem problem;
    assert_int_equal(authority_create(mesh->cluster.id, validity, &foreign, &problem), 0);
    struct mesh_node *node = mesh_start(mesh, 1);
    struct mesh_node *other = mesh_start_as(mesh, 2, 2, mesh_issue(mesh, &foreign, 2, validity));
    await_problem(mesh, node, "not this cluster's");
    await_problem(mesh, other, "turned this node away");
    mesh_stop(other);

    /* This client trusts the node, so the refusal is the node's own. */
    struct client client;
    struct credential forged;
    assert_int_equal(authority_issue(&foreign, mesh->cluster.id, 2, validity, &forged, &problem),
                     0);
    client_open(&client, mesh, 2);
    assert_true(SSL_use_cert_and_key(client.session, forged.certificate, forged.key, NULL, 1));
    assert_alert(&client, SSL_AD_UNKNOWN_CA);
    assert_int_equal(node->links[2][LANE_CONTROL].count[LINK_UP], 0);
    credential_free(&forged);
    credential_free(&foreign);
}

static void an_expired_certificate_is_explained_at_both_ends(void **state)
{
    struct mesh *mesh = *state;
    struct validity past = {time(NULL) - 7200, time(NULL) - 3600};
    struct mesh_node *node = mesh_start(mesh, 1);
    struct mesh_node *other =
        mesh_start_as(mesh, 2, 2, mesh_issue(mesh, &mesh->authority, 2, past));
    await_problem(mesh, node, "has a certificate that has expired");
    await_problem(mesh, other, "says that this node's certificate");
    assert_int_equal(node->links[2][LANE_CONTROL].count[LINK_UP], 0);
}

static void an_expired_authority_is_not_blamed_on_the_peer(void **state)
{
    struct mesh *mesh = *state;
    struct problem problem;
    struct validity past = {time(NULL) - 7200, time(NULL) - 3600};
    struct mesh_node *other = mesh_start(mesh, 2);
    assert_int_equal(authority_extend(&mesh->authority, mesh->cluster.id, past, &problem), 0);
    struct mesh_node *node = mesh_start(mesh, 1);
    assert_int_equal(tls_expiry_s(node->tls), past.until_s);
    await_problem(mesh, node, "this node's ca.pem has expired");
    await_problem(mesh, other, "says that this node's certificate");
    assert_problem_says(&other->problems[0], "check that host's clock, and its ca.pem");

    struct validity present = authority_validity(time(NULL));
    assert_int_equal(authority_extend(&mesh->authority, mesh->cluster.id, present, &problem), 0);
    tls_close(mesh_issue(mesh, &mesh->authority, 1, present));
    assert_int_equal(tls_reload(node->tls, mesh->directory, &problem), 0);
    mesh_converse(mesh, 1, 2);
}

static void reloading_drops_no_link_and_takes_no_other_authority(void **state)
{
    struct mesh *mesh = *state;
    struct problem problem;
    struct validity validity = authority_validity(time(NULL));
    struct mesh_node *node = mesh_start(mesh, 1);
    mesh_start(mesh, 2);
    mesh_converse(mesh, 1, 2);
    uint32_t drops = node->links[2][LANE_DATA].count[LINK_DOWN];

    struct credential other;
    assert_int_equal(authority_create(mesh->cluster.id, validity, &other, &problem), 0);
    tls_close(mesh_issue(mesh, &other, 1, validity));
    credential_free(&other);
    assert_int_equal(tls_reload(node->tls, mesh->directory, &problem), -EKEYREJECTED);
    assert_problem_says(&problem, "ca.pem is another authority's");

    tls_close(mesh_issue(mesh, &mesh->authority, 1, validity));
    assert_int_equal(tls_reload(node->tls, mesh->directory, &problem), 0);
    mesh_converse(mesh, 1, 2);
    assert_int_equal(node->links[2][LANE_DATA].count[LINK_DOWN], drops);
}

static void the_wrong_node_at_an_address_is_named(void **state)
{
    struct mesh *mesh = *state;
    struct mesh_node *node = mesh_start(mesh, 1);
    mesh_start_as(mesh, 2, 3,
                  mesh_issue(mesh, &mesh->authority, 3, authority_validity(time(NULL))));
    await_problem(mesh, node, "has the certificate of node 3, the wrong node");
    assert_int_equal(node->links[2][LANE_CONTROL].count[LINK_UP], 0);
}

static void another_version_is_refused_and_told_ours(void **state)
{
    struct mesh_node *node = mesh_start(*state, 1);
    struct hello hello = hello_of(1, 1);
    hello.version = WIRE_VERSION + 1;
    struct client client;
    assert_true(client_link(&client, *state, hello));
    assert_alert(&client, -1);
    assert_only_problem(node, "speaks protocol version 3, and this node version 2");
    assert_int_equal(node->links[2][LANE_CONTROL].count[LINK_UP], 0);
}

static void a_malformed_hello_is_refused(void **state)
{
    struct mesh_node *node = mesh_start(*state, 1);
    struct client client;
    client_open(&client, *state, 2);
    client_write(&client, "\3\0\0\0\2\0\11", 7);
    assert_alert(&client, -1);
    assert_only_problem(node, "malformed hello");
}

static void an_oversized_frame_ends_the_link(void **state)
{
    struct mesh_node *node = mesh_start(*state, 1);
    struct client client;
    assert_true(client_link(&client, *state, hello_of(1, 1)));
    uint32_t size = htole32(FRAME_BYTES_MAX + 1);
    client_write(&client, &size, sizeof size);
    assert_alert(&client, -1);
    assert_only_problem(node, "malformed frame");
    assert_false(node->links[2][LANE_CONTROL].up);
}

static void a_new_connection_replaces_a_dead_one_but_a_stale_one_does_not(void **state)
{
    struct mesh_node *node = mesh_start(*state, 1);
    const struct link_record *link = &node->links[2][LANE_CONTROL];
    struct client dead;
    struct client stale;
    struct client redialed;
    assert_true(client_link(&dead, *state, hello_of(1, 5)));
    assert_false(client_link(&stale, *state, hello_of(1, 4)));
    assert_int_equal(link->count[LINK_DOWN], 0);

    assert_true(client_link(&redialed, *state, hello_of(1, 6)));
    assert_int_equal(link->count[LINK_DOWN], 1);
    assert_int_equal(link->count[LINK_UP], 2);
    assert_int_equal(node->problem_count, 0);
    client_close(&dead);
    client_close(&stale);
    client_close(&redialed);
}

static enum rival challenge(struct mesh *mesh, uint64_t instance)
{
    static uint64_t serial;
    struct client client;
    struct hello hello;
    client_open(&client, mesh, 2);
    client_greet(&client, hello_of(instance, ++serial));
    assert_int_equal(client_hear(&client, &hello), 0);
    client_close(&client);
    return hello.rival;
}

static void a_second_process_is_linked_only_when_the_first_has_gone(void **state)
{
    struct mesh_node *node = mesh_start(*state, 1);
    const struct link_record *link = &node->links[2][LANE_CONTROL];
    struct client first;
    assert_true(client_link(&first, *state, hello_of(1, 1)));
    assert_int_equal(challenge(*state, 2), RIVAL_LINKED);
    assert_int_equal(link->count[LINK_DOWN], 0);
    assert_int_equal(node->problem_count, 0);

    client_close(&first);
    MESH_AWAIT(*state, !link->up);
    assert_int_equal(challenge(*state, 2), RIVAL_NONE);
}

static void idle_connections_neither_keep_a_peer_out_nor_stay(void **state)
{
    struct mesh *mesh = *state;
    mesh->handshake_timeout_ms = 0; /* The default. */
    struct mesh_node *node = mesh_start(*state, 1);
    int idle[2 * PENDING_CONNECTIONS_MAX];
    for (size_t i = 0; i < COUNT_OF(idle); i++) {
        idle[i] = mesh_connect(node);
        if (i % 2)
            assert_int_equal(send(idle[i], "\x16\3\1", 3, 0), 3);
    }
    struct client client;
    assert_true(client_link(&client, *state, hello_of(1, 1)));
    for (size_t i = 0; i < PENDING_CONNECTIONS_MAX; i++)
        assert_true(is_closed(idle[i]));

    for (size_t i = 0; i < COUNT_OF(idle); i++) {
        MESH_AWAIT(*state, is_closed(idle[i]));
        close(idle[i]);
    }
    assert_true(node->links[2][LANE_CONTROL].up);
    assert_int_equal(node->problem_count, 0);
    client_close(&client);
}

static void a_crowd_that_is_slow_to_answer_does_not_displace_itself(void **state)
{
    struct mesh *mesh = *state;
    mesh->handshake_timeout_ms *= 10; /* So that a tenth of it outlasts the test. */
    struct mesh_node *node = mesh_start(mesh, 1);
    struct client first;
    client_open(&first, mesh, 2);
    int others[PENDING_CONNECTIONS_MAX + 8];
    for (size_t i = 0; i < COUNT_OF(others); i++)
        others[i] = mesh_connect(node);
    for (size_t turn = 0; turn < 2 * COUNT_OF(others); turn++)
        mesh_turn(mesh);

    struct hello hello = hello_of(1, 1);
    client_greet(&first, hello);
    assert_int_equal(client_hear(&first, &hello), 0);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_false(is_closed(others[i]));
        close(others[i]);
    }
    client_close(&first);
}

static void idle_connections_are_displaced_before_an_older_handshake(void **state)
{
    struct mesh *mesh = *state;
    mesh->handshake_timeout_ms = 6 * HANDSHAKE_TIMEOUT_MS;
    struct mesh_node *node = mesh_start(mesh, 1);
    struct client first;
    client_open(&first, mesh, 2);
    MESH_AWAIT(mesh, SSL_do_handshake(first.session) == 1);
    int idle[PENDING_CONNECTIONS_MAX];
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        idle[i] = mesh_connect(node);
    MESH_AWAIT(mesh, is_closed(idle[0]));

    struct hello hello = hello_of(1, 1);
    client_greet(&first, hello);
    assert_int_equal(client_hear(&first, &hello), 0);
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        close(idle[i]);
    client_close(&first);
}

/* Keeps a job until the test runs it. */
struct held_workers {
    struct workers workers;
    struct job *job;
};

static void hold_job(struct workers *workers, struct job *job)
{
    struct held_workers *held = CONTAINER_OF(workers, struct held_workers, workers);
    assert_null(held->job);
    held->job = job;
}

static void run_held_jobs(struct held_workers *held)
{
    for (struct job *job; (job = held->job);) {
        held->job = NULL;
        job->run(job);
        job->done(job);
    }
}

static bool is_greeted(struct client *client, struct held_workers *held)
{
    run_held_jobs(held);
    return SSL_do_handshake(client->session) == 1;
}

static void a_crowd_waits_for_one_worker_and_holds_up_no_link(void **state)
{
    struct mesh *mesh = *state;
    struct held_workers held = {.workers.submit = hold_job};
    struct client crowd[PENDING_CONNECTIONS_MAX + 8];
    mesh_start(mesh, 2);
    mesh->workers = &held.workers;
    struct mesh_node *node = mesh_start(mesh, 1);
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        client_open(&crowd[i], mesh, 3);
        assert_true(must_wait(&crowd[i], SSL_do_handshake(crowd[i].session)));
    }
    mesh_converse(mesh, 1, 2);
    MESH_AWAIT(mesh, held.job);
    for (size_t turn = 0; turn < 2 * COUNT_OF(crowd); turn++)
        mesh_turn(mesh);
    assert_true(must_wait(&crowd[0], SSL_do_handshake(crowd[0].session)));

    /* Nobody has displaced the first. The node then stops with handshakes under way. */
    MESH_AWAIT(mesh, is_greeted(&crowd[0], &held));
    MESH_AWAIT(mesh, held.job);
    mesh_stop(node);
    run_held_jobs(&held);
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        client_close(&crowd[i]);
}

static void each_kind_of_problem_recurs_after_a_minute(void **state)
{
    (void)state;
    struct throttle throttle = {0};
    assert_true(throttle_admit(&throttle, -EPROTO, 1));
    assert_false(throttle_admit(&throttle, -EPROTO, THROTTLE_QUIET_MS));
    assert_true(throttle_admit(&throttle, -ENOKEY, THROTTLE_QUIET_MS));
    assert_true(throttle_admit(&throttle, -EPROTO, THROTTLE_QUIET_MS + 1));
    assert_false(throttle_admit(&throttle, -ENOKEY, THROTTLE_QUIET_MS + 1));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, mesh_setup, mesh_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_member_gets_tls_1_3_with_aes_128_and_no_ticket),
        TEST(a_client_without_a_certificate_is_told_and_reported_once),
        TEST(an_older_tls_is_refused),
        TEST(another_protocol_is_refused),
        TEST(a_certificate_must_name_a_peer),
        TEST(a_node_that_is_shut_out_loses_its_links_and_is_told),
        TEST(a_node_newer_than_the_roster_is_linked_when_it_dials),
        TEST(another_authority_is_refused),
        TEST(an_expired_certificate_is_explained_at_both_ends),
        TEST(an_expired_authority_is_not_blamed_on_the_peer),
        TEST(reloading_drops_no_link_and_takes_no_other_authority),
        TEST(the_wrong_node_at_an_address_is_named),
        TEST(another_version_is_refused_and_told_ours),
        TEST(a_malformed_hello_is_refused),
        TEST(an_oversized_frame_ends_the_link),
        TEST(a_new_connection_replaces_a_dead_one_but_a_stale_one_does_not),
        TEST(a_second_process_is_linked_only_when_the_first_has_gone),
        TEST(idle_connections_neither_keep_a_peer_out_nor_stay),
        TEST(idle_connections_are_displaced_before_an_older_handshake),
        TEST(a_crowd_that_is_slow_to_answer_does_not_displace_itself),
        TEST(a_crowd_waits_for_one_worker_and_holds_up_no_link),
        cmocka_unit_test(each_kind_of_problem_recurs_after_a_minute),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
