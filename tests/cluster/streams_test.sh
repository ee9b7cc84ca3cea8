#!/bin/bash
# .from, .follow and .all, on the leader (1), a follower (2) and a node without a replica (3).
# shellcheck disable=SC2317
. "$(dirname "$0")/lib.sh"
cluster 3
partition p 1,2 min.insync.replicas=1
A=$T/1/p B=$T/2/p C=$T/3/p

has_open() { readlink "/proc/$1"/fd/* | grep -Fx "$2"; }

# follow NAME PATH: copies PATH to $T/NAME in the background, as ${follower[NAME]}, once it is open.
declare -A follower
follow() {
	env --default-signal=INT cat "$2" >"$T/$1" 2>"$T/errors.$1" &
	follower[$1]=$!
	must within 20 has_open $! "$2"
}
# exits_with NAME STATUS
exits_with() {
	within 20 gone "${follower[$1]}" || return
	wait "${follower[$1]}"
	same "status $?" "status $2"
}

### Replaying

lines a b c >"$T/batch"
must cp "$T/batch" "$A/f"
must append "$A/g" other
later=$(($(now_ms) + 1))
must within 5 eval "((\$(now_ms) > $later))"
must append "$A/f" d
for n in 1 2 3; do
	F=$T/$n/p/.from
	check "node $n: from the start" holds "$F/start/f" "$(lines a b c d)"
	check "node $n: from inside a batch" holds "$F/2/f" "$(lines c d)"
	check "node $n: from a time" holds "$F/@${later%???}.${later: -3}/f" d
	check "node $n: from the end" holds "$F/end/f" ""
	check "node $n: every file" holds "$F/2/.all" "$(printf '2\tf\tc\n3\tg\tother\n4\tf\td')"
	check "node $n: nothing beyond HW" refused invalid "cat $F/6/f"
	check "node $n: with its cause" explained "$n" 'p/.from/6/f.*EINVAL.*beyond HW, which is 5'
done
check "a time with a space" holds "$B/.from/2020-01-01 9:30/g" other
check "a time to come" holds "$B/.from/2999-01-01/g" ""
check "a START that is none" refused invalid "cat $B/.from/2026-02-30/f"
check "with its cause" explained 2 "p/.from/2026-02-30.*not an offset or a time"
check "a wrong file" refused 'no such' "cat $B/.follow/0/h"
check "with its cause" explained 2 'p/.follow/0/h.*ENOENT.*no file'
check "a stream takes no writes" refused denied "echo x >> $B/.from/0/f"
check "nor can it be removed" refused 'not permitted' "rm -f $B/.from/0/f"
check "nothing lists them" same "$(cd "$B" && find . .from .follow | sort | xargs)" ". ./f ./g .follow .from"
check "a START lists the files" same "$(cd "$B/.from/0" && echo *)" "f g"

head -c 5M /dev/urandom >"$T/random"
head -c 3M /dev/zero >>"$T/random"
must cp "$T/random" "$A/binary"
for n in 2 3; do check "node $n: any bytes" cmp "$T/random" "$T/$n/p/.from/start/binary"; done
check "cp copies a stream" eval "cp $B/.from/start/binary $T/copy && cmp $T/random $T/copy"
check "head gives back what it does not use" same "$({ head -n 1 && head -n 2; } <"$B/.from/0/f" 2>&1)" "$(lines a b c)"
check "tail finds the end" same "$(tail -n 1 "$B/.from/0/f" 2>&1)" d
check "a seek forwards" cmp -i 3000000 "$T/random" "$C/.from/start/binary"
check "a long seek back in .all is refused" refused 'illegal seek' \
	"perl -e 'sysread STDIN, \$b, 9 for 1, 2; sysseek STDIN, 0, 0; sysread STDIN, \$b, 9 or die \$!' <$B/.from/0/.all"
must rm "$A/binary"

### Permissions

must install -m 640 -g 200 /dev/null "$A/secret"
must append "$A/secret" hidden
other="setpriv --reuid 100 --regid 100"
names() { $other "$@" cut -f 2 "$C/.from/start/.all" | sort -u | xargs; }
check "a file's mode guards its stream" refused denied "$other --clear-groups cat $C/.from/0/secret"
check "and its lines in .all" same "$(names --clear-groups)" "f g"
check "where its group sees them" same "$(names --groups 200)" "f g secret"
must chmod 711 "$A"
check "the partition's guards .all" refused denied "$other --clear-groups cat $C/.from/0/.all"
must chmod 755 "$A"

### Following

for n in 2 3; do
	must append "$A/poll$n" old
	in_background "poll$n" stream_poll "$T/$n/p/.follow/start/poll$n" 2 >"$T/polled"
	check "node $n: O_NONBLOCK gives what there is" within 20 holds "$T/polled" "$(lines old idle)"
	must append "$A/f" elsewhere
	must append "$A/poll$n" new
	check "node $n: epoll wakes for this file alone" within 20 holds "$T/polled" "$(lines old idle new idle)"
done

dd if="$B/.follow/end/f" bs=100 >"$T/copied" 2>"$T/progress" &
must within 20 has_open $! "$B/.follow/end/f"
reports() { kill -USR1 "$1" && grep 'records in' "$T/progress"; }
check "a waiting reader's signal handler runs" within 20 reports $!
must append "$A/f" resumed
check "and it reads on" within 20 holds "$T/copied" resumed
kill $!

follow interrupted "$C/.follow/end/g"
kill -INT "${follower[interrupted]}"
check "Ctrl-C ends a follower" exits_with interrupted 130
follow orphan "$C/.follow/end/g"
must rm "$A/g"
check "and so does rm" exits_with orphan 1
check "with its cause" explained 3 'p/.follow/end/g.*ESTALE.*removed'

must append "$A/.state/config" rotate.bytes=64KiB
must touch "$A/log"
for n in 1 2 3; do follow "log$n" "$T/$n/p/.follow/end/log"; done
exec {idle}<"$C/.follow/start/log"
must sh -c "seq 30000 >> $C/log"
must within 20 compgen -G "$C/log.*"
crash 1
check "a follower ends with its node" exits_with log1 1
must sh -c "seq 30001 60000 >> $C/log"
seq 60000 >"$T/numbers"
for n in 2 3; do
	check "node $n: rotation and failover leave no mark" within 30 cmp "$T/numbers" "$T/log$n"
done
check "a reader that stood still misses nothing" cmp "$T/numbers" <(head -n 60000 <&"$idle")
exec {idle}<&-

rotated=("$C"/log.*)
must chmod 600 "${rotated[0]}"
check "a rotated file's mode guards its part" refused denied "$other --clear-groups cat $C/.from/0/log"

exec {idle}<"$C/.follow/start/log"
must rm "${rotated[1]}"
check "a follower that has yet to read a removed file is told" refused stale "cat <&$idle >/dev/null"
exec {idle}<&-

exec {idle}<"$C/.from/0/log"
must append "$B/.state/config" retention.bytes=1
check "an offset before what is kept" within 30 refused invalid "cat $C/.from/0/log >/dev/null"
check "with its cause" explained 3 'p/.from/0/log.*EINVAL.*before what is kept'
check "a reader that retention overtook is told" refused stale "cat <&$idle"
exec {idle}<&-

stop 2
check "a stop ends a follower" exits_with log2 1
check "an outage is EIO, not an empty stream" refused 'input/output' "cat $C/.from/start/f"
start 1 2
must within 30 append "$C/log" 60001
check "a follower sits it out" within 30 grep -qx 60001 "$T/log3"

follow log2 "$B/.follow/end/log"
must quietly isrfs reassign "$A" --replicas 1,3
must append "$A/log" 60002
must append "$T/numbers" 60001 60002
check "on a node that loses its replica it goes on" within 30 holds "$T/log2" 60002
check "and on one that gains one" within 30 cmp "$T/log3" "$T/numbers"
finish
