#!/bin/bash
# isrfs consume and .state/cursors: at least once, one holder, and every loss reported.
# shellcheck disable=SC2016
. "$(dirname "$0")/lib.sh"
cluster 3 --set node.timeout.ms=300000
partition p 1,2
A=$T/1/p B=$T/2/p C=$T/3/p
other="setpriv --reuid 100 --regid 100 --clear-groups"
prints() { same "$(timeout 30 isrfs consume "${@:2}")" "$1"; }
stands() { grep -x "$2" "$1/.state/cursors"; }
says() { grep -qE "$1" "$T/said" || ! cat "$T/said"; }

must append "$A/f" a b
must append "$A/g" other
must append "$A/f" c d e

### Delivery

check "a failure names the offset" refused 'offset 3: .*status 1' "isrfs consume $B/f --cursor job -- grep -qv c"
check "and the cursor stays there, on every host" holds "$C/.state/cursors" 'job 2 4'
check "it resumes on a host without a replica" prints "$(lines '3 c' '4 d' '5 e')" \
	"$C/f" --cursor job -- sh -c 'echo $ISRFS_OFFSET $(cat)'
check "then there is nothing" prints '' "$A/f" --cursor job
check "status.json has the cursor" same "$(jq -c .cursors "$A/.state/status.json")" '[{"name":"job","offset":6,"lag":0}]'
check "--batch" prints "$(lines 'a b' 'c d' e)" "$A/f" --cursor pairs --batch 2 -- xargs
check "a missing command" refused 'cannot run nothing' "isrfs consume $A/f --cursor idle -- nothing"
check "output that cannot be written" refused 'cannot write' "isrfs consume $A/f --cursor idle >/dev/full"
check "neither moves the cursor" quietly stands "$A" 'idle 0 6'

head -c 3000000 /dev/urandom >"$T/binary"
partition big 1,2,3
must cp "$T/binary" "$T/1/big/f"
check "bytes arrive exactly" cmp "$T/binary" <(isrfs consume "$T/2/big/f" --cursor all)
check "a command need not read them" isrfs consume "$T/2/big/f" --cursor deaf --batch 100000 -- true

### Setting and deleting

must append "$B/.state/cursors" 'job 4' 'pairs END' 'idle delete'
check "cursors are set and deleted" holds "$C/.state/cursors" "$(lines 'job 4 2' 'pairs 6 0')"
check "and consumed from there" prints "$(lines d e)" "$C/f" --cursor job
for bad in 'job 7:above HW' 'job 99999999999999999999:above HW' 'job -1:not an offset' 'job:not two words'; do
	check "'${bad%:*}' is refused" refused invalid "echo '${bad%:*}' >$A/.state/cursors"
	check "as ${bad#*:}" explained 1 "EINVAL.*${bad#*:}"
done
check "an unknown cursor" refused 'no such file' "env printf 'job 0\nnone 0\n' >$A/.state/cursors"
check "is named" explained 1 "no cursor 'none'"
check "and the write changes nothing" quietly stands "$A" 'job 6 0'
check "a wrong file" refused 'belongs to another file, f' "isrfs consume $A/g --cursor job"
check "is explained too" explained 1 'p/g.*EINVAL.*another file'
check "a file elsewhere" refused 'not a file in an isrfs' "isrfs consume $T/binary --cursor job"
check "a directory" refused 'not a file in an isrfs' "isrfs consume $A --cursor job"
for usage in '' '--cursor a/b' '--cursor a --batch 0' '--cursor a cat' '--cursor a --'; do
	check "'$usage' is wrong usage" same "$(eval "isrfs consume $A/f $usage" 2>/dev/null; echo $?)" 2
done

must append "$T/1/big/.all" mine
check "a file named .all is not given the others' records" prints mine "$T/1/big/.all" --cursor odd

### Users

