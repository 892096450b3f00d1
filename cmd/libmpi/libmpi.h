// What the C files and main.go share. No mpi.h is needed: every argument of a call
// is an integer or a pointer, and is passed as a long is.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// DEFINE starts a call's function. The name with MPI_ is weak, so that a profiler can take it.
#define DEFINE(result, name, parameters) \
	result MPI_##name parameters __attribute__((weak, alias("PMPI_" #name))); \
	result PMPI_##name parameters

#pragma GCC visibility push(hidden)

extern bool forked;
_Noreturn void refuse_after_fork(const char *call);

void before_init(void);
void after_init(void);
void after_finalize(void);
void adopt_handlers(void);
void restore_usr1(void);
void exit_if_in_handler(int code);
int invoke(uintptr_t function, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f);
uintptr_t allocate(size_t size, size_t alignment);
void release(uintptr_t memory);
uintptr_t unweighted(void);

enum { OP_SUM, OP_PROD, OP_MIN, OP_MAX };
void combine_long_doubles(int op, bool is_complex, char *dst, const char *a, const char *b, size_t size);
int compare_long_doubles(const char *a, const char *b);

#pragma GCC visibility pop

#ifndef FROM_GO
int rankwireCall(int index, long *args);

static inline int enter(const char *call, int index, long *args) {
	if (forked)
		refuse_after_fork(call);
	return rankwireCall(index, args);
}

#define ABORT(index) \
	DEFINE(int, Abort, (long comm, int code)) { \
		exit_if_in_handler(code); \
		return enter("MPI_Abort", index, (long[]){comm, code}); \
	}

// EXTENSION gives a call the names that it has in MPICH, whose own it is.
#define EXTENSION(name) \
	extern __typeof__(PMPI_##name) MPIX_##name __attribute__((weak, alias("PMPI_" #name))), PMPIX_##name __attribute__((alias("PMPI_" #name)));

// Programs ask these in inner loops, and entering Go takes ten times as long as the answer.
// Each word that is remembered has a handle and its result. Handles with the bit made are the program's.
#define CONSTANT(name, index, made) \
	DEFINE(int, name, (unsigned handle, int *result)) { \
		static _Atomic uint64_t known[256]; \
		uint64_t word = known[handle % 256]; \
		if (word && word >> 32 == handle && result) { \
			*result = (int)word; \
			return 0; \
		} \
		long args[] = {handle, (long)result}; \
		int code = enter("MPI_" #name, index, args); \
		if (!code && !(handle & made)) \
			known[handle % 256] = (uint64_t)handle << 32 | (unsigned)*result; \
		return code; \
	}
#endif
