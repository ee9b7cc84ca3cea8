#include "tests/sim/lines.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tests/sim/machine.h"

struct fragment *lines_fragment(const struct oracle *oracle, uint32_t id)
{
    size_t count = oracle->fragments.size / sizeof(struct fragment);
    return id > 0 && id <= count ? (struct fragment *)(void *)oracle->fragments.data + id - 1
                                 : NULL;
}

static uint8_t filler_at(uint32_t id, size_t place)
{
    return (uint8_t)('a' + (id + place) % 16);
}

uint32_t lines_compose(struct oracle *oracle, struct fragment fragment, uint32_t filler,
                       struct buffer *text)
{
    char tag[16];
    fragment.id = (uint32_t)(oracle->fragments.size / sizeof fragment) + 1;
    size_t tag_size = (size_t)snprintf(tag, sizeof tag, "#%u", fragment.id);
    fragment.size = (uint32_t)tag_size + filler + 1;

    uint8_t *bytes = buffer_extend(text, fragment.size);
    memcpy(bytes, tag, tag_size);
    for (size_t place = tag_size; place < fragment.size - 1; place++)
        bytes[place] = filler_at(fragment.id, place);
    bytes[fragment.size - 1] = fragment.ends_line ? '\n' : ';';

    if (fragment.previous)
        lines_fragment(oracle, fragment.previous)->next = fragment.id;
    buffer_append(&oracle->fragments, &fragment, sizeof fragment);
    return fragment.id;
}

/* Takes the next fragment off `rest`. NULL at the end, or at anything else. */
static struct fragment *take_fragment(const struct oracle *oracle, struct slice *rest)
{
    if (rest->size == 0 || rest->data[0] != '#')
        return NULL;
    uint32_t id = 0;
    size_t place = 1;
    for (; place < rest->size && rest->data[place] >= '0' && rest->data[place] <= '9'; place++)
        id = 10 * id + (uint32_t)(rest->data[place] - '0');

    struct fragment *fragment = lines_fragment(oracle, id);
    if (!fragment || fragment->size > rest->size ||
        rest->data[fragment->size - 1] != (fragment->ends_line ? '\n' : ';'))
        return NULL;
    for (; place < fragment->size - 1; place++) {
        if (rest->data[place] != filler_at(id, place))
            return NULL;
    }
    *rest = (struct slice){rest->data + fragment->size, rest->size - fragment->size};
    return fragment;
}

/* The parts of a line follow each other in one batch, unless their writer flushed in between. */
static void check_whole(const struct oracle *oracle, const struct fragment *before,
                        const struct fragment *after)
{
    if (before && !before->ends_line && !before->flushed)
        REQUIRE(oracle->world, after && after->previous == before->id,
                "a line is torn or spliced after #%u", before->id);

    const struct fragment *head = after ? lines_fragment(oracle, after->previous) : NULL;
    if (head && !head->ends_line && !head->flushed)
        REQUIRE(oracle->world, before == head, "#%u is stored without the start of its line, #%u",
                after->id, head->id);
}

void lines_store(struct partition_model *partition, const struct stored_batch *stored)
{
    const struct oracle *oracle = partition->oracle;
    struct slice rest = stored->payload;
    struct fragment *before = NULL, *fragment;
    uint32_t line_count = 0;
    while ((fragment = take_fragment(oracle, &rest))) {
        REQUIRE(oracle->world, !fragment->refused, "#%u is stored although it was refused",
                fragment->id);
        REQUIRE(oracle->world,
                oracle_file(oracle, fragment->file)->chain ==
                    oracle_file(oracle, stored->batch.file)->chain,
                "#%u is in the wrong file", fragment->id);
        if (!partition->ever_framed_by_write)
            check_whole(oracle, before, fragment);
        fragment->appended = true;
        line_count += fragment->ends_line || rest.size == 0;
        before = fragment;
    }
    if (oracle->free_text || !before) {
        REQUIRE(oracle->world, oracle->free_text || rest.size == 0, "a batch is not as written");
        return;
    }
    REQUIRE(oracle->world, rest.size == 0, "the bytes after #%u are not as written", before->id);
    if (!partition->ever_framed_by_write)
        check_whole(oracle, before, NULL);
    if (stored->batch.flags & BATCH_ONE_RECORD)
        line_count = 1;
    REQUIRE(oracle->world, stored->batch.record_count == line_count,
            "the batch with #%u takes %u offsets for %u records", before->id,
            stored->batch.record_count, line_count);
}

void lines_commit(struct partition_model *partition, struct stored_batch *stored)
{
    const struct oracle *oracle = partition->oracle;
    struct slice rest = stored->payload;
    struct fragment *fragment;
    while ((fragment = take_fragment(oracle, &rest))) {
        REQUIRE(oracle->world, !fragment->stored, "#%u is committed twice", fragment->id);
        for (const struct fragment *later = fragment;
             (later = lines_fragment(oracle, later->next));)
            REQUIRE(oracle->world, !later->stored, "#%u is committed after #%u", fragment->id,
                    later->id);
        fragment->stored = stored;
    }
}

void lines_lose(struct partition_model *partition, struct stored_batch *stored)
{
    struct slice rest = stored->payload;
    struct fragment *fragment;
    while ((fragment = take_fragment(partition->oracle, &rest))) {
        fragment->loss = MAX(fragment->loss, stored->loss);
        if (fragment->stored == stored)
            fragment->stored = NULL;
    }
}

void lines_promise(struct oracle *oracle, struct fragment *fragment, enum promise promise)
{
    static const char *const words[] = {"queued", "appended", "committed", "synced"};
    bool kept = promise == PROMISE_NONE || fragment->stored ||
                (promise == PROMISE_APPENDED && fragment->appended) ||
                (promise == PROMISE_COMMITTED && fragment->loss != LOSS_NONE) ||
                fragment->loss == LOSS_EVEN_IF_SYNCED || oracle_file(oracle, fragment->file)->ended;
    REQUIRE(oracle->world, kept, "#%u is acknowledged as %s, but is not", fragment->id,
            words[promise]);

    fragment->promise = MAX(fragment->promise, promise);
    if (promise == PROMISE_SYNCED && fragment->stored)
        fragment->stored->synced = true;
}

void lines_refuse(struct oracle *oracle, struct fragment *fragment)
{
    REQUIRE(oracle->world, !fragment->appended, "#%u is refused although it was appended",
            fragment->id);
    fragment->refused = true;
}

void lines_check_spooled(struct oracle *oracle, const struct machine *machine, uint64_t chain)
{
    struct fragment *fragment;
    for (uint32_t id = 1; (fragment = lines_fragment(oracle, id)); id++) {
        if (fragment->spooled_on != machine ||
            oracle_file(oracle, fragment->file)->chain != chain || fragment->doubtful ||
            machine->power_lost_us >= fragment->spooled_us ||
            machine->disk->fault_count > fragment->faults_before || machine->state_damaged ||
            machine->wiped || machine->rights_index > fragment->index)
            continue;
        lines_promise(oracle, fragment, PROMISE_COMMITTED);
        oracle->world->reached[PATH_SPOOLED]++;
    }
}
