/* Every difference between the supported Slurm releases is here and in releases.c. */
#ifndef BALANCED_RELEASES_H
#define BALANCED_RELEASES_H

#define SLURM_AT_LEAST(year, month) (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(year, month, 0))

#if !SLURM_AT_LEAST(25, 11)
#define SELECT_SOCKET CR_SOCKET
#define SELECT_CORE CR_CORE
#define SELECT_MEMORY CR_MEMORY
#define SELECT_LLN CR_LLN
#define SELECT_ONE_TASK_PER_CORE CR_ONE_TASK_PER_CORE
#endif

#ifndef JOB_EXPEDITING
#define JOB_EXPEDITING 0
#endif

/* From 25.11 a header declares what a plugin's fini returns. */
#if SLURM_AT_LEAST(25, 11)
#define FINI(body) extern void fini(void) { body; }
#else
#define FINI(body) extern int fini(void) { body; return SLURM_SUCCESS; }
#endif

/* From 26.05 no header names it, though slurmctld still exports it. */
extern list_t *cluster_license_list;

/* The locks under which jobs may be started. */
extern slurmctld_lock_t balanced_scheduling_locks(void);
/* Call with check_bf_running_lock held, after clearing bf_active. */
extern void balanced_announce_idle(void);
extern void balanced_before_cycle(void);
extern bool balanced_has_front_end(job_record_t *job);
extern bool balanced_tracks_cores(void);
extern bool balanced_has_topology(part_record_t *partition);
extern priority_mult_t **balanced_priorities_of(job_record_t *job);
/* False where splitting the job's array would share or truncate its table of priorities. */
extern bool balanced_can_keep_priorities(job_record_t *job);
/* False for alternatives and hierarchical resources, which a count cannot describe. */
extern bool balanced_is_plain_licence(licenses_t *licence);
extern uint32_t balanced_grace_time(job_record_t *job);
extern void balanced_set_job_state(job_record_t *job, uint32_t state);
extern void balanced_name_job_in_row(priority_factors_object_t *row, job_record_t *job);

#endif
