/* The few symbols of Open MPI's C++ bindings that a program imports just by including its mpi.h. */
#include "support/binding.h"

/* An object of MPI::Comm, MPI::Datatype or MPI::Win. */
struct wrapper {
    const void *methods;
    abi_handle handle;
};

int PMPI_Type_free(MPI_Datatype *datatype);
int PMPI_Win_free(MPI_Win *win);

EXPORT void construct_comm(struct wrapper *comm) __asm__("_ZN3MPI4CommC2Ev");
EXPORT void free_datatype(struct wrapper *datatype) __asm__("_ZN3MPI8Datatype4FreeEv");
EXPORT void free_window(struct wrapper *win) __asm__("_ZN3MPI3Win4FreeEv");

/* The program has the table of virtual methods, if it uses the class. */
EXPORT extern const void *const datatype_methods[] __asm__("_ZTVN3MPI8DatatypeE")
    __attribute__((weak));

/* The derived class's constructor sets the methods. */
void construct_comm(struct wrapper *comm)
{
    comm->handle = null_handle(OBJECT_COMM);
}

void free_datatype(struct wrapper *datatype)
{
    PMPI_Type_free(&datatype->handle);
}

void free_window(struct wrapper *win)
{
    PMPI_Win_free(&win->handle);
}

static void call_cxx_reduction(void (*function)(void), void *in, void *inout, int64_t count,
                               struct datatype *type)
{
    /* An object points past the two words that start its table. */
    struct wrapper datatype = {datatype_methods ? &datatype_methods[2] : NULL,
                               handle_of(type, OBJECT_DATATYPE)};
    ((void (*)(void *, void *, int, struct wrapper *))function)(in, inout, (int)count, &datatype);
}

/* MPI::Op::Init creates an operation with this function, and then replaces it by the next call. */
EXPORT void ompi_mpi_cxx_op_intercept(void)
{
    report_fatal("an MPI::Op was used before MPI::Op::Init finished");
}

EXPORT void ompi_op_set_cxx_callback(MPI_Op handle, void (*function)(void))
{
    struct op *op = handle_look_up(handle, OBJECT_OP);
    if (op)
        op->callback = CALLBACK(function, call_cxx_reduction);
}
