#!/bin/bash
# What is inside a partition shows in .cluster only to those who may enter it.
. "$(dirname "$0")/lib.sh"
init_cluster 1
mkdir -p "$T/1/closed" && touch "$T/1/closed/secret-covered"
start 1
partition closed 1
partition open 1
must chmod 755 "$T" && must chmod 750 "$T/1/closed" && must chgrp 2000 "$T/1/closed"
must cp "$(command -v isrfs)" "$T"

stranger() { setpriv --reuid 1001 --regid 1001 --clear-groups "$@"; }
member() { setpriv --reuid 1002 --regid 1002 --groups 2000 "$@"; }

# all_seen_by WHO: the text of every virtual file, listed or not, and what the commands say.
all_seen_by() {
	"$1" grep -rh '' "$T/1/.cluster" "$T/1/.cluster/"{overview,layout,progress}
	"$1" "$T/isrfs" health "$T/1"
} >"$T/seen" 2>&1
sees() { all_seen_by "$1"; grep -q "$2" "$T/seen"; }
sees_no() { all_seen_by "$1"; not grep "$2" "$T/seen"; }

for pair in closed:secret open:public; do
	file=$T/1/${pair%:*}/${pair#*:}-file
	must append "$file" line
	must not truncate -s 0 "$file" 2>/dev/null
	must not cat "${file%/*}/.follow/99/${file##*/}" 2>/dev/null
	must quietly isrfs consume "$file" --cursor "${pair#*:}-cursor"
done
{ printf half && exec sh -c 'kill -KILL $$'; } >>"$T/1/closed/secret-lost" &
must within 20 explained 1 'secret-lost.*half a line'

for name in file cursor lost covered; do
	check "root sees secret-$name" sees command "secret-$name"
done
check "a stranger sees no name in the closed partition" sees_no stranger secret
check "but the errors of the open one" sees stranger public-file
check "and its cursors" sees stranger public-cursor
check "a member of the group sees the errors" sees member secret-file
check "and the cursors" sees member secret-cursor

exec {errors}<"$T/1/.cluster/errors"
check "root's text cannot be opened anew by a stranger" not stranger grep -s secret /dev/fd/$errors
exec {errors}<&-

for _ in {1..200}; do truncate -s 0 "$T/1/open/public-file"; done 2>/dev/null
check "a flood of one error displaces no other" explained 1 'secret-file.EPERM'

must rm -r "$T/1/closed"
check "the errors of a removed partition stay private" sees_no stranger secret
stop 1
start 1
check "the next run names its copies in lost+found to root" sees command secret-lost
check "and to nobody else" sees_no stranger secret
finish
