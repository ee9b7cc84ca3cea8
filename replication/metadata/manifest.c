#include "replication/metadata/manifest.h"

#include <stdio.h>

#include "replication/metadata/client_table.h"
#include "replication/metadata/cursor_files.h"
#include "replication/metadata/rotation_chain.h"

/* Keeps sums far from overflow. */
static void code_number(struct codec *codec, uint64_t *number)
{
    codec_u64(codec, number);
    codec_require(codec, *number <= UINT64_MAX / 4);
}

static void code_time(struct codec *codec, int64_t *time_ms, int64_t max_ms)
{
    codec_i64(codec, time_ms);
    codec_require(codec, !codec_decoding(codec) || (*time_ms >= 0 && *time_ms <= max_ms));
}

static void code_client_id(struct codec *codec, client_id *id)
{
    codec_u32(codec, id);
    codec_require(codec, !*id || *id >= CLIENT_ID_MIN);
}

static void code_attributes(struct codec *codec, struct attributes *attributes)
{
    command_code_attributes(codec, attributes);
    codec_require(codec, attributes->mode <= 07777);
}

/* A count, and that many items of `size` bytes. */
static void code_list(struct codec *codec, struct buffer *list, size_t size, uint32_t count_max,
                      void (*code_item)(struct codec *codec, void *item))
{
    uint32_t count = (uint32_t)(list->size / size);
    codec_u32(codec, &count);
    codec_require(codec, count <= count_max);
    for (size_t i = 0; i < count && !codec->failed; i++) {
        if (codec_decoding(codec))
            memset(buffer_extend(list, size), 0, size);
        code_item(codec, list->data + i * size);
    }
}

static void code_cluster(struct codec *codec, struct import_source *source)
{
    codec_string(codec, source->cluster, sizeof source->cluster);
    codec_require(codec, !source->cluster[strspn(source->cluster, "0123456789abcdef")]);
}

static void code_partition(struct codec *codec, struct import_source *source)
{
    codec_u32(codec, &source->partition);
    codec_string(codec, source->name, sizeof source->name);
    codec_require(codec, metadata_valid_partition_name(source->name));
}

void manifest_code_import(struct codec *codec, struct import *import)
{
    codec_small(codec, &import->state, IMPORT_UPDATING);
    if (import->state == IMPORT_NONE)
        return;
    code_cluster(codec, &import->source);
    code_partition(codec, &import->source);
    codec_u64(codec, &import->index);
    code_number(codec, &import->offset);
    code_time(codec, &import->time_ms, INT64_MAX / 2);
    code_number(codec, &import->gap_file);
    codec_require(codec, import->gap_file != 0);
}

/* Without the cluster's id. */
static void code_head(struct codec *codec, struct manifest_head *head)
{
    code_partition(codec, &head->source);
    codec_u64(codec, &head->index);
    codec_i32(codec, &head->leader_epoch);
    codec_i32(codec, &head->end.epoch);
    code_number(codec, &head->end.end);
    code_time(codec, &head->time_ms, INT64_MAX / 2);
    code_number(codec, &head->expired_offset);
    code_attributes(codec, &head->attributes);
    command_code_patch(codec, &head->settings);
    codec_require(codec, !(head->settings.given & SETTINGS_OF_REPLICAS));
    manifest_code_import(codec, &head->import);
}

static void code_file(struct codec *codec, void *item)
{
    struct manifest_file *file = item;
    codec_u64(codec, &file->id);
    codec_u64(codec, &file->source_id);
    codec_u64(codec, &file->chain);
    codec_u64(codec, &file->predecessor);
    codec_u64(codec, &file->successor);
    codec_string(codec, file->name, sizeof file->name);
    codec_require(codec, metadata_valid_file_name(file->name));
    code_attributes(codec, &file->attributes);
    code_client_id(codec, &file->client);
    code_number(codec, &file->size);
    codec_u64(codec, &file->mtime_size);
    code_number(codec, &file->start_offset);
    bool renamed = former_names_any(&file->former_names);
    bool copied = file->source_chain != 0;
    codec_flags(codec, 4, (bool *const[]){&file->rotated, &file->cut, &renamed, &copied});
    if (copied)
        codec_u64(codec, &file->source_chain);
    codec_require(codec, copied == (file->source_chain != 0));
    if (renamed)
        former_names_code(codec, &file->former_names);
    if (!file->rotated)
        return;
    code_time(codec, &file->rotation.time_ms, STAMP_MS_MAX);
    code_time(codec, &file->rotation.closed_ms, INT64_MAX / 2);
    code_number(codec, &file->rotation.size);
    code_number(codec, &file->rotation.end_offset);
}

static void code_source(struct codec *codec, void *item)
{
    struct manifest_source *source = item;
    codec_u64(codec, &source->file);
    code_number(codec, &source->consumed);
    codec_flags(codec, 2, (bool *const[]){&source->alone, &source->from_start});
}

