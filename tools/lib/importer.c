#include "tools/lib/importer.h"

#include "replication/base/text.h"

enum {
    /* While only records come, a mirror tells the cluster this often how far it is. */
    SETTLE_GAP_MS = 5000,
};

static struct importer *importer_of(struct copy *copy)
{
    return CONTAINER_OF(copy, struct importer, copy);
}

/* Runs `work` on a target that is freshly loaded, and again after a failure that may pass. */
static int load_and(struct importer *importer,
                    int (*work)(struct importer *importer, struct problem *problem),
                    struct problem *problem)
{
    struct outage outage = {0};
    for (;;) {
        uint64_t step_count = importer->names.step_count;
        if (import_names_load(&importer->names, problem) < 0)
            return problem->code;
        if (work(importer, problem) == 0)
            return 0;
        if (importer->names.step_count > step_count)
            outage = (struct outage){0};
        if (!transfer_link_retry(&importer->link, &outage, problem))
            return problem->code;
    }
}

/* Attaching */

static int refuse_target(const struct importer *importer, const char *reason,
                         struct problem *problem)
{
    problem_set(problem, -EEXIST, "%s %s", importer->link.path, reason);
    return problem_remedy(problem, "copy to another name, or remove it first");
}

/* Why the target cannot be carried on as a copy of this source, or NULL. */
static const char *find_obstacle(const struct importer *importer)
{
    const struct manifest_head *source = &importer->names.source->head;
    const struct manifest_head *target = &importer->names.target.head;
    const struct import *import = &target->import;
    bool restore = import->state == IMPORT_RESTORING || import->state == IMPORT_RESTORED;
    bool namesake = strcmp(import->source.cluster, source->source.cluster) == 0 &&
                    strcmp(import->source.name, source->source.name) == 0;
    if (import->state == IMPORT_NONE || (import->state == IMPORT_RESTORED && importer->mirror))
        return "exists, and holds something else";
    if (!import_same_source(&import->source, &source->source))
        return namesake ? "is a copy of another partition of that name: the source was removed "
                          "and made again"
                        : "is a copy of another partition";
    if (import->state == IMPORT_SPOILED)
        return "is an unfinished copy from which files were removed";
    if (restore == importer->mirror)
        return restore ? "is an unfinished restore" : "is a mirror";
    if (import->state == IMPORT_RESTORED &&
        (source->index > import->index || target->end.end != import->offset))
        return "was restored already, and differs from this archive";
    return NULL;
}

static bool is_blank(const struct import_names *names)
{
    const struct manifest_head *head = &names->target.head;
    return head->import.state == IMPORT_NONE && !head->end.end && !names->by_source &&
           !names->target.cursors.size;
}

static int begin_import(struct importer *importer, struct problem *problem)
{
    struct import_names *names = &importer->names;
    int rc = import_names_load(names, problem);
    if (rc == 0 ? !is_blank(names) : rc != -ENOENT)
        return rc;
    if (rc == 0 && names->target.head.settings.value[SETTING_RETENTION_LOCK]) {
        problem_set(problem, -EEXIST, "%s has retention.lock, so it cannot become a copy",
                    importer->link.path);
        return problem_remedy(problem, "copy to a new name");
    }
    if (importer->mirror &&
        import_same_source(&names->target.head.source, &names->source->head.source))
        return problem_set(problem, -EINVAL, "%s is the source itself", importer->link.path);

    struct import_step step = {
        .action = importer->mirror ? IMPORT_BEGIN_MIRROR : IMPORT_BEGIN_RESTORE,
        .head = names->source->head,
    };
    rc = import_names_submit(names, &step, NULL, &(uint64_t){0}, problem);
    return rc == 0 || rc == -EEXIST ? import_names_load(names, problem) : rc;
}

int importer_attach(struct importer *importer, const struct manifest *source,
                    struct problem *problem)
{
    importer->names.source = source;
    struct outage outage = {0};
    while (begin_import(importer, problem) < 0) {
        if (!transfer_link_retry(&importer->link, &outage, problem))
            return problem->code;
    }
    const char *obstacle = find_obstacle(importer);
    if (obstacle)
        return refuse_target(importer, obstacle, problem);
    importer->attached = true;
    return importer->names.target.head.import.state == IMPORT_RESTORED
               ? 0
               : import_window_flush(&importer->window, problem);
}

/* Rounds */

static int put_files(struct importer *importer, struct problem *problem)
{
    const struct import *import = &importer->names.target.head.import;
    if (!import_under_way(import->state) && import->state != IMPORT_RESTORED)
        return problem_set(problem, -EPERM, "%s has been released", importer->link.path);
    importer->passing =
        import->state == IMPORT_RESTORED || import->index > importer->names.source->head.index;
    if (importer->passing && importer->mirror)
        return problem_set(problem, -EBUSY, "another 'isrfs mirror' is writing to %s",
                           importer->link.path);
    return importer->passing ? 0 : import_names_put_files(&importer->names, problem);
}

static int flush(struct importer *importer, struct problem *problem)
{
    return importer->window.count ? import_window_flush(&importer->window, problem) : 0;
}

/* The last round's records are committed first. So a restore that is run again may pass over any
 * round that is older than the target's files. */
static int begin_round(struct copy *copy, const struct manifest *source, struct problem *problem)
{
    struct importer *importer = importer_of(copy);
    importer->names.source = source;
    int rc =
        importer->attached ? flush(importer, problem) : importer_attach(importer, source, problem);
    return rc < 0 ? rc : load_and(importer, put_files, problem);
}

