// The peers' side of bench/files: what bench/writebox does, with MPI_File_write_all.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static double together(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Wtime();
}

int main(int argc, char **argv) {
  int dims[3], grid[3], start[3], size[3], rank;
  MPI_Init(&argc, &argv);
  if (argc != 4 || sscanf(argv[2], "%dx%dx%d", dims, dims + 1, dims + 2) != 3 ||
      sscanf(argv[3], "%dx%dx%d", grid, grid + 1, grid + 2) != 3) {
    fprintf(stderr, "usage: writebox FILE AxBxC IxJxK\n");
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int d = 2, rest = rank; d >= 0; rest /= grid[d--]) {
    start[d] = dims[d] * (rest % grid[d]) / grid[d];
    size[d] = dims[d] * (rest % grid[d] + 1) / grid[d] - start[d];
  }
  int count = 0;
  double *data = malloc(sizeof(double) * size[0] * size[1] * size[2]);
  for (int i = start[0]; i < start[0] + size[0]; i++)
    for (int j = start[1]; j < start[1] + size[1]; j++)
      for (int k = start[2]; k < start[2] + size[2]; k++) data[count++] = ((double)i * dims[1] + j) * dims[2] + k;
  MPI_Datatype box;
  MPI_Type_create_subarray(3, dims, size, start, MPI_ORDER_C, MPI_DOUBLE, &box);
  MPI_Type_commit(&box);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);

  MPI_File f;
  double begun = together();
  MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &f);
  MPI_File_set_view(f, 0, MPI_DOUBLE, box, "native", MPI_INFO_NULL);
  double opened = together();
  MPI_File_write_all(f, data, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
  double written = together();
  MPI_File_sync(f);
  MPI_File_close(&f);
  double closed = together();
  if (rank == 0) printf("%f %f\n", written - opened, closed - begun);
  free(data);
  return MPI_Finalize();
}
