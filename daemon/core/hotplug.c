#include "daemon/core/hotplug.h"

#include <string.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/file.h"

/* The kernel removes this folder with the CPU, and makes a new one. */
uint64_t cpu_incarnation(unsigned cpu)
{
	char path[64];
	struct stat status;
	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%u/topology", cpu);
	return stat(path, &status) == 0 ? status.st_ino : 0;
}

/* Each CPU is looked at only after some uevent, so that a large machine's tick stays cheap. */
static bool incarnations_changed(struct daemon *daemon)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	if (file_read(AT_FDCWD, "/sys/kernel/uevent_seqnum", KIB, &text, NULL) < 0)
		return false;
	uint64_t n_uevents = strtoull(buffer_text(&text), NULL, 10);
	if (n_uevents == daemon->n_uevents)
		return false;
	daemon->n_uevents = n_uevents;

	uint64_t before = daemon->cpu_incarnations;
	daemon->cpu_incarnations = 0;
	cpu_set_foreach(cpu, &daemon->online_cpus)
		daemon->cpu_incarnations += cpu_incarnation(cpu);
	return daemon->cpu_incarnations != before;
}

bool hotplug_poll(struct daemon *daemon)
{
	struct cpu_set online;
	uint64_t now_ns = clock_boot_ns();
	if (cpu_set_load(&online, "online", NULL) < 0)
		return false;
	daemon->cpus_checked_ns = now_ns;

	bool changed = memcmp(&online, &daemon->online_cpus, sizeof(online)) != 0;
	daemon->online_cpus = online;
	return incarnations_changed(daemon) || changed;
}