static int add_records(struct copy *copy, uint64_t from, struct fetch_result *records,
                       struct problem *problem)
{
    struct importer *importer = importer_of(copy);
    if (importer->passing ||
        (!importer->window.count && records->next.end < importer->window.end.end))
        return 0;
    struct outage outage = {0};
    while (import_names_translate(&importer->names, records, problem) < 0) {
        if (!transfer_link_retry(&importer->link, &outage, problem))
            return problem->code;
    }
    return import_window_send(&importer->window, from, records, problem);
}

/* Ending */

/* As partition/rotation_barrier.c would find, once the restore has ended. */
static bool would_rotate(const struct manifest_head *head, const struct manifest_file *file,
                         int64_t now_ms)
{
    uint64_t bytes_max = head->settings.value[SETTING_ROTATE_BYTES];
    int64_t period_ms = (int64_t)head->settings.value[SETTING_ROTATE_MS];
    return file->size && ((bytes_max && file->size >= bytes_max) ||
                          (period_ms && now_ms / period_ms > head->time_ms / period_ms));
}

/* As replica/retention.c would find. It begins with the oldest rotated file. If there is none, any
 * file that is rotated at once may become that. */
static bool would_expire(const struct manifest *source, int64_t now_ms)
{
    uint64_t bytes_max = source->head.settings.value[SETTING_RETENTION_BYTES];
    uint64_t age_max_ms = source->head.settings.value[SETTING_RETENTION_MS];
    uint64_t bytes = 0;
    BUFFER_FOREACH(struct manifest_file, file, &source->files)
        bytes += file->size;
    BUFFER_FOREACH(struct manifest_file, file, &source->files) {
        bool surplus = bytes_max && bytes - file->size >= bytes_max;
        if (file->rotated)
            return surplus || (age_max_ms &&
                               (uint64_t)MAX(now_ms - file->rotation.closed_ms, 0) >= age_max_ms);
        if (surplus && would_rotate(&source->head, file, now_ms))
            return true;
    }
    return false;
}

static void withhold_retention(struct importer *importer, struct settings_patch *settings)
{
    for (enum setting each = SETTING_RETENTION_BYTES; each <= SETTING_RETENTION_MS; each++) {
        importer->withheld.given |= settings->value[each] ? 1U << each : 0;
        importer->withheld.value[each] = settings->value[each];
        settings->value[each] = 0;
    }
}

static bool must_settle(const struct importer *importer)
{
    const struct manifest_head *source = &importer->names.source->head;
    const struct manifest_head *target = &importer->names.target.head;
    return !importer->settled_ms || transfer_now_ms() >= importer->settled_ms + SETTLE_GAP_MS ||
           importer->names.step_count != importer->settled_step_count ||
           target->import.state == IMPORT_UPDATING ||
           !attributes_equal(&source->attributes, &target->attributes) ||
           memcmp(source->settings.value, target->settings.value, sizeof source->settings.value) !=
               0;
}

static int check_whole(const struct importer *importer, struct problem *problem)
{
    const struct manifest_head *source = &importer->names.source->head;
    const struct manifest_head *target = &importer->names.target.head;
    if (target->end.end > source->end.end || target->import.index > source->index)
        return importer->mirror
                   ? problem_set(problem, -EBUSY, "another 'isrfs mirror' is writing to %s",
                                 importer->link.path)
                   : refuse_target(importer, "holds more than this archive", problem);
    const char *name = import_names_find_difference(&importer->names);
    if (!name && target->end.end == source->end.end)
        return 0;
    if (target->import.state == IMPORT_RESTORED)
        return refuse_target(importer, "was restored already, and has changed since", problem);
    problem_set(problem, -EBADMSG, "%s differs from its source, in %s", importer->link.path,
                name ? text_escape(name).text : "its last offset");
    return problem_remedy(problem, "run this again, or else copy to another name");
}

static int settle(struct importer *importer, struct problem *problem)
{
    struct import_names *names = &importer->names;
    if (check_whole(importer, problem) < 0)
        return problem->code;
    if (names->target.head.import.state == IMPORT_RESTORED)
        return 0;
    if (import_names_finish(names, problem) < 0)
        return problem->code;
    if (!must_settle(importer))
        return 0;

    struct import_step step = {.action = IMPORT_SETTLE, .head = names->source->head};
    if (!importer->mirror && would_expire(names->source, names->target.head.time_ms))
        withhold_retention(importer, &step.head.settings);
    if (import_names_submit(names, &step, NULL, &(uint64_t){0}, problem) < 0)
        return problem->code;
    importer->settled_ms = transfer_now_ms();
    importer->settled_step_count = names->step_count;
    return 0;
}

static int end(struct copy *copy, struct problem *problem)
{
    struct importer *importer = importer_of(copy);
    return flush(importer, problem) < 0 ? problem->code : load_and(importer, settle, problem);
}

int importer_open(struct importer *importer, const char *path, bool mirror, struct problem *problem)
{
    *importer = (struct importer){
        .copy = {.begin_round = begin_round, .add_records = add_records, .end = end},
        .names.link = &importer->link,
        .window.link = &importer->link,
        .mirror = mirror,
    };
    return transfer_link_open(&importer->link, path, true, problem);
}

void importer_close(struct importer *importer)
{
    meter_clear(&importer->copy.meter);
    import_names_free(&importer->names);
    import_window_free(&importer->window);
    transfer_link_close(&importer->link);
}
