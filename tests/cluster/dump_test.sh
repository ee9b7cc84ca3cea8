#!/bin/bash
# isrfs dump shows a replica's batches, changes nothing, and tells damage from a busy node.
. "$(dirname "$0")/lib.sh"
cluster 1
partition p 1
P=$T/1/p

dump() { isrfs dump "$T/c/1" p "$@"; }
shows() { dump "${@:2}" >"$T/dump" && grep -qF -- "$1" "$T/dump"; }
fingerprint() { find "$T/c/1" -printf '%p %s %T@\n' | sort; }

check "an empty partition has no batches" shows '{"batches": [], "partition": "p"' --json
must append "$P/f" first second
must append "$P/"$'odd\e\n' $'tab\there'
must append "$P/gone" secret
must rm "$P/gone"

check "a batch has its offsets and epoch" shows 'epoch=0 '
check "its size and state" shows 'size=9 checksum=ok committed=yes'
check "and its file's name, escaped" shows 'file=odd\x1b\x0a'
check "records are shown on request" shows $'  1\tsecond' --print-data
check "and only then" not shows second
check "they are escaped too" shows '"records": ["tab\\x09here"]' --json --print-data
check "a removed file's batch is no damage" within 10 shows checksum=removed
check "the summary has LEO and HW" shows 'leo=4 hw=4 suspect=no damage=0'

writer "$P/busy" busy &
writing=$!
must advances busy
for round in {1..5}; do
	check "dump $round beside a writer finds no damage" shows damage=0
done
touch "$T/stop"
wait "$writing"
stop 1

before=$(fingerprint)
check "a stopped node can be dumped" shows 'file=f'
check "which changes nothing" same "$(fingerprint)" "$before"
must mv "$(data_dir 1)/quorum" "$T/quorum"
check "without the metadata, files have ids" shows 'file_id='
must flip 1 second
dump >"$T/dump" 2>"$T/errors"
check "damage gives exit status 1" same "$?" 1
check "and is shown on its batch" grep -q checksum=damaged "$T/dump"
check "the batches after it are still shown" grep -q 'size=9 checksum=ok' "$T/dump"
check "an unknown partition is refused" refused 'no replica' "isrfs dump $T/c/1 q"
check "as is a missing argument" refused 'dump --help' "isrfs dump $T/c/1"
finish
