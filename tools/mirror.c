/* isrfs mirror: keeps a copy of a partition, in the same cluster or another. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "tools/lib/cli.h"
#include "tools/lib/exporter.h"
#include "tools/lib/importer.h"
#include "tools/subcommands.h"

/* Between two rounds. Each lists all the files, so the pause grows with their number. */
enum { BUSY_PAUSE_US = 20000, IDLE_PAUSE_US = 200000, PAUSE_PER_FILE_US = 50 };

static const char help[] =
    "Usage: isrfs mirror SOURCE/NAME TARGET/NAME [--follow]\n"
    "       isrfs mirror --release TARGET/NAME\n"
    "\n"
    "Copies a partition between two mounts, of one cluster or two: its records with their\n"
    "offsets, times and origins, and its names, attributes, rotations, cursors and settings.\n"
    "SOURCE may be a client's mount. Each run goes on where the last one stopped.\n"
    "\n"
    "The mirror can be read, but refuses other writers. It repeats the source's renames and\n"
    "removals, and neither rotates nor expires by itself.\n"
    "\n"
    "  --follow   keep copying, wait through outages, and report the lag\n"
    "  --release  make the mirror an ordinary partition, for good\n";

static int release(const char *path, struct problem *problem)
{
    struct transfer_link link;
    if (transfer_link_open(&link, path, true, problem) < 0)
        return problem->code;
    struct import_step step = {.action = IMPORT_RELEASE};
    struct outage outage = {0};
    int rc;
    do
        rc = transfer_link_submit(&link, &step, NULL, &(uint64_t){0}, problem);
    while (rc < 0 && transfer_link_retry(&link, &outage, problem));
    transfer_link_close(&link);

    /* An earlier try, whose outcome was not known, has done it. */
    return rc == -EINVAL && outage.since_ms ? 0 : rc;
}

/* Tells the exporter what the target has already. */
static int attach(struct exporter *exporter, struct importer *importer, struct problem *problem)
{
    struct manifest source;
    if (exporter_describe(exporter, &source, problem) < 0)
        return problem->code;
    int rc = importer_attach(importer, &source, problem);
    manifest_free(&source);
    const struct import *import = &importer->names.target.head.import;
    exporter->position = importer->window.end;
    exporter->index = import->index;
    exporter->gapless = import_is_mirror(import->state);
    return rc;
}

/* What the source has gained since the moment that was copied. */
static int measure_lag(struct exporter *exporter, struct problem *problem)
{
    struct manifest source;
    if (exporter_describe(exporter, &source, problem) < 0)
        return problem->code;
    exporter->lag = source.head.end.end - MIN(source.head.end.end, exporter->position.end);
    manifest_free(&source);
    return 0;
}

static void report(const struct exporter *exporter, struct importer *importer, bool follow)
{
    struct buffer line = {0};
    buffer_format(&line, "copied up to offset %" PRIu64 ", lag %" PRIu64, exporter->position.end,
                  exporter->lag);
    if (exporter->missed_count)
        buffer_format(&line, "; rm took %" PRIu64 " records before they were copied",
                      exporter->missed_count);
    if (importer->names.kept_count)
        buffer_format(&line, "; retention.lock keeps %zu files that the source has removed",
                      importer->names.kept_count);
    if (follow) {
        meter_show(&importer->copy.meter, (const char *)line.data);
    } else {
        meter_clear(&importer->copy.meter);
        printf("%s\n", (const char *)line.data);
    }
    buffer_free(&line);
}

static int run(struct exporter *exporter, struct importer *importer, bool follow,
               struct problem *problem)
{
    exporter->link.endless = importer->link.endless = importer->copy.logged = follow;
    if (attach(exporter, importer, problem) < 0)
        return problem->code;
    for (;;) {
        if (exporter_run(exporter, &importer->copy, problem) < 0)
            return problem->code;
        if (!follow && measure_lag(exporter, problem) < 0)
            return problem->code;
        report(exporter, importer, follow);
        if (!follow)
            return 0;
        usleep((exporter->lag ? BUSY_PAUSE_US : IDLE_PAUSE_US) +
               PAUSE_PER_FILE_US * (useconds_t)exporter->file_count);
    }
}

static int mirror(const char *source, const char *target, bool follow, struct problem *problem)
{
    struct exporter exporter = {0};
    struct importer importer;
    if (transfer_link_open(&exporter.link, source, false, problem) < 0)
        return problem->code;
    int rc = importer_open(&importer, target, true, problem);
    if (rc == 0) {
        rc = run(&exporter, &importer, follow, problem);
        importer_close(&importer);
    }
    transfer_link_close(&exporter.link);
    return rc;
}

int mirror_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"follow", no_argument, NULL, 'f'},
        {"release", no_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    bool follow = false;
    bool releasing = false;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option != 'f' && option != 'r')
            return cli_other_option(option, argv, help);
        follow |= option == 'f';
        releasing |= option == 'r';
    }
    if (releasing && (follow || argc - optind != 1))
        return cli_usage_error(argv[0], "--release takes one TARGET/NAME, and nothing else");
    if (!releasing && argc - optind != 2)
        return cli_usage_error(argv[0], "mirror takes SOURCE/NAME and TARGET/NAME");

    struct problem problem;
    int rc = releasing ? release(argv[optind], &problem)
                       : mirror(argv[optind], argv[optind + 1], follow, &problem);
    return rc < 0 ? cli_fail(&problem) : EXIT_DONE;
}
