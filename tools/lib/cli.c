#include "tools/lib/cli.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "replication/base/text.h"
#include "tools/lib/number.h"

int cli_fail(const struct problem *problem)
{
    fprintf(stderr, "isrfs: %s%s%s\n", problem->cause, problem->remedy[0] ? "; " : "",
            problem->remedy);
    return EXIT_FAILED;
}

int cli_usage_error(const char *subcommand, const char *format, ...)
{
    va_list list;
    va_start(list, format);
    fputs("isrfs: ", stderr);
    vfprintf(stderr, format, list);
    fprintf(stderr, "; see 'isrfs %s --help'\n", subcommand);
    va_end(list);
    return EXIT_USAGE;
}

int cli_other_option(int option, char **argv, const char *help)
{
    if (option == 'h') {
        fputs(help, stdout);
        return EXIT_DONE;
    }

    const char *word = argv[optind - 1];
    if (option == ':')
        return cli_usage_error(argv[0], "%s needs a value", word);
    if (optopt && strncmp(word, "--", 2) != 0)
        return cli_usage_error(argv[0], "unknown option '-%c'", optopt);
    return cli_usage_error(argv[0], "unknown option '%s'", word);
}

int cli_parse_replicas(const char *subcommand, const char *list, struct placement *placement)
{
    char *words = memory_string(list);
    bool valid = true;
    *placement = (struct placement){0};
    for (char *rest = words; rest && valid;) {
        node_number id = 0;
        valid = number_parse(strsep(&rest, ","), 1, NODE_NUMBER_MAX, &id) &&
                placement->count < REPLICAS_MAX;
        for (uint32_t i = 0; i < placement->count; i++)
            valid &= placement->nodes[i] != id;
        if (valid)
            placement->nodes[placement->count++] = id;
    }
    free(words);
    if (valid)
        return EXIT_DONE;
    return cli_usage_error(subcommand,
                           "--replicas takes up to %d different node ids, like 2,3,1, not '%s'",
                           REPLICAS_MAX, text_escape(list).text);
}

char *cli_trim_slashes(char *path)
{
    for (size_t size = strlen(path); size > 1 && path[size - 1] == '/';)
        path[--size] = '\0';
    return path;
}
