# shellcheck shell=bash disable=SC2034,SC2154 # It shares its variables with ../measure.
# isrfs without what lets its mount survive a restart: see ../no_ledger.c.

mkdir programs && ln -s "$BUILD/tests/bench/no_ledger" programs/isrfs
PATH=$T/programs:$PATH

# shellcheck source=isrfs.sh
. "$systems/isrfs.sh"
cases[synced]=line
cases[unsynced]='line close'
version() { :; }
