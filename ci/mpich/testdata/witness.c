// Preloaded before the library, this makes each rank say which one it runs on.

#include <mpi.h>
#include <stdio.h>

static void testify(void) {
	char version[MPI_MAX_LIBRARY_VERSION_STRING];
	int length;
	MPI_Get_library_version(version, &length);
	fprintf(stderr, "library: %.8s\n", version);
}

int MPI_Init(int *argc, char ***argv) {
	testify();
	return PMPI_Init(argc, argv);
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
	testify();
	return PMPI_Init_thread(argc, argv, required, provided);
}
