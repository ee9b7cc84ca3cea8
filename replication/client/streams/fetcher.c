#include "replication/client/streams/fetcher.h"

#include <inttypes.h>

#include "replication/base/text.h"
#include "replication/node/internal.h"

static const struct metadata *metadata_of(const struct course *course)
{
    return course->local->node->metadata;
}

static uint64_t kept_from(const struct course *course)
{
    return selection_kept_from(metadata_of(course), course->options.partition,
                               course->options.selection);
}

static void let_go(struct inquiry **inquiry)
{
    if (*inquiry)
        inquiry_leave(*inquiry);
    *inquiry = NULL;
}

void course_fail(struct course *course, const struct problem *problem)
{
    if (course->failure)
        return;
    course->failure = memory_copy(problem, sizeof *problem);
    if (course->awaited && !course->awaited->ended)
        let_go(&course->awaited);

    /* The partition may have left the metadata. */
    char *path = memory_format("%s/%s", course->local->name, course->options.path);
    if (problem->code != -ENOTCONN)
        node_report(course->local->node, 0, path, problem);
    free(path);
}

static void fail_lacking(struct course *course)
{
    struct problem outage;
    struct problem problem;
    partition_explain_outage(&course->local->partition, -EIO, &outage);
    problem_set(&problem, -EIO, "this node %s, and %s",
                course->local->replica ? "lacks some of the records" : "holds no replica",
                outage.cause);
    problem_remedy(&problem, "%s", outage.remedy);
    course_fail(course, &problem);
}

/* Permissions */

static bool may_read(const struct course *course, const struct meta_file *file)
{
    const struct attributes *judged = course->opened_file ? &course->opened_attributes : NULL;
    return file->id == course->opened_file ||
           credentials_may_read(&course->options.credentials, judged, &file->attributes);
}

/* Whether one file's stream can have this excerpt. If a file in it has been removed since it was
 * gathered, asking again tells what that means. */
static bool admit(struct course *course, const struct excerpt *excerpt)
{
    bool all = selection_is_all(course->options.selection);
    for (size_t i = 0; !all && i < excerpt_count(excerpt); i++) {
        const struct passage *passage = excerpt_at(excerpt, i);
        if (i > 0 && passage->file == passage[-1].file)
            continue;
        const struct meta_file *file = metadata_file(metadata_of(course), passage->file);
        course->awaited->outdated |= !file;
        if (!file)
            return false;
        if (may_read(course, file))
            continue;

        struct problem problem;
        problem_set(&problem, -EACCES, "user %u may not read %s, which holds offset %" PRIu64,
                    course->options.credentials.uid, text_escape(file->name).text, passage->offset);
        problem_remedy(&problem, "change that file's mode, or start after it");
        course_fail(course, &problem);
        return false;
    }
    return true;
}

/* Taking up what an inquiry has found */

static bool is_framed(const struct course *course)
{
    return course->options.start.framed;
}

/* Tells a framed stream's reader that it moves from its place to `to`. */
static void notify(struct course *course, enum envelope_kind kind, struct log_point to)
{
    struct envelope notice = {kind, course->place.end, to.end, to.epoch, 0};
    rendering_add_notice(&course->rendering, notice);
}

static void on_expired(struct course *course, struct log_point next)
{
    bool unbegun = course->options.start.kind == START_OLDEST && course->given.end == 0;
    if (unbegun || next.end <= course->forgiven)
        return;
    if (is_framed(course)) {
        notify(course, ENVELOPE_EXPIRED, next);
        return;
    }

    struct problem problem;
    problem_set(&problem, -ESTALE, "records from offset %" PRIu64 " were removed before being read",
                course->place.end);
    problem_remedy(&problem, "read from 'start' for the oldest that are kept, or retain more");
    course_fail(course, &problem);
}

static void on_taken_back(struct course *course, struct log_point next)
{
    struct problem problem;
    course->limit = MIN(course->limit, next.end);
    course->forgiven = MIN(course->forgiven, next.end);
    course->announced = NEVER;
    if (is_framed(course)) {
        notify(course, ENVELOPE_TAKEN_BACK, next);
    } else if (course->given.end > next.end || course->given.epoch > next.epoch) {
        problem_set(&problem, -ESTALE,
                    "records that this stream has passed were taken back by an unclean election");
        problem_remedy(&problem, "read again from offset %" PRIu64, next.end);
        course_fail(course, &problem);
    }
}

