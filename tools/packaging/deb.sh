#!/bin/bash
# tools/packaging/deb.sh PROGRAM DIRECTORY
#
# Writes DIRECTORY/isrfs_VERSION_ARCHITECTURE.deb, for the release of Debian or Ubuntu that it
# runs on. It needs no root. $RAFT is where the Makefile looks for a static C-Raft.
set -euo pipefail
umask 022
here=$(dirname "$0")
program=$(realpath "$1")
RAFT=${RAFT:-build/raft}

fail() {
	echo "deb: $*" >&2
	exit 1
}

name=${DEBFULLNAME:-$(git -C "$here" config user.name 2>/dev/null || true)}
email=${DEBEMAIL:-$(git -C "$here" config user.email 2>/dev/null || true)}
if [[ $email == ?*\<*\> ]]; then
	maintainer=$email
elif [[ $name && $email ]]; then
	maintainer="$name <$email>"
else
	fail "a package names its maintainer: set DEBFULLNAME and DEBEMAIL, or git's user.name and user.email"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tree=$scratch/debian/isrfs
version=$("$program" --version | cut -d ' ' -f 2)
architecture=$(dpkg --print-architecture)
package=$2/isrfs_${version}_$architecture.deb

# Prints the packages of the shared libraries, with versions. dpkg-shlibdeps wants a source tree.
find_libraries() (
	cd "$scratch"
	echo 'Source: isrfs' >debian/control
	dpkg-shlibdeps -O "$tree/usr/bin/isrfs" | sed -n 's/^shlibs:Depends=//p'
)

# print_notice NAME FILE
print_notice() {
	[[ -s $2 ]] || fail "the package must carry the notice of $1, but $2 is missing; try 'make deb'"
	printf '\n==== %s ====\n\n' "$1"
	cat "$2"
}

# All in one file, since slim systems keep no other of a package's documents.
print_copyright() {
	local library
	echo "The source of isrfs states no licence, and this package adds none."
	echo "The notices of the libraries that it is linked with follow."
	[[ $libraries == *libraft* ]] || print_notice "libraft (built in)" "$RAFT/copyright"
	print_notice "uthash (built in)" /usr/share/doc/uthash-dev/copyright
	for library in $(tr , '\n' <<<"$libraries" | awk '{ print $1 }'); do
		print_notice "$library" "/usr/share/doc/$library/copyright"
	done
}

write_control() {
	local script size_kib
	size_kib=$(du -sk "$tree" | cut -f 1)
	cat >"$tree/DEBIAN/control" <<-END
		Package: isrfs
		Version: $version
		Architecture: $architecture
		Maintainer: $maintainer
		Installed-Size: $size_kib
		Depends: $libraries, fuse3 (>= 3.14), e2fsprogs, mount, procps
		Suggests: bash-completion
		Section: admin
		Priority: optional
		Description: file system of append-only files, replicated between hosts
		 Each top-level directory is a partition, which the mounts replicate with
		 Kafka's ISR protocol over mutual TLS. Any host appends with >>, and all read
		 with cat and grep.
	END
	for script in postinst prerm postrm; do install "$here/$script" "$tree/DEBIAN"; done
	(cd "$tree" && find etc -type f -printf '/%p\n' >DEBIAN/conffiles)
	(cd "$tree" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
}

DESTDIR=$tree PREFIX=/usr "$here/install.sh" install "$program"
mkdir "$tree/DEBIAN"
strip --strip-debug "$tree/usr/bin/isrfs" # A crash's backtrace still names functions.
gzip -9n "$tree/usr/share/man/man1/isrfs.1"
libraries=$(find_libraries)
print_copyright >"$tree/usr/share/doc/isrfs/copyright"
write_control
dpkg-deb --root-owner-group -Zgzip --build "$tree" "$package" >/dev/null
echo "$package"
