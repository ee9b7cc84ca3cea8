#include "replication/log/checkpoint.h"

#include "replication/log/envelope.h"

enum { VERSION_1_PRODUCER_BYTES = 26 };

static void code_point(struct codec *codec, struct batch_boundary *point)
{
    codec_u64(codec, &point->offset);
    codec_u64(codec, &point->index);
    codec_u64(codec, &point->bytes);
    codec_i64(codec, &point->time_ms);
    codec_require(codec, point->index <= point->offset && point->offset < LOG_NUMBER_MAX &&
                             (point->index == 0) == (point->offset == 0));
}

static void code_segment(struct codec *codec, struct segment *segment)
{
    codec_u64(codec, &segment->base_offset);
    codec_u64(codec, &segment->first_index);
    codec_u32(codec, &segment->generation);
    codec_u32(codec, &segment->removed_count);
}

static void code_epoch(struct codec *codec, struct epoch_entry *entry)
{
    codec_i32(codec, &entry->epoch);
    codec_i64(codec, &entry->offset);
}

static void code_last_batch(struct codec *codec, struct last_batch *last)
{
    codec_u64(codec, &last->sequence);
    codec_i64(codec, &last->time_ms);
}

static void code_file_end(struct codec *codec, struct file_end *end)
{
    codec_u64(codec, &end->size);
    codec_i64(codec, &end->time_ms);
    codec_u32(codec, &end->partial_sum);
    codec_u64(codec, &end->offset);
    codec_u64(codec, &end->batch_count);
    codec_require(codec, end->size < LOG_NUMBER_MAX);
}

/* A list has a 1 before each item and a 0 at its end. Returns whether an item follows. */
static bool code_more(struct codec *codec, bool more)
{
    codec_bool(codec, &more);
    return more && !codec->failed;
}

void checkpoint_encode(struct checkpoint checkpoint, enum view recovery_point,
                       struct buffer *output)
{
    struct log_summary *summary = checkpoint.summary;
    struct journal *journal = checkpoint.journal;
    struct epoch_cache *epochs = checkpoint.epochs;
    struct batch_boundary *end = &summary->at[recovery_point];
    struct codec codec = codec_encoder(output);

    buffer_extend(output, LOG_ENVELOPE_HEAD_BYTES);
    code_point(&codec, &summary->at[VIEW_HW]);
    code_point(&codec, end);
    for (size_t i = 0; code_more(&codec, i < journal->segment_count &&
                                             journal->segments[i].first_index < end->index);
         i++)
        code_segment(&codec, &journal->segments[i]);
    for (size_t i = 0;
         code_more(&codec, i < epochs->count && (uint64_t)epochs->entries[i].offset < end->offset);
         i++)
        code_epoch(&codec, &epochs->entries[i]);
    log_summary_expire_producers(summary);
    for (struct log_summary_producer *producer = summary->producers; code_more(&codec, producer);
         producer = producer->hh.next) {
        codec_u64(&codec, &producer->id);
        codec_u32(&codec, &producer->client);
        code_last_batch(&codec, &producer->last[VIEW_HW]);
        code_last_batch(&codec, &producer->last[recovery_point]);
    }

    for (struct log_summary_file *file = summary->files; file; file = file->hh.next) {
        if (file->has_tombstone || file->end[recovery_point].size == 0)
            continue;
        code_more(&codec, true);
        codec_u64(&codec, &file->id);
        code_file_end(&codec, &file->end[VIEW_HW]);
        code_file_end(&codec, &file->end[recovery_point]);
    }
    code_more(&codec, false);

    buffer_extend(output, LOG_ENVELOPE_BYTES - LOG_ENVELOPE_HEAD_BYTES);
    log_envelope_finish(output->data, output->size, checkpoint.id);
}

static void decode_segments(struct codec *codec, struct journal *journal, struct batch_boundary end)
{
    struct segment previous = {0};
    while (code_more(codec, false)) {
        struct segment segment = {0};
        code_segment(codec, &segment);
        bool follows = journal->segment_count
                           ? segment.base_offset > previous.base_offset &&
                                 segment.first_index > previous.first_index &&
                                 segment.first_index - previous.first_index <= UINT32_MAX
                           : segment.base_offset == 0 && segment.first_index == 0;
        if (!codec_require(codec, follows && segment.base_offset < end.offset &&
                                      segment.first_index < end.index))
            return;
        journal->count = segment.first_index;
        journal_add_segment(journal, segment);
        previous = segment;
    }
    journal->count = end.index;
    codec_require(codec, (journal->segment_count == 0) == (end.index == 0) &&
                             end.index - previous.first_index <= UINT32_MAX);
}

