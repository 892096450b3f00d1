/* What the C benchmarks share.
 *
 *   PROGRAM TEST SIZE[,SIZE...]      prints "test,bytes,usec" rows
 *
 * usec is the median, over BATCHES timed batches, of the slowest rank's time
 * per operation. Lower is better in every row. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 9 };
static const double BATCH_SECONDS = 0.01;

static int rank, size;
static char *sbuf, *rbuf;
static volatile char sink;

struct test {
    const char *name;
    void (*step)(int n);
    int ops;                         /* in a step */
    size_t (*before)(int n);         /* may be NULL. Returns the buffers' length, or 0 for n bytes a rank */
    void (*after)(void);             /* may be NULL */
};

/* An application writes every cache line before it sends it, and reads it once it has come. */
static void produce(char *b, int n) { for (int i = 0; i < n; i += 64) b[i]++; }
static void consume(const char *b, int n) { char s = 0; for (int i = 0; i < n; i += 64) s += b[i]; sink = s; }

static void send_to(int peer, char *b, int n) { MPI_Send(b, n, MPI_BYTE, peer, 0, MPI_COMM_WORLD); }
static void recv_from(int peer, char *b, int n) { MPI_Recv(b, n, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }

static void round_trip(char *out, char *in, int n) {
    if (rank == 0) { produce(out, n); send_to(1, out, n); recv_from(1, in, n); consume(in, n); }
    if (rank == 1) { recv_from(0, in, n); consume(in, n); produce(out, n); send_to(0, out, n); }
}

static void touch(int n) { round_trip(sbuf, rbuf, n); }

static double batch(const struct test *t, int n, long steps) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (long i = 0; i < steps; i++) t->step(n);
    double mine = MPI_Wtime() - start, slowest;
    MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return slowest;
}

static int by_value(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double measure(const struct test *t, int n) {
    size_t bytes = t->before ? t->before(n) : 0;
    if (!bytes) bytes = (size_t)n * size + 1;
    if (posix_memalign((void **)&sbuf, 4096, bytes) || posix_memalign((void **)&rbuf, 4096, bytes))
        MPI_Abort(MPI_COMM_WORLD, 1);
    memset(sbuf, 1, bytes);
    memset(rbuf, 1, bytes);
    batch(t, n, 2); /* connects the peers */
    long steps = 1;
    while (batch(t, n, steps) < BATCH_SECONDS) steps *= 2;
    double seconds[BATCHES];
    for (int i = 0; i < BATCHES; i++) seconds[i] = batch(t, n, steps);
    qsort(seconds, BATCHES, sizeof *seconds, by_value);
    if (t->after) t->after();
    free(sbuf);
    free(rbuf);
    return seconds[BATCHES / 2] / steps / t->ops * 1e6;
}

/* The list of tests ends with one that has no name. */
static int run(const struct test *tests, int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const struct test *t = NULL;
    for (size_t i = 0; argc == 3 && tests[i].name; i++)
        if (!strcmp(argv[1], tests[i].name)) t = &tests[i];
    if (!t || size < 2) {
        fprintf(stderr, "usage, on two or more ranks: %s TEST SIZE[,SIZE...]\n", argv[0]);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    if (rank == 0) puts("test,bytes,usec");
    for (char *s = strtok(argv[2], ","); s; s = strtok(NULL, ",")) {
        double usec = measure(t, atoi(s));
        if (rank == 0) printf("%s,%d,%.4f\n", t->name, atoi(s), usec);
    }
    return MPI_Finalize();
}
