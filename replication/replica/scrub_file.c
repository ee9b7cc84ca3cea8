#include "replication/replica/scrub_file.h"

#include "replication/replica/replica.h"

enum { FILE_BYTES_MAX = 4 * KIB };

static void code_file(struct codec *codec, struct periodic_scrub *periodic)
{
    struct scrub_bookmark *bookmark = &periodic->bookmark;
    codec_i64(codec, &bookmark->began_ms);
    codec_i64(codec, &bookmark->finished_ms);
    codec_u32(codec, &bookmark->partition);
    codec_u64(codec, &bookmark->file);
    codec_u64(codec, &bookmark->position);
    codec_u64(codec, &bookmark->checked_bytes);
    codec_small(codec, &periodic->place_count, UNMENDED_PLACES_MAX);
    for (uint32_t i = 0; i < periodic->place_count; i++) {
        codec_u32(codec, &periodic->places[i].partition);
        codec_u64(codec, &periodic->places[i].file);
        codec_u64(codec, &periodic->places[i].position);
    }
}

void scrub_file_load(struct replica_manager *manager)
{
    struct periodic_scrub *periodic = &manager->scrub;
    if (periodic->loaded)
        return;
    int64_t now_ms = cluster_clock_ms(&manager->runtime->host.cluster_clock);
    char *path = memory_format("%s/scrub", manager->storage.directory);
    struct buffer file = {0};
    struct codec codec;
    if (disk_load(manager->storage.disk, path, FILE_BYTES_MAX, &file) == 0 &&
        storage_envelope_open(buffer_slice(&file), 0, &codec) == 0)
        code_file(&codec, periodic);
    else
        periodic->bookmark = (struct scrub_bookmark){.began_ms = now_ms, .partition = 1};
    periodic->fd = manager->storage.disk->open(manager->storage.disk, path, DISK_CREATE);
    periodic->loaded = true;
    periodic->unchecked_count = periodic->place_count;
    buffer_free(&file);
    free(path);
}

void scrub_file_save(struct replica_manager *manager)
{
    struct periodic_scrub *periodic = &manager->scrub;
    struct disk *disk = manager->storage.disk;
    struct buffer envelope = {0};
    struct codec codec = storage_envelope_begin(&envelope);
    code_file(&codec, periodic);
    storage_envelope_finish(&envelope);
    if (periodic->fd >= 0)
        disk->write(disk, periodic->fd, envelope.data, envelope.size, 0);
    buffer_free(&envelope);
}

struct unmended_place scrub_file_take_place(struct periodic_scrub *periodic, uint32_t index)
{
    struct unmended_place place = periodic->places[index];
    periodic->unchecked_count -= index < periodic->unchecked_count;
    periodic->place_count--;
    for (uint32_t i = index; i < periodic->place_count; i++)
        periodic->places[i] = periodic->places[i + 1];
    return place;
}

void scrub_file_note_unmended(struct replica *replica, const struct damage *damage)
{
    struct periodic_scrub *periodic = &replica->manager->scrub;
    if (!periodic->period_ms)
        return;
    scrub_file_load(replica->manager);

    bool block = damage->kind == DAMAGE_BLOCK;
    struct unmended_place place = {replica->partition->id, block ? damage->file : 0,
                                   block ? damage->position : damage->offset};
    for (uint32_t i = periodic->place_count; i-- > 0;) {
        if (periodic->places[i].partition == place.partition &&
            periodic->places[i].file == place.file)
            scrub_file_take_place(periodic, i);
    }
    if (periodic->place_count == UNMENDED_PLACES_MAX)
        scrub_file_take_place(periodic, 0);
    periodic->places[periodic->place_count++] = place;
    scrub_file_save(replica->manager);
}
