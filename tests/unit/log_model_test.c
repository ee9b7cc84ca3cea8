/* Seeded histories against a model, with jobs in any order, crashes between any two disk calls,
 * power cuts, failing and full disks, and flipped bits.
 *
 * LOG_SEEDS and LOG_FIRST_SEED in the environment choose the histories. */
#include <inttypes.h>
#include <utlist.h>

#include "replication/base/checksum.h"
#include "replication/log/batch_merger.h"
#include "replication/log/entry.h"
#include "tests/unit/log_fixture.h"

enum {
    SEEDS_DEFAULT = 300,
    STEPS = 300,
    LIVE_FILES = 3,
    FILE_IDS = STEPS + LIVE_FILES,
    PRODUCERS = 3,
    PAYLOAD_BYTES_MAX = 9000,
};

/* What a history may meet besides crashes and power cuts. */
enum hazard { HAZARD_NONE, HAZARD_ERRORS, HAZARD_FLIPS, HAZARD_COUNT };

/* What a restart may cost. */
enum loss { LOSS_NONE, LOSS_UNFLUSHED, LOSS_TO_DAMAGE };

struct model {
    uint64_t seed;
    struct random random;
    enum hazard hazard;
    struct fixture *fixture;

    /* The log holds the first `count` batches. Those up to `ghost_count` were cut, or their append
     * failed, and they may come back until the log is appendable. */
    struct batch batches[STEPS];
    uint8_t payloads[STEPS][PAYLOAD_BYTES_MAX];
    bool superseded[STEPS]; /* Its producer has had a later batch, if perhaps one that was cut. */
    size_t count;
    size_t ghost_count;

    uint64_t hw; /* The least that a process crash may leave. */
    uint64_t hw_max; /* The most that any restart may find. */
    uint64_t flushed;
    uint64_t checkpointed;
    bool suspect;
    int32_t next_epoch;
    uint64_t live[LIVE_FILES];
    uint64_t next_file;
    bool removed[FILE_IDS];
    uint64_t merged_count; /* Times that a check has met a merged batch. */
};

#define CHECK(model, condition)                                                                    \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("seed %" PRIu64 ": %s", (model)->seed, #condition);                           \
    } while (0)

static uint64_t pick(struct model *model, uint64_t limit)
{
    return random_below(&model->random, limit);
}

static uint64_t offset_of(const struct model *model, size_t count)
{
    return count ? batch_end(&model->batches[count - 1]) : 0;
}

static size_t count_below(const struct model *model, uint64_t offset)
{
    size_t count = 0;
    while (count < model->ghost_count && model->batches[count].base_offset < offset)
        count++;
    CHECK(model, offset_of(model, count) == offset);
    return count;
}

static void cut_model(struct model *model, uint64_t offset)
{
    model->count = count_below(model, offset);
    model->hw = MIN(model->hw, offset);
    model->flushed = MIN(model->flushed, offset);
    model->checkpointed = MIN(model->checkpointed, offset);
}

/* Takes the log at its word, so as to hold it to that later. */
static void note_promises(struct model *model)
{
    const struct log_state *state = model->fixture->state;
    if (state->failure)
        return;
    CHECK(model, state->leo == offset_of(model, model->count));
    model->flushed = MAX(model->flushed, state->flushed);
    model->hw = state->hw;
    if (state->checkpointed)
        model->checkpointed = state->hw;
    if (state->appendable) {
        model->ghost_count = model->count;
        model->hw_max = state->hw;
    }
}

static void content_of(const struct model *model, uint64_t file, struct buffer *content)
{
    for (size_t i = 0; i < count_below(model, model->fixture->state->hw); i++) {
        if (model->batches[i].file == file)
            buffer_append(content, model->payloads[i], model->batches[i].length);
    }
}

/* What a peer that has merged more or less than this log would send. */
static struct batch peers_copy(struct model *model, size_t first)
{
    struct batch_merger merger = {.batches[0] = model->batches[first]};
    size_t end = MIN(first + pick(model, 20), model->count);
    for (size_t i = first; i < end && model->removed[model->batches[i].file]; i++) {
        struct batch batch = model->batches[i];
        batch.flags |= BATCH_REMOVED;
        if (!batch_merger_add(&merger, &batch))
            break;
    }
    return merger.batches[0];
}

