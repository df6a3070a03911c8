#include "../slurm_headers/wrapper.h"

#include "classic_factor.h"

extern double balanced_long_get(const long double *value)
{
	return *value;
}

extern void balanced_long_update(long double *value, double scale, double add)
{
	*value = (scale ? *value * scale : 0) + add;
}

extern double balanced_classic_factor(double effective_usage, double shares)
{
	return classic_factor(effective_usage, shares);
}
