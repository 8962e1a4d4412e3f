/* Group operations against plain lists of world ranks. */
// run: 1
// run: 12
#include "check.h"
#include "random.h"

#include <stdbool.h>

enum { MOST = 16 };

struct model {
    int size, members[MOST];
};

static MPI_Group world;

static int position_in(const struct model *model, int member)
{
    for (int i = 0; i < model->size; i++)
        if (model->members[i] == member)
            return i;
    return MPI_UNDEFINED;
}

static void append_if(struct model *to, const struct model *from, const struct model *other,
                      bool shared)
{
    for (int i = 0; i < from->size; i++)
        if ((position_in(other, from->members[i]) != MPI_UNDEFINED) == shared)
            to->members[to->size++] = from->members[i];
}

/* Frees the group. */
static void check_group(MPI_Group group, const struct model *model)
{
    int size = -1;
    int rank = -1;
    MPI_Group_size(group, &size);
    MPI_Group_rank(group, &rank);
    CHECK_EQUAL(size, model->size);
    CHECK_EQUAL(rank, position_in(model, rank_in(MPI_COMM_WORLD)));
    CHECK_EQUAL(group == MPI_GROUP_EMPTY, size == 0);
    int ranks[MOST];
    int found[MOST];
    for (int i = 0; i < MOST; i++)
        ranks[i] = i;
    MPI_Group_translate_ranks(world, size_of(MPI_COMM_WORLD), ranks, group, found);
    for (int i = 0; i < size_of(MPI_COMM_WORLD); i++)
        CHECK_EQUAL(found[i], position_in(model, i));
    MPI_Group_free(&group);
    CHECK(group == MPI_GROUP_NULL);
}

/* Half are strides, which the library stores in another way. */
static MPI_Group random_group(uint64_t *seed, struct model *model)
{
    int size = size_of(MPI_COMM_WORLD);
    MPI_Group group;
    model->size = 0;
    if (random_below(seed, 2)) {
        int first = (int)random_below(seed, size);
        int last = (int)random_below(seed, size);
        int stride = (1 + (int)random_below(seed, 3)) * (last < first ? -1 : 1);
        for (int member = first; (last - member) * stride >= 0; member += stride)
            model->members[model->size++] = member;
        MPI_Group_range_incl(world, 1, (int[][3]){{first, last, stride}}, &group);
        return group;
    }
    for (int64_t tries = random_below(seed, 4 * (int64_t)size); tries > 0; tries--) {
        int member = (int)random_below(seed, size);
        if (position_in(model, member) == MPI_UNDEFINED)
            model->members[model->size++] = member;
    }
    MPI_Group_incl(world, model->size, model->members, &group);
    return group;
}

static void test_random_pair(uint64_t *seed, const struct model *everyone)
{
    struct model a;
    struct model b;
    MPI_Group first = random_group(seed, &a);
    MPI_Group second = random_group(seed, &b);
    MPI_Group result;

    struct model expected = a;
    append_if(&expected, &b, &a, false);
    MPI_Group_union(first, second, &result);
    check_group(result, &expected);

    expected.size = 0;
    append_if(&expected, &a, &b, false);
    MPI_Group_difference(first, second, &result);
    check_group(result, &expected);

    expected.size = 0;
    append_if(&expected, everyone, &a, false);
    MPI_Group_excl(world, a.size, a.members, &result);
    check_group(result, &expected);

    expected.size = 0;
    append_if(&expected, &a, &b, true);
    MPI_Group_intersection(first, second, &result);
    check_group(result, &expected);

    int likeness = a.size == b.size && expected.size == a.size ? MPI_IDENT : MPI_UNEQUAL;
    for (int i = 0; likeness == MPI_IDENT && i < a.size; i++)
        likeness = a.members[i] == b.members[i] ? MPI_IDENT : MPI_SIMILAR;
    int compared = 0;
    MPI_Group_compare(first, second, &compared);
    CHECK_EQUAL(compared, likeness);
    check_group(first, &a);
    check_group(second, &b);
}

static void test_refusals(void)
{
    MPI_Group group;
    int rank = 0;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Group_incl(world, 2, (int[]){0, 0}, &group), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_excl(world, 1, (int[]){MOST}, &group), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_range_incl(world, 1, (int[][3]){{0, 0, 0}}, &group), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Group_range_excl(world, 1, (int[][3]){{0, INT32_MAX, 1}}, &group),
                MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_translate_ranks(world, 1, (int[]){MOST}, world, &rank), MPI_ERR_RANK);
    MPI_Group_translate_ranks(world, 1, (int[]){MPI_PROC_NULL}, MPI_GROUP_EMPTY, &rank);
    CHECK_EQUAL(rank, MPI_PROC_NULL);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    struct model everyone = {.size = size_of(MPI_COMM_WORLD)};
    for (int i = 0; i < everyone.size; i++)
        everyone.members[i] = i;
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++)
        test_random_pair(&seed, &everyone);
    test_refusals();
    MPI_Group_free(&world);
    return MPI_Finalize();
}
