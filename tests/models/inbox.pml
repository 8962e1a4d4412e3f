/* The inbox (src/transport/shm/inbox.h): each sender's records arrive whole, once and in order, and
 * no sender is ever stuck. Two senders fill it up to three times over.
 *
 * check: SIZE=4 LONGEST=2 SENDERS=2 RECORDS=3
 * check: SIZE=4 LONGEST=2 SENDERS=3 RECORDS=1
 * fault: SIZE=4 LONGEST=2 SENDERS=2 RECORDS=3 CLAIM_BY_STORE
 * fault: SIZE=4 LONGEST=2 SENDERS=2 RECORDS=3 PAYLOAD_UNWIPED
 * fault: SIZE=4 LONGEST=2 SENDERS=2 RECORDS=3 REPORT_EARLY
 */
#include "queue.pml"

byte claims;

active [SENDERS] proctype sender() {
    byte position, limit = SIZE, lines, line, sent;
    do
    :: sent < RECORDS ->
        choose_length(lines);
retry:  /* inbox_claim() is tried until it succeeds. A try that finds no room changes nothing. */
        atomic { claims + lines <= consumed + SIZE; position = claims }
swap:   refresh_limit(position + lines);
        atomic {
            if
            :: position + lines > limit -> position = 0; goto retry
#ifndef CLAIM_BY_STORE
            :: position + lines <= limit && claims != position -> position = claims; goto swap
#endif
            :: else -> claims = position_after(position, lines)
            fi
        }
        write_record(position, lines, 1 + _pid + SENDERS * sent);
        atomic { sent++; position = 0; lines = 0 }
    :: else -> break
    od;
    limit = 0
}

/* inbox_advance() */
inline wipe(position, lines) {
    do
#ifdef PAYLOAD_UNWIPED
    :: atomic { line == 0; word[position % SIZE] = 0; line++ }
#else
    :: atomic {
        position + line < position_after(position, lines);
        word[(position + line) % SIZE] = 0;
        line++
    }
#endif
    :: else -> line = 0; break
    od
}

active proctype reader() {
    byte position, lines, line, mark, total, heard[SENDERS];
    do
    :: total < SENDERS * RECORDS ->
        peek(position, lines, mark);
        atomic {
            assert((mark - 1) / SENDERS == heard[(mark - 1) % SENDERS]);
            heard[(mark - 1) % SENDERS]++;
            total++
        }
        read_record(position, lines, mark);
#ifdef REPORT_EARLY
        consumed = position_after(position, lines);
#endif
        wipe(position, lines);
        advance(position, lines)
    :: else -> break
    od
}
