#!/bin/bash
# A replica that may lack committed lines leads only when told to, and what it lacks is saved.
. "$(dirname "$0")/lib.sh"
cluster 3 --set min.insync.replicas=1 --set delivery.timeout.ms=4000
partition allowed 1,2 unclean.leader.election.enable=true
partition forced 1,2
partition patient 1,2
partition locked 1,2 retention.lock=true
all=(allowed forced patient locked)

for name in "${all[@]}"; do must append "$T/1/$name/f" shared; done
stop 2
for name in "${all[@]}"; do must within 10 in_sync "$name" 1 && must append "$T/1/$name/f" "only-on-1 $name"; done
must gives ok view 1 "$T/3/allowed/f"
must gives ok read 1
crash 1
start 2

check "the setting allows an unclean election" within 30 holds "$T/2/allowed/.state/leader" 2
check "without it there is no leader" within 10 holds "$T/2/forced/.state/leader" none
check "so appends are refused" refused read-only "echo no >>$T/2/forced/f"
check "elect refuses the stale replica" refused . "isrfs elect $T/2/forced --leader 2"
isrfs elect "$T/2/forced" --unclean >"$T/said" 2>&1
check "elect --unclean revives it" same "$?, $(<"$T/2/forced/.state/leader")" "0, 2"
check "and says what may be lost" grep -qiE 'los[ts]' "$T/said"
check "the history has both elections, and who asked" same \
	"$(grep unclean, "$T/2/.cluster/history" | cut -f 3,4 | cut -d : -f 1)" "$(lines $'-\telect node 2 for allowed' $'0\telect node 2 for forced')"
check "under retention.lock nobody chooses the replica" refused retention.lock "isrfs elect $T/2/locked --unclean --leader 2"
for name in allowed forced; do must within 10 append "$T/2/$name/f" replacement; done
check "a descriptor that had read a lost line is ESTALE" within 10 gives ESTALE read 1

start 1
for name in allowed forced; do
	check "$name: the old leader rejoins" within 30 in_sync "$name" 1,2
	check "with its tail replaced" holds "$T/1/$name/f" "$(lines shared replacement)"
	check "the new epoch starts at offset 1" same "$(cut -d' ' -f2 "$T/1/$name/.state/leader-epoch-cache")" "$(lines 0 1)"
	check "the cut line is saved" within 10 grep -rqa "only-on-1 $name" "$T/c/1/lost+found"
	check "and reported" explained 1 "$name.*lost\\+found"
done
check "the partition that waited lost nothing" within 30 holds "$T/2/patient/f" "$(lines shared 'only-on-1 patient')"
finish
