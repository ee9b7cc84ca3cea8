#include "replication/client/partial_line.h"

#include <string.h>

#include "replication/base/checksum.h"
#include "replication/client/producer.h"
#include "replication/partition/partition.h"
#include "replication/partition/records.h"

/* The kernel's first part of a split write falls short by less than a page, of at most 64 KiB. */
enum { HEAD_BYTES = WRITE_BYTES_MAX - 64 * KIB };

static const char broken[] = "another part of it could not be written";

static struct ledger *ledger_of(const struct partial_line *partial_line)
{
    return partial_line->producer->shared->ledger;
}

static void add_kept(const struct partial_line *partial_line, size_t size)
{
    budget_add(&partial_line->producer->shared->kept, partial_line->user, size);
    budget_add(&partial_line->producer->shared->written, partial_line->user, size);
}

static void remove_kept(const struct partial_line *partial_line, size_t size)
{
    budget_remove(&partial_line->producer->shared->kept, partial_line->user, size);
    budget_remove(&partial_line->producer->shared->written, partial_line->user, size);
}

static void change_user(struct partial_line *partial_line, uint32_t user)
{
    size_t size = partial_line->kept.size + partial_line->held.size;
    remove_kept(partial_line, size);
    partial_line->user = user;
    add_kept(partial_line, size);
}

static size_t first_line_size(struct slice bytes)
{
    const uint8_t *newline = memchr(bytes.data, '\n', bytes.size);
    return newline ? (size_t)(newline - bytes.data) + 1 : bytes.size;
}

static struct write_prefix prefix_of(struct slice bytes, size_t size)
{
    size_t head_size = MIN(size, HEAD_BYTES);
    uint32_t head = checksum(0, bytes.data, head_size);
    return (struct write_prefix){size, checksum(head, bytes.data + head_size, size - head_size),
                                 head};
}

static bool begins_with(struct slice bytes, struct write_prefix prefix)
{
    return prefix.size > 0 && bytes.size >= prefix.size &&
           checksum(0, bytes.data, prefix.size) == prefix.checksum;
}

static bool frames_writes(const struct partial_line *partial_line)
{
    return partition_setting(partial_line->producer->partition, SETTING_FRAMING) == FRAMING_WRITE;
}

/* A runtime's buffer may have grown since. But under framing=write, a longer write is another
 * record. */
static bool repeats_timed_out(const struct partial_line *partial_line, struct slice bytes)
{
    return begins_with(bytes, partial_line->timed_out) &&
           (bytes.size == partial_line->timed_out.size || !frames_writes(partial_line));
}

static bool may_begin_repeat(const struct partial_line *partial_line, struct slice bytes)
{
    return bytes.size >= HEAD_BYTES && bytes.size < partial_line->timed_out.size &&
           !frames_writes(partial_line) &&
           checksum(0, bytes.data, HEAD_BYTES) == partial_line->timed_out.head_checksum;
}

struct buffer partial_line_take_held(struct partial_line *partial_line)
{
    struct buffer held = partial_line->held;
    remove_kept(partial_line, held.size);
    if (held.size > 0)
        ledger_remove(ledger_of(partial_line), SAVED_HELD_WRITE, partial_line->serial);
    partial_line->held = (struct buffer){0};
    partial_line->timed_out = (struct write_prefix){0};
    return held;
}

static void forget_timed_out(struct partial_line *partial_line)
{
    struct buffer held = partial_line_take_held(partial_line);
    buffer_free(&held);
}

void partial_line_match_held(struct partial_line *partial_line, struct slice bytes)
{
    struct slice held = buffer_slice(&partial_line->held);
    size_t rest = partial_line->timed_out.size - held.size;
    if (held.size == 0 || bytes.size < rest ||
        checksum(checksum(0, held.data, held.size), bytes.data, rest) !=
            partial_line->timed_out.checksum)
        return;
    forget_timed_out(partial_line);
    partial_line->timed_out = prefix_of(bytes, rest);
}

/* Whether a write that does not repeat the failed one continues its last line. An unbuffered
 * print() writes its text and then a newline, and leaves out the newline if the text fails. */
static bool continues_failed(const struct partial_line *partial_line, struct slice bytes)
{
    return partial_line->failed.ends_mid_line &&
           (!partial_line->lone_newline || (bytes.size > 0 && bytes.data[0] == '\n'));
}

void partial_line_begin_write(struct partial_line *partial_line, uint32_t user, struct slice bytes)
{
    if (partial_line->failed_code && !begins_with(bytes, partial_line->failed.first_line) &&
        !may_begin_repeat(partial_line, bytes)) {
        partial_line_abandon(partial_line, broken);
        partial_line->headless = continues_failed(partial_line, bytes);
    }
    if (partial_line->kept.size > 0)
        partial_line->lone_newline = bytes.size == 1 && bytes.data[0] == '\n';
    partial_line->failed_code = 0;
    if (user != partial_line->user)
        change_user(partial_line, user);
}

