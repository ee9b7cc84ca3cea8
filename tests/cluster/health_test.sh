#!/bin/bash
# `isrfs health` names each fault with its remedy, from any node, and only while the fault lasts.
. "$(dirname "$0")/lib.sh"
on_disks 32M 3
cluster 3 --set disk.reserve.bytes=1MiB
partition p 1,2,3
partition only3 3
must append "$T/1/p/f" line

# says NODE PATTERN
says() { within 30 refused "$2" "isrfs health $T/$1"; }
# finds NODE JSON: the kinds of the causes, with their nodes.
finds() { same "$(isrfs health "$T/$1" --json | jq -c '[.causes[] | {(.kind): .nodes}] | add')" "$2"; }
recovers() { same "$(isrfs health "$T/$1" --wait 30s)" healthy; }

check "a healthy cluster" recovers 1
check "in JSON" same "$(isrfs health "$T/1" --json | jq -c .)" '{"healthy":true,"causes":[]}'
check "any user may ask" quietly setpriv --reuid 65534 "$(command -v isrfs)" health "$T/1" --wait 30
check "a directory is no mount" refused 'not an isrfs mount' "isrfs health $T --wait 1h"
check "nor is a partition" refused "not a mount point; give $T/1" "isrfs health $T/1/p"
check "a bad duration" refused "wait takes a time.*not 'soon'" "isrfs health $T/1 --wait soon"

free_bytes=$(df --output=avail -B1 "${disks[3]}" | tail -n 1)
must fallocate -l $((free_bytes - 2 * 2 ** 20)) "${disks[3]}/filler"
percent=$(df --output=pcent "${disks[3]}" | tail -n 1 | xargs)
check "another node's disk, as df counts it" says 1 "disk of node 3 is $percent full"
check "is the only cause" within 10 finds 1 '{"disk-filling":[3]}'
empty_disk 3
check "until it has room" recovers 1

must append_synced "$T/1/only3/f" 'the only copy'
must flip 3 'the only copy'
must refused 'input/output' "cat $T/3/only3/f"
check "another node's damage" says 1 'node 3 has damage.*only3'
must rm "$T/1/only3/f"
check "until the file is gone" recovers 1

stop 3
check "a stopped node" says 1 "node 3 at $(address 3) is down: it was stopped"
check "and what follows from it" within 30 finds 1 '{"node-down":[3],"leaderless":[3],"out-of-sync":[3]}'
check "with a remedy" says 2 'remedy: bring back node 3.*elect --unclean'
check "--wait gives up" refused 'not healthy' "isrfs health $T/1 --wait 200ms"
crash 2
check "no controller" says 1 'no controller'
check "a mount whose node has died" says 2 'node at .*/2 has stopped'
start 2 3
check "--wait sees it recover" recovers 1

freeze 1
check "a mount whose node is frozen" refused 'does not answer' "isrfs health $T/1"
thaw 1
finish
