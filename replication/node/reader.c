/* Open streams: where each stands, what it may see, and what it does when records are taken. */
#include "replication/node/reader.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <utlist.h>

#include "replication/base/text.h"
#include "replication/node/internal.h"
#include "replication/node/rendering.h"

struct reader {
    struct reader *prev, *next;
    struct reader *due_prev, *due_next; /* due_prev is NULL unless it is on that list. */
    struct local *local;
    struct reader_options options; /* It owns the path and the groups. */
    uint64_t opened_file;
    struct attributes opened_attributes;

    bool sought;
    struct log_point place; /* Where its next inquiry begins. */
    struct log_point given; /* After the last record that it has taken to render. */
    uint64_t hw; /* As last heard. */
    uint64_t limit; /* HW when it was opened. It waits for nothing below that. */
    uint64_t announced; /* The offset of its last ENVELOPE_CAUGHT_UP, or NEVER. */
    uint64_t forgiven; /* What expired below this was gone when it was opened. */
    bool lacking; /* Its limit is short of records that this node has heard of. */
    struct problem *failure;

    struct inquiry *awaited; /* Or NULL. */
    struct inquiry *current; /* Or NULL. Its passages from `passage` on are still to be rendered. */
    size_t passage;
    size_t passage_position;
    struct rendering rendering;
    uint64_t skip;

    struct call *call; /* Or NULL. */
    size_t size;
    bool wait;
    void (*on_ready)(void *context);
    void *context;
};

static const struct metadata *metadata_of(const struct reader *reader)
{
    return reader->local->node->metadata;
}

static void fail(struct reader *reader, const struct problem *problem)
{
    if (reader->failure)
        return;
    reader->failure = memory_copy(problem, sizeof *problem);
    if (problem->code != -ENOTCONN)
        node_report(reader->local->node, reader->local->partition.id, reader->options.path,
                    problem);
}

static void fail_lacking(struct reader *reader)
{
    struct problem outage;
    struct problem problem;
    partition_explain_outage(&reader->local->partition, -EIO, &outage);
    problem_set(&problem, -EIO, "this node %s, and %s",
                reader->local->replica ? "lacks some of the records" : "holds no replica",
                outage.cause);
    problem_remedy(&problem, "%s", outage.remedy);
    fail(reader, &problem);
}

/* Permissions */

static bool may_read(const struct reader *reader, const struct meta_file *file)
{
    /* The kernel has judged the file that was opened, and knows of capabilities, as we do not. */
    const struct attributes *has = &file->attributes;
    const struct attributes *judged = &reader->opened_attributes;
    if (file->id == reader->opened_file || (reader->opened_file && has->mode == judged->mode &&
                                            has->uid == judged->uid && has->gid == judged->gid))
        return true;

    const struct credentials *who = &reader->options.credentials;
    if (who->uid == 0 || who->uid == has->uid)
        return who->uid == 0 || has->mode & S_IRUSR;
    for (size_t i = 0; i < who->group_count; i++) {
        if (who->groups[i] == has->gid)
            return has->mode & S_IRGRP;
    }
    return has->mode & S_IROTH;
}

/* Whether one file's stream can have this excerpt. If a file in it has been removed since it was
 * gathered, asking again tells what that means. */
static bool admit(struct reader *reader, const struct excerpt *excerpt)
{
    for (size_t i = 0; reader->options.selection.id && i < excerpt_count(excerpt); i++) {
        const struct passage *passage = excerpt_at(excerpt, i);
        if (i > 0 && passage->file == passage[-1].file)
            continue;
        const struct meta_file *file = metadata_file(metadata_of(reader), passage->file);
        if (!file)
            return false;
        if (may_read(reader, file))
            continue;

        struct problem problem;
        problem_set(&problem, -EACCES, "user %u may not read %s, which holds offset %" PRIu64,
                    reader->options.credentials.uid, text_escape(file->name).text, passage->offset);
        problem_remedy(&problem, "change that file's mode, or start after it");
        fail(reader, &problem);
        return false;
    }
    return true;
}

