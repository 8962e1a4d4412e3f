/* One half of a hotline (src/transport/shm/hotline.h): a reader that takes a copy has both words of
 * the record that it wanted, however far ahead the writer runs.
 *
 * check: RECORDS=4
 * fault: RECORDS=4 STAMP_KEPT
 * fault: RECORDS=4 NO_SECOND_LOOK
 */
byte stamp, first, second;

active proctype writer() {
    byte record = 1;
    do
    :: record <= RECORDS -> /* hotline_pass() */
#ifndef STAMP_KEPT
        stamp = 0;
#endif
        first = record;
        second = record;
        stamp = record;
        record++
    :: else -> break
    od
}

active proctype reader() {
    byte wanted = 1, seen, one, other, again;
    do
    :: wanted <= RECORDS -> /* hotline_read() */
        seen = stamp;
        one = first;
        other = second;
#ifdef NO_SECOND_LOOK
        again = seen;
#else
        again = stamp;
#endif
        if
        :: seen >= wanted ->
            assert(seen != wanted || again != seen || (one == wanted && other == wanted));
            wanted++
        :: else
        fi
    :: else -> break
    od
}
