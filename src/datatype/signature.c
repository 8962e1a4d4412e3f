#include "datatype/signature.h"

#include "base/hash.h"
#include "datatype/recipe.h"

bool signature_walk(const struct datatype *type, int64_t count, signature_visitor *visit,
                    void *context)
{
    if (!count || !type->size)
        return true;
    if (type->basic && type->basic->basic_count == 1)
        return visit(type->basic, count * type->basic_count, context);
    const struct recipe *recipe = type->recipe;
    if (recipe->type_count == 1)
        return signature_walk(recipe->types[0], count * recipe_repeats(type, 0), visit, context);
    for (int64_t element = 0; element < count; element++)
        for (int64_t i = 0; i < recipe->type_count; i++)
            if (!signature_walk(recipe->types[i], recipe_repeats(type, i), visit, context))
                return false;
    return true;
}

#define PRIME ((UINT64_C(1) << 61) - 1)
#define RADIX UINT64_C(0x0d6e8feb86659fd9)

/* A signature read as the digits of a number, modulo a prime, so that hashes can be joined. */
struct digits {
    uint64_t value, radix_power;
};

static struct digits join(struct digits first, struct digits second)
{
    unsigned __int128 power = second.radix_power;
    return (struct digits){(uint64_t)((first.value * power + second.value) % PRIME),
                           (uint64_t)(first.radix_power * power % PRIME)};
}

static struct digits repeat(struct digits digits, int64_t count)
{
    struct digits result = {0, 1};
    for (; count > 0; count /= 2, digits = join(digits, digits))
        result = count % 2 ? join(result, digits) : result;
    return result;
}

static struct digits digits_of(const struct datatype *type, int64_t bytes);

/* `bytes` is at most one element's. */
static struct digits digits_within(const struct datatype *type, int64_t bytes)
{
    struct digits result = {0, 1};
    for (int64_t i = 0; bytes > 0; i++) {
        const struct datatype *member = type->recipe->types[i];
        int64_t taken = smaller(bytes, recipe_repeats(type, i) * member->size);
        result = join(result, digits_of(member, taken));
        bytes -= taken;
    }
    return result;
}

static struct digits digits_of(const struct datatype *type, int64_t bytes)
{
    if (!bytes || !type->size)
        return (struct digits){0, 1};
    const struct datatype *basic = type->basic;
    if (basic && basic->basic_count == 1) {
        uint64_t digit = hash_mix(0, (uint64_t)basic->annotated.object.number) % PRIME;
        return repeat((struct digits){digit, RADIX}, bytes / basic->size);
    }
    struct digits whole = digits_within(type, bytes >= type->size ? type->size : 0);
    return join(repeat(whole, bytes / type->size), digits_within(type, bytes % type->size));
}

uint64_t signature_hash(const struct datatype *type, int64_t bytes)
{
    return digits_of(type, bytes).value;
}
