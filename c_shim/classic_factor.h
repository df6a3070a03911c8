/* The classic fair-share formula. It is in C because sshare needs it and cannot load the core. */
#ifndef BALANCED_CLASSIC_FACTOR_H
#define BALANCED_CLASSIC_FACTOR_H

#include <math.h>

static inline double classic_factor(long double effective_usage, long double shares)
{
	bool known = (shares > 0) && !fuzzy_equal(effective_usage, NO_VAL);

	return known ? exp2(-effective_usage / shares / MAX(slurm_conf.fs_dampening_factor, 1)) : 0;
}

#endif
