#include "replication/base/ledger.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uthash.h>
#include <utlist.h>

#include "replication/base/ledger_record.h"

enum {
    MAGIC = 0x4c525349, /* "ISRL" */
    HEADER_BYTES = 64 * KIB, /* The largest page. */

    /* Only the pages in use take memory. The budgets of a mount add up to less. */
    HALF_BYTES = 768 * MIB,
    FILE_BYTES = HEADER_BYTES + 2 * HALF_BYTES,

    /* A half is compacted when it has this much, and GROWTH times what its values last took. */
    COMPACT_BYTES_MIN = 256 * KIB,
    GROWTH = 4,

    /* Pages are slow to get back, so that limit falls by only this share each time, until the
     * ledger has been quiet for a while. */
    FALL_SHARE = 16,
    QUIET_MS = 1000,
};

/* A record's kind is one of these, plus the user's. */
enum operation { PUT = 0x100, APPEND = 0x200, REMOVE = 0x300, KIND_MASK = 0xff };

struct header {
    uint32_t magic;
    uint32_t version;
    _Atomic uint64_t end; /* In the file, so it also tells the half. 0 after an overflow. */
};

/* What the records of one key add up to. */
struct entry {
    struct entry_key {
        uint64_t kind, key;
    } name;
    size_t start; /* Its records before this place no longer count. */
    size_t size;
    uint8_t *copy; /* Where gather() puts its bytes, and how many it has. */
    size_t copied_size;
    struct ledger_value value;
    UT_hash_handle hh;
};

struct ledger {
    uint8_t *file;
    size_t start, end; /* Of the records, committed or not. */
    size_t compact_size;
    size_t resident_size; /* Neither half has pages beyond this. */
    uint64_t stepped_ms;
    size_t added_bytes; /* Since then. */
    bool was_busy; /* Before then. */
    bool overflowed;
    bool frozen;
    struct ledger_change *changes;
    struct buffer encoded;

    struct entry *loaded;
    struct ledger_value *loaded_kinds[LEDGER_KIND_MAX + 1];
    uint64_t damaged_bytes;
};

/* Most records follow one of the same kind and key, which is then found without hashing. */
struct entries {
    struct entry *table;
    struct entry *latest[LEDGER_KIND_MAX + 1];
};

static struct header *header_of(const struct ledger *ledger)
{
    return (struct header *)(void *)ledger->file;
}

/* Adding up */

static struct entry *find(struct entry *entries, uint32_t kind, uint64_t key)
{
    struct entry_key name;
    memset(&name, 0, sizeof name);
    name.kind = kind;
    name.key = key;
    struct entry *entry;
    HASH_FIND(hh, entries, &name, sizeof name, entry);
    return entry;
}

static struct entry *find_again(struct entries *entries, uint32_t kind, uint64_t key)
{
    struct entry **latest = &entries->latest[kind];
    if (!*latest || (*latest)->name.key != key)
        *latest = find(entries->table, kind, key);
    return *latest;
}

static void count(struct entries *entries, const struct ledger_record *record, size_t place)
{
    uint32_t kind = record->kind & KIND_MASK;
    uint32_t operation = record->kind - kind;
    struct entry *entry = find_again(entries, kind, record->key);
    if (operation == REMOVE) {
        if (entry)
            HASH_DEL(entries->table, entry);
        entries->latest[kind] = NULL;
        free(entry);
        return;
    }
    if (!entry) {
        entry = memory_zeroed(sizeof *entry);
        entry->name = (struct entry_key){kind, record->key};
        HASH_ADD(hh, entries->table, name, sizeof entry->name, entry);
        operation = PUT;
    }
    if (operation == PUT) {
        entry->start = place;
        entry->size = 0;
    }
    entry->size += record->body.size;
}

/* Finds the first record at or after `*place`. If `skipped`, it checks the records, and counts
 * there the bytes that belong to none. */