/* Taking up what an inquiry has found */

static bool is_framed(const struct reader *reader)
{
    return reader->options.start.framed;
}

/* Tells a framed stream's reader that it moves from its place to `to`. */
static void notify(struct reader *reader, enum envelope_kind kind, struct log_point to)
{
    struct envelope notice = {kind, reader->place.end, to.end, to.epoch, 0};
    rendering_add_notice(&reader->rendering, notice);
}

static void on_expired(struct reader *reader, struct log_point next)
{
    bool unbegun = reader->options.start.kind == START_OLDEST && reader->given.end == 0;
    if (unbegun || next.end <= reader->forgiven)
        return;
    if (is_framed(reader)) {
        notify(reader, ENVELOPE_EXPIRED, next);
        return;
    }

    struct problem problem;
    problem_set(&problem, -ESTALE, "records from offset %" PRIu64 " were removed before being read",
                reader->place.end);
    problem_remedy(&problem, "read from 'start' for the oldest that are kept, or retain more");
    fail(reader, &problem);
}

static void on_taken_back(struct reader *reader, struct log_point next)
{
    struct problem problem;
    reader->limit = MIN(reader->limit, next.end);
    reader->forgiven = MIN(reader->forgiven, next.end);
    reader->announced = NEVER;
    if (is_framed(reader)) {
        notify(reader, ENVELOPE_TAKEN_BACK, next);
    } else if (reader->given.end > next.end || reader->given.epoch > next.epoch) {
        problem_set(&problem, -ESTALE,
                    "records that this stream has passed were taken back by an unclean election");
        problem_remedy(&problem, "read again from offset %" PRIu64, next.end);
        fail(reader, &problem);
    }
}

static bool has_heard_of_more(const struct reader *reader)
{
    const struct local *local = reader->local;
    const struct partition *partition = &local->partition;
    const struct log_point *heard = &local->streams.heard;
    bool more = heard->epoch == partition->leadership.unclean_epoch && heard->end > reader->limit;
    const struct meta_file *file = metadata_partition(metadata_of(reader), partition->id)->files;
    for (; file && !more; file = file->by_name.next) {
        struct file_sight sight = sight_of(local, file->id);
        more = selection_has(reader->options.selection, file) &&
               (sight.blind || sight.size > sight.held);
    }
    return more;
}

static void refuse_start(struct reader *reader, const char *side, uint64_t bound, const char *word)
{
    struct problem problem;
    problem_set(&problem, -EINVAL, "offset %" PRIu64 " is %s %" PRIu64,
                reader->options.start.offset, side, bound);
    problem_remedy(&problem, "start at %" PRIu64 ", or at '%s'", bound, word);
    fail(reader, &problem);
}

static void on_sought(struct reader *reader, const struct inquiry *inquiry)
{
    const struct excerpt *excerpt = &inquiry->excerpt;
    const struct reader_options *options = &reader->options;
    uint64_t kept_from =
        MIN(selection_kept_from(metadata_of(reader), options->partition, options->selection),
            excerpt->hw);
    reader->sought = true;
    reader->limit = excerpt->hw;
    reader->lacking = inquiry->unconfirmed && has_heard_of_more(reader);

    if (options->start.kind != START_OFFSET)
        reader->forgiven = kept_from;
    else if (excerpt->kind == EXCERPT_TAKEN_BACK && is_framed(reader))
        notify(reader, ENVELOPE_TAKEN_BACK, excerpt->next);
    else if (excerpt->kind == EXCERPT_TAKEN_BACK)
        refuse_start(reader, "beyond HW, which is", excerpt->hw, "end");
    else if (excerpt->next.end < kept_from && !is_framed(reader))
        refuse_start(reader, "before what is kept, which begins at", kept_from, "start");
    else
        reader->given = excerpt->next;
}

