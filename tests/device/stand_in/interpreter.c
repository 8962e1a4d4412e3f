/* Runs the PTX that Weft writes, as NVIDIA's "Parallel Thread Execution ISA" defines it, and
 * refuses any other. A kernel faults on memory that is misaligned, or that its context cannot
 * reach. */
#include "stand_in.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

enum { MOST_INSTRUCTIONS = 160, MOST_SLOTS = 160, MOST_OPERANDS = 4, NAME_LIMIT = 24, RECENT = 4 };

// clang-format off
enum opcode { MOV, ADD, SUB, MUL, MAD, DIV, SHL, SHR, AND, OR, XOR, SETP, SELP, CVT, LD, ST, BRA, RET };
static const char *const opcodes[] = {"mov", "add", "sub", "mul", "mad", "div", "shl", "shr", "and",
                                      "or", "xor", "setp", "selp", "cvt", "ld", "st", "bra", "ret", NULL};
enum modifier { EQ, NE, LT, LE, GT, GE, IS_NAN, WIDE, V2, PARAM, LO, RN, PLAIN };
static const char *const modifiers[] = {"eq", "ne", "lt", "le", "gt", "ge", "nan", "wide", "v2",
                                        "param", "lo", "rn", NULL};
enum { THREAD, THREADS, BLOCK, BLOCKS, ALWAYS, FIRST_PARAMETER };
// clang-format on

struct type {
    char kind;
    int bits;
};

/* Operands are slots, which hold registers, parameters, constants and labels alike. */
struct instruction {
    enum opcode opcode;
    enum modifier modifier;
    struct type type, source_type;
    int guard, operands[MOST_OPERANDS];
    uint64_t mask, offset;
};

struct program {
    char name[NAME_LIMIT], slot_names[MOST_SLOTS][NAME_LIMIT];
    int parameters, slot_count, length;
    uint64_t slots[MOST_SLOTS];
    struct instruction code[MOST_INSTRUCTIONS];
};

const char *program_name(const struct program *program)
{
    return program->name;
}

int program_parameters(const struct program *program)
{
    return program->parameters;
}

