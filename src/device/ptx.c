/* Every kernel is one loop, in which thread t of T takes the elements or units t, t + T, ...
 * Argument n is in %a<n>, and the index in %i. */
#include "device/ptx.h"

#include "datatype/blocks.h"
#include "datatype/kernels.h"

#include <stdarg.h>
#include <stdio.h>

struct ptx_text {
    char *end, *limit;
};

/* A register's % is written @, which spares doubling it; a guard's @ is written ?. */
static PRINTF_LIKE(2, 3) void line(struct ptx_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text->end, (size_t)(text->limit - text->end), format, arguments);
    va_end(arguments);
    for (; *text->end; text->end++)
        *text->end = (char)(*text->end == '@' ? '%' : *text->end == '?' ? '@' : *text->end);
    if (text->end + 1 < text->limit)
        *text->end++ = '\n';
    *text->end = '\0';
}

static void begin(struct ptx_text *text, int arguments)
{
    line(text, ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry " PTX_ENTRY "(");
    for (int i = 0; i < arguments; i++)
        line(text, ".param .u64 p%d%s", i, i + 1 < arguments ? "," : ") {");
    line(text, ".reg .b64 @a<%d>, @d<8>, @i, @step;", arguments);
    line(text, ".reg .b32 @r<8>;\n.reg .b16 @h<2>;\n.reg .pred @p<3>;");
    for (int i = 0; i < arguments; i++)
        line(text, "ld.param.u64 @a%d, [p%d];", i, i);
    line(text, "mov.u32 @r0, @ctaid.x;\nmov.u32 @r1, @ntid.x;\n"
               "mov.u32 @r2, @tid.x;\nmov.u32 @r3, @nctaid.x;\n"
               "mad.lo.u32 @r0, @r0, @r1, @r2;\ncvt.u64.u32 @i, @r0;\n"
               "mul.wide.u32 @step, @r1, @r3;\n"
               "setp.ge.u64 @p0, @i, @a0;\n?@p0 ret;\nNEXT:");
}

static void end(struct ptx_text *text)
{
    line(text, "add.u64 @i, @i, @step;\nsetp.lt.u64 @p0, @i, @a0;\n?@p0 bra NEXT;\nret;\n}");
}

/* A binary search for the run that holds offset %d2. */
static void search_table(struct ptx_text *text)
{
    line(text, "mov.b64 @d3, @a4;\nmov.b64 @d4, @a5;\nHALVE:\n"
               "shr.u64 @d5, @d4, 1;\nsub.u64 @d4, @d4, @d5;\n"
               "mad.lo.u64 @d5, @d5, 16, @d3;\nld.u64 @d6, [@d5];\n"
               "setp.le.u64 @p0, @d6, @d2;\nselp.b64 @d3, @d5, @d3, @p0;\n"
               "setp.gt.u64 @p0, @d4, 1;\n?@p0 bra HALVE;\n"
               "ld.v2.u64 {@d5, @d6}, [@d3];\n"
               "sub.u64 @d2, @d2, @d5;\nadd.u64 @d1, @d1, @d6;");
}

/* %d0 is the unit's packed address, %d1 that of its part, and %d2 its offset there. */
static void write_move(struct ptx_text *text, struct kernel kernel)
{
    begin(text, 6 + 2 * kernel.levels);
    line(text, "mad.lo.u64 @d0, @i, %d, @a2;\nmov.b64 @d1, @a1;\nmad.lo.u64 @d2, @i, %d, @a3;",
         kernel.unit, kernel.unit);
    for (int size = 6; size < 6 + 2 * kernel.levels; size += 2)
        line(text,
             "div.u64 @d3, @d2, @a%d;\nmul.lo.u64 @d4, @d3, @a%d;\nsub.u64 @d2, @d2, @d4;\n"
             "mad.lo.u64 @d1, @d3, @a%d, @d1;",
             size, size, size + 1);
    if (kernel.has_table)
        search_table(text);
    line(text, "add.u64 @d1, @d1, @d2;");
    int from = kernel.direction == PACK, to = !from, bits = 8 * kernel.unit;
    if (kernel.unit == 16)
        line(text, "ld.v2.u64 {@d3, @d4}, [@d%d];\nst.v2.u64 [@d%d], {@d3, @d4};", from, to);
    else
        line(text, "ld.u%d @d3, [@d%d];\nst.u%d [@d%d], @d3;", bits, from, bits, to);
    end(text);
}

/* 'u', 's' or 'f' as in PTX, or 'b' for the upper half of a float. */
struct ptx_number {
    char kind;
    int bits;
};

static const struct ptx_element {
    struct ptx_number value, index;
    bool is_complex;
} elements[ELEMENTS] = {
    [ELEMENT_BYTE] = {.value = {'u', 8}},
    [ELEMENT_INT8] = {.value = {'s', 8}},
    [ELEMENT_INT16] = {.value = {'s', 16}},
    [ELEMENT_INT32] = {.value = {'s', 32}},
    [ELEMENT_INT64] = {.value = {'s', 64}},
    [ELEMENT_UINT8] = {.value = {'u', 8}},
    [ELEMENT_UINT16] = {.value = {'u', 16}},
    [ELEMENT_UINT32] = {.value = {'u', 32}},
    [ELEMENT_UINT64] = {.value = {'u', 64}},
    [ELEMENT_LOGICAL8] = {.value = {'u', 8}},
    [ELEMENT_LOGICAL16] = {.value = {'u', 16}},
    [ELEMENT_LOGICAL32] = {.value = {'u', 32}},
    [ELEMENT_LOGICAL64] = {.value = {'u', 64}},
    [ELEMENT_BFLOAT] = {.value = {'b', 16}},
    [ELEMENT_HALF] = {.value = {'f', 16}},
    [ELEMENT_FLOAT] = {.value = {'f', 32}},
    [ELEMENT_DOUBLE] = {.value = {'f', 64}},
    [ELEMENT_HALF_COMPLEX] = {.value = {'f', 16}, .is_complex = true},
    [ELEMENT_FLOAT_COMPLEX] = {.value = {'f', 32}, .is_complex = true},
    [ELEMENT_DOUBLE_COMPLEX] = {.value = {'f', 64}, .is_complex = true},
    [ELEMENT_FLOAT_INT] = {.value = {'f', 32}, .index = {'s', 32}},
    [ELEMENT_DOUBLE_INT] = {.value = {'f', 64}, .index = {'s', 32}},
    [ELEMENT_LONG_INT] = {.value = {'s', 64}, .index = {'s', 32}},
    [ELEMENT_INT_INT] = {.value = {'s', 32}, .index = {'s', 32}},
    [ELEMENT_SHORT_INT] = {.value = {'s', 16}, .index = {'s', 32}},
    [ELEMENT_FLOAT_FLOAT] = {.value = {'f', 32}, .index = {'f', 32}},
    [ELEMENT_DOUBLE_DOUBLE] = {.value = {'f', 64}, .index = {'f', 64}},
};

/* Two operands as they are computed with: in registers of 32 or 64 bits. */
struct ptx_operands {
    struct ptx_number stored;
    int offset, bits;
    char kind, left[4], right[4];
};

/* From the elements at %d0 and %d1, into registers `first` and the next. */
static struct ptx_operands load(struct ptx_text *text, struct ptx_number number, int offset,
                                int first)
{
    struct ptx_operands operands = {
        number, offset, number.bits == 64 ? 64 : 32, (char)(number.kind == 'b' ? 'f' : number.kind),
        "",     ""};
    for (int side = 0; side < 2; side++) {
        char *name = side ? operands.right : operands.left;
        name[0] = '@';
        name[1] = number.bits == 64 ? 'd' : 'r';
        name[2] = (char)('0' + first + side);
        if (number.kind == 'b')
            line(text, "ld.u16 %s, [@d%d+%d];\nshl.b32 %s, %s, 16;", name, side, offset, name,
                 name);
        else if (number.kind == 'f' && number.bits == 16)
            line(text, "ld.b16 @h0, [@d%d+%d];\ncvt.f32.f16 %s, @h0;", side, offset, name);
        else
            line(text, "ld.%c%d %s, [@d%d+%d];", number.kind, number.bits, name, side, offset);
    }
    return operands;
}

/* The left register, into the element at %d2. A GPU's NaN has all its bits set, and rounding it as
 * the host rounds a bfloat16 would carry into the sign. */
static void store(struct ptx_text *text, const struct ptx_operands *operands)
{
    const char *name = operands->left;
    struct ptx_number stored = operands->stored;
    if (stored.kind == 'b')
        line(text,
             "setp.nan.f32 @p0, %s, %s;\nselp.b32 @r0, 0x7fc00000, %s, @p0;\n"
             "shr.u32 @r1, @r0, 16;\nand.b32 @r1, @r1, 1;\nadd.u32 @r0, @r0, @r1;\n"
             "add.u32 @r0, @r0, 0x7fff;\nshr.u32 @r0, @r0, 16;\nst.u16 [@d2+%d], @r0;",
             name, name, name, operands->offset);
    else if (stored.kind == 'f' && stored.bits == 16)
        line(text, "cvt.rn.f16.f32 @h0, %s;\nst.b16 [@d2+%d], @h0;", name, operands->offset);
    else
        line(text, "st.%c%d [@d2+%d], %s;", stored.kind, stored.bits, operands->offset, name);
}

static void compare(struct ptx_text *text, int predicate, const char *relation,
                    const struct ptx_operands *operands)
{
    line(text, "setp.%s.%c%d @p%d, %s, %s;", relation, operands->kind, operands->bits, predicate,
         operands->left, operands->right);
}

/* Keeps the left operand if %p0 holds. */
static void pick(struct ptx_text *text, const struct ptx_operands *operands)
{
    line(text, "selp.b%d %s, %s, %s, @p0;", operands->bits, operands->left, operands->left,
         operands->right);
}

static void combine(struct ptx_text *text, enum reduction reduction,
                    const struct ptx_operands *operands)
{
    static const char *const logic[] = {"and", "or", "xor"};
    const char *left = operands->left, *right = operands->right;
    int bits = operands->bits;
    bool is_sum = reduction == REDUCTION_SUM;
    if (is_sum || reduction == REDUCTION_PROD) {
        const char *real = is_sum ? "add.rn.f" : "mul.rn.f", *whole = is_sum ? "add.u" : "mul.lo.u";
        line(text, "%s%d %s, %s, %s;", operands->kind == 'f' ? real : whole, bits, left, left,
             right);
    } else if (reduction <= REDUCTION_MAX) {
        compare(text, 0, reduction == REDUCTION_MIN ? "lt" : "gt", operands);
        pick(text, operands);
    } else if (reduction <= REDUCTION_BXOR) {
        line(text, "%s.b%d %s, %s, %s;", logic[reduction - REDUCTION_BAND], bits, left, left,
             right);
    } else {
        line(text,
             "setp.ne.u%d @p0, %s, 0;\nsetp.ne.u%d @p1, %s, 0;\n%s.pred @p0, @p0, @p1;\n"
             "selp.b%d %s, 1, 0, @p0;",
             bits, left, bits, right, logic[reduction - REDUCTION_LAND], bits, left);
    }
}

static void locate(struct ptx_text *text, enum reduction reduction,
                   const struct ptx_operands *value, const struct ptx_operands *index)
{
    compare(text, 0, reduction == REDUCTION_MINLOC ? "lt" : "gt", value);
    compare(text, 1, "eq", value);
    compare(text, 2, "lt", index);
    line(text, "and.pred @p1, @p1, @p2;\nor.pred @p0, @p0, @p1;");
    pick(text, value);
    pick(text, index);
}

/* A complex product is left to the host, whose C library treats infinities in its own way. */
static bool write_reduction(struct ptx_text *text, struct kernel kernel)
{
    struct ptx_element element = elements[kernel.element];
    if (!element.value.bits || (element.is_complex && kernel.reduction != REDUCTION_SUM))
        return false;
    int second = (int)larger(element.value.bits, element.index.bits) / 8;
    int extent = element.is_complex || element.index.bits ? 2 * second : second;
    begin(text, 4);
    for (int operand = 0; operand < 3; operand++)
        line(text, "mad.lo.u64 @d%d, @i, %d, @a%d;", operand, extent, operand + 1);
    for (int part = 0; part <= element.is_complex; part++) {
        struct ptx_operands value = load(text, element.value, part * second, 4);
        if (element.index.bits) {
            struct ptx_operands index = load(text, element.index, second, 6);
            locate(text, kernel.reduction, &value, &index);
            store(text, &index);
        } else {
            combine(text, kernel.reduction, &value);
        }
        store(text, &value);
    }
    end(text);
    return true;
}

bool ptx_write(struct kernel kernel, char text[static PTX_LIMIT])
{
    struct ptx_text writer = {text, text + PTX_LIMIT};
    if (kernel.element != ELEMENT_NONE)
        return write_reduction(&writer, kernel);
    write_move(&writer, kernel);
    return true;
}
