#!/bin/bash
# The procedures of docs/operations, with the commands taken from those pages.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/pages.sh"
. "$(dirname "$0")/restarts.sh"

# administer NODE HEADING INDEX: as `follow`, in this shell, where systemctl and apt act on NODE.
administer() {
	local node=$1 line
	while IFS= read -r -u 3 line; do
		case $line in
		'systemctl stop isrfs') stop "$node" ;;
		'systemctl start isrfs') start "$node" ;;
		'systemctl restart isrfs') exit_node "$node" ;;
		'apt install '*) execute_anew "$node" ;;
		*) quietly bash -ec "$line" || return ;;
		esac
	done 3< <(block "$@")
}

# lose_all: every node dies, with its directory.
lose_all() {
	local n
	for n in "${!pid[@]}"; do
		crash "$n"
		must rm -r "$T/c/$n"
	done
}

describe_files() { (cd "$1" && stat -c '%n %a %u %Y' -- */* && cksum -- */*); }

page=operations/setup.md
must quietly follow 1 'Three hosts' 1
start 1 2 3
check "three hosts become healthy, and make a partition" quietly follow 2 'Three hosts' 3

page=operations/upgrades.md
in_background load writer "$T/3/orders-0/w" w
for n in 1 2; do
	must advances w
	check "node $n is upgraded" administer $n Upgrades 1
	check "and is in sync when that returns" holds "$T/3/orders-0/.state/isr" 1,2,3
done
page=operations/backup.md
check "the partitions are backed up while they grow" follow 1 'Backing up partitions' 1
must touch "$T/stop"
must within 30 test -e "$T/status.load"
check "the writer saw no error" holds "$T/errors.w" ''
check "and lost no line" intact "$T/1/orders-0/w" w

partition audit 1,2,3 delete.enable=false rotate.bytes=12
for line in first second third; do must append "$T/2/audit/log" $line; done
must chown 12:34 "$T/2/audit/log"
must quietly isrfs consume "$T/2/audit/log" --cursor reader
must append "$T/2/audit/log" 4th
must follow 1 'Backing up partitions' 1
must cat "$T/1/audit/.from/start/.all" >"$T/records"
files=$(describe_files "$T/1")
check "a node is backed up" administer 1 'Backing up a node' 1
must append "$T/2/audit/log" 'too late'

lose_all
check "and restored" administer 1 'Backing up a node' 2
check "as a healthy cluster" quietly isrfs health "$T/1" --wait 30s
check "with its files" same "$(describe_files "$T/1")" "$files"
check "their offsets" cmp "$T/1/audit/.from/start/.all" "$T/records"
check "and cursors" same "$(isrfs consume "$T/1/audit/log" --cursor reader 2>/dev/null)" 4th
for n in 4 5; do must quietly isrfs node add "$T/c" "$(address $n)" "$T/1"; done
start 4 5
check "it grows back to three replicas" quietly follow 1 'Backing up a node' 3
check "which are in sync" within 30 in_sync audit 1,4,5

lose_all
must rm -r "$T/c"
cluster 2
page=operations/setup.md
check "a witness is added" quietly follow 1 'A witness' 1
start 3
must quietly isrfs health "$T/1" --wait 30s
page=operations/backup.md
check "the partitions are restored to this new cluster" follow 3 'Restoring partitions' 1
check "with their bytes, modes, owners and times" same "$(describe_files "$T/2")" "$files"
check "offsets" cmp "$T/2/audit/.from/start/.all" "$T/records"
check "cursors" same "$(isrfs consume "$T/2/audit/log" --cursor reader)" 4th
check "and settings" grep -qx delete.enable=false "$T/2/audit/.state/config"
check "the witness got no replica" same "$(ls "$(data_dir 3)/partitions")" ''
check "the metrics name it" grep -qxF 'isrfs_node_witness{node="3"} 1' "$T/1/.cluster/metrics"
check "rebalance gives it none" same "$(isrfs rebalance "$T/1")" 'nothing to move'
check "nor can reassign" refused witness "isrfs reassign $T/1/audit --replicas 1,3"
must within 30 grep -P '^3\t\S+\tyes' "$T/2/.cluster/nodes"
must within 30 in_sync orders-0 1,2
lead "$T/1/orders-0" 1
crash 1
check "its vote lets two hosts fail over" append "$T/3/orders-0/w" after

start 1
crash 3
page=operations/failures.md
check "a dead host is replaced" quietly follow 1 'A dead host' 1
start 4
check "and the cluster heals" quietly follow 1 'A dead host' 2
check "a witness by a witness" refused witness "isrfs create $T/1/p --replicas 4"
finish