static void mend(struct model *model, const struct damage *damage)
{
    struct log *log = model->fixture->log;
    CHECK(model, model->hazard == HAZARD_FLIPS);
    if (damage->kind == DAMAGE_ENTRY) {
        struct batch copy = peers_copy(model, count_below(model, damage->offset));
        int rc = log_repair_entry(log, &copy);
        CHECK(model, rc == 0 || rc == -EAGAIN);
    } else {
        struct buffer content = {0};
        content_of(model, damage->file, &content);
        CHECK(model, damage->position + damage->length <= content.size);
        struct slice copy = {content.data + damage->position, damage->length};
        CHECK(model, log_repair_block(log, damage, copy, false) == 0);
        buffer_free(&content);
    }
    fixture_drain(model->fixture);
}

static bool same_batch(struct batch found, struct batch wanted)
{
    return found.base_offset == wanted.base_offset && found.record_count == wanted.record_count &&
           found.epoch == wanted.epoch && found.time_ms == wanted.time_ms &&
           found.file == wanted.file && found.position == wanted.position &&
           found.length == wanted.length && found.checksum == wanted.checksum &&
           found.origin == wanted.origin && found.producer == wanted.producer &&
           found.sequence == wanted.sequence;
}

/* Returns the index after the batches that it stands for. */
static size_t check_merged(struct model *model, size_t first, const struct batch *merged)
{
    size_t end = count_below(model, batch_end(merged));
    const struct batch *last = &model->batches[end - 1];
    CHECK(model, merged->base_offset == offset_of(model, first) && end <= model->count);
    CHECK(model, !merged->producer ||
                     (merged->producer == last->producer && merged->sequence == last->sequence));
    for (size_t i = first; i < end; i++) {
        CHECK(model, model->removed[model->batches[i].file]);
        CHECK(model, model->batches[i].epoch == merged->epoch);
        CHECK(model, model->superseded[i] || (i + 1 == end && merged->producer));
    }
    model->merged_count++;
    return end;
}

/* Returns false on meeting damage above HW. */
static bool check_batches(struct model *model, size_t first)
{
    struct log *log = model->fixture->log;
    struct log_iterator *iterator = log_iterator_open(log, offset_of(model, first));
    struct batch batch;
    struct slice payload;
    struct damage damage;
    int rc;
    for (size_t i = first;
         (rc = log_iterator_next(iterator, true, &batch, &payload, &damage)) != -ENODATA;) {
        if (rc == -EBADMSG && damage.kind == DAMAGE_TAIL)
            break;
        if (rc == -EBADMSG) {
            mend(model, &damage);
            continue;
        }
        if (rc == 0 && (batch.flags & BATCH_MERGED)) {
            i = check_merged(model, i, &batch);
            continue;
        }
        CHECK(model, rc == 0 && i < model->count && same_batch(batch, model->batches[i]));
        CHECK(model, batch.flags == (model->removed[batch.file] ? BATCH_REMOVED : 0));
        CHECK(model, batch.flags || memcmp(payload.data, model->payloads[i], batch.length) == 0);
        CHECK(model,
              epoch_cache_epoch_at(log_epochs(log), (int64_t)batch.base_offset) == batch.epoch);
        i++;
    }
    log_iterator_close(iterator);
    return rc == -ENODATA;
}

static void check_file(struct model *model, uint64_t file)
{
    struct log *log = model->fixture->log;
    struct buffer content = {0};
    content_of(model, file, &content);
    CHECK(model, log_file_state(log, file).size == content.size);

    for (size_t at = 0; at < content.size;) {
        size_t size = 1 + pick(model, 4 * PAYLOAD_BYTES_MAX);
        struct slice bytes;
        struct damage damage;
        if (log_read(log, file, at, size, true, &bytes, &damage) == -EBADMSG) {
            mend(model, &damage);
            continue;
        }
        CHECK(model, bytes.size == MIN(size, content.size - at));
        CHECK(model, memcmp(bytes.data, content.data + at, bytes.size) == 0);
        at += bytes.size;
    }
    buffer_free(&content);
}

