/* isrfs restore: makes a partition from an archive. */
#include <getopt.h>
#include <unistd.h>

#include "tools/lib/archive.h"
#include "tools/lib/cli.h"
#include "tools/lib/importer.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs restore MOUNTPOINT/NAME < ARCHIVE\n"
    "\n"
    "Makes a partition from what 'isrfs backup' wrote, in this cluster or another. NAME must be\n"
    "new, or an empty partition that you made to choose its replicas.\n"
    "\n"
    "Until the restore is finished, the partition refuses writers and 'isrfs health' names it.\n"
    "Run this again to resume, or give up with 'rm -r'. If retention would remove anything at\n"
    "once, it is left off.\n";

static void report_withheld(const struct importer *importer)
{
    struct buffer text = {0};
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (!(importer->withheld.given & 1U << setting))
            continue;
        buffer_format(&text, " %s=", settings_name(setting));
        settings_format_value(&text, setting, importer->withheld.value[setting]);
    }
    if (text.size)
        fprintf(stderr,
                "isrfs: retention is left off in %s, because it would remove restored files; "
                "the source had%s\n",
                importer->link.path, (const char *)text.data);
    buffer_free(&text);
}

int restore_main(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    int option = getopt_long(argc, argv, ":h", options, NULL);
    if (option != -1)
        return cli_other_option(option, argv, help);
    if (argc - optind != 1)
        return cli_usage_error(argv[0], "restore takes one MOUNTPOINT/NAME");
    if (isatty(STDIN_FILENO))
        return cli_usage_error(argv[0], "the archive comes from standard input: add '< ARCHIVE'");

    struct problem problem;
    struct importer importer;
    if (importer_open(&importer, argv[optind], false, &problem) < 0)
        return cli_fail(&problem);
    int rc = archive_read(stdin, &importer.copy, &problem);
    importer_close(&importer);
    if (rc == 0) {
        report_withheld(&importer);
        return EXIT_DONE;
    }
    cli_fail(&problem);
    if (importer.attached && import_unfinished(importer.names.target.head.import.state))
        fprintf(stderr, "isrfs: %s is left unfinished; run this again to resume, or use 'rm -r'\n",
                importer.link.path);
    return EXIT_FAILED;
}
