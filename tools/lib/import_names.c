#include "tools/lib/import_names.h"

#include <inttypes.h>
#include <stdio.h>

#include "replication/base/checksum.h"

struct target_file {
    struct manifest_file file;
    bool wanted; /* The source has it. */
    UT_hash_handle by_source, by_name;
};

/* A rotation chain that the source has. Its files may all be others than at the last round. */
struct source_chain {
    uint64_t id;
    uint64_t copy; /* The target's chain, or 0 if it has none yet. */
    UT_hash_handle hh;
};

/* What the target has */

static struct source_chain *find_chain(const struct import_names *names, uint64_t id)
{
    struct source_chain *found;
    HASH_FIND(hh, names->chains, &id, sizeof id, found);
    return found;
}

static void add_chain(struct import_names *names, uint64_t id)
{
    if (find_chain(names, id))
        return;
    struct source_chain *chain = memory_zeroed(sizeof *chain);
    chain->id = id;
    HASH_ADD(hh, names->chains, id, sizeof id, chain);
}

static struct target_file *find_copy(const struct import_names *names, uint64_t source_id)
{
    struct target_file *found;
    HASH_FIND(by_source, names->by_source, &source_id, sizeof source_id, found);
    return found;
}

static struct target_file *find_named(const struct import_names *names, const char *name)
{
    struct target_file *found;
    HASH_FIND(by_name, names->by_name, name, strlen(name), found);
    return found;
}

static void add(struct import_names *names, const struct manifest_file *file, bool wanted)
{
    struct target_file *entry = memory_zeroed(sizeof *entry);
    entry->file = *file;
    entry->wanted = wanted;
    HASH_ADD(by_source, names->by_source, file.source_id, sizeof file->source_id, entry);
    HASH_ADD(by_name, names->by_name, file.name, strlen(file->name), entry);
    struct source_chain *chain = find_chain(names, file->source_chain);
    if (chain)
        chain->copy = file->chain;
}

static void drop(struct import_names *names, struct target_file *entry)
{
    assert(names->by_source && names->by_name);
    HASH_DELETE(by_source, names->by_source, entry);
    HASH_DELETE(by_name, names->by_name, entry);
    free(entry);
}

void import_names_free(struct import_names *names)
{
    while (names->by_source)
        drop(names, names->by_source);
    while (names->chains) {
        struct source_chain *chain = names->chains;
        HASH_DELETE(hh, names->chains, chain);
        free(chain);
    }
    manifest_free(&names->target);
}

int import_names_load(struct import_names *names, struct problem *problem)
{
    import_names_free(names);
    if (transfer_link_describe(names->link, &names->target, problem) < 0)
        return problem->code;
    BUFFER_FOREACH(struct manifest_file, file, &names->source->files)
        add_chain(names, file->chain);
    BUFFER_FOREACH(struct manifest_file, file, &names->target.files)
        add(names, file, false);
    buffer_free(&names->target.files);
    BUFFER_FOREACH(struct manifest_file, file, &names->source->files) {
        struct target_file *copy = find_copy(names, file->id);
        if (copy)
            copy->wanted = true;
    }
    return 0;
}

int import_names_submit(struct import_names *names, struct import_step *step, const char *name,
                        uint64_t *file, struct problem *problem)
{
    step->index = names->source->head.index;
    int rc = transfer_link_submit(names->link, step, name, file, problem);
    names->step_count += rc == 0;
    return rc;
}

/* Clients */

static const struct manifest_client *find_client(const struct manifest *manifest, client_id id)
{
    BUFFER_FOREACH(struct manifest_client, client, &manifest->clients) {
        if (client->id == id)
            return client;
    }
    return NULL;
}

/* What a client has made passes to the client of that name at the target, if there is one. */
static client_id heir_of(const struct import_names *names, client_id id)
{
    const struct manifest_client *maker = id ? find_client(names->source, id) : NULL;
    if (!maker || maker->removed)
        return id;
    BUFFER_FOREACH(struct manifest_client, client, &names->target.clients) {
        if (!client->removed && strcmp(client->name, maker->name) == 0)
            return client->id;
    }
    return id;
}

static int put_origin(struct import_names *names, uint32_t origin, struct problem *problem)
{
    bool known = origin < CLIENT_ID_MIN || find_client(&names->target, origin);
    const struct manifest_client *client = known ? NULL : find_client(names->source, origin);
    if (!client)
        return 0;
    struct import_step step = {.action = IMPORT_PUT_CLIENT, .client = *client};
    step.client.removed = true;
    if (import_names_submit(names, &step, NULL, &(uint64_t){0}, problem) < 0)
        return problem->code;
    buffer_append(&names->target.clients, &step.client, sizeof step.client);
    return 0;
}

