#include "replication/partition/state.h"

enum { JOURNAL_ENTRY_BYTES_ABOUT = 128 };

bool partition_in_sync(const struct partition *partition)
{
    return partition->serving && nodeset_has(partition->leadership.isr, partition->host->self);
}

uint64_t partition_saturated_ms(const struct partition *partition)
{
    uint64_t latest_ms = 0;
    NODESET_FOREACH(id, partition->leadership.isr)
        latest_ms = MAX(latest_ms, partition->host->saturated_ms[id]);
    return latest_ms;
}

void partition_send(struct partition *partition, node_id peer, struct message *message)
{
    message->partition = partition->id;
    partition->host->send(partition->host, peer, message);
}

void partition_refuse(struct partition_host *host, node_id from, const struct message *message,
                      enum error_code error)
{
    struct message reply = {.partition = message->partition, .epoch = message->epoch};
    if (message->type == MESSAGE_FETCH || message->type == MESSAGE_ACK) {
        reply.type = MESSAGE_SESSION_END;
        reply.session = (struct session_message){.id = message->session.id};
    } else if (message->type == MESSAGE_PRODUCE) {
        reply.type = MESSAGE_PRODUCED;
        reply.produce = (struct produce_message){
            .incarnation = message->produce.incarnation,
            .producer = message->produce.producer,
            .sequence = message->produce.sequence,
            .error = error,
        };
    } else if (message->type >= MESSAGE_STAT && message->type != MESSAGE_REPLY) {
        reply.type = MESSAGE_REPLY;
        reply.reply = (struct reply_message){
            .id = message->request.id, .error = error, .to_sync = message->type == MESSAGE_SYNC};
    } else {
        return;
    }
    host->send(host, from, &reply);
}

struct position partition_position(const struct partition *partition)
{
    const struct log_state *state = log_state(partition->log);
    assert(state->flushed <= state->leo);
    return (struct position){
        .leo = state->leo,
        .counted = state->strict || state->awaits_first_flush ? state->flushed : state->leo,
        .flushed = state->flushed,
    };
}

struct log_point partition_point(const struct partition *partition, uint64_t end)
{
    const struct epoch_cache *epochs = log_epochs(partition->log);
    return (struct log_point){end ? epoch_cache_epoch_at(epochs, (int64_t)end - 1) : NO_EPOCH, end};
}

bool partition_holds(const struct partition *partition, struct log_point point)
{
    return point.end == 0 || (point.end <= log_state(partition->log)->leo &&
                              partition_point(partition, point.end).epoch == point.epoch);
}

void partition_flush_to(struct partition *partition, uint64_t offset)
{
    const struct log_state *state = log_state(partition->log);
    if (state->flush_target < offset && offset <= state->leo)
        log_flush(partition->log);
}

int partition_store(struct partition *partition, const struct batch *batch, const uint8_t *payload)
{
    int rc = log_append(partition->log, batch, payload);
    assert(rc < 0 || log_state(partition->log)->leo == batch_end(batch));

    purgatory_on_store(partition, batch->file);
    partition->host->stored_bytes += JOURNAL_ENTRY_BYTES_ABOUT + (payload ? batch->length : 0);
    if (batch->position < 4 * KIB) /* It may have made the data file, and its file of checksums. */
        partition->host->stored_inodes += 2;
    if (rc == -ENOSPC)
        partition->host->disk_full = true;
    return rc;
}
