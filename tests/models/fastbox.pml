/* A fast box (src/transport/fastbox.h, and the one-line path of src/message/direct.h): records of any
 * lengths arrive whole and in order, and the writer is never stuck, for LAPS laps.
 *
 * check: SIZE=8 LONGEST=2 LAPS=3
 * fault: SIZE=8 LONGEST=2 LAPS=3 NEXT_LINE_UNWIPED
 * fault: SIZE=8 LONGEST=2 LAPS=3 WIPE_UNREAD
 * fault: SIZE=8 LONGEST=2 LAPS=3 EASY_PAST_THE_WIPED
 * fault: SIZE=8 LONGEST=2 LAPS=3 PUBLISH_EARLY
 * fault: SIZE=8 LONGEST=2 LAPS=3 REPORT_LATE
 */
#include "queue.pml"

#define MARGIN 1
#define BATCH 3
#define smaller(a, b) ((a) < (b) -> (a) : (b))

/* ring_wipe_until() */
inline wipe_until(end) {
    refresh_limit(end);
    do
#ifdef WIPE_UNREAD
    :: atomic { wiped < end; word[wiped % SIZE] = 0; wiped++ }
#else
    :: atomic {
        end <= limit && wiped < end;
        assert(rest[wiped % SIZE] == 0);
        word[wiped % SIZE] = 0;
        wiped++
    }
#endif
    :: else -> break
    od
}

#ifdef NEXT_LINE_UNWIPED
#define RESERVED (position + lines)
#else
#define RESERVED (position + lines + 1)
#endif

active proctype writer() {
    byte position, easy_limit, wiped = SIZE, limit = SIZE, lines, line;
    do
    :: position < LAPS * SIZE && position + 1 < easy_limit -> /* sent_in_one_line() */
        write_record(position, 1, position + 1);
        position++
    :: position < LAPS * SIZE ->
        choose_length(lines);
        RESERVED <= consumed + SIZE; /* ring_reserve() is tried until it succeeds */
        wipe_until(RESERVED);
        write_record(position, lines, position + 1);
        position = position_after(position, lines); /* ring_move_on() */
        if
        :: wiped <= position + lines + MARGIN -> wipe_until(position + lines + MARGIN + BATCH)
        :: else
        fi;
#ifdef EASY_PAST_THE_WIPED
        atomic { easy_limit = next_lap(position); lines = 0 }
#else
        atomic { easy_limit = smaller(wiped - MARGIN, next_lap(position)); lines = 0 }
#endif
    :: else -> break
    od
}

active proctype reader() {
    byte position, lines, line, mark;
    do
    :: position < LAPS * SIZE ->
        peek(position, lines, mark);
        assert(mark == position + 1);
        read_record(position, lines, mark);
        advance(position, lines)
    :: else -> break
    od
}
