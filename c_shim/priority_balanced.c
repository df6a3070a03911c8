/* priority/balanced: passes every call on to the core. */
#include "../slurm_headers/wrapper.h"

const char plugin_name[] = "Balanced priority plugin";
const char plugin_type[] = "priority/balanced";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

#include "classic_factor.h"
#include "load_core.h"

extern int init(void)
{
	if (!running_in_slurmctld())
		return SLURM_SUCCESS;
	return load_core() ? core->priority_init() : SLURM_ERROR;
}

FINI(if (core) core->priority_fini())

extern uint32_t priority_p_set(uint32_t last_prio, job_record_t *job)
{
	(void) last_prio;
	return core->priority_set(job);
}

extern void priority_p_reconfig(bool assoc_clear)
{
	(void) assoc_clear;
	core->wake();
}

extern uint32_t priority_p_recover(uint32_t boost)
{
	(void) boost;
	core->priority_recover();
	return 0;
}

/* The core starts its own thread, which waits until the controller is ready. */
extern void priority_p_thread_start(void)
{
}

extern void priority_p_job_end(job_record_t *job)
{
	core->priority_job_end(job);
}

extern void priority_p_set_assoc_usage(slurmdb_assoc_rec_t *association)
{
	core->priority_set_assoc_usage(association);
}

extern list_t *priority_p_get_priority_factors_list(uid_t uid)
{
	return core->priority_factors(uid);
}

extern double priority_p_calc_fs_factor(long double effective_usage, long double shares)
{
	return classic_factor(effective_usage, shares);
}
