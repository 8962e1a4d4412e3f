/* The inbox of a job that survives (src/transport/shm/survival.h). A sender may die at any step,
 * even amid a record or holding the lock. The records that were committed arrive whole, once and in
 * order, and no survivor is ever stuck.
 *
 * check: SIZE=4 LONGEST=2 SENDERS=2 RECORDS=3
 * fault: SIZE=4 LONGEST=2 SENDERS=2 RECORDS=3 LOCK_OUTLIVES_HOLDER
 * fault: SIZE=4 LONGEST=2 SENDERS=2 RECORDS=3 COMMIT_EARLY
 * fault: SIZE=4 LONGEST=2 SENDERS=2 RECORDS=3 READS_PAST_COMMIT
 */
#include "queue.pml"

byte committed, holder, sent[SENDERS], finished;
bit dying;

/* Only the first sender dies. The kernel then frees its lock. */
active proctype killer() {
    dying = 1
}

active [SENDERS] proctype sender() {
    byte position, lines, line, self = _pid - 1;
    {
        do
        :: sent[self] < RECORDS ->
            choose_length(lines);
            atomic { /* guarded_inbox_claim(), when it succeeds */
                !holder && committed + lines <= consumed + SIZE;
                holder = 1 + self;
                position = committed
            }
#ifdef COMMIT_EARLY
            committed = position_after(position, lines);
#endif
            do /* over whatever a dead sender has left */
            :: atomic {
                line < lines;
                rest[position % SIZE + line] = 1 + self + SENDERS * sent[self];
                word[position % SIZE + line] = (line -> PAYLOAD : word[position % SIZE]);
                line++
            }
            :: atomic { line == lines; word[position % SIZE] = lines; line = 0 }; break
            od;
            atomic { committed = position_after(position, lines); sent[self]++ }
            atomic { holder = 0; position = 0; lines = 0 }
        :: else -> break
        od
    } unless {
        self == 0 && dying;
#ifndef LOCK_OUTLIVES_HOLDER
        holder = (holder == 1 -> 0 : holder);
#endif
        skip
    }
    finished++
}

active proctype reader() {
    byte position, lines, line, mark, heard[SENDERS];
    do
#ifdef READS_PAST_COMMIT
    :: word[position % SIZE] ->
#else
    :: position != committed ->
#endif
        peek(position, lines, mark);
        atomic {
            assert((mark - 1) / SENDERS == heard[(mark - 1) % SENDERS]);
            heard[(mark - 1) % SENDERS]++
        }
        read_record(position, lines, mark);
        do
        :: atomic {
            position + line < position_after(position, lines);
            word[(position + line) % SIZE] = 0;
            line++
        }
        :: else -> line = 0; break
        od;
        advance(position, lines)
    :: finished == SENDERS && position == committed -> break
    od;
    assert(heard[0] == sent[0] && heard[1] == RECORDS)
}
