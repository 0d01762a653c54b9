// SPDX-License-Identifier: MIT
/* What the user should know of this machine, though no stage fails for it. */
#include <glob.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"
#include "csmonctl/doctor/doctor.h"
#include "csmonctl/setup/setup.h"

#define TRCIDR3_CAN_STALL (3u << 26) /* STALLCTL and SYSSTALL */
#define TRCIDR1_VERSION(idr1) ((idr1) >> 4 & 0xff)
#define ETM_WITH_TRFCR 0x44 /* the first version, 4.4 */

void diagnosis_warn(struct diagnosis *diagnosis, const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	*APPEND(diagnosis->warnings, diagnosis->nr_warnings) = text_printable(text);
}

void doctor_warn_of_panic(void)
{
	CLEANUP(free) char *panics = file_first_line("/proc/sys/kernel/panic_on_oops");

	if (geteuid() || !panics || *panics == '0')
		return;
	log_warning(
		"a wrong address in the device tree can cause a bus abort, on which this kernel "
		"panics; if that happens now, boot without the overlay");
	sync();
}

static void warn_of_overflows(struct diagnosis *diagnosis, int number)
{
	const struct cpu_result *cpu = &diagnosis->cpus[number];
	bool can_stall = (cpu->unit.trcidr[3] & TRCIDR3_CAN_STALL) == TRCIDR3_CAN_STALL;

	if (!cpu->overflows)
		return;
	diagnosis_warn(
		diagnosis,
		"CPU %d's trace unit overflowed %llu time%s, because the trace bus is too slow "
		"for its bursts; raise the bus's clock%s",
		number, (unsigned long long)cpu->overflows, cpu->overflows == 1 ? "" : "s",
		can_stall ? ", or let the unit stall its CPU (echo 1 > "
			    "/sys/module/csmon/parameters/stall_cpus)" :
			    ", or trace less code");
}

static bool is_kvm_guest(const char *fd_path)
{
	char target[32] = "";

	return readlink(fd_path, target, sizeof(target) - 1) > 0 &&
	       !strcmp(target, "anon_inode:kvm-vm");
}

static bool has_kvm_guest(void)
{
	bool found = false;
	glob_t fds;

	if (access("/dev/kvm", F_OK))
		return false;
	if (!glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &fds))
		for (size_t i = 0; !found && i < fds.gl_pathc; i++)
			found = is_kvm_guest(fds.gl_pathv[i]);
	globfree(&fds);
	return found;
}

/* Only TRFCR tells a guest's EL0 from the host's.  ETE's version field is all ones. */
static bool traces_guests(const struct cpu_result *cpu)
{
	return cpu->decoded && TRCIDR1_VERSION(cpu->unit.trcidr[1]) < ETM_WITH_TRFCR;
}

void doctor_add_warnings(struct diagnosis *diagnosis)
{
	CLEANUP(free) char *stale_tree = setup_stale_warning("/");
	bool any_decoded = false, sees_guests = false;

	if (stale_tree)
		diagnosis_warn(diagnosis, "%s", stale_tree);
	for (int n = 0; n < LIMIT_CPUS; n++) {
		warn_of_overflows(diagnosis, n);
		any_decoded |= diagnosis->cpus[n].decoded;
		sees_guests |= traces_guests(&diagnosis->cpus[n]);
	}
	if (any_decoded && !diagnosis->clock_error_ns && diagnosis->has_acpi)
		diagnosis_warn(
			diagnosis,
			"the perf source has no clock for these trace units, so functions cannot "
			"be timed; a thread's loop can be watched without");
	else if (any_decoded && !diagnosis->clock_error_ns)
		diagnosis_warn(
			diagnosis,
			"the timestamp generator is stopped, so functions cannot be timed; "
			"only firmware can start it, but a thread's loop can be watched without");
	if (any_decoded || (diagnosis->tried_perf && !diagnosis->perf_problem))
		doctor_check_features(diagnosis);
	if (sees_guests && has_kvm_guest())
		diagnosis_warn(
			diagnosis,
			"a KVM guest exists, and these trace units show its user code as that of "
			"its vCPU threads; leave it out with capture.comm, cgroup or cpus");
}