struct cut partial_line_cut(const struct partial_line *partial_line, struct slice bytes)
{
    /* Text holds no NUL. In anything else, a byte that looks like a newline ends nothing. */
    struct cut cut = {
        .repeated = repeats_timed_out(partial_line, bytes),
        .one_record =
            bytes.size == 0 || frames_writes(partial_line) || memchr(bytes.data, '\0', bytes.size),
    };
    if (may_begin_repeat(partial_line, bytes)) {
        cut.repeated = cut.held = true;
        cut.skipped = bytes.size;
        return cut;
    }
    if (cut.repeated)
        cut.skipped = partial_line->timed_out.size;
    else if (partial_line->headless && !cut.one_record)
        cut.skipped = first_line_size(bytes);

    struct slice rest = {bytes.data + cut.skipped, bytes.size - cut.skipped};
    cut.sent = cut.one_record ? rest.size : records_whole_size(rest);
    if (cut.sent == 0 && partial_line->kept.size + rest.size >= PARTIAL_LINE_BYTES_MAX)
        cut.sent = rest.size;
    return cut;
}

struct write_outline partial_line_outline(const struct partial_line *partial_line,
                                          struct slice bytes, struct cut cut, bool start_queued)
{
    struct write_outline outline = {
        .queued = cut.held ? partial_line->timed_out : prefix_of(bytes, cut.skipped + cut.sent),
        .began_headless = partial_line->headless,
        .began_mid_line = partial_line->headless || partial_line->kept.size > 0,
        .ends_mid_line = !cut.one_record && bytes.data[bytes.size - 1] != '\n',
    };
    if (cut.repeated)
        outline.repeated = partial_line->timed_out;
    if (bytes.size > 0 && (start_queued || outline.began_mid_line || outline.ends_mid_line))
        outline.first_line = prefix_of(bytes, first_line_size(bytes));
    return outline;
}

void partial_line_end_write(struct partial_line *partial_line, struct slice bytes, struct cut cut)
{
    if (cut.held) {
        partial_line_hold(partial_line, bytes);
        return;
    }
    if (!cut.repeated)
        partial_line_save_broken(partial_line, (struct slice){bytes.data, cut.skipped});
    if (cut.sent || cut.repeated || (cut.skipped && bytes.data[cut.skipped - 1] == '\n'))
        partial_line->headless = false;
    partial_line->skipping = partial_line->headless;
    partial_line->timed_out = (struct write_prefix){0};

    size_t done = cut.skipped + cut.sent;
    partial_line_keep(partial_line, (struct slice){bytes.data + done, bytes.size - done});
}

void partial_line_fail_write(struct partial_line *partial_line, struct write_outline outline,
                             int code)
{
    forget_timed_out(partial_line);
    partial_line->failed = outline;
    partial_line->failed_code = outline.first_line.size ? code : 0;
    partial_line->timed_out = outline.repeated;
}

void partial_line_time_out(struct partial_line *partial_line, struct write_outline outline)
{
    partial_line_break(partial_line);
    partial_line->headless = outline.began_mid_line;
    partial_line_fail_write(partial_line, outline, -ETIMEDOUT);
    partial_line->timed_out = outline.queued;
}

void partial_line_keep(struct partial_line *partial_line, struct slice bytes)
{
    if (bytes.size == 0)
        return;
    buffer_append(&partial_line->kept, bytes.data, bytes.size);
    add_kept(partial_line, bytes.size);
    ledger_append(ledger_of(partial_line), SAVED_KEPT_LINE, partial_line->serial, bytes);
}

void partial_line_hold(struct partial_line *partial_line, struct slice bytes)
{
    buffer_append(&partial_line->held, bytes.data, bytes.size);
    add_kept(partial_line, bytes.size);
    ledger_append(ledger_of(partial_line), SAVED_HELD_WRITE, partial_line->serial, bytes);
}

void partial_line_clear(struct partial_line *partial_line)
{
    if (partial_line->kept.size == 0)
        return;
    remove_kept(partial_line, partial_line->kept.size);
    ledger_remove(ledger_of(partial_line), SAVED_KEPT_LINE, partial_line->serial);
    buffer_free(&partial_line->kept);
}

static void save(const struct partial_line *partial_line, struct slice bytes, const char *reason)
{
    struct unsent unsent = {
        .chain = partial_line->chain, .user = partial_line->user, .reason = reason, .bytes = bytes};
    if (bytes.size > 0)
        partial_line->producer->shared->save(partial_line->producer->partition, &unsent);
}

void partial_line_save_broken(const struct partial_line *partial_line, struct slice bytes)
{
    save(partial_line, bytes, broken);
}

void partial_line_drop(struct partial_line *partial_line, const char *reason)
{
    partial_line->headless |= partial_line->kept.size > 0;
    partial_line->skipping = false;
    save(partial_line, buffer_slice(&partial_line->held), reason);
    forget_timed_out(partial_line);
    save(partial_line, buffer_slice(&partial_line->kept), reason);
    partial_line_clear(partial_line);
}

void partial_line_abandon(struct partial_line *partial_line, const char *reason)
{
    partial_line_drop(partial_line, reason);
    partial_line->headless = false;
    partial_line->failed_code = 0;
}

void partial_line_break(struct partial_line *partial_line)
{
    save(partial_line, buffer_slice(&partial_line->kept), broken);
    partial_line_clear(partial_line);
    partial_line->headless = true;
}
