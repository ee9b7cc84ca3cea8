/* A process that uses one node's mount. It has one descriptor and makes one call at a time. Calls
 * do not wait: `busy` falls when the answer has come and the oracle has checked it. */
#pragma once

#include "tests/sim/machine.h"

enum operation {
    OPERATION_WRITE,
    OPERATION_FLUSH,
    OPERATION_SYNC,
    OPERATION_READ,
    OPERATION_STAT,
    OPERATION_SUBMIT,
    OPERATION_ELECT,
    OPERATION_AWAIT_NAMES,
    OPERATION_AWAIT_WRITABLE,
    OPERATION_STATUS,
    OPERATION_COMMIT_FILE,
    OPERATION_VERIFY,
};

struct sim_client {
    struct machine *machine;
    struct handle *handle; /* NULL if none is open, or once its mount has ended. */
    uint64_t file;
    bool busy;
    uint64_t began_ms;
    bool interrupted; /* Since its file was opened. */

    /* The last answer. A node that dies answers -ENOTCONN. */
    int rc;
    uint64_t id;
    uint64_t size;
    struct buffer bytes; /* What was read, with a NUL after it. */
    struct problem problem;
    struct verification verification; /* Also where the next client_verify() goes on. */

    /* If set, it is called after each answer, from within the node. */
    void (*on_answer)(struct sim_client *client);
    void *context;

    /* Private. */
    uint32_t number;
    uint64_t handle_id, unique;
    uint64_t opened_index, began_index; /* Of its host's metadata. */
    struct buffer written; /* By the last write. */
    bool parked; /* Its call waits for the next process. */
    struct call call;
    enum operation operation;
    uint32_t last_fragment, first_of_call;
    uint64_t floor, position;
    size_t wanted;
    struct partition_model *unclean_partition;
    struct command *command;
    struct sim_client *prev, *next;
};

/* The world frees those that are left. */
struct sim_client *sim_client_new(struct world *world, node_id id);

/* It must be idle, with no descriptor. */
void sim_client_free(struct sim_client *client);

/* Whether it is idle and its node can take a call. Every function below requires that. */
bool sim_client_ready(const struct sim_client *client);

/* Both are done at once. Returns 0 or -ESTALE. */
int sim_client_open(struct sim_client *client, uint64_t file);
void sim_client_close(struct sim_client *client);

/* Writes `line_count` numbered lines of about `line_bytes`, then perhaps the start of another. The
 * oracle follows each of them. */
void sim_client_write_lines(struct sim_client *client, uint32_t line_count, uint32_t line_bytes,
                            bool unfinished);

/* Writes any text. The oracle checks the logs and the reads, but not what this writer is told. */
void sim_client_write(struct sim_client *client, const char *text);

void sim_client_flush(struct sim_client *client);
void sim_client_sync(struct sim_client *client);
void sim_client_read(struct sim_client *client, uint64_t position, size_t size);

/* These need no descriptor. They are node.h's functions of the same names. */
void sim_client_stat(struct sim_client *client, uint64_t file);
void sim_client_commit_file(struct sim_client *client, uint64_t file);
void sim_client_submit(struct sim_client *client, const struct command *command);
void sim_client_elect(struct sim_client *client, uint32_t partition_id, node_id leader,
                      bool unclean);
void sim_client_await_names(struct sim_client *client);
void sim_client_await_writable(struct sim_client *client, uint32_t partition);
void sim_client_refresh_status(struct sim_client *client, uint32_t partition);
void sim_client_verify(struct sim_client *client, uint32_t partition, node_id replica);

/* For a client that is busy: its caller is dying. */
void sim_client_interrupt(struct sim_client *client);

/* For the keepers: a mount has ended, or has a node again. */
void clients_orphan(struct world *world, node_id id);
void clients_resume(struct world *world, node_id id);
