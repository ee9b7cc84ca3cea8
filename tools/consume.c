/* isrfs consume: gets through a file's records at least once, from a replicated cursor. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "replication/base/text.h"
#include "replication/metadata/metadata.h"
#include "tools/lib/cli.h"
#include "tools/lib/consume_loop.h"
#include "tools/lib/duration.h"
#include "tools/lib/number.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs consume MOUNTPOINT/NAME/FILE --cursor CURSOR [--follow] [--batch N]\n"
    "                     [--timeout DURATION] [--retries N] [--dead-letter FILE] [-- COMMAND...]\n"
    "\n"
    "Prints FILE's records from the cursor on, or runs COMMAND for each with the record as its\n"
    "input and its offset in ISRFS_OFFSET. The cursor moves only when COMMAND exits 0, so each\n"
    "record is delivered at least once, and the next run resumes on any host. If another\n"
    "consumer holds the cursor, this one exits 0. A cursor follows FILE's name through any\n"
    "rotation.\n"
    "\n"
    "  --cursor CURSOR     the cursor's name; a new one begins at the start of FILE\n"
    "  --follow            wait for more records, and stand by while another holds the cursor\n"
    "  --batch N           deliver up to N records at a time\n"
    "  --timeout DURATION  end COMMAND's process group after this long, which is a failure\n"
    "  --retries N         after a failure, run COMMAND up to N more times\n"
    "  --dead-letter FILE  if it still fails, append the records to this file and go on;\n"
    "                      otherwise consume exits 1\n";

/* Cuts COMMAND off the arguments and returns it, or NULL if there is no "--". */
static char **split_command(int *argc, char **argv)
{
    for (int i = 1; i < *argc; i++) {
        if (strcmp(argv[i], "--") == 0) {
            *argc = i;
            return argv + i + 1;
        }
    }
    return NULL;
}

static int consume(const char *subcommand, struct consume_loop_options *options)
{
    if (!options->cursor)
        return cli_usage_error(subcommand, "consume needs --cursor and a name for it");
    if (!metadata_valid_partition_name(options->cursor))
        return cli_usage_error(subcommand,
                               "a cursor's name is up to %d letters, digits, '.', '_' and '-', "
                               "not starting with a dot, which '%s' is not",
                               PARTITION_NAME_BYTES_MAX, text_escape(options->cursor).text);
    if (options->command && !options->command[0])
        return cli_usage_error(subcommand, "'--' needs a COMMAND after it");
    if (!options->command && (options->timeout_ms || options->retries || options->dead_letter))
        return cli_usage_error(subcommand,
                               "--timeout, --retries and --dead-letter need a COMMAND after '--'");
    if (!options->batch_records)
        options->batch_records = options->command ? 1 : UINT32_MAX;

    struct problem problem;
    return consume_loop_run(options, &problem) < 0 ? cli_fail(&problem) : EXIT_DONE;
}

int consume_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"cursor", required_argument, NULL, 'c'},  {"follow", no_argument, NULL, 'f'},
        {"batch", required_argument, NULL, 'b'},   {"timeout", required_argument, NULL, 't'},
        {"retries", required_argument, NULL, 'r'}, {"dead-letter", required_argument, NULL, 'd'},
        {"help", no_argument, NULL, 'h'},          {0},
    };
    struct consume_loop_options options = {.command = split_command(&argc, argv)};
    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        switch (option) {
        case 'c':
            options.cursor = optarg;
            break;
        case 'f':
            options.follow = true;
            break;
        case 'b':
            if (!number_parse(optarg, 1, INT32_MAX, &options.batch_records))
                return cli_usage_error(argv[0], "--batch takes a number from 1 up, not '%s'",
                                       text_escape(optarg).text);
            break;
        case 't':
            if (!duration_parse(optarg, &options.timeout_ms) || options.timeout_ms == 0)
                return cli_usage_error(argv[0],
                                       "--timeout takes " DURATION_EXPECTED ", above 0, not '%s'%s",
                                       text_escape(optarg).text, duration_advice(optarg));
            break;
        case 'r':
            if (!number_parse(optarg, 0, INT32_MAX, &options.retries))
                return cli_usage_error(argv[0], "--retries takes a number from 0 up, not '%s'",
                                       text_escape(optarg).text);
            break;
        case 'd':
            options.dead_letter = optarg;
            break;
        default:
            return cli_other_option(option, argv, help);
        }
    }
    if (argc - optind != 1)
        return cli_usage_error(argv[0],
                               "consume takes one MOUNTPOINT/NAME/FILE, and COMMAND after '--'");
    options.path = argv[optind];
    return consume(argv[0], &options);
}
