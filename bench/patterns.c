/* The loops of patterns/, for any C MPI. That package says what each stands for. */
#include "harness.h"

enum { MIXED_SIZES = 16, GRADIENTS = 8, COLD_BYTES = 128 << 20, COMMAND = 1, MAX_RANKS = 1024, MAX_GAP = 7 };

#define WORLD MPI_COMM_WORLD
#define NEXT ((rank + 1) % size)
#define PREVIOUS ((rank + size - 1) % size)

static void halo(int n) {
    MPI_Request all[4];
    MPI_Irecv(rbuf, n, MPI_BYTE, PREVIOUS, 0, WORLD, all);
    MPI_Irecv(rbuf + n, n, MPI_BYTE, NEXT, 1, WORLD, all + 1);
    produce(sbuf, 2 * n);
    MPI_Isend(sbuf, n, MPI_BYTE, NEXT, 0, WORLD, all + 2);
    MPI_Isend(sbuf + n, n, MPI_BYTE, PREVIOUS, 1, WORLD, all + 3);
    MPI_Waitall(4, all, MPI_STATUSES_IGNORE);
    consume(rbuf, 2 * n);
}

static MPI_Datatype blocks;

static size_t make_blocks(int n, int block, int stride) {
    MPI_Type_vector(n / 8 / block, block, stride, MPI_DOUBLE, &blocks);
    MPI_Type_commit(&blocks);
    return (size_t)n / block * stride;
}

static size_t make_column(int n) { return make_blocks(n, 1, 34); }
static size_t make_face(int n) { return make_blocks(n, 64, 258); }
static void free_blocks(void) { MPI_Type_free(&blocks); }

static void shift(int n) {
    (void)n;
    MPI_Request both[2];
    MPI_Irecv(rbuf, 1, blocks, PREVIOUS, 0, WORLD, both);
    MPI_Isend(sbuf, 1, blocks, NEXT, 0, WORLD, both + 1);
    MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
}

static void farm(int n) {
    if (rank > 0) {
        produce(sbuf, n);
        send_to(0, sbuf, n);
        recv_from(0, rbuf, 8);
    }
    for (int workers = size - 1; rank == 0 && workers > 0; workers--) {
        MPI_Status result;
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &result);
        MPI_Get_count(&result, MPI_BYTE, &n);
        recv_from(result.MPI_SOURCE, rbuf, n);
        consume(rbuf, n);
        send_to(result.MPI_SOURCE, sbuf, 8);
    }
}

static void mixed(int n) {
    static uint32_t random = 1;
    for (int i = 0; i < MIXED_SIZES; i++) {
        random = random * 22695477 + 1;
        uint64_t half = (n >> i) / 2;
        touch(1 + half + (random * half >> 32));
    }
}

static size_t cold_bytes(int n) { (void)n; return COLD_BYTES; }

static void cold(int n) {
    static int at;
    if ((at += n) + n > COLD_BYTES) at = 0;
    round_trip(sbuf + at, rbuf + at, n);
}

/* A C program has no goroutine to spare, and leaves a receive posted. */
static MPI_Request command;

static size_t await_command(int n) {
    (void)n;
    MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, COMMAND, WORLD, &command);
    return 0;
}

static void give_command(void) {
    MPI_Send(NULL, 0, MPI_BYTE, NEXT, COMMAND, WORLD);
    MPI_Wait(&command, MPI_STATUS_IGNORE);
}

static void sum(int n) {
    produce(sbuf, n);
    MPI_Allreduce(sbuf, rbuf, n / 8, MPI_DOUBLE, MPI_SUM, WORLD);
    consume(rbuf, n);
}

static size_t gradient_bytes(int n) { return (size_t)GRADIENTS * n; }

static void buckets(int n) {
    MPI_Request sums[GRADIENTS];
    produce(sbuf, GRADIENTS * n);
    for (int i = 0; i < GRADIENTS; i++) MPI_Iallreduce(MPI_IN_PLACE, sbuf + i * n, n / 4, MPI_FLOAT, MPI_SUM, WORLD, sums + i);
    MPI_Waitall(GRADIENTS, sums, MPI_STATUSES_IGNORE);
}

static void allgather(int n) {
    produce(sbuf, n);
    MPI_Allgather(sbuf, n, MPI_BYTE, rbuf, n, MPI_BYTE, WORLD);
    consume(rbuf, n * size);
}

/* Returns the total. */
static int place(const int *counts, int *starts) {
    int total = 0;
    for (int i = 0; i < size; total += counts[i++]) starts[i] = total;
    return total;
}

static void shuffle(int n) {
    static int given[MAX_RANKS], given_at[MAX_RANKS], got[MAX_RANKS], got_at[MAX_RANKS];
    if (size > MAX_RANKS) MPI_Abort(WORLD, 2);
    for (int to = 0; to < size; to++) given[to] = ((rank + 2 * to) % 4 + 1) * n / 4;
    produce(sbuf, place(given, given_at));
    MPI_Alltoall(given, 1, MPI_INT, got, 1, MPI_INT, WORLD);
    int total = place(got, got_at);
    MPI_Alltoallv(sbuf, given, given_at, MPI_BYTE, rbuf, got, got_at, MPI_BYTE, WORLD);
    consume(rbuf, total);
}

static void require(int holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "rank %d: %s\n", rank, otherwise);
    MPI_Abort(WORLD, 1);
}