/* A cut may lay bare a batch that was merged away because of a later one. */
static void check_sequence(struct model *model, node_id node)
{
    uint64_t found = log_last_sequence(model->fixture->log, node);
    for (size_t i = model->count; i-- > 0;) {
        const struct batch *batch = &model->batches[i];
        if (batch->producer == node && batch->sequence == found)
            return;
        CHECK(model,
              batch->producer != node || (model->removed[batch->file] && model->superseded[i]));
    }
    CHECK(model, found == 0);
}

/* Compares everything, and repairs what it can. Returns false on meeting damage above HW. */
static bool check_log(struct model *model)
{
    if (!check_batches(model, pick(model, model->count + 1)) || !check_batches(model, 0))
        return false;
    for (size_t i = 0; i < LIVE_FILES; i++)
        check_file(model, model->live[i]);
    for (node_id node = 1; node <= PRODUCERS; node++)
        check_sequence(model, node);
    return true;
}

static void stop(struct model *model, enum loss *loss)
{
    /* After a failure the same process may open the log again, with the ring as it is. */
    struct fixture *fixture = model->fixture;
    if (fixture->log && fixture->state->failure && !fixture->disk->dead && pick(model, 2)) {
        log_close(fixture->log);
        fixture->log = NULL;
        sim_workers_drain(&fixture->workers);
        return;
    }

    fixture_kill(model->fixture);
    if (*loss != LOSS_TO_DAMAGE && pick(model, 3) == 0) {
        sim_disk_power_cut(model->fixture->disk,
                           pick(model, 4) ? POWER_CUT_RANDOM : POWER_CUT_DROP);
        *loss = LOSS_UNFLUSHED;
    }
}

static void restart(struct model *model, enum loss loss)
{
    struct fixture *fixture = model->fixture;
    do {
        stop(model, &loss);
        fixture->disk->faults = (struct sim_disk_faults){0};
        fixture->disk->capacity_bytes = UINT32_MAX;
        sim_disk_crash_after(fixture->disk, pick(model, 3) ? NEVER : pick(model, 60));
    } while (fixture_try_open(fixture) < 0 || fixture->disk->dead);
    sim_disk_crash_after(fixture->disk, NEVER);

    const struct log_state *state = fixture->state;
    const uint64_t least[] = {offset_of(model, model->count), model->flushed, model->checkpointed};
    CHECK(model, state->leo >= least[loss]);
    CHECK(model, state->hw >= model->checkpointed);
    CHECK(model, state->hw <= model->hw_max);
    CHECK(model, state->hw >= model->hw || loss != LOSS_NONE || model->hazard == HAZARD_ERRORS);
    CHECK(model, state->suspect == model->suspect || (state->suspect && loss != LOSS_NONE));
    CHECK(model, state->suspect || loss != LOSS_TO_DAMAGE || state->leo >= least[LOSS_NONE]);
    model->suspect = state->suspect;
    cut_model(model, state->leo);

    /* As a node does: a removal may have been forgotten, and the metadata has not. */
    for (uint64_t file = 0; file < model->next_file; file++) {
        if (model->removed[file])
            log_remove_file(fixture->log, file, false);
    }
}

static void restart_and_check(struct model *model, enum loss loss)
{
    restart(model, loss);
    if (check_log(model))
        return;
    CHECK(model, loss == LOSS_TO_DAMAGE);
    restart(model, loss);
    CHECK(model, model->suspect && check_log(model));
}

