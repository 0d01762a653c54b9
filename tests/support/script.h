/* SPDX-License-Identifier: MIT */
/*
 * Events of a made-up program, written as words.  Its functions are named by letters, and each has
 * 256 bytes: q is longjmp, x is setjmp, y is _Unwind_Resume, and z is a stub with no name.  m, r and o
 * throw an exception, begin to catch it, and end that.
 *
 *	a+8:c	one instruction at byte 8 of a, which is a taken call; or j(ump), i(ndirect jump),
 *		r(eturn), e(xception return), n(o branch)
 *	a+8:j*9	nine instructions that end so
 *	!a+8	an exception that will return there
 *	?z+0	code with no image
 *	on gap	trace resumes; trace overflowed
 *	t7 k7	thread 7 in user space; in the kernel
 *	T7	thread 7, strobed
 *	=7,20,0,90	scheduling records: this CPU ran thread 7 until 20 us, then was idle until 90
 *	@50	a timestamp: 50 us after SCRIPT_EPOCH
 *	cpu1	what follows is from this CPU, which has a sink of its own
 *	..90	that sink's chunk ends at 90 us; "80..90" begins at 80, behind a swap's gap,
 *		and "80..90~2" says that the sink was stopped for 2 us
 */
#ifndef CSMON_TESTS_SCRIPT_H
#define CSMON_TESTS_SCRIPT_H

#include "pipeline/timeline.h"

#define SCRIPT_CPUS 2
#define SCRIPT_EPOCH NSEC_PER_SEC

struct script {
	struct trace_config config;
	struct addr_spaces *
		spaces; /* threads 7 and 8 are in process 7, "robot"; 9 is "other", which maps no code */
	struct image *image;
	struct analysis_list analyses;
	struct timeline *timeline;
	unsigned int stream;
	uint64_t chunk_end_ns[SCRIPT_CPUS];
};

/* The events go through a timeline with these @options to @analysis. */
void script_init(struct script *script, struct analysis *analysis, struct timeline_options options);
void script_clear(struct script *script);
void script_run(struct script *script, const char *words);

#endif
