/* The subcommands of isrfs, a file each, for the table in main.c. They take their own name as
 * argv[0], and return the exit status. All other code of the command is in lib/. */
#pragma once

int init_main(int argc, char **argv);
int mount_main(int argc, char **argv);
int keep_main(int argc, char **argv);
int create_main(int argc, char **argv);
int describe_main(int argc, char **argv);
int elect_main(int argc, char **argv);
int reassign_main(int argc, char **argv);
int rebalance_main(int argc, char **argv);
int verify_main(int argc, char **argv);
int mirror_main(int argc, char **argv);
int backup_main(int argc, char **argv);
int restore_main(int argc, char **argv);
int dump_main(int argc, char **argv);
int client_main(int argc, char **argv);
int consume_main(int argc, char **argv);
int health_main(int argc, char **argv);
int top_main(int argc, char **argv);
int renew_main(int argc, char **argv);
int node_main(int argc, char **argv);
int recover_main(int argc, char **argv);
