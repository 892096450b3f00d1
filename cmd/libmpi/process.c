//go:build linux && cgo

// What a C process needs in order to hold Go's runtime.

#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "libmpi.h"

static atomic_bool initialized, finalized;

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

void before_init(void) {
	adopt_handlers();
	setvbuf(stdout, NULL, _IOLBF, 0); // it is a launcher's pipe, where whole blocks would cut the ranks' lines
}

void after_init(void) {
	restore_usr1();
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
