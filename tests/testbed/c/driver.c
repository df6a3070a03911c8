/*
 * Talks to slurmctld through libslurm, for work that is too slow at one
 * process a request. One request a line; each reply is one line, either
 * "ok MICROSECONDS [RESULT...]" or "error MESSAGE".
 *
 *   submit KEY=VALUE...   the new job's id; the keys are in set_option
 *   allocate KEY=VALUE... the same for a job without a script, which can start
 *                         without waiting for a scheduler
 *   release ID            releases a job that was submitted with priority=0
 *   end ID                ends the job as if it had succeeded
 *   state ID              the job's state, by the request of `squeue -j`
 *   jobs                  ID|STATE|START|END|NODES|NAME for every job
 */
#define _GNU_SOURCE
#include <errno.h>
#include <pwd.h>
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Later releases name a job by a struct where earlier ones take its number. */
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
#define STEP_OF(id) ((slurm_step_id_t){ .job_id = (id), .step_id = NO_VAL, .step_het_comp = NO_VAL })
#define JOB_TO_END(id) (&STEP_OF(id))
#define ID_IN(message) ((message)->step_id.job_id)
#else
#define JOB_TO_END(id) (id)
#define ID_IN(message) ((message)->job_id)
#endif
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
#define JOB_TO_LOAD(id) STEP_OF(id)
#else
#define JOB_TO_LOAD(id) (id)
#endif

static struct timespec began;

/* Starts the reply, and returns whether the request succeeded. */
static int reply(int slurm_result)
{
	struct timespec now;

	if (slurm_result != SLURM_SUCCESS) {
		printf("error %s", slurm_strerror(slurm_result == SLURM_ERROR ? errno : slurm_result));
		return 0;
	}
	clock_gettime(CLOCK_MONOTONIC, &now);
	printf("ok %ld", (now.tv_sec - began.tv_sec) * 1000000 + (now.tv_nsec - began.tv_nsec) / 1000);
	return 1;
}

static int set_option(job_desc_msg_t *job, const char *key, char *text)
{
	long long number = atoll(text);

#define OPTION(name, field, value) \
	if (!strcmp(key, name)) {  \
		job->field = (value);  \
		return 1;              \
	}
	OPTION("name", name, text)
	OPTION("uid", user_id, number)
	OPTION("gid", group_id, number)
	OPTION("account", account, text)
	OPTION("qos", qos, text)
	OPTION("partition", partition, text)
	OPTION("reservation", reservation, text)
	OPTION("nodes", min_nodes, number)
	OPTION("max_nodes", max_nodes, number)
	OPTION("nodelist", req_nodes, text)
	OPTION("exclude", exc_nodes, text)
	OPTION("tasks", num_tasks, number)
	OPTION("cpus_per_task", cpus_per_task, number)
	OPTION("exclusive", shared, number ? JOB_SHARED_NONE : NO_VAL16)
	OPTION("mem", pn_min_memory, number)
	OPTION("mem_per_cpu", pn_min_memory, number | MEM_PER_CPU)
	OPTION("tmp", pn_min_tmp_disk, number)
	OPTION("tres_per_node", tres_per_node, text)
	OPTION("tres_per_job", tres_per_job, text)
	OPTION("features", features, text)
	OPTION("prefer", prefer, text)
	OPTION("licenses", licenses, text)
	OPTION("switches", req_switch, number)
	OPTION("minutes", time_limit, number)
	OPTION("min_minutes", time_min, number)
	OPTION("begin", begin_time, number)
	OPTION("deadline", deadline, number)
	OPTION("dependency", dependency, text)
	OPTION("array", array_inx, text)
	OPTION("requeue", requeue, number)
	OPTION("nice", nice, NICE_OFFSET + number)
	OPTION("priority", priority, number)
	OPTION("seconds", argv[1], text)
	return 0;
}

