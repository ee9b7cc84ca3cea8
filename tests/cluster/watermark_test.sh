#!/bin/bash
# HW waits for the ISR, which shrinks and grows; below min ISR it stands still.
. "$(dirname "$0")/lib.sh"
cluster 3 --set node.timeout.ms=120000
partition p 1,2,3 acks=1 replica.lag.time.max.ms=120000
A=$T/1/p B=$T/2/p
must append "$A/f" m0
must within 10 holds "$B/.state/hw" 1

freeze 3
must append "$A/f" m1 m2
check "the leader's LEO moves" holds "$A/.state/leo" 3
check "so does a follower's" within 10 holds "$B/.state/leo" 3
check "HW waits for the slowest" holds "$A/.state/hw" 1
check "the leader shows how far behind that is" grep -qE '^ *3\s+\S+\s+1\s+2\s' "$A/.state/replicas"
for n in 1 2; do
	check "mount $n hides the lines from read" holds "$T/$n/p/f" m0
	check "from stat" same "$(stat -c %s "$T/$n/p/f")" 3
	check "and from lseek" same "$(tail -c 3 "$T/$n/p/f")" m0
done
check "though they are on the disk" grep -q m2 <(isrfs dump "$T/c/2" p --print-data)

must within 20 append "$A/.state/config" replica.lag.time.max.ms=1500
check "the laggard leaves the ISR" within 20 in_sync p 1,2
check "for the OSR" holds "$B/.state/osr" 3
check "then HW moves" within 10 holds "$B/f" "$(lines m0 m1 m2)"

freeze 2
must append "$A/f" m3
check "a leader alone commits nothing" holds "$A/.state/hw" 3
thaw 2
thaw 3
check "the laggard rejoins" within 30 in_sync p 1,2,3
check "with every line" within 10 holds "$T/3/p/f" "$(lines m0 m1 m2 m3)"

partition pair 1,2 min.insync.replicas=2 acks=1
must append "$T/1/pair/f" kept
must within 10 holds "$T/1/pair/f" kept
crash 2
check "a dead follower leaves at once" within 20 holds "$T/1/pair/.state/isr" 1
check "and, being complete, is in the ELR" holds "$T/1/pair/.state/elr" 2
check "acks=1 is taken below min ISR" append "$T/1/pair/f" hidden
check "but HW stands still" same "$(cat "$T"/1/pair/.state/{leo,hw})" "$(lines 2 1)"
start 2
check "until the ISR is back" within 30 holds "$T/1/pair/f" "$(lines kept hidden)"
check "which empties the ELR" within 10 holds "$T/1/pair/.state/elr" ""
finish