static int index_in(const char *const *words, const char *word)
{
    for (int i = 0; words[i]; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return -1;
}

/* -1 for a register that is not declared, unless this `declares` it. */
static int slot_of(struct program *program, const char *name, bool declares)
{
    for (int i = 0; i < program->slot_count; i++)
        if (strcmp(program->slot_names[i], name) == 0)
            return i;
    if (program->slot_count == MOST_SLOTS || (*name == '%' && !declares))
        return -1;
    snprintf(program->slot_names[program->slot_count], NAME_LIMIT, "%s", name);
    program->slots[program->slot_count] = isdigit(*name) ? strtoull(name, NULL, 0) : 0xbadbadbadbad;
    return program->slot_count++;
}

static bool declare_registers(struct program *program, char **rest)
{
    strtok_r(NULL, " ", rest);
    for (char *name; (name = strtok_r(NULL, " ,;", rest));) {
        char *count = strchr(name, '<'), numbered[NAME_LIMIT];
        if (!count && slot_of(program, name, true) < 0)
            return false;
        for (long i = count ? strtol(count + 1, NULL, 10) : 0; i--;) {
            snprintf(numbered, sizeof numbered, "%.*s%d", (int)(count - name), name, (short)i);
            if (slot_of(program, numbered, true) < 0)
                return false;
        }
    }
    return true;
}

static bool parse_opcode(struct instruction *instruction, char *word)
{
    int opcode = index_in(opcodes, strsep(&word, "."));
    instruction->opcode = (enum opcode)opcode;
    while (word) {
        const char *part = strsep(&word, ".");
        int modifier = index_in(modifiers, part);
        struct type *type = instruction->type.kind ? &instruction->source_type : &instruction->type;
        if (modifier >= 0)
            instruction->modifier = (enum modifier)modifier;
        else if (strcmp(part, "pred") == 0)
            *type = (struct type){'b', 1};
        else if (strchr("usfb", *part) && isdigit(part[1]))
            *type = (struct type){*part, (int)strtol(part + 1, NULL, 10)};
        else
            return false;
    }
    int bits = instruction->modifier == WIDE ? 64 : instruction->type.bits;
    instruction->mask = bits == 64 ? UINT64_MAX : (UINT64_C(1) << bits) - 1;
    return opcode >= 0;
}

static bool parse_instruction(struct program *program, char *word, char **rest)
{
    if (program->length == MOST_INSTRUCTIONS)
        return false;
    struct instruction *instruction = &program->code[program->length++];
    *instruction = (struct instruction){.modifier = PLAIN, .guard = ALWAYS};
    if (*word == '@') {
        instruction->guard = slot_of(program, word + 1, false);
        word = strtok_r(NULL, " ;", rest);
    }
    if (instruction->guard < 0 || !word || !parse_opcode(instruction, word))
        return false;
    for (int i = 0; (word = strtok_r(NULL, " ,;[]{}", rest)); i++) {
        const char *name = strsep(&word, "+");
        if (word)
            instruction->offset = strtoull(word, NULL, 0);
        if (i == MOST_OPERANDS || (instruction->operands[i] = slot_of(program, name, false)) < 0)
            return false;
    }
    return true;
}

/* One statement to a line. */
static bool parse_line(struct program *program, char *line)
{
    static const char *const ignored[] = {".version", ".target", ".address_size", "}", NULL};
    char *rest = NULL, *word = strtok_r(line, " ;", &rest);
    if (!word || index_in(ignored, word) >= 0)
        return true;
    if (strcmp(word, ".visible") == 0)
        return sscanf(rest, ".entry %23[^(]", program->name) == 1;
    if (strcmp(word, ".param") == 0)
        return strcmp(strtok_r(NULL, " ", &rest), ".u64") == 0 &&
               slot_of(program, strtok_r(NULL, ",)", &rest), true) ==
                   FIRST_PARAMETER + program->parameters++;
    if (strcmp(word, ".reg") == 0)
        return declare_registers(program, &rest);
    if (!strchr(word, ':'))
        return parse_instruction(program, word, &rest);
    int label = slot_of(program, strsep(&word, ":"), true);
    if (label >= 0)
        program->slots[label] = (uint64_t)program->length;
    return label >= 0;
}

struct program *program_parse(const char *text)
{
    static const char *const special[] = {"%tid.x", "%ntid.x", "%ctaid.x", "%nctaid.x", "1"};
    struct program *program = calloc(1, sizeof *program);
    for (int i = 0; i < FIRST_PARAMETER; i++)
        slot_of(program, special[i], true);
    char *copy = strdup(text);
    bool is_valid = true;
    for (char *rest = copy; rest && is_valid;)
        is_valid = parse_line(program, strsep(&rest, "\n"));
    free(copy);
    if (is_valid && program->length && program->code[program->length - 1].opcode == RET)
        return program;
    free(program);
    return NULL;
}

static int64_t extended(uint64_t value, int bits)
{
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static double real_of(uint64_t value, int bits)
{
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } number = {value};
    if (bits != 16)
        return bits == 64 ? number.wide : number.narrow;
    int exponent = value >> 10 & 31, fraction = value & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return value & 0x8000 ? -size : size;
}

/* Rounds to nearest. A GPU's short NaNs have every bit but the sign. */
static uint64_t bits_of(double value, int bits)
{
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } number = {0};
    if (bits == 64)
        number.wide = value;
    else if (isnan(value))
        return (UINT64_C(1) << (bits - 1)) - 1;
    else if (bits == 32)
        number.narrow = (float)value;
    if (bits != 16)
        return number.bits;
    int exponent = fabs(value) < 0x1p-14 ? -14 : ilogb(fmin(fabs(value), 0x1p16));
    double size = 1024.0 * (exponent + 14) + rint(ldexp(fabs(value), 10 - exponent));
    return (signbit(value) ? 0x8000 : 0) | (uint64_t)fmin(size, 0x7c00);
}

static bool holds(const struct instruction *instruction, uint64_t a, uint64_t b)
{
    struct type type = instruction->type;
    int order = (a > b) - (a < b);
    if (type.kind == 's') {
        int64_t x = extended(a, type.bits), y = extended(b, type.bits);
        order = (x > y) - (x < y);
    } else if (type.kind == 'f') {
        double x = real_of(a, type.bits), y = real_of(b, type.bits);
        if (isunordered(x, y))
            return instruction->modifier == IS_NAN;
        order = (x > y) - (x < y);
    }
    const bool answers[] = {order == 0, order != 0, order<0, order <= 0, order> 0, order >= 0,
                            false};
    return answers[instruction->modifier];
}

/* A double holds the sum or product of two floats closely enough to round as a float would. */
static uint64_t compute_real(const struct instruction *instruction, uint64_t a, uint64_t b)
{
    int bits = instruction->type.bits;
    if (instruction->opcode == CVT)
        return bits_of(real_of(a, instruction->source_type.bits), bits);
    double x = real_of(a, bits), y = real_of(b, bits);
    return bits_of(instruction->opcode == ADD ? x + y : x * y, bits);
}

