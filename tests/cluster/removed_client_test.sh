#!/bin/bash
# A client that is removed can never deliver its spool, so it saves those lines before it ends.
. "$(dirname "$0")/lib.sh"
. "$(dirname "$0")/clients.sh"
on_hosts 3
cluster 1
partition p 1 acks=local
add_client web --allow p:append
mount_client web 2 3
for h in 2 3; do must append_synced "$T/$h/p/f" delivered; done
saved() { cat "$T/c/$1"/lost+found/undelivered/* | grep -vx delivered | cmp - <(seq 200000); }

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
