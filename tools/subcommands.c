#include "tools/subcommands.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int subcommand_fail(const struct problem *problem)
{
    fprintf(stderr, "isrfs: %s%s%s\n", problem->cause, problem->remedy[0] ? "; " : "",
            problem->remedy);
    return EXIT_FAILED;
}

int subcommand_misused(const char *subcommand, const char *format, ...)
{
    va_list list;
    va_start(list, format);
    fputs("isrfs: ", stderr);
    vfprintf(stderr, format, list);
    fprintf(stderr, "; see 'isrfs %s --help'\n", subcommand);
    va_end(list);
    return EXIT_USAGE;
}

int subcommand_bad_option(int option, char **argv)
{
    const char *word = argv[optind - 1];
    if (option == ':')
        return subcommand_misused(argv[0], "%s needs a value", word);
    if (optopt && strncmp(word, "--", 2) != 0)
        return subcommand_misused(argv[0], "unknown option '-%c'", optopt);
    return subcommand_misused(argv[0], "unknown option '%s'", word);
}
