/* What fastbox.pml and inbox.pml share: the memory of src/transport/fastbox.h, counted in lines.
 *
 * Steps happen in program order. That is what the C's releases and acquires give, since a reader
 * looks at nothing but what an acquired word covers. The EARLY faults are the lack of one. */

#define REPORT (SIZE / 4)
#define PAYLOAD 255 /* a line's first word, where a record has run over it */

byte word[SIZE + LONGEST]; /* 0, PAYLOAD, or the length of the record that starts here */
byte rest[SIZE + LONGEST]; /* whose bytes fill the line; 0 once they have been read */
byte consumed;

#define next_lap(position) ((position) / SIZE * SIZE + SIZE)
#define position_after(position, lines) \
    ((position) + (lines) < next_lap(position) -> (position) + (lines) : next_lap(position))

inline choose_length(lines) {
    atomic {
        lines = 1;
        do
        :: lines < LONGEST -> lines++
        :: break
        od
    }
}

/* ring_is_free_until() */
inline refresh_limit(end) {
    atomic { limit = (end > limit -> consumed + SIZE : limit) }
}

/* The copying, and record_publish(). Nothing that is still to be read may be overwritten. */
inline write_record(position, lines, mark) {
#ifdef PUBLISH_EARLY
    word[position % SIZE] = lines;
#endif
    do
    :: atomic {
        line < lines;
        assert(rest[position % SIZE + line] == 0);
        rest[position % SIZE + line] = mark;
        word[position % SIZE + line] = (line -> PAYLOAD : word[position % SIZE]);
        line++
    }
    :: atomic { line == lines; word[position % SIZE] = lines; line = 0 }; break
    od
}

/* ring_peek(). Neither old payload nor an old record may pass for a new one. */
inline peek(position, lines, mark) {
    atomic {
        word[position % SIZE] != 0;
        lines = word[position % SIZE];
        mark = rest[position % SIZE];
        assert(lines != PAYLOAD && mark != 0)
    }
}

/* The handler, which must find all of one record. */
inline read_record(position, lines, mark) {
    do
    :: atomic {
        line < lines;
        assert(rest[position % SIZE + line] == mark);
        rest[position % SIZE + line] = 0;
        line++
    }
    :: atomic { line == lines; line = 0; mark = 0 }; break
    od
}

/* ring_advance() and ring_report() */
inline advance(position, lines) {
    atomic {
        position = position_after(position, lines);
        lines = 0;
        if
#ifdef REPORT_LATE
        :: position >= consumed + SIZE -> consumed = position
#else
        :: position >= consumed + REPORT -> consumed = position
#endif
        :: else
        fi
    }
}
