#include "replication/quorum/quorum_recovery.h"

#include "replication/base/node_numbers.h"
#include "replication/quorum/quorum_message.h"

/* More elections than can have passed unseen, so that the new term never had another leader. */
enum { TERM_LEAP = 1 << 20 };

int quorum_recovery_open(struct quorum_store *store, const struct quorum_options *options,
                         struct problem *problem)
{
    assert(!options->create);
    int rc = quorum_store_open(store, options, problem);
    if (rc < 0)
        return rc;

    /* Its replicas would hold epochs and file ids that the metadata then gave out again. */
    if (quorum_store_is_below_floor(store)) {
        problem_set(problem, -EBADMSG, "%s was damaged, and lacks metadata that node %u once had",
                    store->log_file.path, node_number_at(options->self, options->lap));
        return problem_remedy(problem, "recover another node, or restore this one's whole data "
                                       "directory from a backup");
    }
    quorum_store_post_log(&store->log, options->output);
    return 0;
}

void quorum_recovery_ask(const struct quorum_store *store, struct buffer *message)
{
    struct quorum_message question = {
        .kind = QUORUM_VOTE,
        .term = store->vote.term + TERM_LEAP,
        .vote = {.last = quorum_log_last(&store->log), .pre_vote = true},
    };
    quorum_message_encode(&question, message);
}

enum quorum_opinion quorum_recovery_opinion(struct slice message)
{
    struct quorum_message answer;
    struct quorum_entry entries[QUORUM_MESSAGE_ENTRIES_MAX];
    if (quorum_message_decode(message, &answer, entries) < 0 || answer.kind != QUORUM_VOTE_REPLY)
        return QUORUM_NO_OPINION;
    return answer.vote_reply.granted ? QUORUM_CONSENTS : QUORUM_OBJECTS;
}

int quorum_recovery_commit(struct quorum_store *store, nodeset survivors, struct slice command,
                           struct problem *problem)
{
    uint64_t term = store->vote.term + TERM_LEAP;
    nodeset self = nodeset_of(store->vote.self);
    int rc = quorum_store_vote(store, term, store->vote.self, problem);
    if (rc < 0)
        return rc;

    const struct quorum_entry entries[] = {
        {.term = term, .kind = QUORUM_ENTRY_COMMAND, .command = command},
        {.term = term,
         .kind = QUORUM_ENTRY_MEMBERS,
         .members = {.voters = self, .standbys = survivors & ~self}},
    };
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        quorum_store_stage_entry(store, quorum_log_last(&store->log).index + 1, &entries[i]);
    store->must_rewrite = true; /* An append could be torn between the two. */
    return quorum_store_flush(store, problem);
}