struct machine {
    CUcontext context;
    const struct memory *recent[RECENT];
    unsigned misses;
    uint64_t slots[MOST_SLOTS];
};

static char *reach(struct machine *machine, uintptr_t address, size_t bytes)
{
    for (int i = 0; i < RECENT; i++) {
        const struct memory *memory = machine->recent[i];
        if (memory && address >= memory->start && address + bytes <= memory->start + memory->bytes)
            return memory->contents + (address - memory->start);
    }
    const struct memory *memory = memory_at(address);
    if (!memory || address + bytes > memory->start + memory->bytes || memory->kind == REGISTERED ||
        (memory->kind == FROM_POOL && memory->device != machine->context->device) ||
        ((memory->kind == ON_DEVICE || memory->kind == IMPORTED) &&
         memory->context != machine->context))
        return NULL;
    machine->recent[machine->misses++ % RECENT] = memory;
    return memory->contents + (address - memory->start);
}

static CUresult access_memory(struct machine *machine, const struct instruction *instruction)
{
    int count = instruction->modifier == V2 ? 2 : 1, loads = instruction->opcode == LD;
    const int *values = instruction->operands + !loads;
    size_t size = (size_t)instruction->type.bits / 8;
    uintptr_t address =
        machine->slots[instruction->operands[loads ? count : 0]] + instruction->offset;
    REQUIRE(!(address & (count * size - 1)), CUDA_ERROR_MISALIGNED_ADDRESS);
    char *bytes = reach(machine, address, count * size);
    REQUIRE(bytes, CUDA_ERROR_ILLEGAL_ADDRESS);
    for (int i = 0; i < count; i++, bytes += size) {
        uint64_t *value = &machine->slots[values[i]];
        if (!loads) {
            memcpy(bytes, value, size);
            continue;
        }
        *value = 0;
        memcpy(value, bytes, size);
        if (instruction->type.kind == 's')
            *value = (uint64_t)extended(*value, instruction->type.bits);
    }
    return CUDA_SUCCESS;
}

static CUresult run_thread(struct machine *machine, const struct program *program)
{
    uint64_t *slots = machine->slots;
    for (const struct instruction *next = program->code;;) {
        const struct instruction *now = next++;
        if (!slots[now->guard])
            continue;
        uint64_t *out = &slots[now->operands[0]], c = slots[now->operands[3]];
        uint64_t a = slots[now->operands[1]], b = slots[now->operands[2]], mask = now->mask;
        bool is_real = now->type.kind == 'f';
        CUresult fault = CUDA_SUCCESS;
        // clang-format off
        switch (now->opcode) {
        case MOV: *out = a & mask; break;
        case ADD: *out = is_real ? compute_real(now, a, b) : (a + b) & mask; break;
        case SUB: *out = (a - b) & mask; break;
        case MUL: *out = is_real ? compute_real(now, a, b) : (a * b) & mask; break;
        case MAD: *out = (a * b + c) & mask; break;
        case DIV: *out = (a & mask) / (b & mask); break;
        case SHL: *out = (a << b) & mask; break;
        case SHR: *out = (a & mask) >> b; break;
        case AND: *out = a & b & mask; break;
        case OR: *out = (a | b) & mask; break;
        case XOR: *out = (a ^ b) & mask; break;
        case SETP: *out = holds(now, a & mask, b & mask); break;
        case SELP: *out = (c ? a : b) & mask; break;
        case CVT: *out = is_real ? compute_real(now, a, b) : a; break;
        case BRA: next = program->code + *out; break;
        case RET: return CUDA_SUCCESS;
        default:
            if (now->modifier == PARAM)
                *out = a;
            else if ((fault = access_memory(machine, now)))
                return fault;
        }
        // clang-format on
    }
}

/* Backwards, since threads have no order. */
CUresult program_run(const struct program *program, const uint64_t *arguments, unsigned blocks,
                     unsigned threads, CUcontext context)
{
    struct machine machine = {.context = context};
    memcpy(machine.slots, program->slots, sizeof machine.slots);
    memcpy(machine.slots + FIRST_PARAMETER, arguments, program->parameters * sizeof *arguments);
    machine.slots[THREADS] = threads;
    machine.slots[BLOCKS] = blocks;
    CUresult fault = CUDA_SUCCESS;
    for (machine.slots[BLOCK] = blocks; !fault && machine.slots[BLOCK]--;)
        for (machine.slots[THREAD] = threads; !fault && machine.slots[THREAD]--;)
            fault = run_thread(&machine, program);
    return fault;
}
