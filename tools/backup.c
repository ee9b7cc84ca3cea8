/* isrfs backup: writes a partition to an archive, as of one moment. */
#include <getopt.h>
#include <unistd.h>

#include "tools/lib/archive.h"
#include "tools/lib/cli.h"
#include "tools/lib/exporter.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs backup MOUNTPOINT/NAME > ARCHIVE\n"
    "\n"
    "Writes a partition to standard output, as it is at one moment, while its writers go on. The\n"
    "archive has the records with their offsets, times and origins, and the names, attributes,\n"
    "rotations, cursors and settings. 'isrfs restore' reads it.\n"
    "\n"
    "You must be able to read every file of the partition. The mount may be a client's.\n";

int backup_main(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    int option = getopt_long(argc, argv, ":h", options, NULL);
    if (option != -1)
        return cli_other_option(option, argv, help);
    if (argc - optind != 1)
        return cli_usage_error(argv[0], "backup takes one MOUNTPOINT/NAME");
    if (isatty(STDOUT_FILENO))
        return cli_usage_error(argv[0], "the archive would go to the terminal: add '> ARCHIVE'");

    struct problem problem;
    struct exporter exporter = {.position.epoch = NO_EPOCH};
    if (transfer_link_open(&exporter.link, argv[optind], false, &problem) < 0)
        return cli_fail(&problem);
    struct archive_writer writer;
    archive_writer_init(&writer, stdout);
    int rc = exporter_run(&exporter, &writer.copy, &problem);
    meter_clear(&writer.copy.meter);
    transfer_link_close(&exporter.link);
    return rc < 0 ? cli_fail(&problem) : EXIT_DONE;
}
