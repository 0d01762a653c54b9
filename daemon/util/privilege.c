// SPDX-License-Identifier: MIT
#include "util/privilege.h"

#include <sys/prctl.h>

#include "util/log.h"

DEFINE_CLEANUP(cap_t, cap_free)

static bool is_permitted(cap_t caps, cap_value_t cap)
{
	cap_flag_value_t value;

	return !cap_get_flag(caps, cap, CAP_PERMITTED, &value) && value == CAP_SET;
}

bool privilege_has(cap_value_t cap)
{
	CLEANUP(cap_free) cap_t held = cap_get_proc();

	return held && is_permitted(held, cap);
}

static int limit_bounding_set(cap_t kept)
{
	for (cap_value_t cap = 0; CAP_IS_SUPPORTED(cap); cap++) {
		if (!is_permitted(kept, cap) && cap_drop_bound(cap))
			return -1;
	}
	return 0;
}

int privilege_keep(const cap_value_t *wanted, size_t count)
{
	CLEANUP(cap_free) cap_t held = cap_get_proc();
	CLEANUP(cap_free) cap_t kept = cap_init();

	if (!held || !kept)
		return fail_errno("cannot read this thread's capabilities: %m");
	for (size_t i = 0; i < count; i++) {
		if (!is_permitted(held, wanted[i]))
			continue;
		cap_set_flag(kept, CAP_PERMITTED, 1, &wanted[i], CAP_SET);
		cap_set_flag(kept, CAP_EFFECTIVE, 1, &wanted[i], CAP_SET);
	}
	/* Without CAP_SETPCAP the bounding set stays, and no_new_privs alone guards execve(). */
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    (is_permitted(held, CAP_SETPCAP) && limit_bounding_set(kept)) || cap_set_proc(kept))
		return fail_errno("cannot give up capabilities: %m");
	return 0;
}

cap_t privilege_suspend(void)
{
	cap_t held = cap_get_proc();
	CLEANUP(cap_free) cap_t none = held ? cap_dup(held) : NULL;

	if (!none)
		out_of_memory();
	/* Linux refuses neither this change nor its undoing. */
	cap_clear_flag(none, CAP_EFFECTIVE);
	cap_set_proc(none);
	return held;
}

void privilege_resume(cap_t held)
{
	cap_set_proc(held);
	cap_free(held);
}