static void on_failure(struct reader *reader, int rc)
{
    struct problem problem;
    if (rc == -ESTALE) {
        problem_set(&problem, rc, "the file was removed");
        problem_remedy(&problem, "open the stream again if a new file has taken its name");
        fail(reader, &problem);
    } else if (rc == -EBADMSG) {
        problem_set(&problem, -EIO,
                    "records after offset %" PRIu64 " are damaged, and no replica that answers has "
                    "them",
                    reader->place.end);
        problem_remedy(&problem, "bring back the other replicas, or start at a later offset");
        fail(reader, &problem);
    } else if (reader->sought && reader->options.follow) {
        reader->limit = reader->place.end; /* From here on it waits for as long as it takes. */
    } else {
        fail_lacking(reader);
    }
}

static void let_go(struct inquiry **inquiry)
{
    if (*inquiry)
        inquiry_leave(*inquiry);
    *inquiry = NULL;
}

static void take_up(struct reader *reader)
{
    const struct inquiry *inquiry = reader->awaited;
    const struct excerpt *excerpt = &inquiry->excerpt;
    int rc = selection_gone(metadata_of(reader), reader->options.selection) ? -ESTALE : inquiry->rc;
    if (rc < 0)
        on_failure(reader, rc);
    if (rc < 0 || !admit(reader, excerpt)) {
        let_go(&reader->awaited);
        return;
    }

    if (!reader->sought)
        on_sought(reader, inquiry);
    else if (excerpt->kind == EXCERPT_EXPIRED)
        on_expired(reader, excerpt->next);
    else if (excerpt->kind == EXCERPT_TAKEN_BACK)
        on_taken_back(reader, excerpt->next);
    else if (excerpt->next.end == reader->place.end) /* An unclean election has lowered HW. */
        reader->limit = MIN(reader->limit, excerpt->next.end);

    reader->place = excerpt->next;
    reader->hw = excerpt->hw;
    let_go(&reader->current);
    reader->current = reader->awaited;
    reader->awaited = NULL;
    reader->passage = reader->passage_position = 0;
}

/* Moving on */

static void render_passage(struct reader *reader)
{
    const struct inquiry *inquiry = reader->current;
    const struct passage *passage = excerpt_at(&inquiry->excerpt, reader->passage++);
    const uint8_t *bytes = inquiry->excerpt.bytes.data + reader->passage_position;
    reader->passage_position += passage->length;

    const struct reader_options *options = &reader->options;
    const struct meta_file *file = metadata_file(metadata_of(reader), passage->file);
    if ((options->start.kind == START_TIME && passage->time_ms < options->start.time_ms) ||
        (!options->selection.id && !(file && may_read(reader, file))))
        return;
    rendering_add_passage(&reader->rendering, passage, bytes, inquiry->query.from.end,
                          file ? file->name : "");
    reader->given = (struct log_point){passage->epoch, passage->offset + passage->record_count};
}

static bool is_over(const struct reader *reader)
{
    return !reader->options.follow && reader->place.end >= reader->limit;
}

static bool should_announce(const struct reader *reader)
{
    return is_framed(reader) && reader->announced != reader->place.end &&
           (is_over(reader) || reader->place.end == reader->hw);
}

static void inquire(struct reader *reader)
{
    struct query query = {
        .kind = reader->place.end < reader->limit ? QUERY_READ : QUERY_FOLLOW,
        .selection = reader->options.selection,
        .from = reader->place,
    };
    reader->awaited = inquiry_join(reader->local, &query);
}

/* Returns 0 once there is something to emit, -ENODATA at the end, -EAGAIN while it awaits an
 * inquiry, or its failure. If `eager` it may read the log, once, so that the loop is not held up.
 */
