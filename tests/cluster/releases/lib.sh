# shellcheck shell=bash
# What the recording of a release's data and its test share.

# shellcheck source=../lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"
export TZ=UTC

# survey N: all that mount N shows of what is stored.
survey() {
	local name
	cd "$T/$1" || return
	find . -name .cluster -prune -o -type f -printf '%p %i %m %U:%G %s %T@\n' | sort
	for name in *; do
		grep -H . "$name"/.state/{hw,ar,cursors}
		grep -HE '^(acks|framing|flush\.ms|rotate\.bytes|retention\.bytes)=' "$name/.state/config"
		cksum "$name"/* "$name/.from/start/.all"
	done
	cd - >/dev/null || return
}

# The archives hold no key, so the cluster gets a new authority.
certify() {
	must quietly openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
		-subj "/O=isrfs $(jq -r .cluster "$T/c/cluster.json")/CN=authority" \
		-keyout "$T/c/ca.key" -out "$T/c/ca.pem"
	must quietly isrfs renew "$T/c"
}
