/* What the subcommands share in reading their arguments and reporting failure. */
#pragma once

#include "replication/metadata/metadata.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

/* Prints the cause and the remedy on standard error, and returns EXIT_FAILED. */
int cli_fail(const struct problem *problem);

/* Prints what is wrong with a command line and where to find help, and returns EXIT_USAGE. */
int cli_usage_error(const char *subcommand, const char *format, ...) PRINTF_LIKE(2, 3);

/* Deals with getopt_long()'s 'h', '?' and ':', and returns the exit status. The short options must
 * begin with ':', which keeps getopt_long() itself quiet. */
int cli_other_option(int option, char **argv, const char *help);

/* Reads the value of --replicas. Returns EXIT_DONE, or as cli_usage_error(). */
int cli_parse_replicas(const char *subcommand, const char *list, struct placement *placement);

/* Drops the slashes that end a directory's path, so that names can be printed after it. */
char *cli_trim_slashes(char *path);