static void code_removal(struct codec *codec, void *item)
{
    struct manifest_removal *removal = item;
    code_number(codec, &removal->from);
    code_number(codec, &removal->until);
}

static void code_cursor(struct codec *codec, void *item)
{
    struct manifest_cursor *cursor = item;
    codec_string(codec, cursor->name, sizeof cursor->name);
    codec_string(codec, cursor->file_name, sizeof cursor->file_name);
    codec_require(codec, metadata_valid_partition_name(cursor->name) &&
                             metadata_valid_file_name(cursor->file_name));
    codec_u32(codec, &cursor->owner);
    code_client_id(codec, &cursor->client);
    code_number(codec, &cursor->offset);
    codec_flags(codec, 2, (bool *const[]){&cursor->shaken, &cursor->overflowed});
    codec_u32(codec, &cursor->import_sum);
    code_list(codec, &cursor->sources, sizeof(struct manifest_source), FILES_MAX, code_source);
    code_list(codec, &cursor->removals, sizeof(struct manifest_removal), CURSOR_REMOVALS_MAX,
              code_removal);
}

static void code_client(struct codec *codec, void *item)
{
    struct manifest_client *client = item;
    codec_u32(codec, &client->id);
    codec_string(codec, client->name, sizeof client->name);
    codec_bool(codec, &client->removed);
    codec_require(codec, client->id >= CLIENT_ID_MIN && client_name_valid(client->name));
}

static void code_rest(struct codec *codec, struct manifest *manifest)
{
    code_head(codec, &manifest->head);
    code_list(codec, &manifest->files, sizeof(struct manifest_file), FILES_MAX, code_file);
    code_list(codec, &manifest->cursors, sizeof(struct manifest_cursor), PARTITION_CURSORS_MAX,
              code_cursor);
    code_list(codec, &manifest->clients, sizeof(struct manifest_client), CLIENT_ENTRIES_MAX,
              code_client);
}

void manifest_encode_cluster(const char *cluster_id, struct buffer *output)
{
    struct import_source source = {0};
    snprintf(source.cluster, sizeof source.cluster, "%s", cluster_id);
    struct codec codec = codec_encoder(output);
    code_cluster(&codec, &source);
}

void manifest_encode_rest(const struct manifest *manifest, struct buffer *output)
{
    struct codec codec = codec_encoder(output);
    code_rest(&codec, (struct manifest *)manifest);
}

int manifest_decode(struct slice input, struct manifest *manifest)
{
    *manifest = (struct manifest){0};
    struct codec codec = codec_decoder(input);
    code_cluster(&codec, &manifest->head.source);
    code_rest(&codec, manifest);
    if (codec_complete(&codec))
        return 0;
    manifest_free(manifest);
    return -EPROTO;
}

void manifest_cursor_free(struct manifest_cursor *cursor)
{
    buffer_free(&cursor->sources);
    buffer_free(&cursor->removals);
}

void manifest_free(struct manifest *manifest)
{
    BUFFER_FOREACH(struct manifest_cursor, cursor, &manifest->cursors)
        manifest_cursor_free(cursor);
    buffer_free(&manifest->files);
    buffer_free(&manifest->cursors);
    buffer_free(&manifest->clients);
}

static void code_step(struct codec *codec, struct import_step *step)
{
    codec_small(codec, &step->action, IMPORT_ADVANCE);
    codec_u64(codec, &step->index);
    if (step->action <= IMPORT_BEGIN_MIRROR || step->action == IMPORT_SETTLE) {
        code_cluster(codec, &step->head.source);
        code_head(codec, &step->head);
    } else if (step->action == IMPORT_PUT_FILE) {
        code_file(codec, &step->file);
    } else if (step->action == IMPORT_PUT_CURSOR) {
        code_cursor(codec, &step->cursor);
    } else if (step->action == IMPORT_PUT_CLIENT) {
        code_client(codec, &step->client);
    }
}

void import_step_encode(const struct import_step *step, struct buffer *output)
{
    struct codec codec = codec_encoder(output);
    code_step(&codec, (struct import_step *)step);
}

int import_step_decode(struct slice input, struct import_step *step)
{
    *step = (struct import_step){0};
    struct codec codec = codec_decoder(input);
    code_step(&codec, step);
    return codec_complete(&codec) ? 0 : -EPROTO;
}

bool import_may_remove(const uint64_t *settings, const struct rotation *rotation, int64_t now_ms)
{
    uint64_t age_ms = settings[SETTING_RETENTION_MS];
    return !settings[SETTING_RETENTION_LOCK] ||
           (rotation && age_ms && now_ms >= rotation->closed_ms &&
            (uint64_t)(now_ms - rotation->closed_ms) >= age_ms);
}

struct import import_seen(const struct meta_partition *partition)
{
    struct import seen = partition->import;
    seen.index = 0;
    seen.source = (struct import_source){0};
    snprintf(seen.source.name, sizeof seen.source.name, "%s", partition->name);
    return seen;
}
