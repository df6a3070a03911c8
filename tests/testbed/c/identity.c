/*
 * Preloaded into the programs of a private cluster.
 *
 * Slurm listens either on every address or on that of the host's name, so the
 * host's name is made a loopback one. A backup controller gets a second one.
 *
 * Without root, a client cannot become another user. On a cluster that uses
 * auth/none it is enough that the client believes so.
 */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int gethostname(char *name, size_t size)
{
	const char *chosen = getenv("TESTBED_HOSTNAME");

	snprintf(name, size, "%s", chosen ? chosen : "localhost");
	return 0;
}

static long chosen_id(const char *variable, long system_call)
{
	const char *chosen = getenv(variable);

	return chosen ? atol(chosen) : syscall(system_call);
}

uid_t getuid(void) { return chosen_id("TESTBED_UID", SYS_getuid); }
uid_t geteuid(void) { return chosen_id("TESTBED_UID", SYS_geteuid); }
gid_t getgid(void) { return chosen_id("TESTBED_GID", SYS_getgid); }
gid_t getegid(void) { return chosen_id("TESTBED_GID", SYS_getegid); }
