#!/bin/bash
# The audit log of docs/guide/audit.md, with the commands taken from that page.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/pages.sh"
page=guide/audit.md
cluster 3
P=$T/1/audit
as_other() { setpriv --reuid 100 --regid 100 --clear-groups "$@"; }

must quietly follow 1 'Making the log' 1
must follow 2 'Making the log' 2
in_background follower eval "head -n 3 <$T/3/audit/.follow/start/.all.json >$T/followed"
must append "$T/3/audit/"$'odd\n"name' '"},{"line":"forged' $'caf\xe9'

records() { jq -c '[.offset, .file, .origin, .line // .base64]' "$@"; }
check ".all.json has each record, escaped" same "$(records "$P/.from/start/.all.json")" "$(lines \
	'[0,"payments.log","node 2","alice paid 10"]' \
	'[1,"odd\n\"name","node 3","\"},{\"line\":\"forged"]' \
	'[2,"odd\n\"name","node 3","Y2Fm6Qo="]')"
check "it starts at an offset" same "$(jq .offset "$P/.from/2/.all.json")" 2
check "or at one of its times" same "$(jq .offset "$P/.from/$(jq -r .time "$P/.from/2/.all.json")/.all.json" | tail -n 1)" 2
must within 30 ended follower 0
check ".follow gives the same" cmp "$T/followed" "$P/.from/start/.all.json"
check "the page's query" same "$(follow 1 'Who wrote what' 1)" 'alice paid 10'
must chmod 600 "$P/payments.log"
check "a file that one may not read is left out" same "$(as_other cat "$P/.from/start/.all.json" | jq .offset)" "$(lines 1 2)"

for setting in retention.lock=false delete.enable=true unclean.leader.election.enable=true retention.ms=364d retention.bytes=1TiB; do
	check "$setting is refused" refused 'not permitted' "echo $setting >$P/.state/config"
done
check "and the cause is given" explained 1 'retention.lock is true'
for command in "rm $P/payments.log" "mv $P/payments.log $P/x" "touch $P/new && mv $P/new $P/payments.log" \
	": >$P/payments.log" "truncate -s 1 $P/payments.log" "rmdir $P"; do
	check "${command//$T/} is refused" refused 'not permitted' "$command"
done
check "contrary settings are refused at once" refused retention.lock \
	"isrfs create $T/1/bad --set retention.lock=true --set retention.bytes=1GiB"
check "records can be kept longer" follow 3 'What the lock refuses' 1

partition short 1,2,3 rotate.bytes=1 retention.ms=1s retention.lock=true
must append "$T/1/short/f" old
check "a locked file still expires" within 30 grep -P '\t-\texpire short/f\.' "$T/1/.cluster/history"
must mkdir -m 777 "$T/1/open"
must as_other touch "$T/2/open/"$'a\nb'
must as_other rm "$T/2/open/"$'a\nb'

check "the history says who changed a setting" \
	same "$(follow 1 'Who changed what' 1 | tail -n 1 | cut -f 2-)" $'node 3\t0\tset audit: retention.ms=63072000000 (was 31536000000)'
check "and who removed a file" same "$(tail -n 1 "$T/3/.cluster/history" | cut -f 2-)" $'node 2\t100\tremove open/a\\x0ab'
check "others cannot read it" refused denied "setpriv --reuid 100 cat $T/1/.cluster/history"
check "nor can root write to it" refused denied "echo x >>$T/1/.cluster/history"
must cp "$T/1/.cluster/history" "$T/history"
for n in 1 2 3; do stop $n; done
start 1 2 3
for n in 1 2 3; do
	check "node $n has it after a restart" within 30 cmp "$T/history" "$T/$n/.cluster/history"
	check "and has logged each line once" same "$(grep -oP 'history:\t\K.*' "$T/log.$n")" "$(sed 1d "$T/history")"
done
check "the lock holds too" refused 'not permitted' "rm $P/payments.log"
must within 30 in_sync audit 1,2,3
check "the replicas agree" grep -q '3 replicas agree' <(follow 1 'Checking the copies' 1)
finish