static int refuse_manifest(struct problem *problem)
{
    return problem_set(problem, -EBADMSG, "the source refers to a file that it does not list");
}

int import_names_translate(struct import_names *names, struct fetch_result *records,
                           struct problem *problem)
{
    uint32_t last_origin = 0;
    BUFFER_FOREACH(struct fetched_batch, batch, &records->batches) {
        if (batch->origin != last_origin && put_origin(names, batch->origin, problem) < 0)
            return problem->code;
        last_origin = batch->origin;
    }
    BUFFER_FOREACH(struct fetched_batch, batch, &records->batches) {
        const struct target_file *copy = find_copy(names, batch->file);
        if (!copy)
            return refuse_manifest(problem);
        batch->file = copy->file.id;
    }
    return 0;
}

/* Files */

/* Makes `entry`, or if that is NULL a new file, like `file`. The tables follow. */
static int put(struct import_names *names, struct target_file *entry, struct manifest_file file,
               struct problem *problem)
{
    struct import_step step = {.action = IMPORT_PUT_FILE, .file = file};
    uint64_t id = entry ? entry->file.id : 0;
    if (import_names_submit(names, &step, NULL, &id, problem) < 0)
        return problem->code;
    if (!entry) {
        file.id = id;
        file.chain = file.chain ? file.chain : id;
        add(names, &file, true);
        return 0;
    }

    struct target_file old = *entry;
    drop(names, entry);
    file.id = old.file.id;
    file.chain = old.file.chain;
    add(names, &file, old.wanted);
    if (file.successor) {
        struct manifest_file successor = {.id = id,
                                          .source_id = file.successor,
                                          .source_chain = file.source_chain,
                                          .chain = file.chain};
        memcpy(successor.name, old.file.name, sizeof successor.name);
        add(names, &successor, true);
    }
    return 0;
}

/* Frees a file's name. One that is to be removed is also rotated, which retention.lock allows. */
static int move_aside(struct import_names *names, struct target_file *entry,
                      struct problem *problem)
{
    struct manifest_file file = entry->file;
    for (uint64_t number = file.id; find_named(names, file.name); number++)
        snprintf(file.name, sizeof file.name, "%.200s~%" PRIu64, entry->file.name, number);
    file.successor = 0;
    if (!entry->wanted && !file.rotated)
        file.rotated = file.cut = true;
    return put(names, entry, file, problem);
}

static bool is_like(const struct import_names *names, const struct manifest_file *copy,
                    const struct manifest_file *file)
{
    return strcmp(copy->name, file->name) == 0 &&
           memcmp(&copy->former_names, &file->former_names, sizeof file->former_names) == 0 &&
           attributes_equal(&copy->attributes, &file->attributes) &&
           copy->client == heir_of(names, file->client) && copy->mtime_size == file->mtime_size &&
           copy->start_offset == file->start_offset && copy->rotated == file->rotated &&
           copy->cut == file->cut;
}

static int put_file(struct import_names *names, const struct manifest_file *source,
                    struct problem *problem)
{
    struct target_file *copy = find_copy(names, source->id);
    struct target_file *named = find_named(names, source->name);
    if (copy && is_like(names, &copy->file, source))
        return 0;
    if (named && named != copy && move_aside(names, named, problem) < 0)
        return problem->code;

    /* A live file gets its successor in the same step, so that no reader finds the name missing. */
    bool rotates = copy && !copy->file.rotated && source->rotated && named != copy;
    struct manifest_file file = *source;
    file.source_id = source->id;
    file.client = heir_of(names, source->client);
    file.source_chain = source->chain;
    file.chain = find_chain(names, source->chain)->copy;
    file.successor = rotates && !find_copy(names, source->successor) ? source->successor : 0;
    return put(names, copy, file, problem);
}

/* A step of a tool that was killed, or of a second one, may have made a file since the target was
 * loaded. If the source has renamed that meanwhile, it would be made twice. */
static int shut_out_earlier_steps(struct import_names *names, struct problem *problem)
{
    bool lacking = false;
    BUFFER_FOREACH(struct manifest_file, file, &names->source->files)
        lacking |= !find_copy(names, file->id);
    if (!lacking || names->target.head.import.index >= names->source->head.index)
        return 0;
    struct import_step step = {.action = IMPORT_ADVANCE};
    int rc = import_names_submit(names, &step, NULL, &(uint64_t){0}, problem);
    return rc < 0 ? rc : import_names_load(names, problem);
}

