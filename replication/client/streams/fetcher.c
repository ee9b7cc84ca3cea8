#include "replication/client/streams/fetcher.h"

#include <inttypes.h>

#include "replication/base/text.h"
#include "replication/client/client_partition.h"
#include "replication/metadata/apply.h"
#include "replication/metadata/client_table.h"

static const struct metadata *metadata_of(const struct fetcher *fetcher)
{
    return fetcher->partition->runtime->metadata;
}

static uint64_t kept_from(const struct fetcher *fetcher)
{
    return file_filter_kept_from(metadata_of(fetcher), fetcher->options.partition,
                                 fetcher->options.filter);
}

static void leave(struct fetcher *fetcher, struct shared_fetch **shared)
{
    if (*shared)
        shared_fetch_leave(*shared, &fetcher->listener);
    *shared = NULL;
}

void fetcher_fail(struct fetcher *fetcher, const struct problem *problem)
{
    if (fetcher->failure)
        return;
    fetcher->failure = memory_copy(problem, sizeof *problem);
    if (fetcher->awaited && !fetcher->awaited->ended)
        leave(fetcher, &fetcher->awaited);
    if (problem->code != -ENOTCONN)
        errors_add_local(fetcher->partition->local, fetcher->options.path, problem);
}

static void fail_lacking(struct fetcher *fetcher)
{
    struct problem outage;
    struct problem problem;
    producer_explain_outage(&fetcher->partition->producer, -EIO, &outage);
    problem_set(&problem, -EIO, "this node %s, and %s",
                fetcher->partition->local->has_replica ? "lacks some of the records"
                                                       : "holds no replica",
                outage.cause);
    problem_remedy(&problem, "%s", outage.remedy);
    fetcher_fail(fetcher, &problem);
}

static void fail_removed(struct fetcher *fetcher, uint64_t offset)
{
    struct problem problem;
    problem_set(&problem, -ESTALE, "records from offset %" PRIu64 " were removed before being read",
                offset);
    problem_remedy(&problem, "read from 'start' for the oldest that are kept, or retain more");
    fetcher_fail(fetcher, &problem);
}

/* Permissions */

static bool may_read(const struct fetcher *fetcher, const struct meta_file *file)
{
    const struct attributes *opened = fetcher->opened_file ? &fetcher->opened_attributes : NULL;
    return file->id == fetcher->opened_file ||
           credentials_may_read(&fetcher->options.credentials, opened, &file->attributes);
}

/* Whether a stream of one file may use this result. It fails if the user may not read a file in it.
 * If such a file has been removed since the fetch, the result is dropped, and the next fetch says
 * what has expired. */
static bool check_result(struct fetcher *fetcher, const struct fetch_result *result)
{
    bool all = file_filter_is_all(fetcher->options.filter);
    for (size_t i = 0; !all && i < fetch_result_count(result); i++) {
        const struct fetched_batch *batch = fetch_result_at(result, i);
        if (i > 0 && batch->file == batch[-1].file)
            continue;
        const struct meta_file *file = metadata_file(metadata_of(fetcher), batch->file);
        fetcher->awaited->outdated |= !file;
        if (!file)
            return false;
        if (may_read(fetcher, file))
            continue;

        struct problem problem;
        problem_set(&problem, -EACCES, "user %u may not read %s, which holds offset %" PRIu64,
                    fetcher->options.credentials.uid, text_escape(file->name).text, batch->offset);
        problem_remedy(&problem, "change that file's mode, or start after it");
        fetcher_fail(fetcher, &problem);
        return false;
    }
    return true;
}

/* Using a fetch's result */

static bool is_framed(const struct fetcher *fetcher)
{
    return fetcher->options.start.framed;
}

/* Tells a framed stream's reader that it moves from its position to `to`. */
static void add_notice(struct fetcher *fetcher, enum envelope_kind kind, struct log_point to)
{
    struct envelope notice = {kind, fetcher->position.end, to.end, to.epoch, 0};
    formatter_add_notice(&fetcher->formatter, notice);
}

/* If so, 'start' can still mean whatever is the oldest record now. */
static bool is_at_start(const struct fetcher *fetcher)
{
    return fetcher->options.start.kind == START_OLDEST && fetcher->delivered.end == 0;
}

