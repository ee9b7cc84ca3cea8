#!/bin/bash
# isrfs create, describe and elect, and the command line as a whole.
. "$(dirname "$0")/lib.sh"
status() {
	"${@:2}" >"$T/said" 2>&1
	same "status $?" "status $1" || { cat "$T/said" && false; }
}

check "--version" grep -qxE 'isrfs [0-9]+\.[0-9]+\.[0-9]+' <(isrfs --version)
check "--help" status 0 isrfs --help
check "no command is wrong usage" status 2 isrfs
check "so is an unknown one" status 2 isrfs mout
for command in init mount create describe elect dump; do
	check "$command is listed" grep -q "^  $command " <(isrfs --help)
	check "$command --help" status 0 isrfs $command --help
	check "$command without arguments" status 2 isrfs $command
	check "$command with an unknown option" status 2 isrfs $command --nonsense x y
done
check "output that is lost is a failure" refused 'no space' "isrfs --help >/dev/full"

cluster 3
M=$T/1
must cp "$(command -v isrfs)" "$T/isrfs"
other="setpriv --reuid 100 --regid 100 --clear-groups $T/isrfs"
partitions() { isrfs describe "$M" | wc -l; }

### create

check "describing no partitions prints nothing" same "$(isrfs describe "$M")" ''
check "create" status 0 isrfs create "$M/one" --replicas 3,1 --set acks=close --set flush.ms=2s
check "the first replica leads" holds "$T/2/one/.state/leader" 3
check "the settings hold" same "$(grep -cxE 'acks=close|flush.ms=2000' "$T/2/one/.state/config")" 2
(umask 027 && cd "$M" && isrfs create private/)
check "a relative path works, and so does the umask" same "$(stat -c %a "$T/2/private")" 750
check "a topic" status 0 isrfs create "$M/orders" --partitions 12
check "takes writes at once" append "$T/2/orders-11/f" x
check "and has its leaders spread" same "$(sort -u "$M"/orders-*/.state/leader | xargs)" '1 2 3'

must mkdir "$M/taken-7"
count=$(partitions)
check "a name that is taken" refused 'one already exists' "isrfs create $M/one"
check "even one of a topic's" refused 'taken-7 already exists' "isrfs create $M/taken --partitions 9"
check "a bad name" refused 'invalid partition name' "isrfs create '$M/a b'"
check "one that only some numbers make too long" refused 'invalid partition name' \
	"isrfs create $M/$(printf '%0247d' 0) --partitions 11"
check "more than the cluster may hold" refused '10,000' "isrfs create $M/big --partitions 10000"
check "a node that does not exist" refused 'no node 4' "isrfs create $M/x --replicas 1,4"
check "a bad setting" refused 'ack.*acks' "isrfs create $M/x --set ack=1"
for option in --partitions={0,-1,10001,2x,} --replicas={0,2147483648,1\,1,1\,,1\,2\,3\,4\,5\,6\,7\,8,}; do
	check "$option is wrong usage" status 2 isrfs create "$M/x" "$option"
done
check "so is no name" status 2 isrfs create "$M"
check "another user may not create" refused 'as root' "$other create $M/x"
check "no refusal made anything" same "$(partitions)" "$count"
for command in create describe elect; do
	check "$command outside a mount" refused 'not an isrfs mount' "isrfs $command $T/c/x"
	check "$command inside a partition" refused 'not an isrfs mount' "isrfs $command $M/one/x"
done

### describe

must within 30 in_sync one 1,3
line=$'Topic: one\tPartition: 0\tLeader: 3\tReplicas: 3,1\tIsr: 1,3\tElr: '
check "describe has Kafka's layout" same "$(isrfs describe "$T/2/one")" "$line"
check "works for anyone" same "$($other describe "$M/one")" "$line"
check "and from inside" same "$(cd "$M/one" && isrfs describe .)" "$line"
check "takes a topic, in order" same "$(isrfs describe "$M/orders" | cut -f 2)" "$(seq -f 'Partition: %g' 0 11)"
check "or one of its partitions" same "$(isrfs describe "$M/orders-1" | cut -f 1,2)" $'Topic: orders\tPartition: 1'
check "but no other name" refused "no partition or topic 'order'" "isrfs describe $M/order"
check "--json" same "$(isrfs describe "$M/one" --json | jq -c '.[] | [.name, .leader, .replicas, .isr, .elr]')" \
	'["one",3,[3,1],[1,3],[]]'

### elect

check "elect --leader" status 0 isrfs elect "$T/2/one" --leader 1
check "returns when it has moved" holds "$T/2/one/.state/leader" 1
check "again, it changes nothing" status 0 isrfs elect "$T/2/one" --leader 1
check "not even the epoch" holds "$T/2/one/.state/leader-epoch" 1
check "a node without a replica is refused" refused 'one: .*no replica' "isrfs elect $M/one --leader 2"
check "another user may not elect" refused 'as root' "$other elect $M/one"
for n in {0..11}; do must within 30 in_sync "orders-$n" 1,2,3; done
check "a whole topic" status 0 isrfs elect "$M/orders" --leader 2
check "moves" same "$(sort -u "$M"/orders-*/.state/leader)" 2
check "the whole mount" status 0 isrfs elect "$M"
check "goes back to the first replicas" \
	same "$(isrfs describe "$M" --json | jq 'all(.leader == .replicas[0])')" true

check "hundreds of partitions" status 0 isrfs create "$M/wide" --partitions 300
check "are all there" same "$(isrfs describe "$T/3/wide" | wc -l)" 300

crash 3
must within 30 holds "$M/one/.state/isr" 1
check "a replica that is out of sync is refused" refused 'not in sync' "isrfs elect $M/one --leader 3"
check "a dead mount is named as that" refused 'has stopped' "isrfs describe $T/3"
check "also with a name" refused 'has stopped' "isrfs describe $T/3/one"
finish
