#include "daemon/triggers/manager_bus.h"

#include <systemd/sd-daemon.h>

#include "common/base/cleanup.h"

int manager_bus_connect(sd_bus **bus, sd_event *loop, struct error *err)
{
	if (*bus && sd_bus_is_open(*bus) > 0)
		return 0;
	*bus = sd_bus_close_unref(*bus);
	if (sd_booted() <= 0)
		return error_say(err, -EOPNOTSUPP, "systemd does not run on this machine");

	_cleanup_(sd_bus_close_unrefp) sd_bus *fresh = NULL;
	int r = sd_bus_open_system(&fresh);
	if (r >= 0)
		r = sd_bus_attach_event(fresh, loop, SD_EVENT_PRIORITY_NORMAL);
	if (r < 0) {
		r = error_set(err, r, "connecting to the system bus");
		return error_cure(err, r, "install and start dbus");
	}
	*bus = take_ptr(fresh);
	return 1;
}
