#include "fs/virtual/cursor_commands.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "fs/virtual/view_format.h"
#include "replication/base/text.h"
#include "replication/client/requests.h"
#include "replication/metadata/cursor_files.h"

enum { WRITTEN_BYTES_MAX = 64 * KIB };

static const char blanks[] = " \t\r";

static int parse_offset(const char *word, uint64_t hw, uint64_t *offset, struct problem *problem)
{
    if (word[strspn(word, "0123456789")] != '\0') {
        problem_set(problem, -EINVAL, "'%s' is not an offset", text_escape(word).text);
        return problem_remedy(problem, "write a number, start, end or delete after the name");
    }
    *offset = strtoull(word, NULL, 10);
    if (*offset <= hw)
        return 0;
    problem_set(problem, -EINVAL, "offset %s is above HW, which is %" PRIu64,
                text_escape(word).text, hw);
    return problem_remedy(problem, "write an offset up to HW, or end");
}

/* NO_EPOCH unless this node's replica has the record. */
static int32_t epoch_before(const struct partition_status *status, uint64_t offset)
{
    int32_t epoch = NO_EPOCH;
    for (size_t i = 0; i < status->epochs->count && offset <= status->hw; i++) {
        if ((uint64_t)status->epochs->entries[i].offset < offset)
            epoch = status->epochs->entries[i].epoch;
    }
    return epoch;
}

/* Makes a command of a line, which it changes. */
static int parse_line(const struct request *request, char *line, struct command *command,
                      struct problem *problem)
{
    char *rest;
    const char *name = strtok_r(line, blanks, &rest);
    const char *word = strtok_r(NULL, blanks, &rest);
    if (!word || strtok_r(NULL, blanks, &rest)) {
        problem_set(problem, -EINVAL, "the line for '%s' is not two words", text_escape(name).text);
        return problem_remedy(problem, "write CURSOR OFFSET, or CURSOR delete");
    }

    const struct metadata *metadata = session_metadata(request->fs);
    const struct meta_partition *partition = metadata_partition(metadata, request->inode.partition);
    const struct meta_cursor *cursor = partition ? cursor_table_named(partition, name) : NULL;
    if (!cursor && !(partition && client_request_begun(request->fs->client, request->unique))) {
        refusal_explain(REFUSAL_NO_CURSOR, problem);
        snprintf(problem->cause, sizeof problem->cause, "there is no cursor '%.255s'",
                 text_escape(name).text);
        return problem->code;
    }

    struct partition_status status;
    client_status(request->fs->client, partition->id, &status);
    *command = (struct command){
        .type = strcasecmp(word, "delete") == 0 ? COMMAND_REMOVE_CURSOR : COMMAND_SET_CURSOR,
        .partition = partition->id,
    };
    snprintf(command->name, sizeof command->name, "%s", name);
    if (strcasecmp(word, "start") == 0)
        command->offset = cursor ? cursor_files_kept_from(metadata, cursor) : 0;
    else if (strcasecmp(word, "end") == 0)
        command->offset = view_highest_hw(&status);
    else if (command->type == COMMAND_SET_CURSOR &&
             parse_offset(word, view_highest_hw(&status), &command->offset, problem) < 0)
        return problem->code;
    command->epoch = epoch_before(&status, command->offset);
    return 0;
}

/* Parses the next line from `position` that is not blank, and moves past it. Returns 1, 0 at the
 * end, or a negative errno. */
static int next_command(const struct request *request, uint64_t *position, struct command *command,
                        struct problem *problem)
{
    const char *text = (const char *)request->copy;
    *position += strspn(text + *position, " \t\r\n");
    size_t size = strcspn(text + *position, "\n");
    if (size == 0)
        return 0;
    char *line = memory_format("%.*s", (int)size, text + *position);
    *position += size;
    int rc = parse_line(request, line, command, problem);
    free(line);
    return rc < 0 ? rc : 1;
}

static void submit_next(struct request *request)
{
    struct command command;
    struct problem problem;
    size_t size = request->size;
    int rc = next_command(request, &request->position, &command, &problem);
    if (rc < 0)
        request_refuse_with(request, NULL, &problem);
    else if (rc == 0)
        fuse_reply_write(request_end(request), size);
    else
        client_submit(request->fs->client, &command, request_then(request, submit_next));
}

static void check_all(struct request *request)
{
    struct command command;
    struct problem problem;
    uint64_t position = 0;
    int rc = 1;
    while (rc > 0)
        rc = next_command(request, &position, &command, &problem);
    if (rc < 0)
        request_refuse_with(request, NULL, &problem);
    else
        submit_next(request);
}

void cursor_commands_write(struct request *request, struct slice bytes)
{
    if (bytes.size > WRITTEN_BYTES_MAX || memchr(bytes.data, '\0', bytes.size)) {
        request_refuse(request, NULL, -EINVAL, "the write is binary, or longer than 64 KiB",
                       "write only CURSOR OFFSET lines here");
        return;
    }
    request->copy = (uint8_t *)memory_format("%.*s", (int)bytes.size, (const char *)bytes.data);
    request->position = 0;
    client_refresh_status(request->fs->client, request->inode.partition,
                          request_then(request, check_all));
}
