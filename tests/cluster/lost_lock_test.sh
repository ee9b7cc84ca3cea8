#!/bin/bash
# What is written under a lock lands before the next holder's lines, or not at all.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/lockers.sh"
on_hosts 3
cluster 3
partition p 1,2,3 acks=close
kinds=(flock posix ofd)
declare -A take=([flock]=flock:w [posix]=wait:w:0:0 [ofd]=ofd:w:0:0)

### A holder that is cut off

for kind in "${kinds[@]}"; do
	run_locker "$kind" "$T/3/p/$kind" "${take[$kind]}" 'write:first|' pause 'write:queued|half' pause \
		'write:late|' "${take[$kind]}" 'write:again|'
	must says "$kind" "ok ok"
	must within 20 holds "$T/1/p/$kind" first
done
run_locker plain "$T/3/p/plain" 'write:first|' pause 'write:queued|' pause
must within 20 holds "$T/1/p/plain" first

# These write blocks that end in the middle of a line. Each loses the start of one with its lock.
run_locker repeats "$T/3/p/repeats" flock:w 'write:first|to' pause 'write:rn|next|' flock:w 'write:rn|next|'
run_locker goes-on "$T/3/p/goes-on" flock:w 'write:first|' pause 'write:lost|to' flock:w 'write:rn|next|'
run_locker unaware "$T/3/p/unaware" flock:w 'write:first|to' pause flock:w 'write:rn|next|'
for name in repeats goes-on unaware; do must within 20 holds "$T/1/p/$name" first; done

cut_off 3
for kind in "${kinds[@]}" plain; do resume "$kind"; done
for kind in "${kinds[@]}"; do
	must says "$kind" "ok ok ok"
	check "$kind: another host gets the lock" \
		answers "ok ok" "$T/1/p/$kind" "${take[$kind]}" 'write:successor|'
done
reconnect 3
must within 30 in_sync p 1,2,3
check "the loss is explained" within 20 explained 3 'EIO.*lost its lock'
for kind in "${kinds[@]}"; do
	resume "$kind"
	check "$kind: writes fail until it locks again" says "$kind" "ok ok ok EIO ok ok"
	check "$kind: nothing from under the lost lock lands" \
		within 20 holds "$T/1/p/$kind" "$(lines first successor again)"
done
for name in repeats goes-on unaware; do
	resume "$name"
	check "$name: under a new lock, no line lands without its start" \
		within 20 holds "$T/1/p/$name" "$(lines first next)"
done
check "a writer without a lock loses nothing" within 20 holds "$T/1/p/plain" "$(lines first queued)"
dismiss plain

### A holder that is killed while its lines cannot be committed

must append "$T/1/p/.state/config" min.insync.replicas=3
stop 3
for kind in "${kinds[@]}"; do
	run_locker "$kind" "$T/2/p/$kind" "${take[$kind]}" 'write:last|' pause
	must says "$kind" "ok ok"
	dismiss "$kind"
done
check "flock is not passed on" not flock -n "$T/1/p/flock" true
for kind in posix ofd; do
	check "nor is $kind" answers EAGAIN "$T/1/p/$kind" set:w:0:0
done
launch 3
for kind in "${kinds[@]}"; do
	must answers ok "$T/1/p/$kind" "${take[$kind]}"
	check "$kind: the next holder sees the lines" same "$(tail -n 1 "$T/1/p/$kind")" last
done
finish
