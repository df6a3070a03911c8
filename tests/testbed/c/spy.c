/*
 * Preloaded into slurmctld, to watch and spoil what it asks of the system.
 *
 * Each file that it creates and each name that it looks up adds a line to the
 * file SPY_NOTES, with the number of read-write locks that the thread holds.
 *
 * While BALANCED_FAULTS holds "disk full" or "disk read-only", every file
 * in StateSaveLocation fails accordingly. Permissions could not do that to root.
 */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *) dlsym(RTLD_NEXT, #name))

static __thread int locks_held;

#define COUNTED(name, change)                  \
	int name(pthread_rwlock_t *lock)       \
	{                                      \
		static __typeof__(name) *real; \
		int fault;                     \
		if (!real)                     \
			real = REAL(name);     \
		if (!(fault = real(lock)))     \
			locks_held += change;  \
		return fault;                  \
	}
COUNTED(pthread_rwlock_rdlock, 1)
COUNTED(pthread_rwlock_wrlock, 1)
COUNTED(pthread_rwlock_tryrdlock, 1)
COUNTED(pthread_rwlock_trywrlock, 1)
COUNTED(pthread_rwlock_unlock, -1)

static int plain_open(const char *path, int flags, int mode)
{
	return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

static void note(const char *call, const char *subject)
{
	int notes = plain_open(getenv("SPY_NOTES"), O_WRONLY | O_CREAT | O_APPEND, 0600);

	dprintf(notes, "call=%s subject=%s locks=%d\n", call, subject, locks_held);
	close(notes);
}

static int is_ordered(const char *order)
{
	char text[256] = "";
	int orders = plain_open(getenv("BALANCED_FAULTS"), O_RDONLY, 0);
	int found = read(orders, text, sizeof(text) - 1) > 0 && strstr(text, order);

	close(orders);
	return found;
}

static int create(const char *path, int flags, int mode)
{
	int is_state = strstr(path, "/state/") != NULL, file;

	note("create", path);
	if (is_state && is_ordered("disk read-only")) {
		errno = EROFS;
		return -1;
	}
	file = plain_open(path, flags, mode);
	if (file < 0 || !is_state || !is_ordered("disk full"))
		return file;
	close(file);
	return plain_open("/dev/full", O_WRONLY | O_CLOEXEC, 0);
}

#define OPEN(name)                                 \
	int name(const char *path, int flags, ...) \
	{                                          \
		va_list rest;                      \
		int mode;                          \
		va_start(rest, flags);             \
		mode = va_arg(rest, int);          \
		va_end(rest);                      \
		return (flags & O_CREAT ? create : plain_open)(path, flags, mode); \
	}
OPEN(open)
OPEN(open64)

int creat(const char *path, mode_t mode)
{
	return create(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}

#define LOOK_UP(name, entry)                                                        \
	int name(const char *wanted, entry *result, char *buffer, size_t size, entry **found) \
	{                                                                           \
		note("look-up", wanted);                                            \
		return REAL(name)(wanted, result, buffer, size, found);             \
	}
LOOK_UP(getpwnam_r, struct passwd)
LOOK_UP(getgrnam_r, struct group)
