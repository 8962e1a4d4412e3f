/* The agreement (src/collective/agreement.c): all survivors decide, they decide the same, and the
 * decision has the ballot of each. Any member may die between any two steps, and each of the others
 * learns of that in its own time. A member's ballot is its bit, and the tree is binary.
 *
 * check: MEMBERS=5 DEATHS=2
 * check: MEMBERS=4 DEATHS=3
 * fault: MEMBERS=3 DEATHS=1 ROOT_ASKS_NOBODY
 * fault: MEMBERS=3 DEATHS=1 ROOT_IGNORES_ORPHANS
 * fault: MEMBERS=4 DEATHS=1 SILENT_AFTER_RETURN
 * fault: MEMBERS=3 DEATHS=1 HEARS_THE_DEAD
 */
#define bit_of(member) (1 << (member))
#define has(set, member) (((set) >> (member)) & 1)
#define ALL (bit_of(MEMBERS) - 1)
#define NOBODY 255

#define way(from, to) ((from) * MEMBERS + (to))

/* What is on its way: at most one of each kind between two members, in any order. */
byte ballot_to[MEMBERS * MEMBERS], decision_to[MEMBERS * MEMBERS];
bit question_to[MEMBERS * MEMBERS];

byte dead, deaths, deaths_due = DEATHS;
byte lost[MEMBERS], merged[MEMBERS], heard[MEMBERS], askers[MEMBERS], asked[MEMBERS];
byte told[MEMBERS] = NOBODY, decision[MEMBERS];

hidden byte at, parent, awaited, orphans, each;

/* parent_of(), as `self` sees it. */
inline find_parent(child) {
    parent = NOBODY;
    at = child;
    do
    :: at > 0 && parent == NOBODY -> at = (at - 1) / 2; parent = (has(lost[self], at) -> NOBODY : at)
    :: else -> break
    od;
    at = 0;
    if
    :: parent == NOBODY ->
        do
        :: has(lost[self], at) -> at++
        :: else -> break
        od;
        parent = at;
        orphans = orphans | bit_of(child)
    :: else
    fi
}

/* deliberate() */
inline deliberate() {
    awaited = 0;
    orphans = 0;
    for (each : 0 .. MEMBERS - 1) {
        if
        :: each != self && !has(lost[self], each) ->
            find_parent(each);
            awaited = (parent == self && !has(heard[self], each) -> awaited | bit_of(each) : awaited)
        :: else
        fi
    }
#ifdef ROOT_IGNORES_ORPHANS
    awaited = awaited & ~orphans;
#endif
#ifndef ROOT_ASKS_NOBODY
    for (each : 0 .. MEMBERS - 1) {
        if
        :: has(awaited & orphans & ~asked[self], each) ->
            question_to[way(self, each)] = !has(dead, each);
            asked[self] = asked[self] | bit_of(each)
        :: else
        fi
    }
#endif
    find_parent(self);
    if
    :: !awaited && parent == self -> decision[self] = merged[self] | bit_of(self)
    :: !awaited && parent != self && parent != told[self] ->
        ballot_to[way(self, parent)] = (has(dead, parent) -> 0 : merged[self] | bit_of(self));
        told[self] = parent
    :: else
    fi
}

#ifdef HEARS_THE_DEAD
#define listens true
#else
#define listens !has(lost[self], other)
#endif

/* One process for each pair: what `self` does about `other`, and with itself, its start. */
byte started;

#define lives !has(dead, self)

inline react() {
    if
    :: has(started, self) && !decision[self] -> deliberate(); skip
    :: else
    fi
}

active [MEMBERS * MEMBERS] proctype member() {
    byte self = _pid / MEMBERS, other = _pid % MEMBERS;
end:
    do
    :: d_step { lives && self == other && !has(started, self);
        started = started | bit_of(self); react() }
    :: d_step { lives && self == other && deaths < deaths_due;
        dead = dead | bit_of(self); deaths++;
        for (each : 0 .. MEMBERS - 1) {
            ballot_to[way(each, self)] = 0; decision_to[way(each, self)] = 0;
            question_to[way(each, self)] = 0
        }
        lost[self] = 0; merged[self] = 0; heard[self] = 0; askers[self] = 0; asked[self] = 0;
        told[self] = 0; decision[self] = 0 }
    :: d_step { lives && has(dead & ~lost[self], other);
        lost[self] = lost[self] | bit_of(other); react() }
    :: d_step { lives && listens && ballot_to[way(other, self)];
        merged[self] = merged[self] | ballot_to[way(other, self)];
        ballot_to[way(other, self)] = 0;
        heard[self] = heard[self] | bit_of(other);
#ifdef SILENT_AFTER_RETURN
        askers[self] = (decision[self] -> askers[self] : askers[self] | bit_of(other));
#else
        askers[self] = askers[self] | bit_of(other);
#endif
        react() }
    :: d_step { lives && listens && question_to[way(other, self)];
        question_to[way(other, self)] = 0; askers[self] = askers[self] | bit_of(other) }
    :: d_step { lives && listens && decision_to[way(other, self)];
        decision[self] = (decision[self] -> decision[self] : decision_to[way(other, self)]);
        decision_to[way(other, self)] = 0 }
    :: d_step { lives && decision[self] && has(askers[self], other); /* answer_votes() */
        askers[self] = askers[self] & ~bit_of(other);
        decision_to[way(self, other)] = (has(dead, other) -> 0 : decision[self]) }
    od
}

/* Looks at each state in which nothing more can happen. */
active proctype judge() {
    do
    :: deaths_due > deaths -> deaths_due = deaths /* no more die */
    :: timeout -> break
    od;
    atomic {
        parent = 0;
        for (each : 0 .. MEMBERS - 1) {
            if
            :: !has(dead, each) ->
                parent = (parent -> parent : decision[each]);
                assert(decision[each] == parent && (parent | dead) == ALL)
            :: else
            fi
        }
        skip
    }
}