static bool next_record(const struct ledger *ledger, size_t *place, struct ledger_record *record,
                        uint64_t *skipped)
{
    for (; *place < ledger->end; ++*place, ++*skipped) {
        struct slice rest = {ledger->file + *place, ledger->end - *place};
        if (!skipped) {
            *record = ledger_record_at(rest.data);
            return true;
        }
        if (ledger_record_open(rest, *place, record) == 0 &&
            (record->kind & KIND_MASK) <= LEDGER_KIND_MAX)
            return true;
    }
    return false;
}

static struct entry *add_up(const struct ledger *ledger, uint64_t *skipped)
{
    struct entries entries = {0};
    struct ledger_record record;
    for (size_t place = ledger->start; next_record(ledger, &place, &record, skipped);
         place += LEDGER_RECORD_HEAD_BYTES + record.body.size)
        count(&entries, &record, place);
    return entries.table;
}

static void gather(const struct ledger *ledger, struct entry *table, uint64_t *skipped)
{
    size_t start = ledger->end;
    for (const struct entry *entry = table; entry; entry = entry->hh.next)
        start = MIN(start, entry->start);

    struct entries entries = {.table = table};
    struct ledger_record record;
    for (size_t place = start; next_record(ledger, &place, &record, skipped);
         place += LEDGER_RECORD_HEAD_BYTES + record.body.size) {
        struct entry *entry = find_again(&entries, record.kind & KIND_MASK, record.key);
        if (!entry || place < entry->start)
            continue;
        assert(record.body.size <= entry->size - entry->copied_size);
        memcpy(entry->copy + entry->copied_size, record.body.data, record.body.size);
        entry->copied_size += record.body.size;
    }
}

static void free_entries(struct entry **entries, bool own_copies)
{
    struct entry *entry = *entries;
    HASH_CLEAR(hh, *entries);
    while (entry) {
        struct entry *next = entry->hh.next;
        if (own_copies)
            free(entry->copy);
        free(entry);
        entry = next;
    }
}

/* Compacting */

static void publish(struct ledger *ledger)
{
    atomic_store_explicit(&header_of(ledger)->end, ledger->overflowed ? 0 : ledger->end,
                          memory_order_release);
}

static void plan_compaction(struct ledger *ledger, size_t live_size)
{
    size_t size = ledger->end - ledger->start;
    size_t fallen = ledger->compact_size - ledger->compact_size / FALL_SHARE;
    size_t wanted = MAX(MAX(GROWTH * live_size, COMPACT_BYTES_MIN), fallen);
    ledger->compact_size = MIN(wanted, (size + HALF_BYTES) / 2);
}

/* Gives back the pages of both halves but for their first `size` bytes, if that is worth it. */
static void release_pages(struct ledger *ledger, size_t size)
{
    size_t kept = roundup(size, (size_t)HEADER_BYTES);
    if (ledger->resident_size <= 2 * kept)
        return;
    for (size_t half = HEADER_BYTES; half < FILE_BYTES; half += HALF_BYTES)
        madvise(ledger->file + half + kept, HALF_BYTES - kept, MADV_REMOVE);
    ledger->resident_size = kept;
}

static void copy_to_other_half(struct ledger *ledger, struct entry *entries)
{
    size_t start = ledger->start == HEADER_BYTES ? HEADER_BYTES + HALF_BYTES : HEADER_BYTES;
    size_t end = start;
    for (struct entry *entry = entries; entry; entry = entry->hh.next) {
        entry->copy = ledger->file + end + LEDGER_RECORD_HEAD_BYTES;
        end += LEDGER_RECORD_HEAD_BYTES + entry->size;
    }
    gather(ledger, entries, NULL);
    for (struct entry *entry = entries; entry; entry = entry->hh.next) {
        uint8_t *head = entry->copy - LEDGER_RECORD_HEAD_BYTES;
        ledger_record_finish(head, (size_t)(head - ledger->file),
                             (uint16_t)(PUT + entry->name.kind), entry->name.key, entry->size);
    }
    ledger->start = start;
    ledger->end = end;
    publish(ledger);
}

