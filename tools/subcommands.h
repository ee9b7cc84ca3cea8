/* The subcommands of isrfs, a file each. They take their own name as argv[0], and return the
 * exit status. */
#pragma once

#include "replication/metadata/metadata.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

int init_main(int argc, char **argv);
int mount_main(int argc, char **argv);
int create_main(int argc, char **argv);
int describe_main(int argc, char **argv);
int elect_main(int argc, char **argv);
int reassign_main(int argc, char **argv);
int rebalance_main(int argc, char **argv);
int verify_main(int argc, char **argv);
int dump_main(int argc, char **argv);
int consume_main(int argc, char **argv);
int health_main(int argc, char **argv);
int top_main(int argc, char **argv);
int renew_main(int argc, char **argv);
int node_main(int argc, char **argv);
int recover_main(int argc, char **argv);

/* Prints the cause and the remedy on standard error, and returns EXIT_FAILED. */
int subcommand_fail(const struct problem *problem);

/* Prints what is wrong with a command line and where to find help, and returns EXIT_USAGE. */
int subcommand_misused(const char *subcommand, const char *format, ...) PRINTF_LIKE(2, 3);

/* Deals with getopt_long()'s 'h', '?' and ':', and returns the exit status. The short options must
 * begin with ':', which keeps getopt_long() itself quiet. */
int subcommand_other_option(int option, char **argv, const char *help);

/* Reads the value of --replicas. Returns EXIT_DONE, or as subcommand_misused(). */
int subcommand_replicas(const char *subcommand, const char *list, struct placement *placement);

/* Drops the slashes that end a directory's path, so that names can be printed after it. */
char *subcommand_directory(char *path);