static int advance(struct reader *reader, bool eager)
{
    while (!reader->failure && rendering_idle(&reader->rendering)) {
        if (reader->current && reader->passage < excerpt_count(&reader->current->excerpt)) {
            render_passage(reader);
        } else if (reader->awaited) {
            if (eager)
                inquiry_pursue(reader->awaited);
            if (!reader->awaited->ended)
                return -EAGAIN;
            take_up(reader);
            eager = false;
        } else if (should_announce(reader)) {
            reader->announced = reader->place.end;
            notify(reader, ENVELOPE_CAUGHT_UP, reader->place);
        } else if (!is_over(reader)) {
            inquire(reader);
        } else if (reader->lacking) {
            fail_lacking(reader);
        } else {
            return -ENODATA;
        }
    }
    return reader->failure ? reader->failure->code : 0;
}

/* Calls. Ending one may close the reader, so that is the last thing done. */

static void end_call(struct reader *reader, int rc)
{
    struct call *call = reader->call;
    reader->call = NULL;
    if (reader->failure && rc == reader->failure->code) {
        struct problem problem = *reader->failure;
        call_fail(call, &problem);
    } else {
        call_finish(call, rc);
    }
}

static void serve_seek(struct reader *reader)
{
    if (!reader->failure && reader->awaited->ended)
        take_up(reader);
    if (reader->failure || reader->sought)
        end_call(reader, reader->failure ? reader->failure->code : 0);
}

static void serve_read(struct reader *reader, bool eager)
{
    struct buffer output = {0};
    int rc = advance(reader, eager);
    while (rc == 0 && output.size < reader->size) {
        rendering_emit(&reader->rendering, &output,
                       reader->skip ? MIN(reader->skip, READ_BYTES_MAX) : reader->size);
        if (reader->skip) {
            reader->skip -= output.size;
            output.size = 0;
        }
        rc = advance(reader, false);
    }

    if (output.size > 0 || rc == -ENODATA)
        rc = 0;
    if (rc != -EAGAIN || (!reader->wait && query_waits(&reader->awaited->query))) {
        reader->call->bytes = buffer_slice(&output);
        end_call(reader, rc);
    }
    buffer_free(&output);
}

static void serve(struct reader *reader)
{
    void (*on_ready)(void *context) = reader->on_ready;
    if (on_ready && advance(reader, false) != -EAGAIN) {
        reader->on_ready = NULL;
        on_ready(reader->context);
    }
    if (reader->call && reader->sought)
        serve_read(reader, false);
    else if (reader->call)
        serve_seek(reader);
}

static void interrupt(struct call *call)
{
    end_call(call->holder, -EINTR);
}

static void hold_call(struct reader *reader, struct call *call)
{
    assert(!reader->call);
    reader->call = call;
    call->holder = reader;
    call->interrupt = interrupt;
}

void reader_seek(struct reader *reader, struct call *call)
{
    static const enum query_kind kinds[] = {
        [START_OLDEST] = QUERY_OFFSET,
        [START_END] = QUERY_END,
        [START_OFFSET] = QUERY_OFFSET,
        [START_TIME] = QUERY_TIME,
    };
    const struct reader_options *options = &reader->options;
    const struct start *start = &options->start;
    struct query query = {kinds[start->kind], options->selection, {NO_EPOCH, 0}, start->time_ms};
    if (start->kind == START_OFFSET)
        query.from = (struct log_point){start->epoch, start->offset};

    /* The metadata's offsets save a walk over other files, unless the log may have been cut. */
    if (start->kind == START_OLDEST &&
        reader->local->partition.leadership.unclean_epoch == NO_EPOCH)
        query.from.end =
            selection_kept_from(metadata_of(reader), options->partition, options->selection);

    assert(!reader->sought && !reader->awaited);
    hold_call(reader, call);
    reader->place = query.from;
    if (!reader->failure) {
        reader->awaited = inquiry_join(reader->local, &query);
        inquiry_pursue(reader->awaited);
    }
    serve_seek(reader);
}