static void on_expired(struct fetcher *fetcher, struct log_point next)
{
    if (is_at_start(fetcher) || next.end <= fetcher->kept_at_open)
        return;
    if (is_framed(fetcher))
        add_notice(fetcher, ENVELOPE_EXPIRED, next);
    else
        fail_removed(fetcher, fetcher->position.end);
}

static void on_taken_back(struct fetcher *fetcher, struct log_point next)
{
    struct problem problem;
    fetcher->limit = MIN(fetcher->limit, next.end);
    fetcher->kept_at_open = MIN(fetcher->kept_at_open, next.end);
    fetcher->caught_up_at = NEVER;
    if (is_framed(fetcher)) {
        add_notice(fetcher, ENVELOPE_TAKEN_BACK, next);
    } else if (fetcher->delivered.end > next.end || fetcher->delivered.epoch > next.epoch) {
        problem_set(&problem, -ESTALE,
                    "records that this stream has passed were taken back by an unclean election");
        problem_remedy(&problem, "read again from offset %" PRIu64, next.end);
        fetcher_fail(fetcher, &problem);
    }
}

/* Whether this node knows of committed records that its own log lacks. If so, a stream that could
 * not ask the leader ends with an error, and not as if it were complete. */
static bool has_heard_of_more(const struct fetcher *fetcher)
{
    const struct client_partition *partition = fetcher->partition;
    const struct partition *protocol = partition->protocol;
    const struct log_point *heard = &partition->streams.heard;
    bool more = heard->epoch == protocol->leadership.unclean_epoch && heard->end > fetcher->limit;

    /* The files of one rotation chain are found without looking at the others. */
    struct file_filter filter = fetcher->options.filter;
    bool one_chain = filter.id && !filter.cursor;
    const struct meta_file *file =
        one_chain ? file_filter_head(metadata_of(fetcher), filter)
                  : metadata_partition(metadata_of(fetcher), protocol->id)->files;
    for (; file && !more; file = one_chain ? file->predecessor : file->by_name.next) {
        struct size_info info = size_cache_lookup(partition, file->id);
        more = file_filter_has(metadata_of(fetcher), filter, file) &&
               (info.size_unknown || info.size > info.local_size);
    }
    return more;
}

static void refuse_start(struct fetcher *fetcher, const char *side, uint64_t bound,
                         const char *word)
{
    struct problem problem;
    problem_set(&problem, -EINVAL, "offset %" PRIu64 " is %s %" PRIu64,
                fetcher->options.start.offset, side, bound);
    problem_remedy(&problem, "start at %" PRIu64 ", or at '%s'", bound, word);
    fetcher_fail(fetcher, &problem);
}

static void on_sought(struct fetcher *fetcher, const struct shared_fetch *shared)
{
    const struct fetch_result *result = &shared->result;
    const struct reader_options *options = &fetcher->options;
    uint64_t kept = MIN(kept_from(fetcher), result->hw);
    fetcher->sought = true;
    fetcher->limit = result->hw;
    fetcher->lacking = shared->unconfirmed && has_heard_of_more(fetcher);

    if (options->start.kind != START_OFFSET)
        fetcher->kept_at_open = kept;
    else if (result->kind == FETCH_RESULT_TAKEN_BACK && is_framed(fetcher))
        add_notice(fetcher, ENVELOPE_TAKEN_BACK, result->next);
    else if (result->kind == FETCH_RESULT_TAKEN_BACK)
        refuse_start(fetcher, "beyond HW, which is", result->hw, "end");
    else if (result->next.end < kept && !is_framed(fetcher))
        refuse_start(fetcher, "before what is kept, which begins at", kept, "start");
    else
        fetcher->delivered = result->next;
}

/* A framed stream checks its position as it goes, so one that resumes needs no leader to begin. */
static bool can_wait(const struct fetcher *fetcher)
{
    return fetcher->options.follow &&
           (fetcher->sought || (is_framed(fetcher) && fetcher->options.start.kind == START_OFFSET));
}

static void on_failure(struct fetcher *fetcher, int rc)
{
    struct problem problem;
    if (rc == -ESTALE) {
        problem_set(&problem, rc, "the file was removed");
        problem_remedy(&problem, "open the stream again if a new file has taken its name");
        fetcher_fail(fetcher, &problem);
    } else if (rc == -EACCES) {
        refusal_explain(REFUSAL_DENIED, &problem);
        fetcher_fail(fetcher, &problem);
    } else if (rc == -EBADMSG) {
        problem_set(&problem, -EIO,
                    "records after offset %" PRIu64 " are damaged, and no replica that answers has "
                    "them",
                    fetcher->position.end);
        problem_remedy(&problem, "bring back the other replicas, or start at a later offset");
        fetcher_fail(fetcher, &problem);
    } else if (can_wait(fetcher)) {
        fetcher->sought = true;
        fetcher->limit = fetcher->position.end; /* From here on it waits for as long as it takes. */
    } else {
        fail_lacking(fetcher);
    }
}

