/* SPDX-License-Identifier: MIT */
/* What every subcommand shares. */
#ifndef CSMON_CSMONCTL_CSMONCTL_H
#define CSMON_CSMONCTL_CSMONCTL_H

#include <getopt.h>

#include "util/log.h"

#define EXIT_USAGE 2

/* Where the service keeps its files and its socket. */
extern const char *run_dir;

/* Each gets its own name as argv[0], and returns the exit status. */
int stats_main(int argc, char **argv);
int top_main(int argc, char **argv);
int snapshot_main(int argc, char **argv);
int events_main(int argc, char **argv);
int setup_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int record_main(int argc, char **argv);
int reload_main(int argc, char **argv);
int report_main(int argc, char **argv);
int annotate_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int dump_main(int argc, char **argv);
int watch_main(int argc, char **argv);
int export_main(int argc, char **argv);
int explain_main(int argc, char **argv);
int backtrace_main(int argc, char **argv);

/*
 * getopt_long() that ends the program on --help, after printing @help, and on a wrong option.
 * An optional value may also be the next word, unless that starts with a dash.
 * @options need not list --help, --version or --run-dir.  Start @short_options with "+" to stop at
 * the first argument that is no option.
 */
int next_option(int argc, char **argv, const char *short_options, const struct option *options,
		const char *help);
/* Prints the line and a pointer to --help, and exits with EXIT_USAGE. */
void usage_error(const char *format, ...) PRINTF(1, 2) __attribute__((noreturn));
/* A usage error with failure() if @err is negative; otherwise returns @err. */
int check_option(const char *option, int err);
/* A usage error if anything follows the options. */
void no_arguments(int argc, char **argv);
/* The only argument after the options, or a usage error. */
const char *sole_argument(int argc, char **argv, const char *what);

/* The exit status for @err.  Prints failure() if it is negative, and checks standard output. */
int finish(int err);

#endif