static void step_append(struct model *model)
{
    struct log *log = model->fixture->log;
    if (!model->fixture->state->appendable)
        return;
    if (epoch_cache_latest(log_epochs(log)) < 0 || pick(model, 20) == 0) {
        log_begin_epoch(log, model->next_epoch++);
        return;
    }

    struct batch *batch = &model->batches[model->count];
    uint8_t *payload = model->payloads[model->count];
    node_id producer = random_between(&model->random, 1, PRODUCERS);
    *batch = (struct batch){.record_count = random_between(&model->random, 1, 3),
                            .epoch = epoch_cache_latest(log_epochs(log)),
                            .time_ms = (int64_t)pick(model, 1000),
                            .origin = producer * 0x01010101,
                            .producer = producer,
                            .sequence = ++model->fixture->sequence};
    batch->file =
        pick(model, 10) ? model->live[pick(model, LIVE_FILES)] : pick(model, model->next_file);
    batch->flags = model->removed[batch->file] ? BATCH_REMOVED : 0;
    batch->length = random_between(&model->random, 1, pick(model, 4) ? 64 : PAYLOAD_BYTES_MAX);
    for (size_t i = 0; i < batch->length; i++)
        payload[i] = (uint8_t)random_next(&model->random);
    batch->checksum = checksum(0, payload, batch->length);
    log_place(log, batch);

    model->superseded[model->count] = false;
    for (size_t i = 0; i < model->count; i++)
        model->superseded[i] |= model->batches[i].producer == producer;
    model->ghost_count = model->count + 1;
    int rc = log_append(log, batch, batch->flags ? NULL : payload);
    CHECK(model, rc == 0 || rc == -ENOSPC || rc == model->fixture->state->failure);
    model->count += rc == 0;
}

static void step_commit(struct model *model)
{
    size_t count = model->count - pick(model, MIN(model->count, 12) + 1) * pick(model, 2);
    model->hw_max = MAX(model->hw_max, offset_of(model, count));
    log_commit(model->fixture->log, offset_of(model, count));
}

static void step_truncate(struct model *model)
{
    size_t least = pick(model, 4) ? count_below(model, model->hw) : model->count / 2;
    uint64_t offset = offset_of(model, least + pick(model, model->count - least + 1));
    if (pick(model, 2) && !log_prepare_cut(model->fixture->log, offset))
        return; /* A later cut may find it done, or under way. */
    cut_model(model, offset);
    log_truncate(model->fixture->log, offset, pick(model, 4) == 0);

    /* A merged batch goes as a whole. */
    while (offset_of(model, model->count) > model->fixture->state->leo &&
           model->removed[model->batches[model->count - 1].file])
        cut_model(model, offset_of(model, model->count - 1));
}

static void step_remove(struct model *model)
{
    uint64_t *slot = &model->live[pick(model, LIVE_FILES)];
    model->removed[*slot] = true;
    log_remove_file(model->fixture->log, *slot, pick(model, 3) == 0);
    *slot = model->next_file++;
}

/* Jobs run in any order, and end some time later. */
static void step_work(struct model *model)
{
    struct sim_workers *workers = &model->fixture->workers;
    log_store_step(model->fixture->store);
    for (uint64_t count = pick(model, 8); count > 0; count--) {
        for (uint64_t turns = pick(model, 4); turns > 0 && workers->submitted; turns--) {
            struct job *job = workers->submitted;
            DL_DELETE(workers->submitted, job);
            DL_APPEND(workers->submitted, job);
        }
        sim_workers_run(workers);
    }
    for (uint64_t count = pick(model, 8); count > 0; count--)
        sim_workers_finish(workers);
}

static void step_flush(struct model *model)
{
    log_flush(model->fixture->log);
}

static void step_checkpoint(struct model *model)
{
    log_checkpoint(model->fixture->log);
}

static void step_strict(struct model *model)
{
    log_set_strict(model->fixture->log, pick(model, 2));
}

static void step_arm_crash(struct model *model)
{
    sim_disk_crash_after(model->fixture->disk, pick(model, 30));
}

static void step_restart(struct model *model)
{
    restart_and_check(model, LOSS_NONE);
}

/* Puts the disk right and ends the log's jobs. Returns whether the log is still sound. */
static bool calm_down(struct model *model)
{
    struct fixture *fixture = model->fixture;
    sim_disk_crash_after(fixture->disk, NEVER);
    fixture->disk->faults = (struct sim_disk_faults){0};
    fixture_drain(fixture);
    note_promises(model);
    return !fixture->state->failure;
}

