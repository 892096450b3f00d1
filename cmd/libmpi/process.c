//go:build linux && cgo

// What a C process needs in order to hold Go's runtime.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "libmpi.h"

static atomic_bool initializing, initialized, finalized;

// A forked child has none of the runtime's threads, and would hang in Go.
bool forked;

static void note_fork(void) { forked = true; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

void refuse_after_fork(const char *call) {
	dprintf(STDERR_FILENO, "%s: Rankwire cannot be used in a process that has forked and has not called exec\n", call);
	_exit(1);
}

DEFINE(int, Initialized, (int *flag)) {
	*flag = initialized;
	return 0;
}

// A child's handlers at exit ask this before they would call MPI_Finalize.
DEFINE(int, Finalized, (int *flag)) {
	*flag = finalized || (forked && initialized);
	return 0;
}

// A signal may come while a thread is on a goroutine's small stack. So from MPI_Init on, every
// handler runs on the thread's signal stack.
int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
	static int (*_Atomic next)(int, const struct sigaction *, struct sigaction *);
	if (!next)
		next = dlsym(RTLD_NEXT, "sigaction");
	struct sigaction changed;
	if (action && initializing) {
		changed = *action;
		changed.sa_flags |= SA_ONSTACK;
		action = &changed;
	}
	return next(number, action, old);
}

static sighandler_t install(int number, sighandler_t handler, int flags) {
	struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;
	return sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

// The C library's own do not pass through sigaction. Strict ISO C gets the second.
sighandler_t signal(int number, sighandler_t handler) { return install(number, handler, SA_RESTART); }
sighandler_t __sysv_signal(int number, sighandler_t handler) { return install(number, handler, SA_RESETHAND | SA_NODEFER); }

static struct sigaction own_usr1;

void before_init(void) {
	initializing = true;
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (!sigaction(number, NULL, &action) && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
			sigaction(number, &action, NULL);
	}
	sigaction(SIGUSR1, NULL, &own_usr1);
	setvbuf(stdout, NULL, _IOLBF, 0); // it is a launcher's pipe, where whole blocks would cut the ranks' lines
}

// A rank that is its own monitor reports at SIGUSR1, unless the program has a use for that signal.
void after_init(void) {
	if (own_usr1.sa_handler != SIG_DFL)
		sigaction(SIGUSR1, &own_usr1, NULL);
	initialized = true;
}

void after_finalize(void) { finalized = true; }

// The type is variadic because that of an error handler is.
int invoke(uintptr_t function, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f) {
	return ((int (*)(uintptr_t, ...))function)(a, b, c, d, e, f);
}

uintptr_t allocate(size_t size, size_t alignment) {
	void *memory;
	return posix_memalign(&memory, alignment, size ? size : 1) ? 0 : (uintptr_t)memory;
}

void release(uintptr_t memory) { free((void *)memory); }
