#!/bin/bash
# What a cluster does unasked: it adds and replaces replicas, scrubs them, and keeps to a quota.
. "$(dirname "$0")/lib.sh"
cluster 1 --set scrub.ms=1s

join() { must quietly isrfs node add "$T/c" "$(address "$1")" "$T/1" && start "$1"; }
healthy() { must quietly isrfs health "$T/1" --wait 60s; }
recorded() { grep -qP "\t-\t$1" "$T/1/.cluster/history"; }
found() { isrfs health "$T/1" --json | jq -e --arg kind "$1" 'any(.causes[]; .kind == $kind)'; }
# sample NODE NAME
sample() { awk -v name="isrfs_$2" '$1 == name { print $2 }' "$T/$1/.cluster/metrics"; }
positive() { (($(sample "$@") > 0)); }

# edit CONFIG: writes all of it back with one change, as an editor does.
edit() { sed 's/^leader.return.ms=.*/leader.return.ms=2min/' "$1" >"$T/edited" && cat "$T/edited" >"$1"; }

# Neither edit chooses the one replica that the file shows.
must mkdir "$T/1/p"
must edit "$T/1/p/.state/config"
must edit "$T/1/.cluster/config"
must append "$T/1/p/f" 'the first line'
partition chosen 1
join 2
must quietly isrfs node add "$T/c" "$(address 3)" "$T/1" --set disk.reserve.bytes=1024TiB
start 3
check "a partition gains a replica on a new node" within 60 holds "$T/1/p/.state/ar" 1,2
check "health says that another has no room for one" within 60 found too-few-replicas
stop 3
must sed -i /^disk.reserve.bytes/d "$T/c/3/isrfs.conf"
start 3
healthy
check "which gets it once it has" holds "$T/1/p/.state/isr" 1,2,3
check "the minimum rises" grep -qx min.insync.replicas=2 "$T/1/p/.state/config"
check "the history has it" recorded 'add a replica of p on node 3'
check "replicas that were chosen stay" holds "$T/1/chosen/.state/ar" 1
check "status.json tells the two apart" same "$(jq .chosen "$T"/1/{p,chosen}/.state/status.json | xargs)" 'false true'

must flip 2 'the first line'
check "damage is mended with nobody reading" within 60 positive 2 scrub_mended_total
check "on the disk" grep -rqaF 'the first line' "$(data_dir 2)/partitions"
check "a scrub has finished" positive 2 scrub_finished_timestamp_seconds

join 4
healthy
stop 3
must append "$T/1/p/.state/config" replica.replace.ms=1s
check "the replica of a node that stays down is replaced" within 60 recorded 'finish moving p to nodes 1,2,4'
check "the history says why" recorded 'replace the replica of p on node 3, which is down, with one on node 4'
check "the new one has the lines" grep -rqaF 'the first line' "$(data_dir 4)/partitions"

isrfs create "$T/1/tight" --set quota.bytes=1M --set rotate.bytes=1M >"$T/output" 2>&1
check "a quota that leaves no room to rotate gets a warning" grep -q 'may reach quota.bytes' "$T/output"

partition q 1,2 quota.bytes=100
Q=$T/4/q
must append "$Q/old" "$(printf %079d 0)"
check "an append beyond the quota is refused" refused 'quota exceeded' "printf '%020d\n' 0 >>$Q/f"
check "and explained" explained 4 'quota.bytes of 100'
check "one that fits is taken" append "$Q/f" "$(printf %019d 1)"
check "the files' bytes are a metric" same "$(sample 1 'partition_file_bytes{partition="q"}')" 100
check "and so are those with the journal" same "$(sample 1 'partition_disk_bytes{partition="q"}')" 260
must append "$Q/.state/config" acks=close
check "under acks=close, close says it" refused 'quota exceeded' "dd of=$Q/f oflag=append conv=notrunc <<<waits"
must rm "$Q/old"
check "rm makes room at once" append_synced "$Q/f" after
check "and the line that was accepted has waited" holds "$Q/f" "$(printf '%019d\n' 1 && lines waits after)"
finish