static void step_check(struct model *model)
{
    if (!calm_down(model))
        return;
    CHECK(model, model->fixture->state->appendable && check_log(model));
    CHECK(model, log_clear_suspect(model->fixture->log) == 0);
    model->suspect = false;
}

static void step_hazard(struct model *model)
{
    struct sim_disk *disk = model->fixture->disk;
    if (model->hazard == HAZARD_ERRORS && pick(model, 2)) {
        disk->faults = (struct sim_disk_faults){.read = 3, .write = 3, .sync = 15};
    } else if (model->hazard == HAZARD_ERRORS) {
        disk->capacity_bytes = disk->used_bytes + pick(model, PAYLOAD_BYTES_MAX);
    } else if (model->hazard == HAZARD_FLIPS && calm_down(model)) {
        char *path = sim_disk_flip_random(disk, FIXTURE_LOG_DIR);
        if (path && strcmp(path, FIXTURE_PART("checkpoint")) == 0)
            model->checkpointed = 0;
        size_t first = pick(model, 8),
               count = path && strstr(path, ".journal") ? pick(model, 6) : 0;
        for (size_t i = first; i < first + count; i++)
            sim_disk_flip(disk, path, i * ENTRY_BYTES);
        free(path);
        if (pick(model, 2))
            check_log(model);
        restart_and_check(model, LOSS_TO_DAMAGE);
        calm_down(model);
    }
}

static void take_step(struct model *model)
{
    static const struct {
        uint64_t percent;
        void (*take)(struct model *model);
    } steps[] = {
        {38, step_append},    {22, step_work},    {10, step_commit}, {7, step_flush},
        {4, step_checkpoint}, {4, step_truncate}, {4, step_remove},  {2, step_strict},
        {3, step_arm_crash},  {2, step_restart},  {2, step_check},   {2, step_hazard},
    };
    size_t i = 0;
    for (uint64_t roll = pick(model, 100); roll >= steps[i].percent; i++)
        roll -= steps[i].percent;
    steps[i].take(model);

    const struct fixture *fixture = model->fixture;
    CHECK(model, !fixture->state->failure || fixture->disk->dead || model->hazard == HAZARD_ERRORS);
    note_promises(model);
    if (fixture->state->failure || fixture->disk->dead) {
        restart_and_check(model, LOSS_NONE);
        note_promises(model);
    }
}

/* Returns how often it met a merged batch. */
static uint64_t run_history(uint64_t seed)
{
    struct model *model = memory_zeroed(sizeof *model);
    model->seed = model->random.state = seed;
    model->hazard = (enum hazard)(seed % HAZARD_COUNT);
    model->next_epoch = 1;
    while (model->next_file < LIVE_FILES) {
        model->live[model->next_file] = model->next_file;
        model->next_file++;
    }
    uint32_t segment_entries = pick(model, 4) ? random_between(&model->random, 1, 20) : 0;
    model->fixture = fixture_new_with(&(struct fixture_options){
        .seed = seed,
        .segment_entries = segment_entries,
        .descriptors_max = random_between(&model->random, 1, 12),
        .ring_bytes = RANDOM_OF(&model->random, 0, 32 * KIB, 48 * KIB, 128 * KIB),
    });

    for (int step = 0; step < STEPS; step++)
        take_step(model);
    restart_and_check(model, LOSS_NONE);
    fixture_free(model->fixture);
    uint64_t merged_count = model->merged_count;
    free(model);
    return merged_count;
}

static uint64_t from_environment(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static void the_log_agrees_with_its_model(void **state)
{
    (void)state;
    uint64_t first = from_environment("LOG_FIRST_SEED", 1);
    uint64_t count = from_environment("LOG_SEEDS", SEEDS_DEFAULT), merged_count = 0;
    for (uint64_t i = 0; i < count; i++)
        merged_count += run_history(first + i);
    assert_true(count < SEEDS_DEFAULT || merged_count > count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_log_agrees_with_its_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
