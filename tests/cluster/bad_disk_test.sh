#!/bin/bash
# A disk hangs, or fails every call: the other replicas carry on, and nothing is lost.
. "$(dirname "$0")/lib.sh"
# disk_fault's own guard, tried on a tmpfs that it could not harm.
must mkdir "$T/decoy" && must touch "$T/decoy.img" && must mount -t tmpfs none "$T/decoy"
check "disk_fault refuses what is not a loop disk" refused 'not a loop disk' "disk_fault thaw $T/decoy"

on_disks 200M 1 2 3
cluster 3 --set replica.lag.time.max.ms=2000
partition p 1,2,3
others_than=([1]="2,3" [3]="1,2")
writer "$T/2/p/f" w &
load=$!
must advances w

for victim in 3 1; do
	lead "$T/2/p" 1
	hang_disk $victim
	check "a hung disk takes node $victim out of the ISR" within 30 in_sync p "${others_than[victim]}"
	check "health blames the disk" within 30 refused 'check its disk' "isrfs health $T/2"
	check "appends go on" advances w
	check "and syncs" append_synced "$T/2/p/synced" "hung $victim"
	release_disk $victim
	check "it rejoins when the disk answers" within 40 in_sync p 1,2,3
done

for victim in 3 1; do
	lead "$T/2/p" 1
	must halt_disk $victim
	check "a failing disk takes node $victim out of the ISR" within 30 in_sync p "${others_than[victim]}"
	check "it says why" within 10 grep -qi 'input/output error' "$T/log.$victim"
	check "appends go on" advances w
	check "and syncs" append_synced "$T/2/p/synced" "failed $victim"

	# It exits with 1 by itself if its metadata had to be written; otherwise it is stopped here.
	kill -TERM "${pid[victim]}" 2>/dev/null
	check "it ends without claiming a clean stop" exits $victim 1
	remount_disk $victim
	start $victim
	check "it rejoins on the mended disk" within 40 in_sync p 1,2,3
done

touch "$T/stop" && wait $load
check "the writer saw no error" holds "$T/errors.w" ""
for n in 1 2 3; do
	check "replica $n has every line" intact "$T/$n/p/f" w
	check "the synced ones too" holds "$T/$n/p/synced" "$(lines 'hung '{3,1} 'failed '{3,1})"
done
finish
