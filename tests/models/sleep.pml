/* Sleeping and waking (src/transport/sleeper.c, wait.c and progress.c). THREADS of one process wait
 * for two messages. With NETWORK the second comes on a socket, and sleep is on descriptors.
 *
 * A sender's store lies in its store buffer for any time, while its load of the sleeper's word goes
 * ahead. The one assumption about time is that a store which was buffered at an announcement has
 * landed by the end of the first nap, even of one that is cut short. Long naps never end by
 * themselves here, so a wake-up that is lost for longer than a short one leaves a thread stuck.
 *
 * check: THREADS=1
 * check: THREADS=1 NETWORK
 * check: THREADS=2
 * check: THREADS=2 NETWORK
 * fault: THREADS=1 FIRST_NAP_LONG
 * fault: THREADS=1 FUTEX_UNCHECKED
 * fault: THREADS=1 NETWORK BELL_SILENT
 * fault: THREADS=2 NETWORK THREADS_UNTOLD
 * fault: THREADS=2 NETWORK LATE_WAKE_IGNORED
 * fault: THREADS=2 REFUSAL_IGNORED
 */

#define ON_FUTEX 1
#define ON_DESCRIPTORS 2
#define ALL_THREADS ((1 << THREADS) - 1)
#define ME (1 << _pid)

byte asleep;  /* the word's low bits */
byte roused;  /* its count of wake-ups, as the threads whose announcement it has passed */
byte parked;  /* threads in the futex's queue */
bool bell, descriptors_watched, polling;

/* Sets of messages. */
byte buffered, queued, in_socket, delivered;
byte overdue[THREADS]; /* buffered since before the thread's announcement */

/* sleeper_wake(). The compare-and-swap first drains the caller's store buffer. */
inline wake(own_stores) {
    if
    :: asleep ->
        atomic {
            !(buffered & own_stores);
            seen = asleep;
            roused = (asleep -> ALL_THREADS : roused);
            asleep = 0
        }
#ifndef BELL_SILENT
        bell = bell || seen & ON_DESCRIPTORS;
#endif
        atomic { parked = (seen -> 0 : parked); seen = 0 }
    :: else
    fi
}

inline tell_threads() {
#if THREADS > 1 && !defined(THREADS_UNTOLD)
    wake(0)
#else
    skip
#endif
}

/* progress_poll() */
inline poll() {
    if
    :: atomic { !polling; polling = true }
        atomic { worked = queued != 0; delivered = delivered | queued; queued = 0 }
        atomic { worked = worked || in_socket; delivered = delivered | in_socket; in_socket = 0 }
        polling = false;
        if
        :: worked -> tell_threads()
        :: else
        fi
#ifdef REFUSAL_IGNORED
    :: else
#else
    :: else -> has_napped = false /* poll_was_refused */
#endif
    fi
}

#ifdef FIRST_NAP_LONG
#define TIME_IS_UP false
#else
#define TIME_IS_UP (!has_napped && !overdue[_pid])
#endif

inline sleep_on_futex() {
    atomic { seen = asleep; woken = (roused & ME) != 0 }
#ifdef FUTEX_UNCHECKED
    parked = (!woken -> parked | ME : parked);
#else
    atomic { parked = (!(roused & ME) && asleep == seen -> parked | ME : parked); seen = 0 }
#endif
    atomic { !(parked & ME) || TIME_IS_UP; parked = parked & ~ME }
    woken = (roused & ME) != 0
}

inline sleep_on_descriptors() {
    atomic { asleep = asleep | ON_DESCRIPTORS; woken = (roused & ME) != 0 }
    atomic {
        woken || bell || in_socket || TIME_IS_UP;
        rang = !woken && bell;
        woken = woken || bell || in_socket
    }
    asleep = asleep & ~ON_DESCRIPTORS;
    atomic { bell = bell && !rang; rang = false }
    descriptors_watched = false;
#ifndef LATE_WAKE_IGNORED
    woken = woken || roused & ME;
#endif
    if
    :: woken -> tell_threads()
    :: else
    fi
}

#define AWAITED (THREADS == 1 -> 3 : ME)

/* progress_wait(), in its caller's loop. One poll stands for each run of idle ones. */
active [THREADS] proctype waiter() {
    bool announced, has_napped, worked, woken, rang;
    byte seen;
    do
    :: (delivered & AWAITED) == AWAITED -> break
    :: else ->
        poll();
        if
        :: worked
        :: !worked && !announced ->
            atomic { /* sleeper_announce() */
                asleep = asleep | ON_FUTEX;
                roused = roused & ~ME;
                overdue[_pid] = buffered;
                announced = true
            }
        :: !worked && announced ->
            atomic { !polling; polling = true } /* progress_plan_nap() */
            polling = false;
            if
#ifdef NETWORK
            :: atomic { !descriptors_watched; descriptors_watched = true }; sleep_on_descriptors()
#endif
            :: else -> sleep_on_futex()
            fi;
            atomic { woken || !overdue[_pid]; has_napped = true }
        fi;
        atomic { /* start_over() */
            announced = announced && !worked && !woken;
            has_napped = has_napped && announced;
            worked = false;
            woken = false
        }
    od
}

proctype store_buffer(byte message) {
    atomic {
        buffered & message;
        buffered = buffered & ~message;
        queued = queued | message;
        overdue[0] = overdue[0] & ~message;
        overdue[THREADS - 1] = overdue[THREADS - 1] & ~message
    }
}

proctype sender(byte message) {
    byte seen;
    buffered = buffered | message;
    wake(message)
}

init {
    atomic {
        run sender(1);
        run store_buffer(1)
#ifndef NETWORK
        run sender(2);
        run store_buffer(2)
#endif
    }
#ifdef NETWORK
    in_socket = 2
#endif
}
