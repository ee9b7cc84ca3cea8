#!/bin/bash
# .cluster/metrics counts what happens, in text that Prometheus accepts, and the docs keep up.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/pages.sh"
page=operations/monitoring.md
project=$(realpath "$(dirname "$0")/../..")
PATH=$PATH:$project/build/promtool
command -v promtool >/dev/null || skip "promtool is missing: run 'tools/setup.sh cluster'"
cluster 3
partition p 1,2,3
partition elsewhere 2

# sample NODE NAME
sample() { awk -v name="isrfs_$2" '$1 == name { print $2 }' "$T/$1/.cluster/metrics"; }
shows() { same "$(sample "$1" "$2")" "$3"; }
# counts NODE METRIC VALUE, of partition p.
counts() { within 30 shows "$1" "partition_$2{partition=\"p\"}" "$3"; }
valid() { promtool check metrics <"$T/$1/.cluster/metrics"; }

for line in a b c; do must append "$T/2/p/f" $line; done
check "promtool accepts the text" valid 1
check "healthy" within 30 shows 1 healthy 1
check "LEO" counts 3 leo 3
check "HW" counts 3 hw 3
check "neither, without a replica" shows 1 'partition_leo{partition="elsewhere"}' ''
check "commits are timed where they were written" shows 2 commit_latency_seconds_count 3
check "and not on the leader" shows 1 commit_latency_seconds_count 0
check "the certificate's expiry" shows 1 'certificate_expiry_timestamp_seconds{node="2"}' \
	"$(date +%s -d "$(openssl x509 -in "$T/c/2/node.pem" -noout -enddate | cut -d= -f2)")"

must quietly not isrfs consume "$T/1/p/f" --cursor picky -- grep -q a
check "a cursor's offset" within 30 shows 3 'cursor_offset{partition="p",cursor="picky"}' 1
check "and its lag" shows 3 'cursor_lag_records{partition="p",cursor="picky"}' 2
stranger_sees() { same "$(setpriv --reuid 100 --regid 100 --clear-groups grep -c picky "$T/3/.cluster/metrics")" "$1"; }
check "which any user sees" stranger_sees 2
must chmod 700 "$T/3/p"
check "who may enter the partition" stranger_sees 0

# The text is drawn at open, and partitions may go while it is read.
for name in early late; do must quietly isrfs create "$T/1/$name"; done
exec 4<"$T/1/.cluster/metrics"
must rmdir "$T/1/early"
until grep -q 'leader_id{partition="late"}' "$T/slowly" 2>/dev/null; do
	must test "$(dd bs=100 count=1 status=none <&4 | tee -a "$T/slowly" | wc -c)" -gt 0
done
must rmdir "$T/1/late"
cat <&4 >>"$T/slowly"
exec 4<&-
for name in early late; do
	check "a slow reader gets all of a partition that went $name" \
		grep -qx "isrfs_partition_hw{partition=\"$name\"} 0" "$T/slowly"
done
check "in valid text" promtool check metrics <"$T/slowly"

families=$(awk '$2 == "TYPE" { print $3 }' "$T/1/.cluster/metrics" | sort)
named_in() { grep -oE 'isrfs_[a-z_]+' "$project/docs/$1" | sed 's/_bucket$//' | sort -u; }
check "the manual lists exactly these metrics" diff - <(named_in reference/metrics.md) <<<"$families"
check "the example rules use no others" same "$(comm -13 - <(named_in operations/alerts.yml) <<<"$families")" ''
check "promtool accepts the rules" quietly promtool check rules "$project/docs/operations/alerts.yml"
check "they fire when they should" quietly promtool test rules "$project/tests/cluster/alerts_test.yml"

export TEXTFILES=$T/textfiles
must mkdir "$TEXTFILES"
check "the manual's collection runs" follow 3 Metrics 1
check "and copies the metrics" grep -qx 'isrfs_node_id 3' "$TEXTFILES/isrfs.prom"

# Earlier counts do not matter, and a busy machine may have caused some.
count() { sample "$1" "partition_$2{partition=\"p\"}"; }
exceeds() { (($(count "$1" "$2") > $3)); }
lead "$T/1/p" 1
shrinks=$(count 2 isr_shrinks_total) expansions=$(count 2 isr_expansions_total)
stop 3
must follow 3 Metrics 1 2>/dev/null
check "a dead node's figures are not collected" same "$(find "$TEXTFILES" -type f -printf '%f %s')" 'isrfs.prom 0'
must append "$T/1/p/f" d e
check "a node that is down" within 30 shows 2 'node_up{node="3"}' 0
check "the ISR's size" counts 2 in_sync_replicas 2
check "its shrinking" within 30 exceeds 2 isr_shrinks_total "$shrinks"
check "lag, on the leader" within 30 shows 1 'replica_lag_records{partition="p",replica="3"}' 2
start 3
check "its growing" within 30 exceeds 2 isr_expansions_total "$expansions"
elections=$(count 1 elections_total)
lead "$T/1/p" 2
check "an election" exceeds 1 elections_total "$elections"

freeze 2
freeze 3
check "a node on its own still answers" within 30 shows 1 healthy 0
check "with valid text" valid 1
finish
