#!/bin/bash
# tools/packaging/install.sh install PROGRAM | uninstall
#
# Puts the program and what goes with it under $DESTDIR$PREFIX, or takes them away.
set -euo pipefail
umask 022
here=$(dirname "$0")
top=$here/../..
PREFIX=${PREFIX:-/usr/local}
root=${DESTDIR:-}$PREFIX

program=$root/bin/isrfs
manual=$root/share/man/man1/isrfs.1
completion=$root/share/bash-completion/completions/isrfs
units=("$root"/lib/systemd/system/isrfs{,-keeper}.service)
documents=$root/share/doc/isrfs
needrestart=${DESTDIR:-}/etc/needrestart/conf.d/isrfs.conf

fail() {
	echo "install: $*" >&2
	exit 1
}

# Only there does systemd find the units.
is_system_prefix() { [[ ${PREFIX%/} == /usr || ${PREFIX%/} == /usr/local ]]; }

# The units hold the path, and systemd would give other characters a meaning.
[[ $PREFIX =~ ^/[[:alnum:]/._+-]*$ ]] ||
	fail "PREFIX is '$PREFIX'; give an absolute path of letters, digits and / . _ + -"

case ${1:-} in
install)
	install -D "$2" "$program" ||
		fail "cannot write to $root; run it as root, or give a PREFIX such as \$HOME/.local"
	install -D -m 644 "$here/isrfs.1" "$manual"
	install -D -m 644 "$here/completion.bash" "$completion"
	for unit in "${units[@]}"; do
		sed "s|@BINDIR@|${PREFIX%/}/bin|" "$here/${unit##*/}" | install -D -m 644 /dev/stdin "$unit"
	done
	! is_system_prefix || install -D -m 644 "$here/needrestart.conf" "$needrestart"
	rm -rf "$documents"
	install -D -m 644 -t "$documents" "$top"/{README,CHANGELOG,CONTRIBUTING}.md
	mkdir "$documents/docs"
	cp -R --no-preserve=mode "$top/docs/." "$documents/docs"
	;;
uninstall)
	rm -rf "$program" "$manual" "$completion" "${units[@]}" "$documents"
	! is_system_prefix || rm -f "$needrestart"
	[[ ${DESTDIR:-} || $EUID != 0 ]] || "$here/postrm" remove
	;;
*)
	fail "usage: $0 install PROGRAM | uninstall"
	;;
esac
