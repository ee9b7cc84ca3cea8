#include "replication/log/disk_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { ID_BASE = 36, OFFSET_DIGITS = 20 };

static const char *const ENDINGS[PART_KIND_COUNT] = {
    [PART_SEGMENT] = ".journal",
    [PART_DATA] = ".data",
    [PART_SUMS] = ".sums",
    [PART_TOMBSTONE] = ".removed",
    [PART_BOOKMARK] = "bookmark",
    [PART_CHECKPOINT] = "checkpoint",
    [PART_CHECKPOINT_DRAFT] = "checkpoint.draft",
    [PART_SEGMENT_DRAFT] = "journal.draft",
    [PART_EPOCHS] = "leader-epoch-checkpoint",
    [PART_SUSPECT] = "suspect",
    [PART_STRICT] = "strict",
};

struct part_name part_name(struct part part)
{
    struct part_name name;
    if (part.kind > PART_TOMBSTONE)
        snprintf(name.text, sizeof name.text, "%s", ENDINGS[part.kind]);
    else if (part.kind == PART_SEGMENT && part.generation)
        snprintf(name.text, sizeof name.text, "%0*" PRIu64 "-%" PRIu32 "%s", OFFSET_DIGITS,
                 part.number, part.generation, ENDINGS[part.kind]);
    else
        snprintf(name.text, sizeof name.text, "%0*" PRIu64 "%s",
                 part.kind == PART_SEGMENT ? OFFSET_DIGITS : 1, part.number, ENDINGS[part.kind]);
    return name;
}

bool part_parse(const char *name, struct part *part)
{
    char *ending;
    part->number = strtoull(name, &ending, 10);
    part->generation = *ending == '-' ? (uint32_t)strtoul(ending + 1, &ending, 10) : 0;
    for (part->kind = 0; part->kind < PART_KIND_COUNT; part->kind++) {
        if (strcmp(ending, ENDINGS[part->kind]) == 0)
            return strcmp(name, part_name(*part).text) == 0;
    }
    return false;
}

char *part_path(const char *directory, struct part part)
{
    return memory_format("%s/%s", directory, part_name(part).text);
}

static struct part_name id_text(uint32_t id)
{
    struct part_name name = {""};
    size_t size = 1;
    for (uint32_t rest = id; rest >= ID_BASE; rest /= ID_BASE)
        size++;
    for (; size; id /= ID_BASE)
        name.text[--size] = "0123456789abcdefghijklmnopqrstuvwxyz"[id % ID_BASE];
    return name;
}

char *part_directory(const char *parent, const char *name, uint32_t id)
{
    return memory_format("%s/%s.%s", parent, name, id_text(id).text);
}

bool part_parse_directory(char *name, uint32_t *id)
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
