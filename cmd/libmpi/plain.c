//go:build linux && cgo

// The calls and the variables that need nothing of Go.

#include <time.h>

#include "libmpi.h"

static int no_weights, empty_weights, no_status, no_statuses;

int *const MPI_UNWEIGHTED = &no_weights, *const MPI_WEIGHTS_EMPTY = &empty_weights;
int *MPI_F_STATUS_IGNORE = &no_status, *MPI_F_STATUSES_IGNORE = &no_statuses;
int *MPI_F08_STATUS_IGNORE = &no_status, *MPI_F08_STATUSES_IGNORE = &no_statuses;

uintptr_t unweighted(void) { return (uintptr_t)&no_weights; }

// This is MPI_COMM_DUP_FN and its like.
int MPIR_Dup_fn(int object, int key, void *state, void *value, void **copy, int *keep) {
	*copy = value;
	*keep = 1;
	return 0;
}

static double seconds(int (*ask)(clockid_t, struct timespec *)) {
	struct timespec t;
	ask(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec * 1e-9;
}

DEFINE(double, Wtime, (void)) { return seconds(clock_gettime); }
DEFINE(double, Wtick, (void)) { return seconds(clock_getres); }

// MPI has this do nothing unless a profiler replaces it.
DEFINE(int, Pcontrol, (int level, ...)) { return 0; }

DEFINE(long, Aint_add, (long base, long displacement)) { return (unsigned long)base + displacement; }
DEFINE(long, Aint_diff, (long a, long b)) { return (unsigned long)a - b; }

// A handle is an integer already. That of a file is as wide as a pointer.
#define CONVERSIONS(kind, type) \
	DEFINE(int, kind##_c2f, (type handle)) { return handle; } \
	DEFINE(int, kind##_toint, (type handle)) { return handle; } \
	DEFINE(type, kind##_f2c, (unsigned handle)) { return handle; } \
	DEFINE(type, kind##_fromint, (unsigned handle)) { return handle; }

CONVERSIONS(Comm, int)
CONVERSIONS(Errhandler, int)
CONVERSIONS(File, long)
CONVERSIONS(Group, int)
CONVERSIONS(Info, int)
CONVERSIONS(Message, int)
CONVERSIONS(Op, int)
CONVERSIONS(Request, int)
CONVERSIONS(Session, int)
CONVERSIONS(Type, int)
CONVERSIONS(Win, int)
