#!/bin/bash
# A node that restarts with no peer up shows all that it showed before.
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 1,2,3
seq 200000 >"$T/numbers"
must cp "$T/numbers" "$T/1/p/f"
must append "$T/2/p/old" renamed
must mv "$T/2/p/old" "$T/2/p/new"
must chmod 640 "$T/3/p/new"
must append "$T/1/p/.state/config" delivery.timeout.ms=1000

snapshot() { (cd "$T/$1/p" && stat -c '%n %i %a %s' -- * && cksum -- *); }
before=$(snapshot 1)
shows_as_before() { same "$(snapshot "$1")" "$before"; }
for n in 2 3; do must shows_as_before $n; done

crash 1
crash 2
stop 3
for n in 1 2 3; do
	start $n
	check "node $n alone: names, inodes, modes and bytes" shows_as_before $n
	check "it knows no controller" holds "$T/$n/.cluster/controller" none
	check "and takes no line" refused read-only "echo alone >>$T/$n/p/f"
	stop $n
done

start 1 2 3
check "together they are in sync" within 30 in_sync p 1,2,3
check "with nothing changed" shows_as_before 2
check "and take lines again" within 10 append "$T/3/p/f" together
check "after the old ones" same "$(tail -n 2 "$T/1/p/f")" "$(lines 200000 together)"
finish