/* Some cells of an array, which ends with the last of them. */
static struct scattered {
    int count, length, *indices;
    int64_t *cells;
    MPI_Datatype type;
} boundary, ghosts;
static MPI_Comm ring;

static struct scattered irregular(int count, uint32_t random) {
    struct scattered s = {.count = count, .indices = malloc(count * sizeof(int))};
    require(s.indices != NULL, "out of memory");
    for (int i = 0; i < count; i++) {
        random = random * 22695477 + 1;
        s.length += 1 + (random >> 16) % MAX_GAP;
        s.indices[i] = s.length - 1;
    }
    require(!posix_memalign((void **)&s.cells, 4096, s.length * sizeof *s.cells), "out of memory");
    for (int i = 0; i < s.length; i++) s.cells[i] = (int64_t)rank << 32 | i;
    MPI_Type_create_indexed_block(count, 1, s.indices, MPI_INT64_T, &s.type);
    MPI_Type_commit(&s.type);
    return s;
}

static void free_scattered(struct scattered *s) {
    MPI_Type_free(&s->type);
    free(s->indices);
    free(s->cells);
}

static size_t make_mesh(int n) {
    int count = n < 8 ? 1 : n / 8, from = PREVIOUS, to = NEXT, weight = 1;
    boundary = irregular(count, 1);
    ghosts = irregular(count, 2);
    MPI_Dist_graph_create_adjacent(WORLD, 1, &from, &weight, 1, &to, &weight, MPI_INFO_NULL, 0, &ring);
    return 1;
}

static void mesh(int n) {
    (void)n;
    static const int one = 1;
    static const MPI_Aint start = 0;
    produce((char *)boundary.cells, 8 * boundary.length);
    MPI_Neighbor_alltoallw(boundary.cells, &one, &start, &boundary.type, ghosts.cells, &one, &start, &ghosts.type, ring);
    consume((char *)ghosts.cells, 8 * ghosts.length);
}

static void check_mesh(void) {
    for (int i = 0; i < ghosts.count; i++)
        require(ghosts.cells[ghosts.indices[i]] - boundary.cells[boundary.indices[i]] == (PREVIOUS - rank) * (1LL << 32), "a ghost is wrong");
    MPI_Comm_free(&ring);
    free_scattered(&boundary);
    free_scattered(&ghosts);
}

static char *particles;
static int leaving[MAX_RANKS], leaving_at[MAX_RANKS], arrived[MAX_RANKS], arrived_at[MAX_RANKS];

static size_t make_particles(int n) {
    require(size <= MAX_RANKS, "too many ranks");
    require(!posix_memalign((void **)&particles, 4096, 2 * (size_t)n + 1), "out of memory");
    memset(particles, rank, 2 * (size_t)n);
    leaving[PREVIOUS] = leaving[NEXT] = leaving_at[NEXT] = n;
    return 2 * (size_t)n + 1;
}

static void migrate(int n) {
    produce(particles, n);
    produce(particles + n, n);
    MPI_Alltoall(leaving, 1, MPI_INT, arrived, 1, MPI_INT, WORLD);
    int total = place(arrived, arrived_at);
    MPI_Alltoallv(particles, leaving, leaving_at, MPI_BYTE, rbuf, arrived, arrived_at, MPI_BYTE, WORLD);
    consume(rbuf, total);
}

static void check_particles(void) {
    for (int from = 0; from < size; from++) {
        require(arrived[from] == leaving[from], "a count is wrong");
        for (int i = 0; i < arrived[from]; i++)
            require(rbuf[arrived_at[from] + i] == (char)(particles[i] + from - rank), "a particle is wrong");
    }
    free(particles);
}

static MPI_Win window;

static size_t make_window(int n) {
    int64_t *own;
    MPI_Win_allocate(n, sizeof *own, MPI_INFO_NULL, WORLD, &own, &window);
    MPI_Win_lock_all(0, window);
    return 0;
}

static void free_window(void) {
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void put(int n) {
    produce(sbuf, n);
    MPI_Put(sbuf, n / 8, MPI_INT64_T, NEXT, 0, n / 8, MPI_INT64_T, window);
    MPI_Win_flush(NEXT, window);
}

static void counter(int n) {
    (void)n;
    int64_t one = 1, drawn;
    MPI_Fetch_and_op(&one, &drawn, MPI_INT64_T, NEXT, 0, MPI_SUM, window);
    MPI_Win_flush(NEXT, window);
}

int main(int argc, char **argv) {
    static const struct test tests[] = {
        {"halo", halo, 1}, {"column", shift, 1, make_column, free_blocks}, {"face", shift, 1, make_face, free_blocks},
        {"farm", farm, 1}, {"touch", touch, 2}, {"mixed", mixed, 2 * MIXED_SIZES}, {"cold", cold, 2, cold_bytes},
        {"listener", touch, 2, await_command, give_command}, {"sum", sum, 1}, {"buckets", buckets, GRADIENTS, gradient_bytes},
        {"allgather", allgather, 1}, {"shuffle", shuffle, 1}, {"put", put, 1, make_window, free_window},
        {"counter", counter, 1, make_window, free_window}, {"mesh", mesh, 1, make_mesh, check_mesh},
        {"migrate", migrate, 1, make_particles, check_particles}, {0},
    };
    return run(tests, argc, argv);
}
