#!/bin/bash
# What each release stored opens whole, after a clean stop and after a crash, and can be added to.
# The data of 1.0.0 is upgraded by the commands in the changelog.
releases=$(realpath "$(dirname "$0")/releases")
# shellcheck source=releases/lib.sh
. "$releases/lib.sh"
# shellcheck source=pages.sh
. "$releases/../pages.sh"
page=../CHANGELOG.md
upgrading='Upgrading from 1.0.0'

# A flush.ms of 1000, the default of 1.0.0, counts as not set.
shows_it_all() { diff <(sed 's/:flush.ms=1000$/:flush.ms=0/' "$T/survey") <(survey "$1"); }

check_what_came_with_2() {
	local host copy spooled=(delivered stopped)
	[[ $release != *-crashed ]] || spooled+=(crashed)
	check "$release: origins, the lock and the client are kept" diff "$T/survey_2" <(survey_2 1)
	check "$release: and the history" prefix "$T/history" "$T/3/.cluster/history"
	check "$release: its backup is restored" quietly sh -c "isrfs restore $T/1/restored <$T/orders.backup"
	check "$release: its mirror takes no other writer" not append "$T/1/mirrored/app.log" line 2>/dev/null
	check "$release: and is resumed" quietly isrfs mirror "$T/1/orders" "$T/2/mirrored"
	for copy in restored mirrored; do
		check "$release: $copy, every record and cursor is there" \
			cmp <(cat "$T/1/orders"/{.from/start/.all.json,.state/cursors}) \
			<(cat "$T/1/$copy"/{.from/start/.all.json,.state/cursors})
	done
	start_client $web
	for host in 1 $web; do
		check "$release: host $host delivers its spool, once" \
			within 30 holds "$T/2/spooled/$host" "$(lines "${spooled[@]}")"
	done
	check "$release: the client has its rights" within 30 append "$T/$web/audit/log" later
	check "$release: and no others" not test -e "$T/$web/orders"
	stop $web
}

check "this release has been recorded" test -e "$releases/$(isrfs --version | cut -d' ' -f2)-crashed.tar.xz"
mkdir "$T"/{1,2,3} "$T/$web"
for archive in "$releases"/*.tar.xz; do
	release=$(basename "$archive" .tar.xz)
	rm -rf "$T/c"
	must tar -C "$T" -xf "$archive"
	certify
	if grep -q '= 1M' "$T/c/1/isrfs.conf"; then
		check "$release: a node whose settings are not upgraded says so" \
			refused 'ambiguous' "isrfs mount $T/c/1 $T/1 -f"
	fi
	[[ $release != 1.* ]] || for n in 1 2 3; do must follow $n "$upgrading" 1; done
	for n in 1 2 3; do
		check "$release: node $n's log is sound" quietly isrfs dump "$T/c/$n" events
	done

	start 1 2 3
	check "$release: the cluster is healthy, and every replica whole" quietly follow 1 "$upgrading" 3
	for n in 1 2 3; do check "$release: mount $n shows what it showed" shows_it_all $n; done
	[[ $release == 1.* ]] || check_what_came_with_2
	check "$release: it takes a line" append "$T/3/orders/app.log" later
	check "$release: a cursor goes on from its place" same \
		"$(isrfs consume "$T/1/orders/app.log" --cursor billing)" "$(seq 3001 3010 && lines last later)"
	for n in 1 2 3; do stop $n; done
done
finish