int import_names_put_files(struct import_names *names, struct problem *problem)
{
    if (shut_out_earlier_steps(names, problem) < 0)
        return problem->code;

    /* The source may have rotated such a file before it removed it, and then its chain goes on. */
    struct target_file *entry;
    struct target_file *next;
    HASH_ITER(by_source, names->by_source, entry, next) {
        if (!entry->wanted && !entry->file.rotated && find_chain(names, entry->file.source_chain) &&
            move_aside(names, entry, problem) < 0)
            return problem->code;
    }
    BUFFER_FOREACH(struct manifest_file, file, &names->source->files) {
        if (put_file(names, file, problem) < 0)
            return problem->code;
    }
    return 0;
}

const char *import_names_find_difference(const struct import_names *names)
{
    BUFFER_FOREACH(struct manifest_file, file, &names->source->files) {
        const struct target_file *copy = find_copy(names, file->id);
        if (!copy || copy->file.size != file->size || strcmp(copy->file.name, file->name) != 0)
            return file->name;
    }
    return NULL;
}

static int remove_files(struct import_names *names, struct problem *problem)
{
    struct target_file *entry;
    struct target_file *next;
    names->kept_count = 0;
    HASH_ITER(by_source, names->by_source, entry, next) {
        if (entry->wanted)
            continue;
        const struct manifest_head *head = &names->target.head;
        if (!import_may_remove(head->settings.value,
                               entry->file.rotated ? &entry->file.rotation : NULL, head->time_ms)) {
            names->kept_count++;
            continue;
        }
        struct import_step step = {.action = IMPORT_REMOVE_FILE};
        int rc = import_names_submit(names, &step, NULL, &(uint64_t){entry->file.id}, problem);
        if (rc == 0)
            drop(names, entry);
        else if (rc == -EPERM) /* The two nodes' clocks differ a little. */
            names->kept_count++;
        else
            return rc;
    }
    return 0;
}

/* Cursors */

static const struct manifest_cursor *find_cursor(const struct manifest *manifest, const char *name)
{
    BUFFER_FOREACH(struct manifest_cursor, cursor, &manifest->cursors) {
        if (strcmp(cursor->name, name) == 0)
            return cursor;
    }
    return NULL;
}

static uint32_t sum_of(const struct import_step *step)
{
    struct buffer bytes = {0};
    import_step_encode(step, &bytes);
    uint32_t sum = checksum(0, bytes.data, bytes.size);
    buffer_free(&bytes);
    return sum ? sum : 1;
}

/* A consumer at the target keeps what it has gained until the source's cursor changes. */
static int put_cursor(struct import_names *names, const struct manifest_cursor *source,
                      struct problem *problem)
{
    struct import_step step = {.action = IMPORT_PUT_CURSOR, .cursor = *source};
    struct buffer *sources = &step.cursor.sources;
    *sources = (struct buffer){0};
    buffer_append(sources, source->sources.data, source->sources.size);
    int rc = 0;
    BUFFER_FOREACH(struct manifest_source, each, sources) {
        const struct target_file *copy = find_copy(names, each->file);
        rc = copy ? rc : refuse_manifest(problem);
        each->file = copy ? copy->file.id : 0;
    }
    step.cursor.client = heir_of(names, source->client);
    step.cursor.import_sum = 0;
    step.cursor.import_sum = sum_of(&step);

    const struct manifest_cursor *copy = find_cursor(&names->target, source->name);
    bool like =
        copy && copy->import_sum == step.cursor.import_sum && copy->offset >= source->offset;
    if (rc == 0 && !like)
        rc = import_names_submit(names, &step, NULL, &(uint64_t){0}, problem);
    buffer_free(sources);
    return rc;
}

int import_names_finish(struct import_names *names, struct problem *problem)
{
    BUFFER_FOREACH(struct manifest_cursor, cursor, &names->target.cursors) {
        struct import_step step = {.action = IMPORT_REMOVE_CURSOR};
        if (cursor->import_sum && !find_cursor(names->source, cursor->name) &&
            import_names_submit(names, &step, cursor->name, &(uint64_t){0}, problem) < 0)
            return problem->code;
    }
    BUFFER_FOREACH(struct manifest_cursor, cursor, &names->source->cursors) {
        if (put_cursor(names, cursor, problem) < 0)
            return problem->code;
    }
    return remove_files(names, problem);
}