/* Returns whether the result begins with the dropped batch. If so, the formatter goes on in it. */
static bool recover_dropped(struct fetcher *fetcher, const struct fetch_result *result)
{
    const struct fetched_batch *dropped = &fetcher->dropped;
    const struct fetched_batch *first =
        fetch_result_count(result) ? fetch_result_at(result, 0) : NULL;
    if (first && first->offset == dropped->offset && first->epoch == dropped->epoch &&
        first->length == dropped->length) {
        formatter_move_batch(&fetcher->formatter,
                             (struct slice){result->bytes.data, first->length});
        return true;
    }
    fail_removed(fetcher, fetcher->formatter.offset);
    return false;
}

static void accept_result(struct fetcher *fetcher)
{
    const struct shared_fetch *shared = fetcher->awaited;
    assert(shared->ended);
    const struct fetch_result *result = &shared->result;
    int rc = file_filter_gone(metadata_of(fetcher), fetcher->options.filter) ? -ESTALE : shared->rc;
    if (rc < 0)
        on_failure(fetcher, rc);
    if (rc < 0 || !check_result(fetcher, result) ||
        (fetcher->dropped.length && !recover_dropped(fetcher, result))) {
        leave(fetcher, &fetcher->awaited);
        return;
    }

    if (!fetcher->sought)
        on_sought(fetcher, shared);
    else if (result->kind == FETCH_RESULT_EXPIRED)
        on_expired(fetcher, result->next);
    else if (result->kind == FETCH_RESULT_TAKEN_BACK)
        on_taken_back(fetcher, result->next);
    else if (result->next.end == fetcher->position.end) /* An unclean election has lowered HW. */
        fetcher->limit = MIN(fetcher->limit, result->next.end);

    fetcher->position = result->next;
    fetcher->hw = result->hw;
    leave(fetcher, &fetcher->current);
    fetcher->current = fetcher->awaited;
    fetcher->awaited = NULL;
    fetcher->batch_index = fetcher->dropped.length ? 1 : 0;
    fetcher->batch_start = fetcher->dropped.length;
    fetcher->dropped.length = 0;
}

/* Removed files */

void fetcher_on_file_removed(struct fetcher *fetcher, const struct removed_file *file)
{
    const struct reader_options *options = &fetcher->options;
    if (!fetcher->sought || is_framed(fetcher) ||
        (!options->follow && file->start_offset >= fetcher->limit))
        return;

    /* One file's stream gives what it has fetched, and on_expired() sees to its oldest file. */
    uint64_t unread = NEVER;
    if (!file_filter_is_all(options->filter)) {
        if (options->filter.chain && options->filter.id == file->chain &&
            file->end_offset > kept_from(fetcher))
            unread = fetcher->position.end;
    } else if (!is_at_start(fetcher) &&
               credentials_may_read(&options->credentials, NULL, &file->attributes)) {
        unread = fetcher_place(fetcher).position.end;
    }
    if (unread < file->end_offset && (options->follow || unread < fetcher->limit))
        fetcher->gap = MIN(fetcher->gap, MAX(unread, file->start_offset));
}

static bool has_reached_gap(const struct fetcher *fetcher)
{
    const struct shared_fetch *current = fetcher->current;
    if (current && fetcher->batch_index < fetch_result_count(&current->result))
        return fetch_result_at(&current->result, fetcher->batch_index)->offset >= fetcher->gap;
    return fetcher->position.end > fetcher->gap;
}

/* Moving on */