static bool has_heard_of_more(const struct course *course)
{
    const struct local *local = course->local;
    const struct partition *partition = &local->partition;
    const struct log_point *heard = &local->streams.heard;
    bool more = heard->epoch == partition->leadership.unclean_epoch && heard->end > course->limit;
    const struct meta_file *file = metadata_partition(metadata_of(course), partition->id)->files;
    for (; file && !more; file = file->by_name.next) {
        struct file_sight sight = sight_of(local, file->id);
        more = selection_has(metadata_of(course), course->options.selection, file) &&
               (sight.blind || sight.size > sight.held);
    }
    return more;
}

static void refuse_start(struct course *course, const char *side, uint64_t bound, const char *word)
{
    struct problem problem;
    problem_set(&problem, -EINVAL, "offset %" PRIu64 " is %s %" PRIu64,
                course->options.start.offset, side, bound);
    problem_remedy(&problem, "start at %" PRIu64 ", or at '%s'", bound, word);
    course_fail(course, &problem);
}

static void on_sought(struct course *course, const struct inquiry *inquiry)
{
    const struct excerpt *excerpt = &inquiry->excerpt;
    const struct reader_options *options = &course->options;
    uint64_t kept = MIN(kept_from(course), excerpt->hw);
    course->sought = true;
    course->limit = excerpt->hw;
    course->lacking = inquiry->unconfirmed && has_heard_of_more(course);

    if (options->start.kind != START_OFFSET)
        course->forgiven = kept;
    else if (excerpt->kind == EXCERPT_TAKEN_BACK && is_framed(course))
        notify(course, ENVELOPE_TAKEN_BACK, excerpt->next);
    else if (excerpt->kind == EXCERPT_TAKEN_BACK)
        refuse_start(course, "beyond HW, which is", excerpt->hw, "end");
    else if (excerpt->next.end < kept && !is_framed(course))
        refuse_start(course, "before what is kept, which begins at", kept, "start");
    else
        course->given = excerpt->next;
}

/* A framed stream checks its place as it goes, so one that resumes needs no leader to begin. */
static bool can_wait(const struct course *course)
{
    return course->options.follow &&
           (course->sought || (is_framed(course) && course->options.start.kind == START_OFFSET));
}

static void on_failure(struct course *course, int rc)
{
    struct problem problem;
    if (rc == -ESTALE) {
        problem_set(&problem, rc, "the file was removed");
        problem_remedy(&problem, "open the stream again if a new file has taken its name");
        course_fail(course, &problem);
    } else if (rc == -EBADMSG) {
        problem_set(&problem, -EIO,
                    "records after offset %" PRIu64 " are damaged, and no replica that answers has "
                    "them",
                    course->place.end);
        problem_remedy(&problem, "bring back the other replicas, or start at a later offset");
        course_fail(course, &problem);
    } else if (can_wait(course)) {
        course->sought = true;
        course->limit = course->place.end; /* From here on it waits for as long as it takes. */
    } else {
        fail_lacking(course);
    }
}

static void take_up(struct course *course)
{
    const struct inquiry *inquiry = course->awaited;
    const struct excerpt *excerpt = &inquiry->excerpt;
    int rc = selection_gone(metadata_of(course), course->options.selection) ? -ESTALE : inquiry->rc;
    if (rc < 0)
        on_failure(course, rc);
    if (rc < 0 || !admit(course, excerpt)) {
        let_go(&course->awaited);
        return;
    }

    if (!course->sought)
        on_sought(course, inquiry);
    else if (excerpt->kind == EXCERPT_EXPIRED)
        on_expired(course, excerpt->next);
    else if (excerpt->kind == EXCERPT_TAKEN_BACK)
        on_taken_back(course, excerpt->next);
    else if (excerpt->next.end == course->place.end) /* An unclean election has lowered HW. */
        course->limit = MIN(course->limit, excerpt->next.end);

    course->place = excerpt->next;
    course->hw = excerpt->hw;
    let_go(&course->current);
    course->current = course->awaited;
    course->awaited = NULL;
    course->passage = course->passage_position = 0;
}

/* Moving on */

static void render_passage(struct course *course)
{
    const struct inquiry *inquiry = course->current;
    const struct passage *passage = excerpt_at(&inquiry->excerpt, course->passage++);
    const uint8_t *bytes = inquiry->excerpt.bytes.data + course->passage_position;
    course->passage_position += passage->length;

    const struct reader_options *options = &course->options;
    const struct meta_file *file = metadata_file(metadata_of(course), passage->file);
    if ((options->start.kind == START_TIME && passage->time_ms < options->start.time_ms) ||
        (selection_is_all(options->selection) && !(file && may_read(course, file))))
        return;

    /* A cursor may have consumed part of the batch before it returned for another file's. */
    uint64_t from = file ? selection_from(metadata_of(course), options->selection, file) : 0;
    from = MAX(inquiry->query.from.end, from == NEVER ? 0 : from);
    if (from > passage->offset && from - passage->offset >= passage->record_count)
        return;
    rendering_add_passage(&course->rendering, passage, bytes, from, file ? file->name : "");
    course->given = (struct log_point){passage->epoch, passage->offset + passage->record_count};
}

