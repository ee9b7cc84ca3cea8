#!/bin/bash
# make install and the Debian package, and then a node run from what they installed: by mount(8),
# from fstab and as systemd would. All of it is written to overlays that only this test sees.
. "$(dirname "$0")/lib.sh"
top=$(realpath "$(dirname "$0")/../..") build=$(dirname "$(command -v isrfs)")
unset MAKEFLAGS MAKELEVEL
run_make() { make -C "$top" -o all -o setup BUILD="$build" "$@"; }
files_in() { find "$1" ! -type d -printf '%P %m\n' | grep -v doc/isrfs/docs/ | sort; }

check "make install" quietly run_make install DESTDIR="$T/a stage" PREFIX=/opt/x
check "puts these in place" same "$(files_in "$T/a stage/opt/x")" "$(lines 'bin/isrfs 755' \
	{lib/systemd/system/isrfs{-keeper,}.service,share/bash-completion/completions/isrfs}\ 644 \
	share/{doc/isrfs/{CHANGELOG,CONTRIBUTING,README}.md,man/man1/isrfs.1}\ 644)"
check "the unit names the program" grep -q '^ExecStart=/opt/x/bin/isrfs ' "$T/a stage/opt/x/lib/systemd/system/isrfs.service"
check "make uninstall" quietly run_make uninstall DESTDIR="$T/a stage" PREFIX=/opt/x
check "leaves no file" same "$(find "$T/a stage" ! -type d)" ''
check "a relative PREFIX is refused" not run_make install DESTDIR="$T/a stage" PREFIX=here 2>"$T/said" >&2
check "with the remedy" grep -q absolute "$T/said"

command -v dpkg-shlibdeps >/dev/null || skip "this is no Debian system"
must mkdir "$T/out" "$T/layers"
deb() { "$top/tools/packaging/deb.sh" "$build/isrfs" "$T/out"; }
cd "$top" || exit
DEBFULLNAME=Tester DEBEMAIL=tester@example.org check "the package builds" quietly deb
package=$(echo "$T"/out/isrfs_2.0.0_*.deb)
check "with its maintainer" same "$(dpkg-deb -f "$package" Maintainer)" 'Tester <tester@example.org>'
dpkg-deb --fsys-tarfile "$package" | tar -xO ./usr/share/doc/isrfs/copyright >"$T/copyright"
for library in libfuse3 libevent-core libssl libisal libjansson; do
	check "it depends on $library" grep -q "$library" <(dpkg-deb -f "$package" Depends)
	check "and has its notice" grep -q "^==== $library" "$T/copyright"
done
check "and C-Raft's" grep -q '^==== libraft' "$T/copyright"

# For the service's mount point: the sandbox could not remove an immutable directory.
on_disks 16M 2

must mount -t tmpfs none "$T/layers"
for directory in usr etc var/lib var/log; do
	layer=$T/layers/$directory
	must mkdir -p "$layer/upper" "$layer/work"
	mount -t overlay -o "lowerdir=/$directory,upperdir=$layer/upper,workdir=$layer/work" none "/$directory" ||
		skip "overlays do not mount"
done

# Neither this machine's systemd nor its syslog can be reached from here on.
must mount -t tmpfs none /run
must mkdir "$T/layers/dev"
must cp -a /dev/{null,zero,urandom,fuse,fd,stdin,stdout,stderr} "$T/layers/dev"
must mount --bind "$T/layers/dev" /dev
must rm -f /usr/local/bin/isrfs
cd / && PATH=/usr/sbin:/usr/bin:/sbin:/bin:$build/tests/cluster/helpers

check "dpkg installs it" quietly dpkg --no-triggers --install "$package"
check "its version" same "$(isrfs --version)" 'isrfs 2.0.0'

check "systemd finds no fault in the units" \
	same "$(systemd-analyze verify --man=no isrfs.service isrfs-keeper.service 2>&1; echo $?)" 0

# listen SOCKET FILE: copies each datagram to a line of FILE.
listen() {
	python3 -Ic 'import socket, sys
s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
s.bind(sys.argv[1])
while True: print(s.recv(4096).decode(), flush=True)' "$1" >"$2" &
	must within 30 test -S "$1"
}

N=$T/c/1 M=$T/1
listen /dev/log "$T/syslog"
listen /run/notify "$T/states"
init_cluster 1
must mkdir "$M"
unmount() { local node; node=$(<"$N/isrfs.pid") && umount "$M" && within 30 gone "$node"; }
with() { findmnt -no OPTIONS "$M" | tr , '\n' | grep -qx "$1"; }

