#!/bin/bash
# A read that waits on .follow: what wakes it, what ends it, and what must not.
# shellcheck disable=SC2317
. "$(dirname "$0")/lib.sh"
cluster 2
partition p 1
A=$T/1/p B=$T/2/p

asleep() { grep -qs request_wait_answer "/proc/$1"/task/*/wchan; }

### Edge-triggered epoll

for n in 1 2; do
	must append "$A/edge$n" 0
	stream_poll "$T/$n/p/.follow/start/edge$n" 100 >"$T/polled" &
	for line in 1 2 3 4 5; do
		must within 20 eval "tail -n 2 $T/polled | xargs | grep -x '$((line - 1)) idle'"
		must append "$A/edge$n" $line
	done
	check "node $n: each line wakes epoll" within 20 grep -x 5 "$T/polled"
	kill $!
done

### Signals. Neither sed nor perl's sysread tries again after EINTR.

must append "$A/f" first
sed -u '' "$B/.follow/start/f" >"$T/sed" &
reader=$!

# outlasts LINE: the reader is still there to copy it. The stat lets the node see the INTERRUPT.
outlasts() { quietly stat "$B/f" && append "$A/f" "$1" && within 20 grep -x "$1" "$T/sed"; }

must within 20 holds "$T/sed" first
for signal in STOP TSTP TTIN WINCH; do
	must within 20 asleep $reader
	must kill -$signal $reader
	must quietly stat "$B/f"
	must kill -CONT $reader
	check "SIG$signal ends no read" outlasts $signal
done

must within 20 asleep $reader
must kill -STOP $reader
must append "$A/f" stopping
check "a reader stops once its read returns" within 20 frozen $reader
must kill -CONT $reader
check "and loses nothing" within 20 grep -x stopping "$T/sed"

must within 20 asleep $reader
must kill -STOP $reader
must quietly stat "$B/f"
must kill -KILL $reader
check "one that was told to stop can be killed" within 20 gone $reader 2>/dev/null

perl -e '$SIG{USR1} = sub {}; warn "ready\n"; sysread STDIN, $line, 99 or print $!' \
	<"$B/.follow/end/f" >"$T/perl" 2>&1 &
must within 20 holds "$T/perl" ready
must within 20 asleep $!
must kill -WINCH $!
must kill -STOP $!
must quietly stat "$B/f"
must kill -CONT $!
must kill -USR1 $!
check "a signal that it handles still ends the read" within 20 grep Interrupted "$T/perl"

### fork() in another thread

must append "$A/g" 0
mkfifo "$T/forks"
read_call fork "$B/.follow/start/g" <"$T/forks" >"$T/followed" 2>"$T/forked" &
exec {forks}>"$T/forks"
for line in 1 2 3; do
	must within 20 holds "$T/followed" "$(seq 0 $((line - 1)))"
	must within 20 asleep $!
	echo $line >&"$forks"
	must within 20 grep -x $line "$T/forked"
	must append "$A/g" $line
done
check "a fork leaves no old bytes in the buffer" within 20 holds "$T/followed" "$(seq 0 3)"
exec {forks}>&-
finish