static void format_batch(struct fetcher *fetcher)
{
    const struct shared_fetch *shared = fetcher->current;
    const struct fetched_batch *batch = fetch_result_at(&shared->result, fetcher->batch_index++);
    const uint8_t *bytes = shared->result.bytes.data + fetcher->batch_start;
    fetcher->batch_start += batch->length;

    const struct reader_options *options = &fetcher->options;
    const struct meta_file *file = metadata_file(metadata_of(fetcher), batch->file);
    if ((options->start.kind == START_TIME && batch->time_ms < options->start.time_ms) ||
        (file_filter_is_all(options->filter) && !(file && may_read(fetcher, file))))
        return;

    /* A cursor may have consumed part of the batch before it returned for another file's. */
    uint64_t from = file ? file_filter_from(metadata_of(fetcher), options->filter, file) : 0;
    from = MAX(shared->fetch.from.end, from == NEVER ? 0 : from);
    if (from > batch->offset && from - batch->offset >= batch->record_count)
        return;
    struct origin_text origin = {""};
    if (fetcher->formatter.form == FORM_JSON)
        origin = client_table_origin_text(metadata_of(fetcher), batch->origin);
    formatter_add_batch(&fetcher->formatter, batch, bytes, from, file ? file->name : "",
                        origin.text);
    fetcher->delivered = (struct log_point){batch->epoch, batch->offset + batch->record_count};
}

static bool is_over(const struct fetcher *fetcher)
{
    return !fetcher->options.follow && fetcher->position.end >= fetcher->limit;
}

static bool should_announce(const struct fetcher *fetcher)
{
    return is_framed(fetcher) && !fetcher->dropped.length &&
           fetcher->caught_up_at != fetcher->position.end &&
           (is_over(fetcher) || fetcher->position.end == fetcher->hw);
}

static void join_fetch(struct fetcher *fetcher)
{
    struct fetch_request fetch = {
        .kind = fetcher->position.end < fetcher->limit ? FETCH_READ : FETCH_FOLLOW,
        .filter = fetcher->options.filter,
        .from = fetcher->position,
    };
    fetcher->awaited = shared_fetch_join(fetcher->partition, &fetch, &fetcher->listener);
}

int fetcher_advance(struct fetcher *fetcher, bool eager)
{
    while (!fetcher->failure && (formatter_idle(&fetcher->formatter) || fetcher->dropped.length)) {
        if (has_reached_gap(fetcher)) {
            fail_removed(fetcher, fetcher->gap);
        } else if (fetcher->current &&
                   fetcher->batch_index < fetch_result_count(&fetcher->current->result)) {
            format_batch(fetcher);
        } else if (should_announce(fetcher)) {
            fetcher->caught_up_at = fetcher->position.end;
            add_notice(fetcher, ENVELOPE_CAUGHT_UP, fetcher->position);
        } else if (fetcher->read_ahead && fetcher->awaited->ended && fetcher->awaited->rc < 0) {
            fetcher->read_ahead = false; /* The cause may be long gone, so it asks again. */
            leave(fetcher, &fetcher->awaited);
        } else if (fetcher->awaited) {
            fetcher->read_ahead = false;
            if (eager)
                shared_fetch_advance(fetcher->awaited);
            if (!fetcher->awaited->ended)
                return -EAGAIN;
            accept_result(fetcher);
            eager = false;

            /* The next result can be on its way while this one is read. */
            fetcher->read_ahead = !fetcher->failure && !is_over(fetcher);
            if (fetcher->read_ahead)
                join_fetch(fetcher);
        } else if (!is_over(fetcher)) {
            join_fetch(fetcher);
        } else if (fetcher->lacking) {
            fail_lacking(fetcher);
        } else {
            return -ENODATA;
        }
    }
    return fetcher->failure ? fetcher->failure->code : 0;
}

void fetcher_locate(const struct fetcher *fetcher, uint64_t *file, uint64_t *position)
{
    assert(fetcher->formatter.form == FORM_PLAIN && fetcher->batch_index > 0);
    const struct fetched_batch *batch =
        fetch_result_at(&fetcher->current->result, fetcher->batch_index - 1);
    *file = batch->file;
    *position = batch->position + batch->length - fetcher->formatter.rest.size;
}

static void begin_seek(struct fetcher *fetcher)
{
    static const enum fetch_request_kind kinds[] = {
        [START_OLDEST] = FETCH_OFFSET,
        [START_END] = FETCH_END,
        [START_OFFSET] = FETCH_OFFSET,
        [START_TIME] = FETCH_TIME,
    };
    const struct start *start = &fetcher->options.start;
    fetcher->position = (struct log_point){
        start->epoch, start->kind == START_OLDEST ? kept_from(fetcher) : start->offset};
    struct fetch_request fetch = {kinds[start->kind], fetcher->options.filter, fetcher->position,
                                  start->time_ms};
    fetcher->awaited = shared_fetch_join(fetcher->partition, &fetch, &fetcher->listener);
    shared_fetch_advance(fetcher->awaited);
}

