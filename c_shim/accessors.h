/* What Rust cannot do for itself: arithmetic on long double. */
#ifndef BALANCED_ACCESSORS_H
#define BALANCED_ACCESSORS_H

extern double balanced_long_get(const long double *value);
/* *value = *value * scale + add, at full precision. A scale of 0 forgets even infinity. */
extern void balanced_long_update(long double *value, double scale, double add);
extern double balanced_classic_factor(double effective_usage, double shares);

#endif
