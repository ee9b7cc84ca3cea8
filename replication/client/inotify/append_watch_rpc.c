/* Growth, for a node without a replica. It asks the leader about the log beyond an offset, and is
 * answered once, when there is something, with as much as one message holds. It is asked again of
 * a new leader, and over a new link.
 *
 * A question may stand for days, one for each partition. So it is not one of rpc.h, whose
 * timers are looked at in every turn. */
#include <utlist.h>

#include "replication/base/codec.h"
#include "replication/node/internal.h"

struct append_watch_question {
    struct append_watch_question *next;
    node_id asker;
    struct append_watch_walk walk;
};

/* Asking */

void append_watch_ask(struct local *local)
{
    struct append_watch *append_watch = &local->append_watch;
    const struct leadership *leadership = &local->partition.leadership;
    bool stands = append_watch->asked && append_watch->asked == leadership->leader &&
                  append_watch->asked_epoch == leadership->leader_epoch;
    if (stands)
        return;
    bool linked = nodeset_has(local->node->host.linked, leadership->leader);
    if (append_watch->asked || !linked)
        append_watch->place_late |= append_watch->walk.place.offset == APPEND_WATCH_FROM_NOW;
    if (!linked)
        return;

    append_watch->asked = leadership->leader;
    append_watch->asked_epoch = leadership->leader_epoch;
    struct message question = {
        .type = MESSAGE_WATCH,
        .request = {.position = append_watch->walk.place.offset},
    };
    partition_send(&local->partition, leadership->leader, &question);
}

void append_watch_on_link(struct local *local, node_id peer)
{
    if (local->append_watch.asked == peer)
        local->append_watch.asked_epoch = NO_EPOCH;
    if (local->append_watch.tracked && local->partition.leadership.leader == peer)
        local_wake(local);
}

static void add_every_file(struct local *local)
{
    const struct meta_partition *meta =
        metadata_partition(local->node->metadata, local->partition.id);
    for (const struct meta_file *file = meta->files; file; file = file->by_name.next)
        grown_files_add(&local->append_watch.files, file->id);
}

static void on_answer(struct local *local, node_id from, const struct message *answer)
{
    struct append_watch *append_watch = &local->append_watch;
    if (from != append_watch->asked)
        return;

    struct codec codec = codec_decoder(answer->payload);
    while (codec.input.size >= sizeof(uint64_t)) {
        uint64_t file;
        codec_u64(&codec, &file);
        if (metadata_file(local->node->metadata, file))
            grown_files_add(&append_watch->files, file);
    }

    if (append_watch->place_late)
        add_every_file(local);
    append_watch->place_late = false;

    /* The queue paces the next question, unless this one only found the place. */
    if (append_watch->walk.place.offset == APPEND_WATCH_FROM_NOW)
        local_wake(local);
    else
        append_watch_enqueue(local);
    append_watch->asked = 0;
    append_watch->walk.place.offset = answer->reply.offset;
}

/* Answering */

static void on_question(struct local *local, node_id from, const struct message *message)
{
    struct append_watch_question *question;
    LL_SEARCH_SCALAR(local->append_watch.questions, question, asker, from);
    if (!question) {
        question = memory_zeroed(sizeof *question);
        question->asker = from;
        LL_PREPEND(local->append_watch.questions, question);
    }
    question->walk = (struct append_watch_walk){.place.offset = message->request.position};
    local_wake(local);
}

void append_watch_on_message(struct local *local, node_id from, const struct message *message)
{
    (message->type == MESSAGE_WATCH ? on_question : on_answer)(local, from, message);
}

/* Returns false if there is nothing to say yet. A place beyond HW is brought back to it. */
static bool answer(struct local *local, struct append_watch_question *question)
{
    uint64_t asked_from = question->walk.place.offset;
    struct grown_file *files = NULL;
    append_watch_walk(&local->partition, &question->walk, question->asker, &files);
    uint64_t reached = MIN(question->walk.place.offset, log_state(local->partition.log)->hw);
    if (reached == asked_from)
        return false;

    struct buffer ids = {0};
    struct codec codec = codec_encoder(&ids);
    while (files) {
        codec_u64(&codec, &files->id);
        grown_files_drop(&files, files);
    }
    struct message message = {
        .type = MESSAGE_WATCH_REPLY,
        .reply = {.offset = reached},
        .payload = buffer_slice(&ids),
    };
    partition_send(&local->partition, question->asker, &message);
    buffer_free(&ids);
    return true;
}

void append_watch_answer_all(struct local *local)
{
    for (struct append_watch_question **link = &local->append_watch.questions; *link;) {
        struct append_watch_question *question = *link;
        if (answer(local, question)) {
            *link = question->next;
            free(question);
        } else {
            link = &question->next;
        }
    }
}

void append_watch_drop_questions(struct local *local)
{
    while (local->append_watch.questions) {
        struct append_watch_question *question = local->append_watch.questions;
        local->append_watch.questions = question->next;
        free(question);
    }
}