check "mount -t fuse.isrfs" mount -t fuse.isrfs "$N" "$M"
for option in nosuid nodev; do check "stays $option" with $option; done
must mkdir "$M/p"
check "an append" append "$M/p/f" one
check "syslog gets the log, as a daemon's notice" within 30 grep "^<29>.* isrfs\[$(<"$N/isrfs.pid")\]: .*mounted" "$T/syslog"
check "umount stops the node" unmount
check "a bad option fails mount(8), with the reason" refused "unknown mount option 'bad'" "mount -t fuse.isrfs -o bad $N $M"
check "and so does a bad node directory" refused 'isrfs init' "mount -t fuse.isrfs $T/none $M"

sed -n "s|^    \(.* fuse.isrfs .*defaults\)|\1,noatime,noexec|p" "$top/docs/operations/install.md" |
	sed "s|/var/lib/isrfs|$N|g; s|/mnt/isrfs|$M|" >/etc/fstab
must mkdir "$T/units"
must quietly /lib/systemd/system-generators/systemd-fstab-generator "$T/units"{,,}
check "the manual's fstab line waits for the node's disk" grep -qx "RequiresMountsFor=$N/data" "$T"/units/*.mount
check "mount -a" mount -a
check "a second time does nothing" mount -a
check "fstab's options hold" with noexec
check "the data is there" holds "$M/p/f" one
must unmount

unit=/usr/lib/systemd/system/isrfs.service

# unit_command KEY: as systemd would run it.
unit_command() {
	NODEDIR=$N MOUNTPOINT=$M MAINPID=${pid[1]:-} NOTIFY_SOCKET=/run/notify \
		exec sh -c "exec $(sed -n "s/^$1=//p" $unit)"
}

prepare() { NODEDIR=$N MOUNTPOINT=$M timeout 20 sh -c "$(sed -n 's/^ExecStartPre=-//p' "$unit")"; }

# depended_on PROGRAM: its package is essential, or one that isrfs depends on.
depended_on() {
	local owner
	owner=$(dpkg -S {,/usr}/bin/"$1" 2>/dev/null | sed -n '/^diversion/!s/:.*//p' | head -n 1)
	[[ $(dpkg-query -Wf '${Essential}' "$owner") == yes ]] || grep -qw "$owner" <(dpkg-deb -f "$package" Depends)
}

programs=$(sed -n 's/^Exec[A-Za-z]*=-\?//p' $unit | grep -oE '(^|[ '\''])[a-z]+ ' | tr -d " '" | sort -u)
for program in $programs; do
	check "the package brings $program, which the unit names" depended_on "$program"
done
# shellcheck disable=SC2016 # It is Perl.
check "needrestart leaves the service alone" perl -e 'do "/etc/needrestart/conf.d/isrfs.conf";
	exit !grep { "isrfs.service" =~ $_ && !$nrconf{override_rc}{$_} } keys %{$nrconf{override_rc}}'

M=$T/disk.2/mnt
must mkdir "$M"
must mount -t tmpfs none "$M"
must prepare
check "the service leaves another file system on its mount point writable" touch "$M/f"
must umount "$M"
must prepare
check "but not the bare directory, even for root" refused 'not permitted' "mkdir $M/p"

unit_command ExecStart 2>"$T/log.1" &
pid[1]=$!
check "the service says when it is ready" within 30 holds "$T/states" READY=1
check "and is" holds "$M/p/f" one
(unit_command ExecReload)
check "a reload leaves it running" append "$M/p/f" two
must gives ok append 1 "$M/p/g"
must quietly dpkg --no-triggers --install "$package"
check "an upgrade of the package upgrades the node" within 30 test "/proc/${pid[1]}/exe" -ef /usr/bin/isrfs
check "with no remount" gives ok write 1 'upgraded|'
kill_node 1
check "preparing a start does not wait for the mount" prepare
unit_command ExecStart 2>"$T/log.1" &
pid[1]=$!
check "which that start resumes" gives ok close 1
stop 1
check "it has told systemd of each step" \
	within 30 holds "$T/states" "$(lines READY=1 RELOADING=1 READY=1 READY=1 STOPPING=1)"
check "its mount point is unwritable again" refused 'not permitted' "mkdir $M/p"

must mount -t fuse.isrfs "$N" "$M"
check "make uninstall, while the node runs" quietly run_make uninstall
check "leaves the mount" holds "$M/p/f" "$(lines one two)"
must unmount
check "and frees the mount point" rmdir "$M"

must prepare
check "dpkg purges it" quietly dpkg --no-triggers --purge isrfs
check "which frees the mount point too" rmdir "$M"
check "leaving none of its files" same "$(ls -d /usr/{bin,share/doc}/isrfs /etc/needrestart/conf.d/isrfs* /var/lib/misc/isrfs* 2>/dev/null)" ''
check "but the node's" test -s "$N/node.key"
finish
