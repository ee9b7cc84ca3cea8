#!/bin/bash
# An upgrade from 1.0.0 that meets a full disk, or that a backup undoes.
releases=$(realpath "$(dirname "$0")/releases")
# shellcheck source=releases/lib.sh
. "$releases/lib.sh"

mount_fails() { refused "$1" "isrfs mount $T/c/$2 $T/$2 -f"; }

mkdir "$T"/{1,2,3}
must tar -C "$T" -xf "$releases/1.0.0.tar.xz"
certify
must cp -a "$T/c/3" "$T/backup"

### The disk of node 2 has no inodes left

data=$(data_dir 2)
must mv "$data" "$T/moved"
must mkdir "$data"
mount -t tmpfs -o size=512M,nr_inodes=500 tmpfs "$data" || skip "tmpfs does not mount"
must cp -a "$T/moved/." "$data"
must mkdir "$data/filler"
touch "$data/filler/"{1..500} 2>/dev/null

start 1 2 3
check "a node with no inodes left joins" within 30 grep 'joined the cluster' "$T/log.2"
check "it has not recorded its version" not test -e "$data/versions"
must rm -r "$data/filler"
check "until there is room" within 30 test -e "$data/versions"
partition spooled 1,2,3 acks=local
check "its spool then takes lines" within 30 append "$T/2/spooled/f" line
check "and delivers them" within 30 holds "$T/1/spooled/f" line

### A backup from 1.0.0 is unpacked over the upgraded node

must within 30 append "$T/3/orders/app.log" later
for n in 1 2 3; do stop $n; done
must cp -a "$T/backup/." "$T/c/3"
for try in 1 2; do
	check "it is refused with no peer up: start $try" mount_fails 'unpacked over a newer' 3
done
check "and by recover" refused 'into an empty directory' "isrfs recover $T/c/3 --yes"
check "which accepts the backup itself" quietly isrfs recover "$T/backup" --yes
finish
