#include "replication/quorum/quorum_store.h"

#include <inttypes.h>

#include "replication/base/node_numbers.h"
#include "replication/quorum/quorum_block.h"

enum {
    FOUNDING_TERM = 1,
    INSPECT_ATTEMPTS = 5,
};

/* What was on the disk. */
struct findings {
    int vote_rc;
    uint32_t unsound_votes;
    bool log_file_missing;
    struct buffer content;
    struct quorum_scan scan;
};

static void warn(const struct quorum_options *options, const struct problem *problem)
{
    struct quorum_event event = {.kind = QUORUM_WARNING, .problem = problem};
    options->output.post(options->output.context, &event);
}

/* Every log starts with this entry, so a node that has lost everything can make it again. */
static struct quorum_entry founding_entry(uint32_t node_count)
{
    struct quorum_entry entry = {.term = FOUNDING_TERM, .kind = QUORUM_ENTRY_MEMBERS};
    for (node_id id = 1; id <= node_count; id++)
        *(id <= VOTERS_MAX ? &entry.members.voters : &entry.members.standbys) |= nodeset_of(id);
    return entry;
}

static int save_vote(struct quorum_store *store, struct problem *problem)
{
    store->vote_staged = false;
    return quorum_vote_save(store->log_file.disk, store->log_file.directory, store->vote, problem);
}

/* The log file is made first, so a vote file without one means that the log was lost. */
static int create(struct quorum_store *store, const struct quorum_options *options,
                  uint32_t unsound_votes, struct problem *problem)
{
    store->vote = (struct quorum_vote){
        .self = options->self,
        .term = FOUNDING_TERM,
        .voters_ever = founding_entry(options->node_count).members.voters,
    };
    int rc = disk_ensure_directory(options->disk, options->directory);
    if (rc < 0)
        return quorum_disk_problem(problem, rc, "make", options->directory);
    rc = quorum_log_file_rewrite(&store->log_file, &store->log, problem);
    if (rc < 0)
        return rc;
    return quorum_vote_create(options->disk, options->directory, store->vote, unsound_votes,
                              problem);
}

static int refuse_lost_votes(const struct quorum_options *options, int code,
                             struct problem *problem)
{
    problem_set(problem, code,
                "%s/vote.1 and vote.2 are both %s, so node %u cannot know how it has voted",
                options->directory, code == -ENOENT ? "missing" : "damaged or missing",
                node_number_at(options->self, options->lap));
    return problem_remedy(problem,
                          "mount the disk that holds this node's data; if that is lost "
                          "for good, run 'isrfs node replace %u DIR MOUNTPOINT'",
                          node_number_at(options->self, options->lap));
}

static int check_votes_fit(const struct quorum_store *store, const struct quorum_options *options,
                           struct problem *problem)
{
    if (store->vote.self != options->self)
        problem_set(problem, -EINVAL, "%s/vote.1 belongs to node %u, not to node %u",
                    options->directory, store->vote.self,
                    node_number_at(options->self, options->lap));
    else if (store->vote.term < quorum_log_last(&store->log).term)
        problem_set(problem, -EINVAL, "%s/vote.1 is older than %s", options->directory,
                    store->log_file.path);
    else
        return 0;
    return problem_remedy(problem, "put this node's own, latest files back");
}

static void describe_loss(const struct quorum_store *store, const struct quorum_options *options,
                          const struct findings *found, struct problem *problem)
{
    const char *path = store->log_file.path;
    if (found->log_file_missing)
        problem_set(problem, -EBADMSG, "%s is missing", path);
    else if (found->scan.damaged)
        problem_set(problem, -EBADMSG, "%s is damaged at byte %" PRIu64, path,
                    found->scan.sound_bytes);
    else
        problem_set(problem, -EBADMSG, "%s ends at entry %" PRIu64 ", but once held entry %" PRIu64,
                    path, quorum_log_last(&store->log).index, options->applied);
}

/* With two voters nothing is committed without the other one, so it may always have our vote. */
static bool is_one_of_two(const struct quorum_store *store)
{
    return nodeset_count(store->vote.voters_ever) == 2;
}

/* For one of two voters, which has lost entries and cannot stand. If it kept uncommitted entries
 * that the other lacks, Raft would refuse that one our vote, and nobody could lead. */
static void drop_uncommitted(struct quorum_log *log, uint64_t applied)
{
    uint64_t committed = MAX(MAX(applied, log->snapshot.last.index), 1);
    if (committed < quorum_log_last(log).index)
        quorum_log_truncate(log, committed + 1);
}

/* Makes it safe to go on without entries that we may have acknowledged.
 *
 * A vote depends only on where the voter's log ends. So we record where ours ended, or else a
 * position later than any it can have held, and support nobody who is behind that. The higher term
 * deposes any leader that still believes in our acknowledgements. The file shrinks after that. */
