// What programs do that work on MPICH. The first argument names one habit, and the second is a file.

#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { RANKS = 4, LARGE = 100000 };

static int rank;
static const MPI_Comm world = MPI_COMM_WORLD;
static int out[RANKS * LARGE], in[RANKS * LARGE * 4];

static void clear(void) { memset(in, -1, sizeof in); }

// holds checks room for so many ints, of which the first are filled.
static void holds(const int *room, int size, int step, int filled, int value) {
	for (int i = 0; i < size * step; i++)
		assert(room[i] == (i % step == 0 && i / step < filled ? value : -1));
}

// Each block has n ints, and room for twice as many, step apart.
static void roomy(int n, int step) {
	int counts[RANKS], starts[RANKS], rooms[RANKS], places[RANKS];
	MPI_Datatype spaced;
	MPI_Request request;
	MPI_Type_create_resized(MPI_INT, 0, step * sizeof(int), &spaced);
	MPI_Type_commit(&spaced);
	for (int i = 0; i < RANKS; i++)
		counts[i] = n, starts[i] = i * n, rooms[i] = 2 * n, places[i] = i * 2 * n;
	for (int i = 0; i < RANKS * n; i++)
		out[i] = rank;

	clear();
	MPI_Scatterv(out, counts, starts, MPI_INT, in, 2 * n, spaced, 1, world);
	holds(in, 2 * n, step, n, 1);
	clear();
	MPI_Igatherv(out, n, MPI_INT, in, rooms, places, spaced, 1, world, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	for (int i = 0; rank == 1 && i < RANKS; i++)
		holds(in + places[i] * step, 2 * n, step, n, i);
	clear();
	MPI_Alltoallv(out, counts, starts, MPI_INT, in, rooms, places, spaced, world);
	for (int i = 0; i < RANKS; i++)
		holds(in + places[i] * step, 2 * n, step, n, i);

	MPI_Comm ring;
	MPI_Cart_create(world, 1, (int[]){RANKS}, (int[]){1}, 0, &ring);
	clear();
	MPI_Neighbor_allgather(out, n, MPI_INT, in, 2 * n, spaced, ring);
	holds(in, 2 * n, step, n, (rank + RANKS - 1) % RANKS);
}

static void cramped(void) {
	MPI_Scatterv(out, (int[]){2, 2, 2, 2}, (int[]){0, 2, 4, 6}, MPI_INT, in, rank == 3 ? 1 : 2, MPI_INT, 0, world);
	MPI_Barrier(world);
}

// Two pairs of ranks trade, each in a type of its own. The datatypes of empty blocks are not set.
static void pairs(void) {
	int counts[RANKS] = {0}, starts[RANKS] = {0};
	MPI_Datatype types[RANKS] = {0};
	counts[rank ^ 1] = 1, types[rank ^ 1] = rank < 2 ? MPI_INT : MPI_FLOAT, out[0] = rank;
	MPI_Alltoallw(out, counts, starts, types, in, counts, starts, types, world);
	assert(in[0] == (rank ^ 1));
}

// The others are in the read while the last rank has yet to write.
static void late(const char *path) {
	MPI_File file;
	MPI_Status status;
	int count;
	MPI_File_open(world, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
	if (rank == RANKS - 1) {
		usleep(200000);
		MPI_File_write_at(file, 0, (int[]){5, 6}, 2, MPI_INT, MPI_STATUS_IGNORE);
	}
	MPI_File_read_at_all(file, 0, in, 3, MPI_INT, &status);
	MPI_Get_count(&status, MPI_INT, &count);
	assert(count == 2 && in[1] == 6);

	// Interleaved parts, of which only the first two lie in the file.
	MPI_Datatype spaced;
	MPI_Type_create_resized(MPI_INT, 0, RANKS * sizeof(int), &spaced);
	MPI_Type_commit(&spaced);
	MPI_File_set_view(file, rank * sizeof(int), MPI_INT, spaced, "native", MPI_INFO_NULL);
	MPI_File_read_all(file, in, 3, MPI_INT, &status);
	MPI_Get_count(&status, MPI_INT, &count);
	assert(rank < 2 ? count == 1 && in[0] == 5 + rank : count == 0);
	MPI_File_close(&file);
}

static volatile sig_atomic_t urgent_signals;

static void count_urgent(int number) { urgent_signals++; }

// The garbage of the datatypes makes Go stop its threads.
static void urgent(void) {
	signal(SIGURG, count_urgent);
	for (int i = 0; i < 30; i++) {
		MPI_Datatype type;
		MPI_Type_create_indexed_block(LARGE, 1, out, MPI_INT, &type);
		MPI_Type_free(&type);
	}
	assert(urgent_signals == 0);
	kill(getpid(), SIGURG);
	while (!urgent_signals)
		usleep(1000);
	assert(signal(SIGURG, SIG_DFL) == count_urgent);
}

static void give_up(int number) { MPI_Abort(world, 59); }

static void aborts(void) {
	signal(SIGALRM, give_up);
	if (rank == 0)
		ualarm(50000, 0);
	MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE);
}

static void add_scaled(int *from, int *to, MPI_Count n, MPI_Datatype type, int *factor) {
	assert(n == 2 && type == MPI_INT);
	to[1] += from[1] * *factor;
}

// This is what MPI_Op_create of MPICH 5's Fortran does.
static void fortran(void) {
	int (*create)(void *, void *, int, void *, MPI_Op *) = dlsym(RTLD_DEFAULT, "MPIX_Op_create_x");
	int factor = 10, to[] = {0, 1};
	MPI_Op op;
	assert(create && !create(add_scaled, NULL, 1, &factor, &op));
	MPI_Reduce_local((int[]){0, 2}, to, 2, MPI_INT, op);
	assert(to[1] == 21);
}

static void add_all(void *from, void *to, int *n, MPI_Datatype *type) {
	int size;
	MPI_Type_size(*type, &size);
	for (size_t i = 0; i < *n * size / sizeof(int); i++)
		((int *)to)[i] += ((int *)from)[i];
}

// The datatype of a reduction is freed early, and another is made.
static void freed(void) {
	MPI_Datatype type;
	MPI_Op op;
	MPI_Request request;
	MPI_Op_create(add_all, 1, &op);
	MPI_Type_contiguous(2, MPI_INT, &type);
	MPI_Type_commit(&type);
	if (rank == 0)
		usleep(100000);
	MPI_Iallreduce((int[]){1, 1}, in, 1, type, op, world, &request);
	MPI_Type_free(&type);
	MPI_Type_contiguous(1, MPI_INT, &type);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	assert(in[1] == RANKS);
}

static void *append(void *file) {
	for (int i = 0; i < 10; i++)
		MPI_File_write(file, out, 1000000, MPI_BYTE, MPI_STATUS_IGNORE);
	return NULL;
}

static void appends(const char *path) {
	MPI_File file;
	MPI_Offset size;
	pthread_t threads[4];
	MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
	for (int i = 0; i < 4; i++)
		pthread_create(&threads[i], NULL, append, file);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
	MPI_File_get_size(file, &size);
	assert(size == 4 * 10 * 1000000);
}

static void automatic(void) {
	void *buffer = (void *)-2; // MPI_BUFFER_AUTOMATIC
	int size;
	MPI_Buffer_attach(buffer, 0);
	for (int i = 0; i < 10; i++)
		MPI_Bsend(out, LARGE, MPI_INT, rank ^ 1, 0, world);
	for (int i = 0; i < 10; i++)
		MPI_Recv(in, LARGE, MPI_INT, rank ^ 1, 0, world, MPI_STATUS_IGNORE);
	MPI_Buffer_detach(&buffer, &size);
	assert(buffer == (void *)-2 && size == 0);
}

int main(int argc, char **argv) {
#define IS(name) !strcmp(argv[1], name)
	MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
	MPI_Comm_rank(world, &rank);
	for (int step = 1; IS("roomy") && step <= 2; step++)
		roomy(3, step), roomy(LARGE, step);
	if (IS("cramped")) cramped();
	if (IS("pairs")) pairs();
	if (IS("urgent")) urgent();
	if (IS("aborts")) aborts();
	if (IS("fortran")) fortran();
	if (IS("freed")) freed();
	if (IS("appends") && rank == 0) appends(argv[2]);
	if (IS("automatic")) automatic();
	if (IS("late")) late(argv[2]);
	return MPI_Finalize();
}
