#!/bin/bash
# What each acks mode, fsync and O_SYNC wait for, while a frozen follower holds HW back.
. "$(dirname "$0")/lib.sh"
cluster 3 --set node.timeout.ms=120000 --set replica.lag.time.max.ms=120000 \
	--set delivery.timeout.ms=120000

# Each case has a partition of its own, since writers to one file queue in the kernel.
declare -A mode=([all]=all [close]=close [leader]=1 [fsync]=1 [dsync]=1 [queued-sync]=close)
for name in "${!mode[@]}"; do
	partition "$name" 1,2,3 "acks=${mode[$name]}"
	must touch "$T/2/$name/f"
done
put() { echo line | dd of="$T/2/$1/f" bs=64 status=none oflag=append conv=notrunc "${@:2}"; }

freeze 3
in_background all append "$T/2/all/f" line
in_background close put close
in_background fsync put fsync conv=fsync
in_background dsync put dsync oflag=dsync
in_background queued-sync put queued-sync oflag=sync
check "acks=1 returns without the follower" put leader
check "once the leader has the line" holds "$T/1/leader/.state/leo" 1

must gives ok append 1 "$T/1/close/queued"
check "so does a write under acks=close" gives ok write 1 'first|'
check "and the next" gives ok write 1 'second|'
must within 10 holds "$T/1/close/.state/leo" 3

waiters=(all close fsync dsync queued-sync)
for name in "${waiters[@]}"; do
	must within 10 grep -qx '[1-9]' "$T/2/$name/.state/leo"
	check "$name: two replicas are not enough" waiting "$name"
done
for name in "${!mode[@]}"; do check "$name: the line is hidden" holds "$T/2/$name/f" ""; done

thaw 3
for name in "${waiters[@]}"; do
	check "$name: the third completes it" within 30 ended "$name" 0
	check "$name: success means committed" holds "$T/3/$name/f" line
done
check "close reports the queue committed" gives ok close 1
check "and it is" holds "$T/3/close/queued" "$(lines first second)"
check "the acks=1 line appears" within 10 holds "$T/3/leader/f" line
finish
