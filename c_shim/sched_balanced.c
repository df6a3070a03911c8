/* sched/balanced: passes every call on to the core. */
#include "../slurm_headers/wrapper.h"

const char plugin_name[] = "Balanced scheduler plugin";
const char plugin_type[] = "sched/balanced";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

#include "load_core.h"

extern int init(void)
{
	return load_core() ? core->sched_init() : SLURM_ERROR;
}

FINI(if (core) core->sched_fini())

extern int sched_p_reconfig(void)
{
	core->wake();
	return SLURM_SUCCESS;
}