static void compact(struct ledger *ledger)
{
    size_t size = ledger->end - ledger->start;
    size_t live_size = 0;
    struct entry *entries = add_up(ledger, NULL);
    for (const struct entry *entry = entries; entry; entry = entry->hh.next)
        live_size += LEDGER_RECORD_HEAD_BYTES + entry->size;

    /* While values only grow, a copy would double their memory for nothing. */
    if (2 * live_size <= size || 2 * size >= HALF_BYTES)
        copy_to_other_half(ledger, entries);
    free_entries(&entries, false);
    ledger->resident_size = MAX(ledger->resident_size, size);
    plan_compaction(ledger, live_size);
    release_pages(ledger, 2 * ledger->compact_size);
}

/* Changing */

static void add_record(struct ledger *ledger, enum operation operation, uint32_t kind, uint64_t key,
                       struct slice bytes)
{
    assert(kind >= 1 && kind <= LEDGER_KIND_MAX);
    if (!ledger)
        return;

    /* The mount can go on without its ledger. A successor must not go on with an old one. */
    size_t size = LEDGER_RECORD_HEAD_BYTES + bytes.size;
    ledger->overflowed |= ledger->end + size >= ledger->start + HALF_BYTES;
    if (ledger->overflowed)
        return;

    uint8_t *head = ledger->file + ledger->end;
    if (bytes.size > 0)
        memcpy(head + LEDGER_RECORD_HEAD_BYTES, bytes.data, bytes.size);
    ledger_record_finish(head, ledger->end, (uint16_t)(operation + kind), key, bytes.size);
    ledger->end += size;
    ledger->added_bytes += size;
}

void ledger_put(struct ledger *ledger, uint32_t kind, uint64_t key, struct slice bytes)
{
    add_record(ledger, PUT, kind, key, bytes);
}

void ledger_append(struct ledger *ledger, uint32_t kind, uint64_t key, struct slice bytes)
{
    add_record(ledger, APPEND, kind, key, bytes);
}

void ledger_remove(struct ledger *ledger, uint32_t kind, uint64_t key)
{
    add_record(ledger, REMOVE, kind, key, (struct slice){0});
}

void ledger_encode(struct ledger *ledger, uint32_t kind, uint64_t key,
                   void (*code)(struct codec *codec, void *object), void *object)
{
    if (!ledger)
        return;
    ledger->encoded.size = 0;
    struct codec codec = codec_encoder(&ledger->encoded);
    code(&codec, object);
    ledger_put(ledger, kind, key, buffer_slice(&ledger->encoded));
}

void ledger_defer(struct ledger *ledger, struct ledger_change *change)
{
    if (ledger && !change->prev)
        DL_APPEND(ledger->changes, change);
}

void ledger_cancel(struct ledger *ledger, struct ledger_change *change)
{
    if (!change->prev)
        return;
    DL_DELETE(ledger->changes, change);
    change->prev = NULL;
}

void ledger_freeze(struct ledger *ledger)
{
    if (ledger)
        ledger->frozen = true;
}

void ledger_commit(struct ledger *ledger)
{
    if (!ledger || ledger->frozen)
        return;
    while (ledger->changes) {
        struct ledger_change *change = ledger->changes;
        ledger_cancel(ledger, change);
        change->save(change);
    }
    publish(ledger);
    if (ledger->end - ledger->start >= ledger->compact_size && !ledger->overflowed)
        compact(ledger);
}

void ledger_step(struct ledger *ledger, uint64_t now_ms)
{
    ledger_commit(ledger);
    if (!ledger || now_ms < ledger->stepped_ms + QUIET_MS || ledger->frozen || ledger->overflowed)
        return;
    bool busy = ledger->added_bytes >= COMPACT_BYTES_MIN;
    if (ledger->was_busy && !busy) {
        ledger->compact_size = 0;
        compact(ledger);
        release_pages(ledger, ledger->end - ledger->start);
    }
    ledger->was_busy = busy;
    ledger->added_bytes = 0;
    ledger->stepped_ms = now_ms;
}

/* Opening */

