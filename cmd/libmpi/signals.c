//go:build linux && cgo

// How the program's handlers of signals get along with Go's runtime.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "libmpi.h"

static atomic_bool adopted;

// A signal may come while a thread is on a goroutine's small stack. So from MPI_Init on, every
// handler runs on the thread's signal stack.
static int set_action(int number, const struct sigaction *action, struct sigaction *old) {
	static int (*_Atomic next)(int, const struct sigaction *, struct sigaction *);
	if (!next)
		next = dlsym(RTLD_NEXT, "sigaction");
	struct sigaction changed;
	if (action && adopted) {
		changed = *action;
		changed.sa_flags |= SA_ONSTACK;
		action = &changed;
	}
	return next(number, action, old);
}

static bool has_handler(const struct sigaction *action) { return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN; }

static bool is_of_go(const struct sigaction *action) {
	Dl_info its, ours;
	return has_handler(action) && dladdr(action->sa_handler, &its) && dladdr(is_of_go, &ours) && its.dli_fbase == ours.dli_fbase;
}

// Go's runtime stops its threads with SIGURG. A program's handler must neither take that
// away, nor see those signals: PETSc's, for one, ends the job.
static struct sigaction urgent_of_go, urgent_of_program;

static void on_urgent(int number, siginfo_t *info, void *context) {
	struct sigaction action = info->si_code == SI_TKILL && info->si_pid == getpid() ? urgent_of_go : urgent_of_program;
	if (has_handler(&action) && action.sa_flags & SA_SIGINFO)
		action.sa_sigaction(number, info, context);
	else if (has_handler(&action))
		action.sa_handler(number);
}

static int set_urgent(const struct sigaction *action, struct sigaction *old) {
	if (!has_handler(&urgent_of_go)) {
		if (action && is_of_go(action)) {
			urgent_of_go = *action;
			struct sigaction both = *action;
			both.sa_sigaction = on_urgent;
			return set_action(SIGURG, NULL, &urgent_of_program) ?: set_action(SIGURG, &both, old);
		}
		return set_action(SIGURG, action, old);
	}
	struct sigaction before = urgent_of_program;
	if (action && !is_of_go(action))
		urgent_of_program = *action;
	if (old)
		*old = before;
	return 0;
}

int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
	return number == SIGURG && !forked ? set_urgent(action, old) : set_action(number, action, old);
}

static sighandler_t install(int number, sighandler_t handler, int flags) {
	struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;
	return sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

// The C library's own do not pass through sigaction. Strict ISO C gets the second.
sighandler_t signal(int number, sighandler_t handler) { return install(number, handler, SA_RESTART); }
sighandler_t __sysv_signal(int number, sighandler_t handler) { return install(number, handler, SA_RESETHAND | SA_NODEFER); }

static struct sigaction own_usr1;

void adopt_handlers(void) {
	adopted = true;
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (!set_action(number, NULL, &action) && has_handler(&action))
			set_action(number, &action, NULL);
	}
	set_action(SIGUSR1, NULL, &own_usr1);
}

// A rank that is its own monitor reports at SIGUSR1, unless the program has a use for that signal.
void restore_usr1(void) {
	if (own_usr1.sa_handler != SIG_DFL)
		set_action(SIGUSR1, &own_usr1, NULL);
}

// Handlers often end with MPI_Abort, but may have interrupted Go, which cannot be entered twice.
// The launcher ends the job when this rank has gone.
void exit_if_in_handler(int code) {
	stack_t stack;
	if (!sigaltstack(NULL, &stack) && stack.ss_flags & SS_ONSTACK) {
		fflush(stdout);
		_exit(code);
	}
}
