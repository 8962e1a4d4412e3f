#include "tools/mpiexec/stacks.h"

#include "base/stack.h"

#include <errno.h>
#include <unistd.h>

enum { MOST_TAKEN = 512 }; /* each takes milliseconds */

#define INDENT "      "

void stacks_add(struct stacks *stacks, pid_t process, const char *trace)
{
    bool takes = !trace && process > 0 && stacks->taken_count++ < MOST_TAKEN;
    char *text = text_format("%c%d\n%s\n", takes ? '?' : '@', (int)process, trace ? trace : "");
    byte_queue_append(&stacks->request, text, strlen(text));
    words_add(&stacks->traces, "%s", trace ? trace : "");
    free(text);
}

static char *read_all(int file)
{
    struct byte_queue text = {0};
    char bytes[4096];
    for (ssize_t count; (count = TEMP_FAILURE_RETRY(read(file, bytes, sizeof bytes))) > 0;)
        byte_queue_append(&text, bytes, (size_t)count);
    byte_queue_append(&text, "", 1);
    close(file);
    return text.memory;
}

void stacks_name(struct stacks *stacks, struct words *frames)
{
    char *answer = read_all(stack_name(stacks->request.memory, stacks->request.length));
    text_make_harmless(answer);
    const char *names = answer;
    for (int i = 0; i < stacks->traces.count; i++) {
        const char *end = *names == '\n' ? names : strstr(names, "\n\n");
        if (end) {
            end += end > names;
            words_add(frames, "%.*s", (int)(end - names), names);
            names = end + 1;
        } else {
            struct trace_text bare = {0};
            stack_describe_bare(&bare, stacks->traces.items[i], "");
            words_add(frames, "%s", bare.bytes);
        }
    }
    free(answer);
    free(stacks->request.memory);
    words_free(&stacks->traces);
}

void stacks_draw(struct words *picture, const char *frames, int most)
{
    int count = 0;
    for (const char *letter = frames; *letter; letter++)
        count += *letter == '\n';
    int omitted = count > most ? count - most + 1 : 0;
    for (int i = 0; i < count; i++) {
        int length = (int)strcspn(frames, "\n");
        if (omitted && i == most / 2)
            words_add(picture, INDENT "(%d more)", omitted);
        if (i < most / 2 || i >= most / 2 + omitted)
            words_add(picture, INDENT "%.*s", length, frames);
        frames += length + 1;
    }
}