/* Copies the values out, and writes them to the other half, which leaves any damage behind. */
static void load(struct ledger *ledger)
{
    ledger->loaded = add_up(ledger, &ledger->damaged_bytes);
    for (struct entry *entry = ledger->loaded; entry; entry = entry->hh.next) {
        entry->copy = memory_resize(NULL, entry->size + 1);
        entry->value =
            (struct ledger_value){.key = entry->name.key, .bytes = {entry->copy, entry->size}};
        DL_APPEND(ledger->loaded_kinds[entry->name.kind], &entry->value);
    }
    gather(ledger, ledger->loaded, ledger->damaged_bytes ? &(uint64_t){0} : NULL);

    ledger->resident_size = HALF_BYTES;
    ledger->start = ledger->start == HEADER_BYTES ? HEADER_BYTES + HALF_BYTES : HEADER_BYTES;
    ledger->end = ledger->start;
    for (struct entry *entry = ledger->loaded; entry; entry = entry->hh.next)
        add_record(ledger, PUT, (uint32_t)entry->name.kind, entry->name.key, entry->value.bytes);
    plan_compaction(ledger, ledger->end - ledger->start);
}

static int check_header(const struct header *header, struct problem *problem)
{
    if (header->magic == MAGIC && header->version != LEDGER_VERSION)
        return problem_set(problem, -EPROTONOSUPPORT,
                           "the mount's saved state has version %u, and this program reads %d",
                           header->version, LEDGER_VERSION);
    if (header->magic == MAGIC && header->end == 0)
        return problem_set(problem, -EBADMSG, "the mount had too much state to save");
    if (header->magic != MAGIC || header->end < HEADER_BYTES || header->end >= FILE_BYTES)
        return problem_set(problem, -EBADMSG, "the mount's saved state is damaged");
    return 0;
}

static int map_file(int fd, uint8_t **file)
{
    struct stat status;
    struct header header = {MAGIC, LEDGER_VERSION, HEADER_BYTES};
    if (fstat(fd, &status) < 0 ||
        (status.st_size == 0 && pwrite(fd, &header, sizeof header, 0) < 0) ||
        ftruncate(fd, FILE_BYTES) < 0)
        return -errno;
    *file = mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    if (*file == MAP_FAILED)
        return -errno;
    madvise(*file, FILE_BYTES, MADV_DONTDUMP); /* A core dump would fill in every page. */
    return 0;
}

int ledger_open(int fd, struct ledger **out, struct problem *problem)
{
    uint8_t *file = NULL;
    int rc = map_file(fd, &file);
    if (rc < 0)
        return problem_set(problem, rc, "cannot map the mount's saved state: %s", strerror(-rc));

    struct ledger *ledger = memory_zeroed(sizeof *ledger);
    ledger->file = file;
    if (check_header(header_of(ledger), problem) < 0) {
        ledger_close(ledger);
        return problem->code;
    }
    ledger->end = header_of(ledger)->end;
    ledger->start = ledger->end - (ledger->end - HEADER_BYTES) % HALF_BYTES;
    load(ledger);
    *out = ledger;
    return 0;
}

const struct ledger_value *ledger_loaded(const struct ledger *ledger, uint32_t kind)
{
    assert(kind <= LEDGER_KIND_MAX);
    return ledger ? ledger->loaded_kinds[kind] : NULL;
}

const struct ledger_value *ledger_find(const struct ledger *ledger, uint32_t kind, uint64_t key)
{
    const struct entry *entry = ledger ? find(ledger->loaded, kind, key) : NULL;
    return entry ? &entry->value : NULL;
}

uint64_t ledger_damaged_bytes(const struct ledger *ledger)
{
    return ledger ? ledger->damaged_bytes : 0;
}

void ledger_free_loaded(struct ledger *ledger)
{
    if (!ledger)
        return;
    free_entries(&ledger->loaded, true);
    memset((void *)ledger->loaded_kinds, 0, sizeof ledger->loaded_kinds);
}

void ledger_close(struct ledger *ledger)
{
    if (!ledger)
        return;
    ledger_free_loaded(ledger);
    buffer_free(&ledger->encoded);
    munmap(ledger->file, FILE_BYTES);
    free(ledger);
}
