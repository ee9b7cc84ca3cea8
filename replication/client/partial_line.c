#include "replication/client/partial_line.h"

#include <string.h>

#include "replication/base/checksum.h"
#include "replication/client/producer.h"
#include "replication/partition/partition.h"
#include "replication/partition/records.h"

static const char broken[] = "another part of it could not be written";

static size_t first_line_size(struct slice bytes)
{
    const uint8_t *newline = memchr(bytes.data, '\n', bytes.size);
    return newline ? (size_t)(newline - bytes.data) + 1 : bytes.size;
}

static bool repeats(const struct write_outline *failed, struct slice bytes)
{
    return bytes.size >= failed->first_line_size &&
           checksum(0, bytes.data, failed->first_line_size) == failed->first_line_checksum;
}

void partial_line_begin_write(struct partial_line *partial_line, uint32_t user, struct slice bytes)
{
    if (partial_line->failed_code && !repeats(&partial_line->failed, bytes)) {
        partial_line_abandon(partial_line, broken);
        partial_line->headless = partial_line->failed.ends_mid_line;
    }
    partial_line->failed_code = 0;
    partial_line->user = user;
}

struct cut partial_line_cut(const struct partial_line *partial_line, struct slice bytes)
{
    /* Text holds no NUL. In anything else, a byte that looks like a newline ends nothing. */
    if (bytes.size == 0 ||
        partition_setting(partial_line->producer->partition, SETTING_FRAMING) == FRAMING_WRITE ||
        memchr(bytes.data, '\0', bytes.size))
        return (struct cut){.sent = bytes.size, .one_record = true};

    struct cut cut = {.skipped = partial_line->headless ? first_line_size(bytes) : 0};
    struct slice rest = {bytes.data + cut.skipped, bytes.size - cut.skipped};
    cut.sent = records_whole_size(rest);
    if (cut.sent == 0 && partial_line->kept.size + rest.size >= PARTIAL_LINE_BYTES_MAX)
        cut.sent = rest.size;
    return cut;
}

struct write_outline partial_line_outline(const struct partial_line *partial_line,
                                          struct slice bytes, struct cut cut)
{
    struct write_outline outline = {
        .began_headless = partial_line->headless,
        .began_mid_line = partial_line->headless || partial_line->kept.size > 0,
        .ends_mid_line = !cut.one_record && bytes.data[bytes.size - 1] != '\n',
    };
    if (bytes.size > 0 && (outline.began_mid_line || outline.ends_mid_line)) {
        outline.first_line_size = first_line_size(bytes);
        outline.first_line_checksum = checksum(0, bytes.data, outline.first_line_size);
    }
    return outline;
}

void partial_line_end_write(struct partial_line *partial_line, struct slice bytes, struct cut cut)
{
    partial_line_save_broken(partial_line, (struct slice){bytes.data, cut.skipped});
    if (cut.sent || (cut.skipped && bytes.data[cut.skipped - 1] == '\n'))
        partial_line->headless = false;
    partial_line->skipping = partial_line->headless;

    size_t done = cut.skipped + cut.sent;
    partial_line_keep(partial_line, (struct slice){bytes.data + done, bytes.size - done});
}

void partial_line_fail_write(struct partial_line *partial_line, struct write_outline outline,
                             int code)
{
    partial_line->failed = outline;
    partial_line->failed_code = outline.first_line_size ? code : 0;
}

void partial_line_keep(struct partial_line *partial_line, struct slice bytes)
{
    if (bytes.size == 0)
        return;
    buffer_append(&partial_line->kept, bytes.data, bytes.size);
    partial_line->producer->host->partial_line_bytes += bytes.size;
}

void partial_line_clear(struct partial_line *partial_line)
{
    partial_line->producer->host->partial_line_bytes -= partial_line->kept.size;
    buffer_free(&partial_line->kept);
}

static void save(const struct partial_line *partial_line, struct slice bytes, const char *reason)
{
    struct unsent unsent = {
        .chain = partial_line->chain, .user = partial_line->user, .reason = reason, .bytes = bytes};
    if (bytes.size > 0)
        partial_line->producer->host->save(partial_line->producer->partition, &unsent);
}

void partial_line_save_broken(const struct partial_line *partial_line, struct slice bytes)
{
    save(partial_line, bytes, broken);
}

void partial_line_abandon(struct partial_line *partial_line, const char *reason)
{
    save(partial_line, buffer_slice(&partial_line->kept), reason);
    partial_line_clear(partial_line);
    partial_line->headless = partial_line->skipping = false;
    partial_line->failed_code = 0;
}

void partial_line_break(struct partial_line *partial_line)
{
    save(partial_line, buffer_slice(&partial_line->kept), broken);
    partial_line_clear(partial_line);
    partial_line->headless = true;
}
