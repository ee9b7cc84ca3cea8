/* Readiness messages to systemd, for `isrfs mount`. */
#pragma once

/* Tells systemd a state such as "READY=1", if it has asked to hear. See sd_notify(3). */
void systemd_notify(const char *state);
