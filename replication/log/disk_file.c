#include "replication/log/disk_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { ID_BASE = 36, OFFSET_DIGITS = 20 };

static const char *const ENDINGS[DISK_FILE_KIND_COUNT] = {
    [DISK_FILE_SEGMENT] = ".journal",
    [DISK_FILE_DATA] = ".data",
    [DISK_FILE_SUMS] = ".sums",
    [DISK_FILE_TOMBSTONE] = ".removed",
    [DISK_FILE_BOOKMARK] = "bookmark",
    [DISK_FILE_CHECKPOINT] = "checkpoint",
    [DISK_FILE_CHECKPOINT_DRAFT] = "checkpoint.draft",
    [DISK_FILE_SEGMENT_DRAFT] = "journal.draft",
    [DISK_FILE_EPOCHS] = "leader-epoch-checkpoint",
    [DISK_FILE_SUSPECT] = "suspect",
    [DISK_FILE_STRICT] = "strict",
};

struct disk_file_name disk_file_name(struct disk_file disk_file)
{
    struct disk_file_name name;
    if (disk_file.kind > DISK_FILE_TOMBSTONE)
        snprintf(name.text, sizeof name.text, "%s", ENDINGS[disk_file.kind]);
    else if (disk_file.kind == DISK_FILE_SEGMENT && disk_file.generation)
        snprintf(name.text, sizeof name.text, "%0*" PRIu64 "-%" PRIu32 "%s", OFFSET_DIGITS,
                 disk_file.number, disk_file.generation, ENDINGS[disk_file.kind]);
    else
        snprintf(name.text, sizeof name.text, "%0*" PRIu64 "%s",
                 disk_file.kind == DISK_FILE_SEGMENT ? OFFSET_DIGITS : 1, disk_file.number,
                 ENDINGS[disk_file.kind]);
    return name;
}

bool disk_file_parse(const char *name, struct disk_file *disk_file)
{
    char *ending;
    disk_file->number = strtoull(name, &ending, 10);
    disk_file->generation = *ending == '-' ? (uint32_t)strtoul(ending + 1, &ending, 10) : 0;
    for (disk_file->kind = 0; disk_file->kind < DISK_FILE_KIND_COUNT; disk_file->kind++) {
        if (strcmp(ending, ENDINGS[disk_file->kind]) == 0)
            return strcmp(name, disk_file_name(*disk_file).text) == 0;
    }
    return false;
}

char *disk_file_path(const char *directory, struct disk_file disk_file)
{
    return memory_format("%s/%s", directory, disk_file_name(disk_file).text);
}

static struct disk_file_name id_text(uint32_t id)
{
    struct disk_file_name name = {""};
    size_t size = 1;
    for (uint32_t rest = id; rest >= ID_BASE; rest /= ID_BASE)
        size++;
    for (; size; id /= ID_BASE)
        name.text[--size] = "0123456789abcdefghijklmnopqrstuvwxyz"[id % ID_BASE];
    return name;
}

char *log_dir_path(const char *parent, const char *name, uint32_t id)
{
    return memory_format("%s/%s.%s", parent, name, id_text(id).text);
}

bool log_dir_parse_name(char *name, uint32_t *id)
{
    char *dot = strrchr(name, '.');
    if (!dot || name[0] == '.')
        return false;
    *id = (uint32_t)strtoul(dot + 1, NULL, ID_BASE);
    if (strcmp(dot + 1, id_text(*id).text) != 0)
        return false;
    *dot = '\0';
    return true;
}
