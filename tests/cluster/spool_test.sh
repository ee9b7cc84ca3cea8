#!/bin/bash
# acks=local: a host that is cut off logs on, through a crash and a power cut, and every line arrives.
. "$(dirname "$0")/lib.sh"
on_hosts 4
on_disks 200M 4
cluster 4 --set spool.bytes=8MiB --set node.timeout.ms=1s
partition p 1,2,3 acks=local delivery.timeout.ms=1s
partition q 1,2,3 acks=local rotate.bytes=1MiB
D=$T/4/p
put() { for i in $(seq "$2" "$3"); do echo "$i" >>"$1" || return; done; }
metric() { awk -v name="isrfs_spool_$1" '$1 == name { print $2 }' "$T/4/.cluster/metrics"; }
drained() { same "$(metric bytes)" 0; }
spool=$(data_dir 4)/spool

must append "$D/f" 0
check "a writer's host reads its lines at once" holds "$D/f" 0
check "and takes the file for not empty" refused 'not permitted' "echo a >$D/g && echo b >$D/g"
check "fsync waits for the commit" append_synced "$D/g" synced
check "so that any host then reads the line" holds "$T/2/p/g" "$(lines a synced)"
must touch "$D/gone" "$D/damaged" "$T/4/q/big"
must within 10 same "$(stat -c %s "$D/f")" 2

cut_off 4
check "appends go on in an outage" put "$D/f" 1 100
check "fsync says that they are still on their way" refused 'timed out' \
	"echo 101 | dd of=$D/f oflag=append conv=notrunc,fsync status=none"
must gives ok append 1 "$D/f"
must gives ok write 1 10
kill_node 4
start 4
check "a descriptor outlives the node there too" gives ok write 1 '2|'
must gives ok close 1
crash 4
start 4
check "a node that starts cut off opens the files that it knows" put "$D/f" 103 200
check "stat shows the last known size" same "$(stat -c %s "$D/f")" 2
check "and opening for reading fails" refused 'input/output' ": <$D/f"
must append "$D/gone" orphan
for line in before victim after; do must append "$D/damaged" $line; done
check "the metrics show the spool's size" test "$(metric bytes)" -gt 0
aged() { (($(metric age_seconds) >= 2)); }
check "and its age" within 10 aged

stop 4
check "a stop leaves them in the spool" grep -q 'stay in the spool' "$T/log.4"
must halt_disk 4
remount_disk 4
new_boot 4
segment=$(grep -l victim "$spool"/*)
flip_at "$segment" "$(grep -abo victim "$segment" | cut -d : -f 1)"
start 4
check "a full spool refuses at once" refused 'no space' \
	"seq -f %099.0f 200000 | dd of=$T/4/q/big bs=100000 iflag=fullblock oflag=append conv=notrunc"
check "and says why" explained 4 'spool.bytes'
check "nobody else sees the lines yet" holds "$T/1/p/f" 0
must rm "$T/1/p/gone"

reconnect 4
check "the spool drains" within 60 drained
check "each line has arrived once, in order" holds "$T/1/p/f" "$(seq 0 200)"
check "through rotations too" cmp <(cat "$T/1/q/.from/start/big") <(seq -f %099.0f 83000)
check "which keep files near their limit" same "$(find "$T/1/q" -name 'big*' -size +1400k)" ''
check "damage costs only its own write" holds "$T/1/p/damaged" "$(lines before after)"
check "and is named" explained 4 'damaged.*the spool is damaged there'
check "a removed file's lines are in lost+found" grep -qx orphan "$T"/c/4/lost+found/undelivered/*
empty() { same "$(ls "$spool")" ''; }
check "and the spool's files go" within 20 empty

cut_off 4
as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }
fill() { seq -f %099.0f 200000 | as 1001 dd bs=10000 iflag=fullblock >>"$T/4/q/big"; }
check "a user's share of the spool ends" not fill
check "at half" test "$(metric bytes)" -gt 4000000 -a "$(metric bytes)" -le $((4 << 20))
check "which leaves room for another" eval "as 1002 seq 100000 >>$T/4/q/big"
must put "$D/f" 201 300
must quietly timeout 60 isrfs node remove 4 "$T/1"
reconnect 4
check "a node that was removed meanwhile ends" exits 4 1
check "with its lines in lost+found" cmp <(cat "$T"/c/4/lost+found/undelivered/*-p-f) <(seq 201 300)
check "and none in its spool" empty
finish