static void decode_epochs(struct codec *codec, struct epoch_cache *epochs,
                          struct batch_boundary end)
{
    while (code_more(codec, false)) {
        struct epoch_entry entry;
        code_epoch(codec, &entry);
        size_t count = epochs->count;
        codec_require(codec, epoch_cache_assign(epochs, entry.epoch, entry.offset) == 0 &&
                                 epochs->count == count + 1 && (uint64_t)entry.offset < end.offset);
    }
}

static void decode_producers(struct codec *codec, struct log_summary *summary)
{
    while (code_more(codec, false)) {
        /* Those of version 1 ended with their processes, so they send nothing again. */
        if (codec->version == 1) {
            codec_raw(codec, (uint8_t[VERSION_1_PRODUCER_BYTES]){0}, VERSION_1_PRODUCER_BYTES);
            continue;
        }
        producer_id id;
        codec_u64(codec, &id);
        if (!codec_require(codec, !log_summary_producer(summary, id)))
            return;
        struct log_summary_producer *producer = log_summary_add_producer(summary, id);
        codec_u32(codec, &producer->client);
        code_last_batch(codec, &producer->last[VIEW_HW]);
        code_last_batch(codec, &producer->last[VIEW_LEO]);
        log_summary_note_producer(summary, producer);
    }
}

static void decode_files(struct codec *codec, struct log_summary *summary)
{
    while (code_more(codec, false)) {
        uint64_t id;
        codec_u64(codec, &id);
        if (!codec_require(codec, !log_summary_file(summary, id)))
            return;
        struct log_summary_file *file = log_summary_add_file(summary, id);
        code_file_end(codec, &file->end[VIEW_HW]);
        code_file_end(codec, &file->end[VIEW_LEO]);
        codec_require(codec, file->end[VIEW_HW].size <= file->end[VIEW_LEO].size);
        if (file->end[VIEW_HW].size != file->end[VIEW_LEO].size)
            log_summary_note_changed(summary, file);
        for (enum view view = 0; view < VIEW_COUNT; view++)
            summary->at[view].live += file->end[view].batch_count;
    }
}

int checkpoint_decode(struct slice input, struct checkpoint checkpoint)
{
    struct slice body;
    int rc = log_envelope_open(input, checkpoint.id, &body);
    if (rc < 0)
        return rc;

    struct codec codec = codec_decoder(body);
    codec.version = (uint8_t)log_envelope_version(input.data);
    struct batch_boundary *hw = &checkpoint.summary->at[VIEW_HW],
                          *recovery_point = &checkpoint.summary->at[VIEW_LEO];
    code_point(&codec, hw);
    code_point(&codec, recovery_point);
    codec_require(
        &codec, hw->offset <= recovery_point->offset && hw->index <= recovery_point->index &&
                    (hw->offset == recovery_point->offset) == (hw->index == recovery_point->index));
    decode_segments(&codec, checkpoint.journal, *recovery_point);
    decode_epochs(&codec, checkpoint.epochs, *recovery_point);
    decode_producers(&codec, checkpoint.summary);
    decode_files(&codec, checkpoint.summary);
    if (codec_complete(&codec))
        return 0;

    checkpoint_discard(checkpoint);
    return -EBADMSG;
}

int checkpoint_load_offsets(struct log_dir *dir, struct checkpoint_offsets *offsets)
{
    struct log_summary summary = {0};
    struct journal journal = {0};
    struct epoch_cache epochs = {0};
    struct checkpoint checkpoint = {dir->id, &summary, &journal, &epochs};
    struct buffer content = {0};
    int rc =
        log_dir_load(dir, disk_file_single(DISK_FILE_CHECKPOINT), CHECKPOINT_BYTES_MAX, &content);
    if (rc == 0)
        rc = checkpoint_decode(buffer_slice(&content), checkpoint);
    *offsets = (struct checkpoint_offsets){summary.at[VIEW_HW].offset, summary.at[VIEW_LEO].offset};
    buffer_free(&content);
    checkpoint_discard(checkpoint);
    return rc;
}

void checkpoint_discard(struct checkpoint checkpoint)
{
    log_summary_free(checkpoint.summary);
    journal_free(checkpoint.journal);
    epoch_cache_free(checkpoint.epochs);
}
