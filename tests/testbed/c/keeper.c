/*
 * keeper COMMAND [ARGUMENT...]
 *
 * Runs a command and adopts whatever it leaves behind, however often that
 * forks or changes session. Each byte on standard input is a signal for the
 * keeper's children. The input ends when the test does, for whatever reason,
 * and then every descendant is killed. Only unreaped children are ever
 * signalled, so a reused process id cannot be hit.
 *
 * The keeper exits with the command's status once no descendant is left. It
 * holds its standard output open until then; the command writes to standard
 * error instead.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t parent_of(pid_t pid)
{
	char path[64], stat[512] = "";
	int parent = 0;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	int fd = open(path, O_RDONLY);
	if (fd < 0)
		return 0;
	/* The name before the last bracket may hold anything. */
	if (read(fd, stat, sizeof(stat) - 1) > 0 && strrchr(stat, ')'))
		sscanf(strrchr(stat, ')'), ") %*c %d", &parent);
	close(fd);
	return parent;
}

static void signal_children(int number)
{
	DIR *proc = opendir("/proc");
	if (!proc)
		return;
	for (struct dirent *entry; (entry = readdir(proc));) {
		pid_t pid = atoi(entry->d_name);
		if (pid > 0 && parent_of(pid) == getpid())
			kill(pid, number);
	}
	closedir(proc);
}

static void run(char **argv, const sigset_t *mask)
{
	sigprocmask(SIG_SETMASK, mask, NULL);
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	execvp(argv[0], argv);
	perror(argv[0]);
	_exit(127);
}

int main(int argc, char **argv)
{
	sigset_t child_ended, original;
	int exit_code = 0;

	sigemptyset(&child_ended);
	sigaddset(&child_ended, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child_ended, &original);
	struct pollfd watched[] = {
		{ .fd = STDIN_FILENO, .events = POLLIN },
		{ .fd = signalfd(-1, &child_ended, SFD_CLOEXEC), .events = POLLIN },
	};
	if (argc < 2 || watched[1].fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1)) {
		fputs("keeper: cannot keep a command\n", stderr);
		return 2;
	}
	pid_t command = fork();
	if (command < 0) {
		perror("keeper");
		return 2;
	}
	if (command == 0)
		run(argv + 1, &original);

	for (;;) {
		struct signalfd_siginfo ignored;
		unsigned char number;
		int status;
		pid_t ended;

		while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
			if (ended == command)
				exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
		if (ended < 0)
			return exit_code;

		int input_ended = watched[0].fd < 0;
		if (input_ended)
			signal_children(SIGKILL);
		if (poll(watched, 2, input_ended ? 20 : -1) <= 0)
			continue;
		if (watched[1].revents && read(watched[1].fd, &ignored, sizeof(ignored)) < 0)
			perror("keeper");
		if (!watched[0].revents)
			continue;
		if (read(STDIN_FILENO, &number, 1) == 1)
			signal_children(number);
		else
			watched[0].fd = -1;
	}
}