void reader_read(struct reader *reader, size_t size, bool wait, struct call *call)
{
    assert(reader->sought && size > 0);
    if (reader->call) {
        call_finish(call, -EBUSY);
        return;
    }
    hold_call(reader, call);
    reader->size = size;
    reader->wait = wait;
    serve_read(reader, true);
}

void reader_skip(struct reader *reader, uint64_t size)
{
    reader->skip += size;
}

bool reader_poll(struct reader *reader, void (*on_ready)(void *context), void *context)
{
    /* A read that waits has first call on whatever comes. */
    bool ready = !reader->call && advance(reader, true) != -EAGAIN;
    reader->on_ready = ready ? NULL : on_ready;
    reader->context = context;
    return ready;
}

/* Life cycle */

int reader_open(struct node *node, const struct reader_options *options, struct reader **out)
{
    struct local *local = local_find(node, options->partition);
    if (!local || selection_gone(node->metadata, options->selection))
        return -ESTALE;

    const struct credentials *who = &options->credentials;
    const struct meta_file *head = selection_head(node->metadata, options->selection);
    struct reader *reader = memory_zeroed(sizeof *reader);
    reader->local = local;
    reader->options = *options;
    reader->options.path = memory_string(options->path);
    reader->options.credentials.groups =
        memory_copy(who->groups, who->group_count * sizeof *who->groups);
    if (head) {
        reader->opened_file = head->id;
        reader->opened_attributes = head->attributes;
    }
    reader->given.epoch = NO_EPOCH;
    reader->announced = NEVER;
    reader->rendering.form = options->start.framed ? FORM_FRAMED
                             : head                ? FORM_PLAIN
                                                   : FORM_LABELLED;
    DL_APPEND(local->streams.readers, reader);
    local_hold(local);
    *out = reader;
    return 0;
}

static void excuse(struct streams *streams, struct reader *reader)
{
    DL_DELETE2(streams->due, reader, due_prev, due_next);
    reader->due_prev = NULL;
}

void reader_close(struct reader *reader)
{
    struct local *local = reader->local;
    struct call *call = reader->call;
    DL_DELETE(local->streams.readers, reader);
    if (reader->due_prev)
        excuse(&local->streams, reader);
    let_go(&reader->awaited);
    let_go(&reader->current);
    rendering_free(&reader->rendering);
    free((void *)reader->options.path);
    free((void *)reader->options.credentials.groups);
    free(reader->failure);
    free(reader);
    local_release(local);
    if (call)
        call_finish(call, -ENOTCONN);
}

void readers_free(struct local *local)
{
    while (local->streams.readers)
        reader_close(local->streams.readers);
    vigils_forget(local, ~(nodeset)0);
}

/* They are listed first, because a call that ends may close any reader. */
static void serve_all(struct streams *streams)
{
    struct reader *reader;
    DL_FOREACH(streams->readers, reader) {
        bool moved = reader->failure || (reader->awaited && reader->awaited->ended);
        if (moved && (reader->call || reader->on_ready) && !reader->due_prev)
            DL_APPEND2(streams->due, reader, due_prev, due_next);
    }
    while (streams->due) {
        reader = streams->due;
        excuse(streams, reader);
        serve(reader);
    }
}

void readers_fail(struct local *local, const struct problem *problem)
{
    struct reader *reader;
    DL_FOREACH(local->streams.readers, reader) {
        let_go(&reader->awaited);
        fail(reader, problem);
    }
    serve_all(&local->streams);
}

uint64_t readers_step(struct local *local)
{
    struct streams *streams = &local->streams;
    streams->stepping = true;
    streams->begun = false;
    inquiries_step(local);
    if (streams->ended) {
        streams->ended = false;
        serve_all(streams);
    }
    streams->stepping = false;
    return streams->begun || streams->ended ? node_now(local->node) : NEVER;
}
