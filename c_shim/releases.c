#include "../slurm_headers/wrapper.h"

extern slurmctld_lock_t balanced_scheduling_locks(void)
{
	return (slurmctld_lock_t) {
		.conf = READ_LOCK,
		.job = WRITE_LOCK,
		.node = WRITE_LOCK,
		.part = READ_LOCK,
		.fed = READ_LOCK,
#if SLURM_AT_LEAST(26, 5)
		.select_node = WRITE_LOCK,
#endif
	};
}

extern void balanced_announce_idle(void)
{
#if SLURM_AT_LEAST(25, 11)
	pthread_cond_broadcast(&check_bf_running_cond);
#endif
}

extern void balanced_before_cycle(void)
{
#if SLURM_AT_LEAST(25, 5)
	validate_all_reservations(true, false);
#endif
}

extern bool balanced_has_front_end(job_record_t *job)
{
#if SLURM_AT_LEAST(25, 5)
	(void) job;
	return true;
#else
	extern bool avail_front_end(job_record_t *job_ptr);
	return avail_front_end(job);
#endif
}

extern bool balanced_tracks_cores(void)
{
#if SLURM_AT_LEAST(25, 5)
	return running_cons_tres();
#else
	return slurm_select_cr_type() == SELECT_TYPE_CONS_TRES;
#endif
}

extern bool balanced_has_topology(part_record_t *partition)
{
	int records = 0;

#if SLURM_AT_LEAST(25, 5)
	topology_g_get(TOPO_DATA_REC_CNT, partition->topology_name, &records);
#else
	(void) partition;
	topology_g_get(TOPO_DATA_REC_CNT, &records);
#endif
	return records > 1;
}

extern priority_mult_t **balanced_priorities_of(job_record_t *job)
{
#if SLURM_AT_LEAST(25, 5)
	return &job->prio_mult;
#else
	return &job->part_prio;
#endif
}

extern bool balanced_can_keep_priorities(job_record_t *job)
{
#if SLURM_AT_LEAST(25, 5)
	(void) job;
	return true;
#else
	return !job->qos_list || !job->array_recs;
#endif
}

extern bool balanced_is_plain_licence(licenses_t *licence)
{
#if SLURM_AT_LEAST(25, 5)
	return !licence->op_or && (licence->id.hres_id == NO_VAL16);
#else
	(void) licence;
	return true;
#endif
}

extern uint32_t balanced_grace_time(job_record_t *job)
{
#if SLURM_AT_LEAST(25, 5)
	if (xstrstr(slurm_conf.preempt_type, "qos"))
		return job->qos_ptr ? job->qos_ptr->grace_time : 0;
	return job->part_ptr->grace_time;
#else
	return slurm_job_get_grace_time(job);
#endif
}

/* A macro from 26.05. */
extern void balanced_set_job_state(job_record_t *job, uint32_t state)
{
	job_state_set(job, state);
}

extern void balanced_name_job_in_row(priority_factors_object_t *row, job_record_t *job)
{
#if SLURM_AT_LEAST(26, 5)
	row->step_id = STEP_ID_FROM_JOB_RECORD(job);
#else
	row->job_id = job->job_id;
#endif
}