must cp "$(command -v isrfs)" "$T/isrfs"
check "a reader may consume" same "$($other "$T/isrfs" consume "$A/g" --cursor mine)" other
check "but not with another's cursor" refused 'belongs to user 0' "$other $T/isrfs consume $A/f --cursor job"
check "nor set one" refused denied "$other sh -c 'echo mine 0 >$A/.state/cursors'"
must chmod 600 "$A/g"
check "one who may not read may not consume" refused denied "$other $T/isrfs consume $A/g --cursor mine"
must rm "$A/g"
check "a cursor outlasts its file" quietly stands "$B" 'mine [0-9]* 0'

### A consumer's end

must append "$T/1/big/g" a
in_background doomed isrfs consume "$T/3/big/g" --cursor doomed --follow -- true
must within 20 stands "$T/1/big" 'doomed [1-9][0-9]* 0'
must append "$T/1/big/.state/cursors" 'doomed delete'
check "a follower ends when its cursor is deleted" within 20 ended doomed 1
check "and says so" grep -q deleted "$T/errors.doomed"

isrfs consume "$A/f" --cursor slow -- sh -c "echo \$\$ >$T/child && exec sleep 600" &
killed=$!
disown
must within 20 test -s "$T/child"
must kill -KILL $killed
check "a command does not outlive its consumer" within 20 gone "$(<"$T/child")"
check "whose record comes again" prints "$(lines a b c d e)" "$B/f" --cursor slow

### Retention

partition r 1,2,3 rotate.bytes=1MiB
R=$T/1/r
must append "$R/log" first
must prints first "$R/log" --cursor keen
must prints first "$R/log" --cursor slow
must sh -c "seq 500000 >>$R/log"
check "a cursor reads across rotations" cmp <(seq 500000) <(isrfs consume "$R/log" --cursor keen)
must append "$R/.state/config" retention.bytes=1
expired() { ! compgen -G "$R/log.*"; }
must within 20 expired
must append "$R/log" last
isrfs consume "$R/log" --cursor slow >"$T/rest" 2>"$T/said"
check "what retention took is reported" says 'retention.*from offset 1 up to [0-9]+'
check "and the rest delivered" same "$(tail -n 1 "$T/rest")" last

### Following

declare -A follower
follow() {
	isrfs consume "$T/$1/p/f" --cursor job --follow >"$T/got.$1" 2>"$T/said.$1" &
	follower[$1]=$!
	disown
}
follow 3
must append "$A/f" one
check "a follower wakes" within 20 holds "$T/got.3" one
must within 20 stands "$A" 'job 7 0'
must append "$A/.state/cursors" 'job 5'
check "and notices that its cursor was set" within 20 holds "$T/got.3" "$(lines one e one)"
must append "$A/h" unrelated
check "other files' records leave it no lag" within 20 stands "$A" 'job [78] 0'
must append "$A/.state/cursors" 'pairs 7'
check "also on a host without a replica" quietly stands "$C" 'pairs 7 0'

follow 2
must kill -STOP "${follower[3]}"
must append "$A/f" two
check "while it holds the cursor, another exits 0" prints '' "$A/f" --cursor job
check "and a follower stands by" holds "$T/got.2" ''
must kill -KILL "${follower[3]}"
check "until the holder dies" within 20 holds "$T/got.2" two
must within 20 stands "$A" 'job 9 0'

follow 3
must append "$A/.state/config" min.insync.replicas=1
crash 2
must within 30 in_sync p 1
must append "$A/f" three
check "or its node does" within 30 holds "$T/got.3" three
check "which that holder reports" within 20 grep -q 'has stopped' "$T/said.2"
must within 20 stands "$A" 'job 10 0'

### An unclean election takes "three" back, and its offset is used again

must kill -KILL "${follower[3]}"
crash 1
start 2
must within 30 holds "$B/.state/leader" none
must quietly isrfs elect "$B" --unclean
must append "$B/f" four five
isrfs consume "$B/f" --cursor job >"$T/rest" 2>"$T/said"
check "no new record is skipped" holds "$T/rest" "$(lines four five)"
check "the loss is reported" says 'unclean election.*from offset 10 to 9'
check "once" same "$(isrfs consume "$B/f" --cursor job 2>&1)" ''
finish