static int accept_loss(struct quorum_store *store, const struct quorum_options *options,
                       const struct findings *found, struct problem *problem)
{
    struct problem warning;
    describe_loss(store, options, found, &warning);

    struct quorum_position floor = found->scan.written;
    bool certain = floor.index != 0 && floor.term <= store->vote.term &&
                   (floor.index >= options->applied || store->vote.floor.term != 0);
    store->vote.term++;
    store->vote.candidate = 0;
    if (!certain)
        floor = (struct quorum_position){.term = store->vote.term};
    if (quorum_position_before(store->vote.floor, floor))
        store->vote.floor = floor;

    int rc = save_vote(store, problem);
    if (rc < 0)
        return rc;
    /* Best effort: the copy is only evidence. */
    if (found->content.size > 0 && quorum_store_has_room(store, 2 * found->content.size))
        disk_replace(options->disk, options->directory, "journal.damaged",
                     buffer_slice(&found->content));
    if (is_one_of_two(store))
        drop_uncommitted(&store->log, options->applied);
    rc = quorum_log_file_rewrite(&store->log_file, &store->log, problem);
    if (rc < 0)
        return rc;

    problem_remedy(&warning, "keep the other voters running, so that this node can fetch what it "
                             "lost; and check the disk");
    warn(options, &warning);
    return 0;
}

static int mend_votes(struct quorum_store *store, const struct quorum_options *options,
                      uint32_t unsound, struct problem *problem)
{
    int rc = quorum_vote_create(options->disk, options->directory, store->vote, unsound, problem);
    if (rc == 0 && unsound) {
        struct problem warning;
        problem_set(&warning, -EBADMSG,
                    "%s/vote.%d was missing, torn or damaged, and was restored from its copy",
                    options->directory, __builtin_ctz(unsound) + 1);
        warn(options, &warning);
    }
    /* The last run may have ended between the two copies, or on a failed sync. */
    return rc < 0 ? rc : save_vote(store, problem);
}

static int recover(struct quorum_store *store, const struct quorum_options *options,
                   const struct findings *found, struct problem *problem)
{
    int rc = check_votes_fit(store, options, problem);
    if (rc < 0)
        return rc;

    uint64_t last = quorum_log_last(&store->log).index;
    bool below_floor = quorum_store_is_below_floor(store);
    bool lost = found->scan.damaged || (last < options->applied && !below_floor);
    if ((lost || below_floor) && store->vote.voters_ever == nodeset_of(options->self)) {
        describe_loss(store, options, found, problem);
        return problem_remedy(problem, "no other voter has a copy: restore this node's whole data "
                                       "directory from a backup");
    }

    /* The last run may have renamed a file, and ended before that was durable. */
    rc = options->disk->sync_directory(options->disk, options->directory);
    if (rc < 0)
        return quorum_disk_problem(problem, rc, "sync", options->directory);
    rc = mend_votes(store, options, found->unsound_votes, problem);
    if (rc < 0)
        return rc;
    if (lost)
        return accept_loss(store, options, found, problem);

    rc = quorum_log_file_resume(&store->log_file, buffer_slice(&found->content), &store->log,
                                problem);
    if (rc == 0 && found->scan.seal_broken) {
        struct problem warning;
        problem_set(&warning, -EBADMSG, "a seal in %s was torn or damaged, and was written again",
                    store->log_file.path);
        warn(options, &warning);
    }
    return rc;
}

static int find(struct quorum_store *store, const struct quorum_options *options,
                struct findings *found, struct problem *problem)
{
    int rc = quorum_vote_load(options->disk, options->directory, &store->vote,
                              &found->unsound_votes, problem);
    if (rc < 0 && rc != -ENOENT && rc != -EBADMSG)
        return rc;
    found->vote_rc = rc;

    rc =
        quorum_log_file_read(&store->log_file, &found->content, &store->log, &found->scan, problem);
    found->log_file_missing = rc == -ENOENT;
    if (rc < 0 && !found->log_file_missing)
        return rc;
    if (quorum_log_last(&store->log).index == 0) {
        struct quorum_entry entry = founding_entry(options->node_count);
        quorum_log_append(&store->log, &entry);
    }
    return 0;
}

/* Whether there is no store, or only the start of one whose making was interrupted. */
static bool is_unused(const struct quorum_store *store, const struct findings *found)
{
    return found->vote_rc == -ENOENT &&
           (found->log_file_missing ||
            (!found->scan.damaged && quorum_log_last(&store->log).index == 1));
}

int quorum_store_open(struct quorum_store *store, const struct quorum_options *options,
                      struct problem *problem)
{
    *store = (struct quorum_store){0};
    quorum_log_file_init(&store->log_file, options->disk, options->directory);

    struct findings found = {0};
    int rc = find(store, options, &found, problem);
    if (rc == 0 && options->create && is_unused(store, &found))
        rc = create(store, options, found.unsound_votes, problem);
    else if (rc == 0 && found.vote_rc < 0)
        rc = refuse_lost_votes(options, found.vote_rc, problem);
    else if (rc == 0)
        rc = recover(store, options, &found, problem);
    buffer_free(&found.content);
    return rc;
}

void quorum_store_close(struct quorum_store *store)
{
    quorum_log_file_close(&store->log_file);
    quorum_log_free(&store->log);
}

