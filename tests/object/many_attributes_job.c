/* So many attributes that quadratic time would pass the test's limit many times over. */
// run: 1
#include "check.h"

enum { COUNT = 500000 };

static int keys[COUNT], last_deleted, deleted;

static int note_deletion(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)state;
    CHECK_EQUAL(*(int *)value, key);
    last_deleted = (int)((int *)value - keys);
    deleted++;
    return MPI_SUCCESS;
}

int main(void)
{
    MPI_Comm comm, copy;
    MPI_Init(NULL, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < COUNT; i++) {
        MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &keys[i], NULL);
        MPI_Comm_set_attr(comm, keys[i], &keys[i]);
    }
    MPI_Comm_dup(comm, &copy);
    for (int i = 0; i < COUNT; i += 2)
        MPI_Comm_delete_attr(comm, keys[i]);
    for (int i = 0; i < COUNT; i++) {
        int *value = NULL, found = 0;
        MPI_Comm_get_attr(comm, keys[i], &value, &found);
        CHECK_EQUAL(found, i % 2);
        MPI_Comm_get_attr(copy, keys[i], &value, &found);
        CHECK(found && value == &keys[i]);
    }
    MPI_Comm_free(&comm);
    CHECK(deleted == COUNT && last_deleted == 1);
    MPI_Comm_free(&copy);
    CHECK(deleted == 2 * COUNT && last_deleted == 0);
    for (int i = 0; i < COUNT; i++)
        MPI_Comm_free_keyval(&keys[i]);
    return MPI_Finalize();
}
