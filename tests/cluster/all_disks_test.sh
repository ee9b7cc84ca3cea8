#!/bin/bash
# Every disk hangs, and then every disk fails: no sync claims what no disk has.
. "$(dirname "$0")/lib.sh"
on_disks 200M 1 2 3
cluster 3
partition patient 1,2,3 delivery.timeout.ms=120000
partition hasty 1,2,3 delivery.timeout.ms=3000
for name in patient hasty; do must within 30 append_synced "$T/2/$name/f" before; done

stuck_on_disk() { grep -q '^State:.*disk sleep' "/proc/${pid[$1]}"/task/*/status; }

for n in 1 2 3; do hang_disk $n; done
append_synced "$T/2/patient/f" during &
syncer=$!
must within 30 stuck_on_disk 1
check "a sync waits while every disk hangs" not gone $syncer
for n in 1 2 3; do release_disk $n; done
check "and succeeds when they answer" wait $syncer
for name in patient hasty; do check "$name: the ISR is whole" within 60 in_sync $name 1,2,3; done

for n in 1 2 3; do must halt_disk $n; done
for attempt in first second; do
	check "the $attempt sync fails while every disk does" refused . \
		"echo lost | dd of=$T/2/hasty/f oflag=append conv=notrunc,fsync status=none"
done

# A node that had to write its metadata has exited already.
for n in 1 2 3; do
	kill -TERM "${pid[n]}" 2>/dev/null
	check "node $n does not claim a clean stop" exits $n 1
	remount_disk $n
	new_boot $n
done
start 1 2 3
for name in patient hasty; do check "$name: it recovers" within 60 in_sync $name 1,2,3; done
check "with all that was synced" holds "$T/3/patient/f" "$(lines before during)"
check "and nothing that no disk took" holds "$T/3/hasty/f" before
finish