bool quorum_store_stage_vote(struct quorum_store *store, uint64_t term, node_id candidate)
{
    assert(term >= store->vote.term);
    if (term == store->vote.term && candidate == store->vote.candidate)
        return false;
    store->vote.term = term;
    store->vote.candidate = candidate;
    store->vote_staged = true;
    return true;
}

int quorum_store_vote(struct quorum_store *store, uint64_t term, node_id candidate,
                      struct problem *problem)
{
    return quorum_store_stage_vote(store, term, candidate) ? save_vote(store, problem) : 0;
}

static void stage_voters(struct quorum_store *store, nodeset voters)
{
    struct quorum_members before;
    quorum_log_members(&store->log, quorum_log_last(&store->log).index, &before);
    store->voters_staged |= before.voters & ~voters ? ~(nodeset)0 : voters;
}

void quorum_store_stage_entry(struct quorum_store *store, uint64_t index,
                              const struct quorum_entry *entry)
{
    if (index <= quorum_log_last(&store->log).index) {
        quorum_log_truncate(&store->log, index);
        store->must_rewrite = true;
    }
    assert(index == quorum_log_last(&store->log).index + 1);
    if (entry->kind == QUORUM_ENTRY_MEMBERS)
        stage_voters(store, entry->members.voters);
    quorum_log_append(&store->log, entry);
}

void quorum_store_stage_snapshot(struct quorum_store *store, const struct quorum_snapshot *snapshot,
                                 uint32_t trailing)
{
    /* A snapshot of our own entries names no voter that the log has not named before. */
    if (quorum_log_term(&store->log, snapshot->last.index) != snapshot->last.term)
        stage_voters(store, snapshot->members.voters);
    quorum_log_compact(&store->log, snapshot, trailing);
    store->must_rewrite = true;
}

int quorum_store_flush(struct quorum_store *store, struct problem *problem)
{
    bool voted = store->vote_staged || (store->voters_staged & ~store->vote.voters_ever);
    store->vote.voters_ever |= store->voters_staged;
    int rc = voted ? save_vote(store, problem) : 0;
    if (rc == 0 && store->must_rewrite)
        rc = quorum_log_file_rewrite(&store->log_file, &store->log, problem);
    else if (rc == 0 && store->log_file.last_index < quorum_log_last(&store->log).index)
        rc = quorum_log_file_append(&store->log_file, &store->log, problem);
    else if (!voted)
        rc = quorum_log_file_sync(&store->log_file, problem);
    store->must_rewrite = false;

    if (rc == 0 && store->vote.floor.term != 0 && !quorum_store_is_below_floor(store)) {
        store->vote.floor = (struct quorum_position){0};
        rc = save_vote(store, problem);
    }
    return rc;
}

bool quorum_store_has_room(const struct quorum_store *store, size_t snapshot_bytes)
{
    const struct quorum_log_file *file = &store->log_file;
    struct disk_space space;
    /* If the disk cannot say, the write will. */
    return file->disk->space(file->disk, file->directory, &space) < 0 ||
           (space.free_bytes > snapshot_bytes + file->size && space.free_inodes > 0);
}

bool quorum_store_is_below_floor(const struct quorum_store *store)
{
    return quorum_position_before(quorum_log_last(&store->log), store->vote.floor);
}

bool quorum_store_may_support(const struct quorum_store *store, struct quorum_position last)
{
    return !quorum_position_before(last, store->vote.floor) || is_one_of_two(store);
}

void quorum_store_post_log(const struct quorum_log *log, struct quorum_mailbox output)
{
    struct quorum_event event = {
        .kind = QUORUM_RESTORE, .index = log->snapshot.last.index, .bytes = log->snapshot.state};
    if (event.index != 0)
        output.post(output.context, &event);

    event.kind = QUORUM_APPLY;
    while (++event.index <= quorum_log_last(log).index) {
        event.bytes = quorum_log_entry(log, event.index)->command;
        event.voters = quorum_log_entry(log, event.index)->members.voters;
        output.post(output.context, &event);
    }
}

int quorum_inspect(struct disk *disk, const char *directory, struct quorum_mailbox output,
                   struct problem *problem)
{
    struct quorum_log_file file;
    struct quorum_log log = {0};
    struct quorum_scan scan = {.damaged = true};
    quorum_log_file_init(&file, disk, directory);

    /* A live node may seal more than the file held when we began to read it. */
    int rc = 0;
    for (int attempt = 0; attempt < INSPECT_ATTEMPTS && rc == 0 && scan.damaged; attempt++) {
        struct buffer content = {0};
        quorum_log_free(&log);
        rc = quorum_log_file_read(&file, &content, &log, &scan, problem);
        buffer_free(&content);
    }
    if (rc == 0)
        quorum_store_post_log(&log, output);
    if (rc == 0 && scan.damaged) {
        problem_set(problem, -EBADMSG, "%s is damaged at byte %" PRIu64, file.path,
                    scan.sound_bytes);
        rc = problem_remedy(problem, "restart the node, so that it fetches a copy from its peers");
    }
    quorum_log_free(&log);
    quorum_log_file_close(&file);
    return rc;
}
