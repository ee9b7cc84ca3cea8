#!/bin/bash
# What each release stored opens whole, and can be added to.
releases=$(realpath "$(dirname "$0")/releases")
# shellcheck source=releases/lib.sh
. "$releases/lib.sh"

# A flush.ms of 1000, the default of 1.0.0, counts as not set.
shows_it_all() { diff <(sed 's/:flush.ms=1000$/:flush.ms=0/' "$T/survey") <(survey "$1"); }

mkdir "$T"/{1,2,3}
for archive in "$releases"/*.tar.xz; do
	release=$(basename "$archive" .tar.xz)
	rm -rf "$T/c"
	must tar -C "$T" -xf "$archive"
	certify
	for n in 1 2 3; do
		check "$release: node $n's log is sound" quietly isrfs dump "$T/c/$n" events
	done

	start 1 2 3
	check "$release: the cluster is healthy" quietly isrfs health "$T/1" --wait 30s
	for n in 1 2 3; do check "$release: mount $n shows what it showed" shows_it_all $n; done
	check "$release: every replica is whole" quietly isrfs verify "$T/1"
	check "$release: it takes a line" append "$T/3/orders/app.log" later
	check "$release: a cursor goes on from its place" same \
		"$(isrfs consume "$T/1/orders/app.log" --cursor billing)" "$(seq 3001 3010 && lines last later)"
	for n in 1 2 3; do stop $n; done
done
finish
