#!/bin/bash
# The life of a mount: in the background, after a crash, when it is busy, and without root.
. "$(dirname "$0")/lib.sh"
N="$T/a node, odd/1" M="$T/mount point"
must quietly isrfs init "${N%/1}" "$(address 1)"
must quietly isrfs init "$T/c" "$(address 2)"
must mkdir "$M"
mounts() { findmnt -rno FSTYPE "$M" | xargs; }
up() { isrfs mount "$N" "$M" "$@" && node=$(<"$N/isrfs.pid"); }
down() { kill "-$1" "$node" && within 30 gone "$node"; }
with() { findmnt -no OPTIONS "$M" | tr , '\n' | grep -qx "$1"; }

check "mount returns, and holds no pipe open" same "$(isrfs mount "$N" "$M" 2>&1 3>&1)" ''
node=$(<"$N/isrfs.pid")
check "the mount answers by then" holds "$M/.cluster/node" 1
check "its type" same "$(mounts)" fuse.isrfs
for option in nosuid nodev default_permissions allow_other; do check "it has $option" with $option; done
must mkdir "$M/p"
must kill -HUP "$node"
check "SIGHUP leaves it running" append "$M/p/f" one
check "a mount point in use is refused" refused 'in use' "isrfs mount $T/c/1 '$M'"
check "and so is mounting twice" refused . "isrfs mount '$N' '$M'"

must down KILL
must kill -KILL "$(<"$N/keeper.pid")"
check "another node leaves a dead mount alone" refused 'in use' "isrfs mount $T/c/1 '$M'"
check "its own node clears it" up
check "rather than covering it" same "$(mounts)" fuse.isrfs
check "and has the data" holds "$M/p/f" one

must gives ok append 1 "$M/p/f"
must gives ok write 1 'two|'
check "SIGTERM ends a busy mount" down TERM
check "and detaches it" same "$(mounts)" ''
check "its descriptors fail" gives ENOTCONN write 1 'three|'

must up
must umount "$M"
check "a new mount waits for the old one to exit" up -o ro,noexec,dev,suid
check "options hold" refused 'read-only' "echo x >> '$M/p/f'"
check "but it stays nosuid" with nosuid
check "describe works on a read-only mount" quietly isrfs describe "$M/p"
must down INT

for ending in umount INT; do
	isrfs mount "$N" "$M" -f 2>"$T/log.1" &
	pid[1]=$!
	must within 30 holds "$M/p/f" "$(lines one two)"
	if [[ $ending == umount ]]; then must umount "$M"; else must kill -INT "${pid[1]}"; fi
	check "$ending gives exit status 0" exits 1 0
done
check "-f logs to standard error" grep -q SIGINT "$T/log.1"

# Most of a host's mounts are under /sys, and a container has few.
must umount -l /sys
must up
must umount "$M"
check "umount ends a node whose table of mounts is short" within 30 gone "$node"

must up
exec 7<"$M/p/f"
must umount -l "$M"
must mount -t tmpfs none "$M"
must down TERM
exec 7<&-
check "a stopping node unmounts nothing but its own" same "$(mounts)" tmpfs
check "another file system's mount point is refused" refused 'in use.*tmpfs' "isrfs mount '$N' '$M'"
must umount "$M"

check "an unknown option" refused "unknown mount option 'alow_other'" "isrfs mount '$N' '$M' -o alow_other"
check "a file as mount point" refused 'not a directory' "isrfs mount '$N' $T/steps"
check "hiding the node directory" refused hide "isrfs mount $T/c/1 $T/c"
check "hiding the data" refused hide "isrfs mount '$N' '$M' --set 'data.dir=$M/new/data'"
check "or a part of it" refused hide "isrfs mount '$N' '$N/data/partitions'"
check "those left nothing behind" same "$(ls -A "$M")" ''

# The sandbox has a mount namespace of its own, so this device is seen by nobody else.
must cp "$(command -v isrfs)" "$T/isrfs"
must mkdir "$T/dev" "$T/home"
must mount -t tmpfs none "$T/dev"
must mknod -m 600 "$T/dev/fuse" c 10 229
must mount --bind "$T/dev/fuse" /dev/fuse
must chown 65534:65534 "$T/home"
user="setpriv --reuid 65534 --regid 65534 --clear-groups"
as_user() { bash -c "cd $T/home && $user sh -c '$1'"; }
must quietly as_user "../isrfs init c $(address 3) && mkdir m"
check "a forbidden /dev/fuse has a remedy" refused '/dev/fuse.*chmod' "$user $T/isrfs mount $T/home/c/1 $T/home/m"
must chmod 666 "$T/dev/fuse"
check "mounting needs no root" as_user '../isrfs mount c/1 m'
check "nor does administering" as_user '../isrfs create m/p && echo acks=1 > m/p/.state/config && echo x >> m/p/f'
check "the mount is the user's own" same "$(as_user 'stat -c %u m m/p m/p/f' | sort -u)" 65534
node=$(<"$T/home/c/1/isrfs.pid")
check "the user's mount outlives its node" \
	as_user "exec 3>>m/p/f && kill -KILL $node && ../isrfs mount c/1 m && echo y >&3"
node=$(<"$T/home/c/1/isrfs.pid")
must down KILL
must kill -TERM "$(<"$T/home/c/1/keeper.pid")"
check "the user's keeper can unmount" within 30 not findmnt "$T/home/m"
must as_user '../isrfs mount c/1 m'
node=$(<"$T/home/c/1/isrfs.pid")
must kill -KILL "$(<"$T/home/c/1/keeper.pid")" && must down KILL
check "the user can clear a dead mount" as_user '../isrfs mount c/1 m'
node=$(<"$T/home/c/1/isrfs.pid")
must down TERM
check "and stop it" not findmnt "$T/home/m"
finish
