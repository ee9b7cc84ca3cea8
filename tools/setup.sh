#!/bin/bash
# tools/setup.sh GROUP...
#
# Makes sure that this machine has what these groups of targets need: build, mount, unit, cluster,
# programs, deb, kernel, fuzz, lint, peer_clients, and the benchmark's peers: valkey, nats, kafka,
# gluster. On Debian and Ubuntu it installs what is missing, and says so first; elsewhere it lists
# it. With nothing missing it is silent, and changes nothing.
# shellcheck disable=SC2317 # The needs_ functions are called by name.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin

RAFT=${RAFT:-build/raft}
PEERS=${PEERS:-build/peers}
KERNEL=${KERNEL:-build/kernel}
PROMTOOL=build/promtool/promtool
read -ra compiler <<<"${CC:-cc}"
missing=()

fail() {
	echo "setup: $*" >&2
	exit 1
}

has_command() { command -v "$1"; }
has_library() { pkg-config --exists "$1"; }
has_header() { "${compiler[@]}" -E -x c -include "$1" /dev/null; }
has_libfuzzer() { ls "$(clang -print-runtime-dir)"/libclang_rt.fuzzer*; }

has_raft() {
	"${compiler[@]}" -E -x c -isystem "$RAFT/include" - <<-'END'
		#include <raft.h>
		#if RAFT_VERSION_MAJOR != 0 || RAFT_VERSION_MINOR != 22
		#error
		#endif
	END
}

# need PACKAGE PROBE...: PACKAGE is Debian's name for what makes the probe succeed.
need() { "${@:2}" >/dev/null 2>&1 || missing+=("$1"); }

needs_build() {
	need make has_command make
	need gcc has_command "${compiler[0]}"
	need libc6-dev has_header stdio.h
	need pkgconf has_command pkg-config
	need libfuse3-dev has_library fuse3
	need libevent-dev has_library libevent_core
	need libssl-dev has_library openssl
	need libisal-dev has_library libisal
	need libjansson-dev has_library jansson
	need uthash-dev has_header uthash.h
	[[ $system == debian-12 ]] || need libraft-dev has_raft
}

needs_mount() { need fuse3 has_command fusermount3; }
needs_unit() { need libcmocka-dev has_library cmocka; }

needs_cluster() {
	need btrfs-progs has_command mkfs.btrfs
	need e2fsprogs has_command mkfs.ext4
	need libfaketime compgen -G '/usr/lib/*/faketime/libfaketimeMT.so.1'
	need inotify-tools has_command inotifywait
	need iproute2 has_command ip
	need jq has_command jq
	need xfsprogs has_command mkfs.xfs
	need xz-utils has_command xz
	need mount has_command mount
	need openssl has_command openssl
	need procps has_command pkill
	need rsync has_command rsync
	need time test -x /usr/bin/time
	need tmux has_command tmux
	need util-linux has_command setpriv
}

# What the tests run on a mount, and what they check an installation with.
needs_programs() {
	need curl has_command curl
	need bsdutils has_command logger
	need dash has_command dash
	need less has_command less
	need logrotate has_command logrotate
	need nginx has_command nginx
	need python3 has_command python3
	need rsyslog has_command rsyslogd
	need systemd has_command systemd-analyze
	need vim has_command vim
}

needs_deb() { ! has_command dpkg >/dev/null || need dpkg-dev has_command dpkg-shlibdeps; }

needs_kernel() {
	need busybox has_command busybox
	need cpio has_command cpio
	need kmod has_command depmod
	need qemu-system-x86 has_command qemu-system-x86_64
}

needs_fuzz() {
	need clang has_command clang
	need libclang-rt-dev has_libfuzzer
}

needs_lint() {
	need clang-format has_command clang-format
	need clang-tidy has_command clang-tidy
	need shellcheck has_command shellcheck
}

needs_peer_clients() {
	need libhiredis-dev has_header hiredis/hiredis.h
	need libnats-dev has_header nats/nats.h
}

# Debian 12 has no Valkey, and its NATS cannot sync each message. unpack_peer gets them there.
needs_valkey() {
	need libhiredis-dev has_header hiredis/hiredis.h
	if [[ $system == debian-12 ]]; then
		need libatomic1 compgen -G '/usr/lib/*/libatomic.so.1'
		need libjemalloc2 compgen -G '/usr/lib/*/libjemalloc.so.2'
		need liblzf1 compgen -G '/usr/lib/*/liblzf.so.1*'
	else
		need valkey-server has_command valkey-server
	fi
}