static bool is_over(const struct course *course)
{
    return !course->options.follow && course->place.end >= course->limit;
}

static bool should_announce(const struct course *course)
{
    return is_framed(course) && course->announced != course->place.end &&
           (is_over(course) || course->place.end == course->hw);
}

static void inquire(struct course *course)
{
    struct query query = {
        .kind = course->place.end < course->limit ? QUERY_READ : QUERY_FOLLOW,
        .selection = course->options.selection,
        .from = course->place,
    };
    course->awaited = inquiry_join(course->local, &query);
}

int course_advance(struct course *course, bool eager)
{
    while (!course->failure && rendering_idle(&course->rendering)) {
        if (course->current && course->passage < excerpt_count(&course->current->excerpt)) {
            render_passage(course);
        } else if (should_announce(course)) {
            course->announced = course->place.end;
            notify(course, ENVELOPE_CAUGHT_UP, course->place);
        } else if (course->ahead && course->awaited->ended && course->awaited->rc < 0) {
            course->ahead = false; /* The cause may be long gone, so it asks again. */
            let_go(&course->awaited);
        } else if (course->awaited) {
            course->ahead = false;
            if (eager)
                inquiry_pursue(course->awaited);
            if (!course->awaited->ended)
                return -EAGAIN;
            take_up(course);
            eager = false;

            /* The next excerpt can be on its way while this one is read. */
            course->ahead = !course->failure && !is_over(course);
            if (course->ahead)
                inquire(course);
        } else if (!is_over(course)) {
            inquire(course);
        } else if (course->lacking) {
            fail_lacking(course);
        } else {
            return -ENODATA;
        }
    }
    return course->failure ? course->failure->code : 0;
}

void course_locate(const struct course *course, uint64_t *file, uint64_t *position)
{
    assert(course->rendering.form == FORM_PLAIN && course->passage > 0);
    const struct passage *passage = excerpt_at(&course->current->excerpt, course->passage - 1);
    *file = passage->file;
    *position = passage->position + passage->length - course->rendering.rest.size;
}

static void begin_seek(struct course *course)
{
    static const enum query_kind kinds[] = {
        [START_OLDEST] = QUERY_OFFSET,
        [START_END] = QUERY_END,
        [START_OFFSET] = QUERY_OFFSET,
        [START_TIME] = QUERY_TIME,
    };
    const struct start *start = &course->options.start;
    course->place = (struct log_point){start->epoch, start->kind == START_OLDEST ? kept_from(course)
                                                                                 : start->offset};
    struct query query = {kinds[start->kind], course->options.selection, course->place,
                          start->time_ms};
    course->awaited = inquiry_join(course->local, &query);
    inquiry_pursue(course->awaited);
}

int course_seek(struct course *course)
{
    assert(!course->sought);

    /* Where the kept records begin was judged by a history that an election has since replaced. */
    if (course->awaited &&
        course->awaited->unclean_epoch != course->local->partition.leadership.unclean_epoch)
        let_go(&course->awaited);
    if (!course->failure && !course->awaited)
        begin_seek(course);
    if (!course->failure && course->awaited->ended)
        take_up(course);
    return course->failure ? course->failure->code : course->sought ? 0 : -EAGAIN;
}

/* Life cycle */

void course_init(struct course *course, struct local *local, const struct reader_options *options)
{
    const struct meta_file *head = selection_head(local->node->metadata, options->selection);
    *course = (struct course){
        .local = local,
        .options = *options,
        .given.epoch = NO_EPOCH,
        .announced = NEVER,
        .rendering.form = options->start.framed ? FORM_FRAMED
                          : head                ? FORM_PLAIN
                                                : FORM_LABELLED,
    };
    course->options.path = memory_string(options->path);
    course->options.credentials = credentials_copy(&options->credentials);
    if (head) {
        course->opened_file = head->id;
        course->opened_attributes = head->attributes;
    }
}

void course_free(struct course *course)
{
    let_go(&course->awaited);
    let_go(&course->current);
    rendering_free(&course->rendering);
    free((void *)course->options.path);
    free((void *)course->options.credentials.groups);
    free(course->failure);
}
