/* The entry points of the Rust core, which both shims share. */
#ifndef BALANCED_CORE_H
#define BALANCED_CORE_H

typedef struct {
	uint32_t slurm_version;
	int (*priority_init)(void);
	void (*priority_fini)(void);
	uint32_t (*priority_set)(job_record_t *job);
	void (*priority_recover)(void);
	void (*priority_job_end)(job_record_t *job);
	void (*priority_set_assoc_usage)(slurmdb_assoc_rec_t *association);
	list_t *(*priority_factors)(uid_t uid);
	int (*sched_init)(void);
	void (*sched_fini)(void);
	void (*wake)(void);
} balanced_core_t;

#endif
