#!/bin/bash
# fcntl locks: as on a local disk within a host, the whole file between hosts, and their waits.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/lockers.sh"
cluster 3 --set node.timeout.ms=300000
partition p 1,2,3
must touch "$T/1/p/f" "$T/local"
f=([1]="$T/1/p/f" "$T/2/p/f" "$T/3/p/f")

### One host

# Before Linux 6.16 the node does not hear of every close() of a read-only descriptor.
access=rw
if lines 6.16 "$(uname -r)" | sort -CV; then access=any; fi
for seed in 1 2; do
	check "random calls fare as on a local disk, seed $seed" \
		lock_compare $seed "${LOCK_STEPS:-600}" $access "$T/local" "${f[1]}"
done
check "a process can hold both kinds of lock" answers "ok ok" "${f[1]}" flock:w wait:w:0:0
check "a virtual file is locked on its host alone" answers ok "$T/1/p/.state/config" set:w:0:0

run_locker a "${f[1]}" set:w:0:1 pause wait:w:1:1 pause
run_locker b "${f[1]}" set:w:1:1 pause wait:w:0:1
must says a ok
must says b ok
resume a
must blocked a
resume b
check "a deadlock is refused" says b "ok EDEADLK"
check "and the other goes on" says a "ok ok"
dismiss a

### Between hosts

run_locker a "${f[1]}" set:w:0:10 pause set:r:0:10 pause set:w:0:10 pause close pause
must says a ok
check "F_GETLK names a holder on this host" answers "w:0:10:${locker[a]}" "${f[1]}" get:r:5:1
check "where another range is free" answers ok "${f[1]}" set:w:10:1
check "another host is kept out of all of it" answers "EAGAIN w:0:0:0" "${f[2]}" set:r:20:1 get:r:20:1
check "but not out of flock" flock -n "${f[2]}" true
resume a
must says a "ok ok"
run_locker b "${f[2]}" get:r:0:0 set:r:0:0 set:w:0:0 pause
check "made shared, it admits readers but no writer" says b "free ok EAGAIN"
resume a
must says a "ok ok EAGAIN"
dismiss b
check "a failed upgrade keeps the read lock" answers "r:0:0:0" "${f[3]}" get:w:0:0
resume a
must says a "ok ok EAGAIN ok"
check "any close releases it" answers ok "${f[3]}" set:w:0:0
dismiss a

run_locker a "${f[1]}" set:r:0:0 pause wait:w:0:0 pause
run_locker b "${f[2]}" set:r:0:0 pause wait:w:0:0
must says a ok
must says b ok
resume a
must blocked a
must quietly locker "${f[1]}" get:r:0:0 # By its end, the cluster knows that a waits.
run_locker c "${f[3]}" wait:w:0:0
resume b
check "two hosts that both upgrade do not hang" says b "ok EDEADLK"
check "an upgrade lets no writer in between" says a "ok ok"
check "who waits" blocked c
dismiss a
check "until the holder is killed" finishes c ok

### Signals

run_locker a "${f[1]}" ofd:w:0:0 close pause
must says a "ok ok"
check "an OFD lock outlasts the close of a duplicate" answers EAGAIN "${f[2]}" set:r:0:0
for n in 1 2; do
	check "a signal ends a wait on node $n" answers "ok EINTR" "${f[n]}" timer:20000 wait:w:0:0
	run_locker "w$n" "${f[n]}" wait:w:0:0
	must blocked "w$n"
	must kill -STOP "${locker[w$n]}"
	must within 20 frozen "${locker[w$n]}"
	must kill -CONT "${locker[w$n]}"
	check "but being stopped and continued does not" blocked "w$n"
done
dismiss a
check "both get the lock in the end" finishes w1 ok
check "one after the other" finishes w2 ok

mapfile -t turns < <(for _ in {1..10}; do lines wait:w:0:0 set:u:0:0 flock:w flock:u; done)
check "no signal interrupts the taking of a free lock" \
	same "$(locker "${f[2]}" timer:500 "${turns[@]}" | sort -u)" ok

### Limits

must chmod 755 "$T"
must quietly install -m 666 /dev/null "$T/1/p/other"
run_locker a "${f[1]}" scatter:16384 set:w:40000:1 set:w:1:1 set:w:40000:1 pause
check "a user's locks are bounded, and merging frees room" says a "ok ENOLCK ok ok"
check "flock counts too" answers ENOLCK "$T/1/p/other" flock:w
check "that is explained" explained 1 'ENOLCK.*full share of the locks'
must cp "$(command -v locker)" "$T/locker"
check "another user is not affected" \
	same "$(setpriv --reuid 1000 --regid 1000 --clear-groups "$T/locker" "$T/1/p/other" set:w:0:0)" ok

run_locker b "${f[1]}" wait:w:0:0
must blocked b
stop 1
check "a node that stops fails its waiters" says b ENOTCONN
check "and lets go" answers ok "${f[2]}" wait:w:0:0
dismiss a
finish
