#!/bin/bash
# A mount that ends without a node leaves what write() had accepted for the next start to save.
. "$(dirname "$0")/lib.sh"
cluster 2 --set mount.hold.ms=1s
partition p 1 acks=close
P=$T/2/p

must within 30 test -d "$P"
must append "$P/f" delivered
must gives ok append 1 "$P/f"
stop 1
must gives ok write 1 'queued|half'
keeper=$(keeper 2)
kill_node 2
must within 30 gone "$keeper"
check "only its user can read what the keeper leaves" same "$(stat -c %a "$T/c/2/ended-ledger")" 600
start 1 2
check "the next start saves the queue" within 30 grep -rqx queued "$T/c/2/lost+found"
check "and the half line" within 30 grep -rqx half "$T/c/2/lost+found"
check "and names them" explained 2 'p/f.*the mount ended.*lost\+found'
check "the keeper's copy has gone" not test -e "$T/c/2/ended-ledger"
must within 30 append_synced "$P/f" later
check "the file has neither, and takes new lines" holds "$T/1/p/f" "$(lines delivered later)"

stop 2
seq 1000 >"$T/c/2/ended-ledger"
start 2
check "a damaged copy is named, and stops no start" grep -q 'saved state is damaged' "$T/log.2"
finish
