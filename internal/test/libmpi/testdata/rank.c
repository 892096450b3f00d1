// The C side of the tests. Its first argument names what it does.

#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static int rank, size;
static const MPI_Comm world = MPI_COMM_WORLD;

// This is share in mixed_test.go, call for call.
static void share(MPI_Comm c) {
	enum { LARGE = 300000, MOST = 8 };
	static double large[LARGE];
	int me, n, all[MOST], counts[MOST], starts[MOST], blocks[MOST * MOST], own[MOST];
	MPI_Comm_rank(c, &me);
	MPI_Comm_size(c, &n);
	double out = me + 0.5, in;
	MPI_Sendrecv(&out, 1, MPI_DOUBLE, (me + 1) % n, 7, &in, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 7, c, MPI_STATUS_IGNORE);
	assert(in == (me + n - 1) % n + 0.5);
	for (int i = 0; i < LARGE; i++)
		large[i] = me;
	MPI_Allreduce(MPI_IN_PLACE, large, LARGE, MPI_DOUBLE, MPI_SUM, c);
	assert(large[LARGE - 1] == n * (n - 1) / 2);

	MPI_Datatype strided;
	MPI_Type_vector(3, 1, 2, MPI_LONG, &strided);
	MPI_Type_commit(&strided);
	long spread[5] = {me, -1, me + 1, -1, me + 2};
	MPI_Bcast(spread, 1, strided, n - 1, c);
	assert(spread[0] == n - 1 && spread[3] == -1 && spread[4] == n + 1);
	MPI_Type_free(&strided);

	MPI_Allgather(&me, 1, MPI_INT, all, 1, MPI_INT, c);
	MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, 1, MPI_INT, c);
	assert(all[n - 1] == me);
	MPI_Reduce_scatter_block(all, own, 1, MPI_INT, MPI_MAX, c);
	assert(own[0] == n - 1);
	for (int i = 0; i < n; i++)
		counts[i] = i + 1, starts[i] = i * (i + 1) / 2, own[i] = me;
	MPI_Allgatherv(own, me + 1, MPI_INT, blocks, counts, starts, MPI_INT, c);
	assert(blocks[starts[n - 1]] == n - 1);
	MPI_Gatherv(own, me + 1, MPI_INT, blocks, counts, starts, MPI_INT, 0, c);
	MPI_Reduce_scatter(blocks, own, counts, MPI_INT, MPI_SUM, c);
	assert(own[me] == n * me);
	for (int i = 0; i < n; i++)
		counts[i] = 1, starts[i] = i;
	MPI_Alltoallv(all, counts, starts, MPI_INT, own, counts, starts, MPI_INT, c);
	assert(own[n - 1] == n - 1);
	MPI_Barrier(c);
}

static void mixed(void) {
	MPI_Comm dup, part;
	share(world);
	MPI_Comm_dup(world, &dup);
	MPI_Comm_split(dup, rank % 2, -rank, &part);
	share(part);
}

static void mismatch(const char *call) {
	long out[2] = {1, 1}, in[2] = {0, 0};
	int counts[] = {1, 1}, starts[] = {0, 1};
	MPI_Win window;
	if (!strcmp(call, "Allgatherv"))
		MPI_Allgatherv(out, 1, MPI_LONG, in, counts, starts, MPI_LONG, world);
	else if (!strcmp(call, "Gatherv"))
		MPI_Gatherv(out, 1, MPI_LONG, in, counts, starts, MPI_LONG, rank, world);
	else if (!strcmp(call, "Scatterv"))
		MPI_Scatterv(out, counts, starts, MPI_LONG, in, 1, MPI_LONG, 0, world);
	else if (!strcmp(call, "Alltoallv"))
		MPI_Alltoallv(out, counts, starts, MPI_LONG, in, counts, starts, MPI_LONG, world);
	else if (!strcmp(call, "Window"))
		MPI_Win_create(in, sizeof in, 8, MPI_INFO_NULL, world, &window);
	else
		MPI_Recv(in, 2, MPI_LONG, 0, 0, world, MPI_STATUS_IGNORE);
	puts("it succeeded");
}

static void child(void) {
	MPI_Comm parent, both;
	MPI_Comm_get_parent(&parent);
	MPI_Send(&rank, 1, MPI_INT, 0, 0, parent);
	MPI_Intercomm_merge(parent, 1, &both);
	share(both);
}

static volatile sig_atomic_t ticks;

// It needs more stack than a goroutine starts with.
static void tick(int number) {
	volatile char room[12 << 10];
	for (size_t i = 0; i < sizeof room; i++)
		room[i] = number;
	ticks++;
}

