#!/bin/bash
# Every file in .state and .cluster: what it says, who may write it, and that it always answers.
. "$(dirname "$0")/lib.sh"
cluster 3
must quietly isrfs create "$T/1/p" --replicas 2,3,1
must within 30 in_sync p 1,2,3
S=$T/1/p/.state K=$T/1/.cluster
other="setpriv --reuid 100 --regid 100 --clear-groups"
exactly() { cmp "$1" <(lines "${@:2}"); }
names() { find "$1" -mindepth 1 -maxdepth 1 -printf '%f\n' | sort | xargs; }

check "no errors are an empty line" exactly "$K/errors" ''
must append "$T/1/p/f" a b c
must mv "$T/1/p/f" "$T/1/p/g"

### The tree

state='ar config cursors elr hw isr leader leader-epoch leader-epoch-cache leo osr replicas status.json'
check ".state is not listed" same "$(names "$T/1/p")" g
check "but lists its files" same "$(names "$S")" "$state"
check "so does its mirror" same "$(names "$K/partitions/p")" "$state"
check ".cluster" same "$(names "$K")" 'clients config controller errors history metrics node nodes partitions'
check "the top level" same "$(names "$T/1")" '.cluster p'
check "tar sees only data" same "$(tar -C "$T/1" -c p | tar -t | xargs)" 'p/ p/g'
check "anyone can search the whole mount" quietly bash -c "$other grep -r . $T/1"

### What they say

check "leo counts lines, not names" exactly "$S/leo" 3
check "hw" exactly "$S/hw" 3
check "ar is in order of preference" exactly "$S/ar" 2,3,1
check "isr ascends" exactly "$S/isr" 1,2,3
for name in osr elr; do check "$name is an empty line" exactly "$S/$name" ''; done
check "leader" exactly "$K/partitions/p/leader" 2
check "leader-epoch" exactly "$S/leader-epoch" 0
check "leader-epoch-cache" exactly "$S/leader-epoch-cache" '0 0'
check "replicas is the leader's view" same "$(cut -f 1-4 "$S/replicas" | xargs)" \
	'node role leo lag-records 1 follower 3 0 2 leader 3 0 3 follower 3 0'
check "config has every setting" exactly "$S/config" replication.factor=3 min.insync.replicas=2 \
	replica.lag.time.max.ms=10000 unclean.leader.election.enable=false acks=all framing=line \
	flush.ms=0 delivery.timeout.ms=30000 delete.enable=true leader.return.ms=60000 rotate.bytes=off rotate.ms=off \
	retention.bytes=off retention.ms=off retention.lock=false quota.bytes=off replica.replace.ms=3600000
check "status.json has it all" same "$(jq -c '[.leo, .hw, .isr, .osr, .ar, .elr, .leader, .leader_epoch,
	.leader_epoch_cache[0].offset, .replicas[1].role, .config.acks]' "$S/status.json")" \
	'[3,3,[1,2,3],[],[2,3,1],[],2,0,0,"leader","all"]'
check "node" exactly "$T/3/.cluster/node" 3
check "controller" grep -qx '[123]' "$K/controller"
check "nodes" within 10 grep -qP "^2\t$(address 2)\tyes\tup\t2\d{3}-" "$K/nodes"

mkfifo "$T/go"
file_call snapshot "$S/config" <"$T/go" >"$T/snapshot" &
reader=$!
exec 7>"$T/go"
must within 10 test -s "$T/snapshot"
must append "$S/config" flush.ms=7
exec 7>&-
wait $reader
check "an open file is one snapshot" grep -qx flush.ms=0 "$T/snapshot"

### Settings

set_to() { grep -qx "$1" "$T/2/p/.state/config"; }
check ">> changes a setting, everywhere at once" set_to flush.ms=7
echo acks=close >"$S/config"
check "so does >" set_to acks=close
check "which leaves the others alone" set_to flush.ms=7
printf ' ACKS = all' >"$K/partitions/p/config"
check "the newline is optional" set_to acks=all
must env printf '\xef\xbb\xbf# mine\r\nflush.ms = 2s\r\n\r\nframing=write\r\n' >"$S/config"
check "one write can set several" set_to flush.ms=2000
cat "$S/config" >"$T/config"
check "what it shows can be written back" cp "$T/config" "$S/config"
check "a bad value fails the write itself" refused invalid "echo acks=most > $S/config"
check "also without a newline" refused invalid "printf acks=most > $S/config"
check "and is explained" explained 1 'p/\.state/config.EINVAL.*most'
check "an unknown key is refused" refused invalid "echo flush.sm=1 > $S/config"
check "with the nearest" explained 1 'flush\.sm.*flush\.ms'
check "so is a node's setting" refused invalid "echo node.timeout.ms=1 > $S/config"
check "and binary" refused invalid "cat /bin/sh > $S/config"
check "a write with one bad line sets nothing" refused invalid "env printf 'acks=1\nx=y\n' > $S/config"
check "other users may not write" refused 'permission denied' "$other sh -c 'echo acks=1 > $S/config'"
must chown 100 "$T/1/p"
check "even in their own partition" refused 'permission denied' "$other sh -c 'echo acks=1 > $S/config'"
check "no refusal changed anything" cmp "$T/config" "$T/3/p/.state/config"

must append "$K/config" delivery.timeout.ms=1s
must mkdir "$T/2/new"
check ".cluster/config has the defaults for new partitions" \
	grep -qx delivery.timeout.ms=1000 "$T/3/new/.state/config"
check "and not for old ones" set_to delivery.timeout.ms=30000

### Refusals

check "the others are read-only, for root too" refused 'permission denied' "echo 9 > $S/hw"
for change in "rm $S/hw" "mv $S/hw $S/wh" "touch $S/new" "chmod 666 $S/config" "rmdir $S" \
	"mkdir $K/partitions/q" "rmdir $K/partitions/new" "rmdir $K" "mv $K $T/1/c"; do
	check "no ${change//$T/}" refused 'not permitted' "$change"
done
name=$'evil\n\e[31m'
must append "$T/1/p/$name" x
must not truncate -s 0 "$T/1/p/$name" 2>/dev/null
check "errors escapes names" explained 1 'p/evil\\x0a\\x1b'
check "and has five fields on each line" same "$(awk -F '\t' '{ print NF }' "$K/errors" | sort -u)" 5

order() { (exec 7<>"$K/control" && printf %s "$1" >&7 && jq -r .problem.cause <&7); }
check "the control file refuses nonsense" grep -q malformed <(order '{"version": 1, ')
check "and other versions by name" grep -q 'version 2' <(order '{"version": 2}')
check "and other users" refused 'permission denied' "$other cat $K/control"

### In an outage

freeze 2
freeze 3
must within 30 exactly "$K/controller" none
for file in "$S"/* "$K"/{node,controller,nodes,config,errors}; do
	check "${file#"$T"/1/} answers alone" quietly timeout 10 grep -c '' "$file"
done
down() { same "$(grep -c down "$K/nodes")" "$1"; }
check "nodes shows who is down" within 30 down 2
check "a setting waits for a controller, then fails" refused 'read-only|timed out' "echo acks=1 > $S/config"
thaw 2
thaw 3
finish
