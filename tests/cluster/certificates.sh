# shellcheck shell=bash
# Certificates near their end, signed by the authority in $T/authority. Source it after lib.sh.

# backdate FILE WHEN: signs the certificate again, to expire at this time.
backdate() {
	local work
	work=$(mktemp -d -p "$T") && touch "$work/index" || return
	lines '[ca]' default_ca=it '[it]' "database=$work/index" "new_certs_dir=$work" rand_serial=yes \
		default_md=sha256 policy=any x509_extensions=added '[any]' organizationName=supplied \
		commonName=supplied '[added]' "basicConstraints=critical,CA:${3:-FALSE}" >"$work/config"
	openssl req -new -key "$([[ ${3:-} ]] && echo "$T/authority/ca.key" || echo "${1%.pem}.key")" \
		-subj "/$(openssl x509 -in "$1" -noout -subject -nameopt compat | cut -d/ -f2-)" |
		openssl ca -batch -notext -config "$work/config" -in /dev/stdin -out "$1" \
			-cert "$T/authority/ca.pem" -keyfile "$T/authority/ca.key" \
			-startdate 20200101000000Z -enddate "$(date -u -d "$2" +%Y%m%d%H%M%SZ)"
}