needs_nats() {
	need libnats-dev has_header nats/nats.h
	need curl has_command curl
	[[ $system == debian-12 ]] || need nats-server has_command nats-server
}

needs_gluster() {
	need glusterfs-client has_command glusterfs
	need glusterfs-server has_command glusterd
}

needs_kafka() {
	need default-jdk-headless has_command javac
	need maven has_command mvn
}

# Prints ID-VERSION_ID, such as debian-12.
name_system() (
	# shellcheck source=/dev/null
	. /etc/os-release 2>/dev/null || true
	echo "${ID:-unknown}-${VERSION_ID:-}"
)

# hold_services [sudo]: some packages would start servers, now and at each boot. A masked unit does
# neither.
hold_services() {
	local units=()
	has_command systemctl >/dev/null || return 0
	[[ ${missing[*]} != *nats-server* ]] || units+=(nats-server)
	[[ ${missing[*]} != *valkey-server* ]] || units+=(valkey-server)
	[[ ${missing[*]} != *glusterfs-server* ]] || units+=(glusterd glustereventsd)
	[[ ${missing[*]} != *nginx* ]] || units+=(nginx)
	[[ ${missing[*]} != *rsyslog* ]] || units+=(rsyslog)
	[[ ${missing[*]} != *logrotate* ]] || units+=(logrotate.timer)
	((${#units[@]})) || return 0
	echo "setup: masking these services, so that they do not start: ${units[*]}"
	"$@" systemctl --quiet mask "${units[@]}" || fail "could not mask: ${units[*]}"
}

install_missing() {
	local as_root=()
	[[ $system == debian-* || $system == ubuntu-* ]] ||
		fail "please install these (by their Debian names; C-Raft must be 0.22): ${missing[*]}"
	if ((EUID != 0)); then
		has_command sudo >/dev/null || fail "as root, please run: apt-get install ${missing[*]}"
		as_root=(sudo)
	fi

	echo "setup: installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
	# One broken third-party source fails the update, yet does not stand in our way.
	"${as_root[@]}" apt-get -qq update || echo "setup: going on with the lists that apt has"
	hold_services "${as_root[@]}"
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=120 \
		--no-install-recommends install "${missing[@]}" >/dev/null ||
		fail "apt-get could not install: ${missing[*]}"
}

# download_from SUITE DIRECTORY PACKAGE...: unpacks them into DIRECTORY/unpacked. apt checks the
# archive's signature as usual, but keeps its sources and lists in DIRECTORY, so the system's stay as
# they are.
download_from() {
	local mirror options package
	# shellcheck disable=SC2016 # apt expands it.
	mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
		awk '$1 ~ /^(bookworm|oldstable)$/ && $2 ~ /^(https?|mirror)/ && !found++ { print $2 }')
	mkdir -p "$2/lists/partial" "$2/cache"
	((EUID != 0)) || chown _apt "$2" # apt downloads as this user.
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
		"${mirror:-http://deb.debian.org/debian} $1 main" >"$2/sources.list"
	options=(-qq -o "Dir::Etc::SourceList=$2/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o "Dir::State::Lists=$2/lists" -o "Dir::Cache=$2/cache" -o Acquire::Languages=none)

	# The system's hooks after an update would work on its own caches.
	lines '#clear APT::Update::Post-Invoke;' '#clear APT::Update::Post-Invoke-Success;' >"$2/apt.conf"
	apt-get -c "$2/apt.conf" "${options[@]}" update || return
	for package in "${@:3}"; do
		(cd "$2" && apt-get "${options[@]}" download "$package/$1") &&
			dpkg-deb --extract "$2/$package"_*.deb "$2/unpacked" || return
	done
}

lines() { printf '%s\n' "$@"; }

# Debian 12's own C-Raft is 0.15. The static library of a later suite needs nothing else.
unpack_raft() {
	local suite
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	chmod 755 "$scratch"
	for suite in bookworm-backports trixie; do
		echo "setup: downloading C-Raft 0.22 from $suite into $RAFT; apt's sources stay as they are"
		download_from "$suite" "$scratch/$suite" libraft-dev || continue
		mkdir -p "$RAFT/include"
		cp "$scratch/$suite"/unpacked/usr/lib/*/libraft.a "$RAFT/"
		cp "$scratch/$suite/unpacked/usr/include/raft.h" "$RAFT/include/"
		cp "$scratch/$suite/unpacked/usr/share/doc/libraft-dev/copyright" "$RAFT/"
		return
	done
	fail "could not download C-Raft 0.22: put its libraft.a and include/raft.h in $RAFT"
}

# unpack_peer NAME SUITE PACKAGE...: puts the packages' programs in $PEERS/NAME.
unpack_peer() (
	[[ $system == debian-12 && ! -d $PEERS/$1 ]] || return 0
	echo "setup: unpacking ${*:3} from $2 into $PEERS/$1; nothing is installed"
	download=$(mktemp -d)
	trap 'rm -rf "$download" "$PEERS/$1.partial"' EXIT
	download_from "$2" "$download" "${@:3}" || fail "could not download $1; SYSTEMS can leave it out"
	mkdir -p "$PEERS/$1.partial"
	cp -P "$download"/unpacked/usr/*bin/* "$PEERS/$1.partial"
	mv --no-target-directory "$PEERS/$1.partial" "$PEERS/$1"
)

# In Debian 12 it comes only with the Prometheus server, which installing would start.
unpack_promtool() (
	! has_command promtool >/dev/null && [[ ! -x $PROMTOOL ]] || return 0
	echo "setup: unpacking promtool into ${PROMTOOL%/*}; nothing is installed"
	download=$(mktemp -d)
	trap 'rm -rf "$download"' EXIT
	((EUID != 0)) || chown _apt "$download"
	for package in promtool prometheus; do
		(cd "$download" && apt-get -qq download "$package" 2>/dev/null &&
			dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x ./usr/bin/promtool) || continue
		install -D "$download/usr/bin/promtool" "$PROMTOOL"
		return
	done
	echo "setup: could not download promtool, so the test of the metrics will be skipped"
)

# Installing it would change what this machine boots.
unpack_kernel() (
	! compgen -G "$KERNEL/boot/vmlinuz-*" >/dev/null || return 0
	package=$(apt-cache depends linux-image-amd64 2>/dev/null | awk '$1 == "Depends:" { print $2 }')
	[[ $package ]] || fail "apt knows no linux-image-amd64: unpack a kernel's package into $KERNEL"
	echo "setup: unpacking $package into $KERNEL; nothing is installed"
	download=$(mktemp -d)
	trap 'rm -rf "$download" "$KERNEL.partial"' EXIT
	((EUID != 0)) || chown _apt "$download"
	(cd "$download" && apt-get -qq download "$package") || fail "could not download $package"
	mkdir -p "$KERNEL.partial"
	dpkg-deb --extract "$download"/*.deb "$KERNEL.partial"
	[[ -e $KERNEL.partial/lib ]] || ln -s usr/lib "$KERNEL.partial/lib"
	mv --no-target-directory "$KERNEL.partial" "$KERNEL"
)

# The copy of the POM is made last, and tells which jars these are.
download_kafka() {
	local pom=tests/bench/kafka/pom.xml jars
	! cmp -s "$pom" "$PEERS/kafka/pom.xml" || return 0
	echo "setup: downloading Apache Kafka with Maven into $PEERS/kafka"
	jars=$(realpath -m "$PEERS/kafka")
	rm -f "$jars"/*.jar
	mvn --batch-mode --quiet --file "$pom" "-Dmaven.repo.local=$jars/maven" "-DoutputDirectory=$jars" \
		org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies ||
		fail "Maven could not download Kafka; SYSTEMS can leave it out"
	cp "$pom" "$jars/"
}

find_missing() {
	local group
	missing=()
	for group; do
		declare -F "needs_$group" >/dev/null || fail "unknown group '$group'"
		"needs_$group"
	done
}

system=$(name_system)
find_missing "${@:-build}"
((${#missing[@]} == 0)) || install_missing
if ! has_raft >/dev/null 2>&1; then
	[[ $system != debian-12 ]] || unpack_raft
	has_raft >/dev/null 2>&1 ||
		fail "C-Raft must be 0.22: put its libraft.a and include/raft.h in $RAFT"
fi
[[ " $* " != *" deb "* || $system != debian-12 || -e $RAFT/copyright ]] || unpack_raft
[[ " $* " != *" cluster "* ]] || unpack_promtool
[[ " $* " != *" kernel "* ]] || unpack_kernel
[[ " $* " != *" valkey "* ]] || unpack_peer valkey bookworm-backports valkey-server valkey-tools
[[ " $* " != *" nats "* ]] || unpack_peer nats trixie nats-server
[[ " $* " != *" kafka "* ]] || download_kafka
