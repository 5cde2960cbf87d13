/* Faults for check-cluster to find, put into a real MPI through its profiling interface. $FAULT chooses one.
   Each strikes rank 1 alone, and only where it handles doubles, so that Horovod's own signalling stays sound. */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int strikes(const char *fault, MPI_Datatype type) {
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank == 1 && type == MPI_DOUBLE && !strcmp(getenv("FAULT"), fault);
}

int MPI_Send(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm world) {
    if (count && strikes("truncate", type)) count = 4;
    if (count && strikes("freeze", type)) raise(SIGSTOP);
    if (count && strikes("die", type)) raise(SIGKILL);
    while (count && strikes("hang", type)) pause();
    return PMPI_Send(data, count, type, to, tag, world);
}

/* Like a fabric that remembers a buffer's first contents for as long as the buffer lives. */
int MPI_Recv(void *data, int count, MPI_Datatype type, int from, int tag, MPI_Comm world, MPI_Status *status) {
    double *last = (double *)data + count - 1, before = count && type == MPI_DOUBLE ? *last : 0;
    int code = PMPI_Recv(data, count, type, from, tag, world, status);
    if (before != 0 && strikes("stale", type)) *last = before;
    return code;
}

static int spoil(int code, void *result, MPI_Datatype type) {
    if (strikes("collectives", type)) ((double *)result)[7] += 1000;
    return code;
}

int MPI_Bcast(void *data, int count, MPI_Datatype type, int root, MPI_Comm world) {
    return spoil(PMPI_Bcast(data, count, type, root, world), data, type);
}

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm world) {
    return spoil(PMPI_Allreduce(in, out, count, type, op, world), out, type);
}

int MPI_Alltoallv(const void *in, const int *in_counts, const int *in_starts, MPI_Datatype in_type, void *out,
                  const int *counts, const int *starts, MPI_Datatype type, MPI_Comm world) {
    return spoil(PMPI_Alltoallv(in, in_counts, in_starts, in_type, out, counts, starts, type, world), out, type);
}
