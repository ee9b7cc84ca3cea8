# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with ../measure.
# Another isrfs program, $BASELINE, such as the last release.

mkdir programs && ln -s "$BASELINE" programs/isrfs
PATH=$T/programs:$PATH

# shellcheck source=isrfs.sh
. "$systems/isrfs.sh"
cases[synced]='line partitions bulk create lock cursor memory stall-term stall-kill stall-stop'
cases[unsynced]=line
synced_settings=(flush.ms=0) # It was not the default in 1.0.0.