static void signals(void) {
	for (int round = 1; round <= 2; round++) {
		setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
		for (int enough = 0; !enough;) {
			enough = ticks > 300 * round;
			MPI_Allreduce(MPI_IN_PLACE, &enough, 1, MPI_INT, MPI_LAND, world);
		}
		signal(SIGALRM, tick); // the first round has the one from before MPI_Init
	}
}

static void forks(void) {
	int status;
	assert(system("exit 3") == 3 << 8);
	if (!fork())
		MPI_Barrier(world);
	wait(&status);
	assert(status == 1 << 8);
	MPI_Barrier(world);
}

static void *talk(void *argument) {
	for (long i = 0, tag = (long)argument; i < 2000; i++) {
		long in;
		MPI_Request both[2];
		MPI_Datatype one;
		MPI_Type_dup(MPI_LONG, &one);
		MPI_Irecv(&in, 1, one, 1 - rank, tag, world, &both[0]);
		MPI_Isend(&i, 1, one, 1 - rank, tag, world, &both[1]);
		MPI_Type_free(&one);
		MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
		assert(in == i);
	}
	return NULL;
}

static void threads(void) {
	pthread_t all[6];
	for (long i = 0; i < 6; i++)
		pthread_create(&all[i], NULL, talk, (void *)i);
	for (int i = 0; i < 6; i++)
		pthread_join(all[i], NULL);
}

static void say(int code) {
	char text[MPI_MAX_ERROR_STRING];
	int length, class;
	MPI_Error_string(code, text, &length);
	MPI_Error_class(code, &class);
	printf("%d %s\n", class, text);
}

static void missing(char **names) {
	MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
	for (; *names; names++) {
		int (*call)(long, ...) = dlsym(RTLD_DEFAULT, *names);
		say(call(0, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L));
	}
}

static void mistakes(void) {
	int two[2] = {0, 0};
	MPI_Datatype loose;
	MPI_File file;
	MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
	MPI_Type_contiguous(2, MPI_INT, &loose);
	say(MPI_Send(two, 1, MPI_INT, 5, 0, world));
	say(MPI_Send(two, -1, MPI_INT, 0, 0, world));
	say(MPI_Send(NULL, 1, MPI_INT, 0, 0, world));
	say(MPI_Send(two, 1, loose, 0, 0, world));
	say(MPI_Barrier(MPI_COMM_NULL));
	say(MPI_Allreduce(two, two + 1, 1, MPI_FLOAT, MPI_BAND, world));
	say(MPI_Sendrecv(two, 2, MPI_INT, 0, 4, two, 1, MPI_INT, 0, 4, world, MPI_STATUS_IGNORE));
	say(MPI_Bsend(two, 1, MPI_INT, 0, 0, world));
	say(MPI_File_open(world, "/no/such", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
	assert(!MPI_Type_create_hindexed(2, (int[]){0, 1}, (MPI_Aint[]){1L << 62, 0}, MPI_INT, &loose));
	say(MPI_Type_create_hvector(1 << 30, 1, 1L << 40, MPI_INT, &loose));

	MPI_Win window;
	void *base;
	MPI_Win_allocate(64, 8, MPI_INFO_NULL, world, &base, &window);
	MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
	MPI_Win_fence(0, window);
	say(MPI_Accumulate(two, 1, MPI_FLOAT, 0, 0, 1, MPI_INT, MPI_SUM, window));
	say(MPI_Accumulate(two, 8, MPI_BYTE, 0, 0, 1, MPI_DOUBLE_INT, MPI_MAXLOC, window));
	say(MPI_Put(two, 1, MPI_INT, 0, 1L << 61, 1, MPI_INT, window));
	MPI_Win_free(&window);
}

int main(int argc, char **argv) {
	int provided;
#define IS(name) !strcmp(argv[1], name)
	if (IS("early"))
		MPI_Barrier(world);
	if (IS("setenv"))
		setenv("RANKWIRE_BTL", "pigeon", 1);
	if (IS("signals"))
		signal(SIGALRM, tick);
	MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
	MPI_Comm_rank(world, &rank);
	MPI_Comm_size(world, &size);
	if (IS("mixed")) mixed();
	if (IS("mismatch")) mismatch(argv[2]);
	if (IS("child")) child();
	if (IS("signals")) signals();
	if (IS("forks")) forks();
	if (IS("threads")) threads();
	if (IS("missing")) missing(argv + 2);
	if (IS("mistakes")) mistakes();
	if (IS("stall")) MPI_Recv(NULL, 0, MPI_INT, 1 - rank, 9, world, MPI_STATUS_IGNORE);
	return MPI_Finalize();
}
