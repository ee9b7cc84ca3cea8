#!/bin/bash
# A client that is removed can never deliver its spool, so it saves those lines before it ends.
# One that loses a partition saves what it had yet to send there.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/clients.sh"
on_hosts 3
cluster 1
partition p 1 acks=local
partition queue 1 acks=close
partition spool 1 acks=local
add_client web --allow p:append --allow queue:append --allow spool:append
mount_client web 2 3
for h in 2 3; do must append_synced "$T/$h/p/f" delivered; done
saved() { cat "$T/c/$1"/lost+found/undelivered/* | grep -vx delivered | cmp - <(seq 200000); }

must gives ok append 1 "$T/2/queue/f"
must gives ok append 2 "$T/2/spool/f"
for name in queue spool; do must append_synced "$T/2/$name/f" delivered; done
cut_off 2
must gives ok write 1 'queued|half queued'
must gives ok write 2 'spooled|half spooled'
must quietly isrfs client set web "$T/1" --allow p:append
reconnect 2
kept() { grep -qx "$2" "$T"/c/2/lost+found/*/*-"$1"-f; }
check "a withdrawn partition's queue is saved" within 30 kept queue queued
check "and its half line" within 5 kept queue 'half queued'
check "so is its spool" within 5 kept spool spooled
check "and the half line there" within 5 kept spool 'half spooled'
check "its writer hears of it" gives ESTALE close 1
check "under acks=local too" gives ESTALE close 2
rm -f "$T"/c/2/lost+found/*/*

for h in 2 3; do
	cut_off $h
	must dd of="$T/$h/p/f" bs=64k oflag=append conv=notrunc status=none < <(seq 200000)
done
crash 3
must quietly isrfs client remove web "$T/1"
reconnect 2 && reconnect 3
launch 3
for h in 2 3; do
	check "host $h: the mount ends" exits $h 1
	check "host $h: its lines are in lost+found" saved $h
	check "host $h: its log says why" grep -q 'not delivered.*this client was removed' "$T/log.$h"
	check "host $h: and the spool is empty" same "$(ls "$(data_dir $h)/spool")" ''
done
check "none is in the file" holds "$T/1/p/f" "$(lines delivered delivered)"
finish
