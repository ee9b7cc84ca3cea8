/* Growth, for a node without a replica. It asks the leader about the log beyond an offset, and is
 * answered once, when there is something, with as much as one message holds. It is asked again of
 * a new leader, and over a new link.
 *
 * A question may stand for days, one for each partition. So it is not one of rpc.h, whose
 * timers are looked at in every turn. */
#include <utlist.h>

#include "replication/base/codec.h"
#include "replication/node/internal.h"

struct growth_question {
    struct growth_question *next;
    node_id asker;
    struct growth_walk walk;
};

/* Asking */

void growth_ask(struct local *local)
{
    struct growth *growth = &local->growth;
    const struct leadership *leadership = &local->partition.leadership;
    bool stands = growth->asked && growth->asked == leadership->leader &&
                  growth->asked_epoch == leadership->leader_epoch;
    if (stands)
        return;
    bool linked = nodeset_has(local->node->host.linked, leadership->leader);
    if (growth->asked || !linked)
        growth->place_late |= growth->walk.place.offset == GROWTH_FROM_NOW;
    if (!linked)
        return;

    growth->asked = leadership->leader;
    growth->asked_epoch = leadership->leader_epoch;
    struct message question = {
        .type = MESSAGE_GROWTH,
        .request = {.position = growth->walk.place.offset},
    };
    partition_send(&local->partition, leadership->leader, &question);
}

void growth_on_link(struct local *local, node_id peer)
{
    if (local->growth.asked == peer)
        local->growth.asked_epoch = NO_EPOCH;
    if (local->growth.tracked && local->partition.leadership.leader == peer)
        local_wake(local);
}

static void add_every_file(struct local *local)
{
    const struct meta_partition *meta =
        metadata_partition(local->node->metadata, local->partition.id);
    for (const struct meta_file *file = meta->files; file; file = file->by_name.next)
        grown_files_add(&local->growth.files, file->id);
}

static void on_answer(struct local *local, node_id from, const struct message *answer)
{
    struct growth *growth = &local->growth;
    if (from != growth->asked)
        return;

    struct codec codec = codec_decoder(answer->payload);
    while (codec.input.size >= sizeof(uint64_t)) {
        uint64_t file;
        codec_u64(&codec, &file);
        if (metadata_file(local->node->metadata, file))
            grown_files_add(&growth->files, file);
    }

    if (growth->place_late)
        add_every_file(local);
    growth->place_late = false;

    /* The queue paces the next question, unless this one only found the place. */
    if (growth->walk.place.offset == GROWTH_FROM_NOW)
        local_wake(local);
    else
        growth_enqueue(local);
    growth->asked = 0;
    growth->walk.place.offset = answer->reply.offset;
}

/* Answering */

static void on_question(struct local *local, node_id from, const struct message *message)
{
    struct growth_question *question;
    LL_SEARCH_SCALAR(local->growth.questions, question, asker, from);
    if (!question) {
        question = memory_zeroed(sizeof *question);
        question->asker = from;
        LL_PREPEND(local->growth.questions, question);
    }
    question->walk = (struct growth_walk){.place.offset = message->request.position};
    local_wake(local);
}

void growth_on_message(struct local *local, node_id from, const struct message *message)
{
    (message->type == MESSAGE_GROWTH ? on_question : on_answer)(local, from, message);
}

/* Returns false if there is nothing to say yet. A place beyond HW is brought back to it. */
static bool answer(struct local *local, struct growth_question *question)
{
    uint64_t asked_from = question->walk.place.offset;
    struct grown_file *files = NULL;
    growth_walk(&local->partition, &question->walk, question->asker, &files);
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
        .type = MESSAGE_GROWN,
        .reply = {.offset = reached},
        .payload = buffer_slice(&ids),
    };
    partition_send(&local->partition, question->asker, &message);
    buffer_free(&ids);
    return true;
}

void growth_answer_all(struct local *local)
{
    for (struct growth_question **link = &local->growth.questions; *link;) {
        struct growth_question *question = *link;
        if (answer(local, question)) {
            *link = question->next;
            free(question);
        } else {
            link = &question->next;
        }
    }
}

void growth_drop_questions(struct local *local)
{
    while (local->growth.questions) {
        struct growth_question *question = local->growth.questions;
        local->growth.questions = question->next;
        free(question);
    }
}
