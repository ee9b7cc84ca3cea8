#!/bin/bash
# All that a node's mount does works on a client's, within its rights.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/clients.sh"
. "$(dirname "$0")/watch.sh"
cluster 3
for name in logs news payroll; do partition $name 1,2,3 && must append "$T/1/$name/f" "first of $name"; done
add_client web --allow 'log?:append' --allow news:read
add_client admin --allow '[ln]*:read,append,manage'
mount_client web 11
mount_client admin 12 13
denied() { refused 'denied|no right' "cd $T/$1 && $2"; }

check "a client sees only its partitions" same "$(ls "$T/11")" "$(lines logs news)"
check "and holds no other's name" not grep -rqs payroll "$T/11/.cluster" "$T/c/11"
partition secret 1
must quietly isrfs mirror "$T/1/secret" "$T/1/ledger"
must eval "isrfs backup $T/12/ledger >$T/archive"
check "not even as a mirror's source" not grep -rqs secret "$T/c/12" "$T/archive"
check "the nodes count the mounts" mounts_are admin 2
for try in "cat logs/f" "cat logs/.follow/start/.all" "echo x >>news/f" "touch news/g" "rm logs/f" "mv logs/f logs/g" \
	"chmod 666 logs/f" "chmod 777 logs" "echo acks=1 >logs/.state/config" "mkdir log2" "cat .cluster/history" \
	"isrfs elect logs --leader 2" "isrfs verify logs" "isrfs client remove admin ."; do
	check "refused: $try" denied 11 "$try"
done
check "it may change a file that it made" eval "append $T/11/logs/own a && chmod 600 $T/11/logs/own"
check "which others then see" same "$(stat -c %a "$T/2/logs/own" "$T/12/logs/own")" "$(lines 600 600)"
check "one that manages renames and removes" eval "mv $T/12/logs/own $T/12/logs/old && rm $T/13/logs/old"
partition log2 1,2,3
check "a new partition that matches is there at once" append "$T/11/log2/f" one

for i in $(seq 20); do append "$T/2/news/n$i" "$i" && cat "$T/11/news/n$i"; done >"$T/read"
check "names and reads are fresh" holds "$T/read" "$(seq 20)"
head -c 3000000 /dev/urandom | base64 >"$T/long"
must dd if="$T/long" of="$T/12/news/long" bs=1M status=none
check "long writes and reads are whole" cmp "$T/long" "$T/11/news/long"
check "records bear the client's name" grep -q '"client web"' "$T/12/log2/.from/start/.all.json"

cat "$T/11/news/.follow/start/f" >"$T/followed" 2>"$T/errors.follower" &
watch names "$T/11/news" create,modify,delete
must append "$T/12/news/f" second
check "a stream follows" within 20 holds "$T/followed" "$(lines 'first of news' second)"
must rm "$T/1/news/n1"
check "inotify tells of appends" within 20 grep -qx 'MODIFY f' "$T/events.names"
check "and of names" within 20 grep -qx 'DELETE n1' "$T/events.names"

consume() { isrfs consume "$T/$1/news/f" --cursor "$2"; }
check "a cursor delivers" same "$(consume 12 c)" "$(lines 'first of news' second)"
must append "$T/1/news/f" third
check "and goes on from another host of that name" same "$(consume 13 c)" third
check "but not for another name" refused 'not made under|denied' "isrfs consume $T/11/news/f --cursor c"

exec 3>>"$T/11/logs/f"
must flock 3
taken() { not flock -n "$T/$1/logs/f" true; }
check "a client's lock excludes a node" taken 2
check "and another client" taken 12
kill_node 11
start_client 11 3>&-
check "through a crash of the client's process" taken 12
check "which its descriptor outlives" eval '(echo resumed >&3)'
must mkdir -p "$T/c/11/data/view.new/obstacle"
partition log3 1
must append "$T/11/log3/f" one
must test ! -e "$T/c/11/data/view"
kill_node 11
start_client 11 3>&-
check "also if its disk refuses its view" eval 'echo again >&3 && taken 12'
must rm -r "$T/c/11/data/view.new"
in_background waiter flock "$T/12/logs/f" true 3>&-
must flock -u 3
check "a waiter gets it next" within 20 ended waiter 0

must quietly isrfs client set web "$T/1" --allow logs:read
check "a withdrawn right stops an open descriptor" eval 'not echo late >&3 2>/dev/null'
check "and a stream" within 20 test -s "$T/errors.follower"
check "a new right works" within 20 holds "$T/11/logs/f" "$(lines 'first of logs' resumed again)"
exec 3>&-
must quietly isrfs client set web "$T/1" --allow 'log*:append'
check "a partition that is given back takes new lines" within 20 append "$T/11/log2/f" two
check "and keeps them" holds "$T/1/log2/f" "$(lines one two)"

for bad in 'logs:write/unknown right' 'lo[gs:read/bad pattern' 'a b:read/bad pattern' 'logs/names no right'; do
	check "bad rights: ${bad%/*}" refused "${bad#*/}" "isrfs client add $T/c new $T/1 --allow '${bad%/*}'"
done
check "a bad name" refused 'not a valid client name' "isrfs client add $T/c ../x $T/1 --allow a:read"
check "a duplicate name" refused 'already exists' "isrfs client add $T/c web $T/1 --allow a:read"
check "changes nothing" cmp "$T/c/clients/web/node.pem" "$T/c/11/node.pem"
check "an unknown name" refused 'no such client' "isrfs client remove nobody $T/1"

must quietly isrfs client remove web "$T/1"
check "a removed client's mount ends" exits 11 1
add_client web --allow logs:append
check "its certificate fails though the name is back" refused 'was removed' "isrfs mount $T/c/11 $T/11"
stop 13
check "an unmount ends its session" within 20 mounts_are admin 1
mkdir -p "$T/13" && touch "$T/13/stray"
start_client 13
check "a client's health covers its own host" grep -q 'this client hides a file' <(isrfs health "$T/13" 2>&1)

# Last, since it takes the hosts' directories for those of nodes.
must quietly isrfs renew "$T/c"
must cp "$T/c/clients/admin"/{ca.pem,node.pem,node.key} "$T/c/12"
must kill -HUP "${pid[12]}"
check "a renewed certificate is loaded" within 20 grep -q 'loaded a certificate' "$T/log.12"
check "and works" append "$T/12/logs/f" renewed
finish