/* Fills in what sbatch derives from its options. */
static void complete_request(job_desc_msg_t *job)
{
	if (job->group_id == NO_VAL) {
		struct passwd *user = getpwuid(job->user_id);
		job->group_id = user ? user->pw_gid : getgid();
	}
	if (job->min_nodes != NO_VAL && job->max_nodes == NO_VAL)
		job->max_nodes = job->min_nodes;
	job->min_cpus = job->min_nodes != NO_VAL ? job->min_nodes : 1;
	if (job->num_tasks != NO_VAL) {
		job->bitflags |= JOB_NTASKS_SET;
		job->min_cpus = job->num_tasks;
	}
	if (job->cpus_per_task != NO_VAL16) {
		job->bitflags |= JOB_CPUS_SET;
		job->min_cpus *= job->cpus_per_task;
	}
}

static void send_batch_job(job_desc_msg_t *job)
{
	submit_response_msg_t *response;

	job->script = "#!/bin/sh\nexec sleep \"$1\"\n";
	if (!reply(slurm_submit_batch_job(job, &response)))
		return;
	printf(" %u", ID_IN(response));
	slurm_free_submit_response_response_msg(response);
}

static void send_allocation(job_desc_msg_t *job)
{
	resource_allocation_response_msg_t *response;

	if (!reply(slurm_allocate_resources(job, &response)))
		return;
	printf(" %u", ID_IN(response));
	slurm_free_resource_allocation_response_msg(response);
}

static void submit(char *options, void (*send)(job_desc_msg_t *))
{
	char *environment[] = { "PATH=/usr/bin:/bin", NULL };
	char *arguments[] = { "job", "86400", NULL };
	job_desc_msg_t job;

	slurm_init_job_desc_msg(&job);
	job.name = "job";
	job.argv = arguments;
	job.argc = 2;
	job.environment = environment;
	job.env_size = 1;
	job.work_dir = "/";
	job.std_out = "/dev/null";
	job.user_id = getuid();
	job.group_id = NO_VAL;
	for (char *value; (value = strsep(&options, " "));) {
		char *key = strsep(&value, "=");
		if (*key && !(value && set_option(&job, key, value))) {
			printf("error unknown option %s", key);
			return;
		}
	}
	complete_request(&job);
	send(&job);
}

static void release(uint32_t id)
{
	job_desc_msg_t change;

	slurm_init_job_desc_msg(&change);
	ID_IN(&change) = id;
	change.priority = INFINITE;
	reply(slurm_update_job(&change));
}

static void show_state(uint32_t id)
{
	job_info_msg_t *jobs;

	if (!reply(slurm_load_job(&jobs, JOB_TO_LOAD(id), SHOW_ALL)))
		return;
	if (jobs->record_count)
		printf(" %u", jobs->job_array[0].job_state & JOB_STATE_BASE);
	slurm_free_job_info_msg(jobs);
}

static void list_jobs(void)
{
	job_info_msg_t *jobs;

	if (!reply(slurm_load_jobs(0, &jobs, SHOW_ALL)))
		return;
	for (uint32_t i = 0; i < jobs->record_count; i++) {
		slurm_job_info_t *job = &jobs->job_array[i];
		printf(" %u|%u|%ld|%ld|%s|%.*s", ID_IN(job), job->job_state & JOB_STATE_BASE,
		       (long) job->start_time, (long) job->end_time, job->nodes ? job->nodes : "",
		       (int) strcspn(job->name, " \t\n|"), job->name);
	}
	slurm_free_job_info_msg(jobs);
}

int main(void)
{
	char *line = NULL;
	size_t size = 0;

	slurm_init(NULL);
	while (getline(&line, &size, stdin) > 0) {
		char *rest = line;
		line[strcspn(line, "\n")] = '\0';
		char *request = strsep(&rest, " ");
		uint32_t id = rest ? strtoul(rest, NULL, 10) : 0;

		clock_gettime(CLOCK_MONOTONIC, &began);
		if (!strcmp(request, "submit"))
			submit(rest, send_batch_job);
		else if (!strcmp(request, "allocate"))
			submit(rest, send_allocation);
		else if (!strcmp(request, "release"))
			release(id);
		else if (!strcmp(request, "end"))
			reply(slurm_complete_job(JOB_TO_END(id), 0));
		else if (!strcmp(request, "state"))
			show_state(id);
		else if (!strcmp(request, "jobs"))
			list_jobs();
		else
			printf("error unknown request %s", request);
		putchar('\n');
		fflush(stdout);
	}
	free(line);
	return 0;
}
