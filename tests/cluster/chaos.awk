# awk -f chaos.awk FILE VERDICTS...
#
# Holds a file against what its writers were told; helpers/chaos_writer.c has both formats.
# Prints the number of acknowledged lines, or the first faults and exits 1.

function fault(text) {
	if (++faults <= 10)
		print "      " text
}

FILENAME == ARGV[1] {
	if ($0 !~ /^[a-z0-9-]+ [0-9]+ \.*\$$/ || length($3) != $2 % 64 + 1)
		fault("line " FNR " is torn: " substr($0, 1, 200))
	else if (($1 " " $2) in place)
		fault($1 " " $2 " is there twice")
	place[$1 " " $2] = FNR
	next
}

$1 == "acked" {
	for (number = $3; number <= $4; number++) {
		line = $2 " " number
		acked++
		if (!(line in place))
			fault(line " was acknowledged, and is lost")
		else if (place[line] < latest[$2])
			fault(line " is out of order")
		else
			latest[$2] = place[line]
	}
}

$1 == "refused" {
	for (number = $3; number <= $4; number++)
		if (($2 " " number) in place)
			fault($2 " " number " was refused, and is there")
}

# An outage, a full disk, or a node that has stopped or is unmounted. The guest also loses its rights.
$1 == "error" && !($2 ~ /^guest/ && $3 ~ /^(EACCES|ESTALE)$/) &&
	$3 !~ /^(EROFS|ETIMEDOUT|ENOSPC|ENOTCONN|ECONNABORTED|ENOENT|EIO)$/ {
	fault($2 " got " $3)
}

END {
	if (!acked)
		fault("no line was acknowledged")
	if (faults)
		exit 1
	print acked
}
