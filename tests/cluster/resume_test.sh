#!/bin/bash
# Streams, pollers, inotify watches, locks, cursors and commands go on through restarts of their node.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/restarts.sh"

cluster 3 --set mount.hold.ms=5min --set lock.grace.ms=5min
partition p 1,2,3
P=$T/2/p FAR=$T/1/p

start_holder

# range_free FILE BYTE
range_free() {
	python3 -c 'import fcntl, sys
fcntl.lockf(open(sys.argv[1], "a"), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(sys.argv[2]))' "$@" 2>/dev/null
}

meanwhile() { append "$FAR/$1.live" during && must mv "$FAR/$1.old" "$FAR/$1.new"; }
heard() { grep -qx "$1" "$T/events"; }

inotifywait -m -e create,modify,move --format '%e %f' "$P" >"$T/events" 2>"$T/watching" &
watcher=$!
must within 30 grep -q established "$T/watching"

for restart in crash_node exit_node execute_anew; do
	name=$restart
	must touch "$FAR/$name".{live,old,flock,fcntl,ofd,awaited,jobs}
	hold all "$P/.follow/end/.all"
	offset=$(<"$FAR/.state/hw")
	must append "$FAR/$name.text" one two three
	hold cut "$P/.follow/start/$name.text"
	hold blocked "$P/.follow/end/$name.live"
	hold polled "$P/.follow/end/$name.live"
	must answers "b'one\\nt'" 'os.read(cut, 5)'
	must answers "b'$offset\\t${name:0:3}'" "os.read(all, $((${#offset} + 4)))"
	does '(reading := later(os.read, blocked, 99))'
	does '(poller := select.epoll()).register(polled, select.EPOLLIN | select.EPOLLET)'
	does '(polling := later(poller.poll))'

	for kind in flock fcntl ofd awaited; do hold "${kind}_fd" "$P/$name.$kind" 'os.O_WRONLY | os.O_APPEND'; done
	does 'fcntl.flock(flock_fd, fcntl.LOCK_EX)'
	does 'fcntl.lockf(fcntl_fd, fcntl.LOCK_EX, 10, 0), fcntl.lockf(fcntl_fd, fcntl.LOCK_UN, 2, 4)'
	does 'fcntl.fcntl(ofd_fd, fcntl.F_OFD_SETLK, ofd_lock)'
	hold far_fd "$FAR/$name.awaited"
	does 'fcntl.flock(far_fd, fcntl.LOCK_EX), (locking := later(fcntl.flock, awaited_fd, fcntl.LOCK_EX))'

	isrfs consume "$P/$name.jobs" --cursor "$name" --follow -- cat >"$T/consumed" &
	consumer=$!
	must append "$FAR/$name.jobs" 1
	must within 30 holds "$T/consumed" 1

	$restart 2 meanwhile "$name"

	check "$restart: a stream goes on within a record" answers "b'wo\\nthree\\n'" 'os.read(cut, 99)'
	check "$restart: and can still go back into its last read" answers "b'three\\n'" 'os.pread(cut, 99, 8)'
	check "$restart: .all goes on within a label" answers "b'${name:3}.text\\tone\\n'" "os.read(all, $((${#name} + 7)))"
	check "$restart: a blocked read gets what came meanwhile" answers "b'during\\n'" 'reading.result()'
	check "$restart: a poller wakes" answers 1 'len(polling.result())'
	check "$restart: inotify tells of an append meanwhile" within 30 heard "MODIFY $name.live"
	check "$restart: and of a rename" within 30 heard "MOVED_TO $name.new"
	must touch "$FAR/$name.later"
	check "$restart: and of what comes later" within 30 heard "CREATE $name.later"

	check "$restart: flock still excludes" not flock -n "$FAR/$name.flock" true
	check "$restart: so does fcntl" not range_free "$FAR/$name.fcntl" 4
	check "$restart: and an OFD lock" not range_free "$FAR/$name.ofd" 0
	check "$restart: a range is still taken here" not range_free "$P/$name.fcntl" 6
	check "$restart: and its gap is free" range_free "$P/$name.fcntl" 4
	check "$restart: the holders can write" answers '{2}' '{os.write(fd, b"x\n") for fd in (flock_fd, fcntl_fd, ofd_fd)}'
	check "$restart: a waiter still waits" answers False 'locking.done()'
	check "$restart: and gets its turn" answers None 'os.close(far_fd) or locking.result()'
	does 'poller.close(), *map(os.close, (all, cut, blocked, polled, flock_fd, fcntl_fd, ofd_fd, awaited_fd))'
	check "$restart: closing releases flock" flock -w 30 "$FAR/$name.flock" true
	check "$restart: and fcntl" within 30 range_free "$FAR/$name.fcntl" 0
	check "$restart: and the OFD lock" within 30 range_free "$FAR/$name.ofd" 0

	must append "$FAR/$name.jobs" 2
	check "$restart: a consumer goes on, and repeats nothing" within 30 holds "$T/consumed" $'1\n2'
	check "$restart: and ends well" kill "$consumer"
	wait "$consumer"
done
kill "$watcher" && wait "$watcher"

### Each of these calls fails if it is made twice.

commands() {
	local n=0
	while [[ ! -e $T/stop ]]; do
		n=$((n + 1))
		(set -C && : >"$P/a$n") && mv "$P/a$n" "$P/b$n" && chmod 600 "$P/b$n" && rm "$P/b$n" &&
			mkdir "$T/2/d$n" && rmdir "$T/2/d$n" &&
			isrfs create "$T/2/e$n" >/dev/null && rmdir "$T/2/e$n" || return
		echo "$n" >"$T/rounds"
	done
}

in_background commands commands
must within 30 test -s "$T/rounds"
for _ in 1 2 3; do crash_node 2 && crash_node 2 && exit_node 2 && execute_anew 2; done
touch "$T/stop"
check "commands under way happen once" within 60 ended commands 0
check "and none fails" holds "$T/errors.commands" ''

### The grace ends

stop 2
must sed -i "s/^lock.grace.ms.*/lock.grace.ms=100/" "$T/c/2/isrfs.conf"
start 2
must touch "$P/lost"{,.range}
hold lost "$P/lost" 'os.O_WRONLY | os.O_APPEND'
hold lost_range "$P/lost.range" 'os.O_WRONLY | os.O_APPEND'
does 'fcntl.flock(lost, fcntl.LOCK_EX), fcntl.lockf(lost_range, fcntl.LOCK_EX)'
crash_node 2 check "a lock passes on when its grace ends" flock -w 60 "$FAR/lost" true
for fd in lost lost_range; do
	check "$fd: its holder's writes fail" answers 'Input/output error' "os.write($fd, b'x\\n')"
done
crash_node 2
check "also after the next restart" answers 'Input/output error' 'os.write(lost, b"x\n")'
check "until it locks again" answers 2 'fcntl.flock(lost, fcntl.LOCK_EX) or os.write(lost, b"y\n")'
check "so only that line is there" holds "$FAR/lost" y
does 'os.close(lost), os.close(lost_range)'
finish