int fetcher_seek(struct fetcher *fetcher)
{
    assert(!fetcher->sought);

    /* An unclean election since the seek began may have changed where the kept records begin, so it
     * starts again. */
    if (fetcher->awaited &&
        fetcher->awaited->unclean_epoch != fetcher->partition->protocol->leadership.unclean_epoch)
        leave(fetcher, &fetcher->awaited);
    if (!fetcher->failure && !fetcher->awaited)
        begin_seek(fetcher);
    if (!fetcher->failure && fetcher->awaited->ended)
        accept_result(fetcher);
    return fetcher->failure ? fetcher->failure->code : fetcher->sought ? 0 : -EAGAIN;
}

/* Memory */

static size_t memory_of(const struct shared_fetch *shared)
{
    return shared ? shared->result.bytes.capacity + shared->result.batches.capacity : 0;
}

size_t fetcher_memory(const struct fetcher *fetcher)
{
    bool pending = fetcher->read_ahead && fetcher->awaited && !fetcher->awaited->ended;
    return memory_of(fetcher->current) + (pending ? BATCH_BYTES_MAX : memory_of(fetcher->awaited));
}

void fetcher_drop_read_ahead(struct fetcher *fetcher)
{
    if (fetcher->read_ahead || (fetcher->awaited && fetcher->awaited->ended))
        leave(fetcher, &fetcher->awaited);
    fetcher->read_ahead = false;
}

struct fetcher_place fetcher_place(const struct fetcher *fetcher)
{
    struct fetcher_place place = {fetcher->position, fetcher->limit, fetcher->dropped};
    if (!fetcher->current)
        return place;
    const struct fetch_result *result = &fetcher->current->result;
    const struct fetched_batch *last =
        fetcher->batch_index ? fetch_result_at(result, fetcher->batch_index - 1) : NULL;
    if (last && formatter_needs_batch(&fetcher->formatter)) {
        place.dropped = *last;
        place.position = (struct log_point){NO_EPOCH, last->offset};
    } else if (fetcher->batch_index < fetch_result_count(result)) {
        place.position = last ? (struct log_point){last->epoch, last->offset + last->record_count}
                              : fetcher->current->fetch.from;
    } else {
        return place;
    }

    /* The records there were committed, so it does not wait for them as for new ones. */
    place.limit = MAX(place.limit, place.position.end + 1);
    return place;
}

void fetcher_go_to(struct fetcher *fetcher, const struct fetcher_place *place)
{
    if (place->position.end != fetcher->position.end ||
        place->position.epoch != fetcher->position.epoch) {
        leave(fetcher, &fetcher->awaited);
        fetcher->read_ahead = false;
    }
    fetcher->position = place->position;
    fetcher->limit = place->limit;
    fetcher->dropped = place->dropped;
    leave(fetcher, &fetcher->current);
}

void fetcher_drop_current(struct fetcher *fetcher)
{
    struct fetcher_place place = fetcher_place(fetcher);
    fetcher_go_to(fetcher, &place);
}

/* Life cycle */

void fetcher_init(struct fetcher *fetcher, struct client_partition *partition,
                  const struct reader_options *options)
{
    const struct meta_file *head = file_filter_head(partition->runtime->metadata, options->filter);
    *fetcher = (struct fetcher){
        .partition = partition,
        .options = *options,
        .delivered.epoch = NO_EPOCH,
        .caught_up_at = NEVER,
        .gap = NEVER,
        .formatter.form = options->start.framed ? FORM_FRAMED
                          : options->start.json ? FORM_JSON
                          : head                ? FORM_PLAIN
                                                : FORM_LABELLED,
    };
    fetcher->options.path = memory_string(options->path);
    fetcher->options.credentials = credentials_copy(&options->credentials);
    if (head) {
        fetcher->opened_file = head->id;
        fetcher->opened_attributes = head->attributes;
    }
}

void fetcher_free(struct fetcher *fetcher)
{
    leave(fetcher, &fetcher->awaited);
    leave(fetcher, &fetcher->current);
    formatter_free(&fetcher->formatter);
    free((void *)fetcher->options.path);
    free((void *)fetcher->options.credentials.groups);
    free(fetcher->failure);
}
