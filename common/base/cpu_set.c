#include "common/base/cpu_set.h"

#include <fcntl.h>

#include "common/base/file.h"
#include "common/base/text.h"

unsigned cpu_set_next(const struct cpu_set *set, unsigned cpu)
{
	for (; cpu < CPUS_MAX; cpu = (cpu / 64 + 1) * 64) {
		uint64_t rest = set->words[cpu / 64] >> cpu % 64;
		if (rest)
			return cpu + (unsigned)__builtin_ctzll(rest);
	}
	return CPUS_MAX;
}

unsigned cpu_set_count(const struct cpu_set *set)
{
	unsigned n = 0;
	array_foreach(word, set->words)
		n += (unsigned)__builtin_popcountll(*word);
	return n;
}

int cpu_set_parse(struct cpu_set *ret, const char *text, struct error *err)
{
	_cleanup_free_ char *copy = strdup(text);
	if (!copy)
		return error_no_memory(err);

	struct cpu_set set = { 0 };
	char *rest = copy;
	for (char *range; (range = strtok_r(rest, ", \t\n", &rest));) {
		char *dash = strchr(range, '-');
		if (dash)
			*dash = '\0';

		uint64_t first, last;
		if (!text_to_uint(range, CPUS_MAX - 1, &first) ||
		    !text_to_uint(dash ? dash + 1 : range, CPUS_MAX - 1, &last) || last < first)
			return error_say(err, -EINVAL,
					 "'%s' is not a list of CPUs below %d; write 0,2-3", text,
					 CPUS_MAX);
		for (uint64_t cpu = first; cpu <= last; cpu++)
			cpu_set_add(&set, (unsigned)cpu);
	}
	*ret = set;
	return 0;
}

void cpu_set_format(const struct cpu_set *set, struct buffer *out)
{
	const char *separator = "";
	cpu_set_foreach(cpu, set) {
		if (cpu == 0 || !cpu_set_has(set, cpu - 1))
			buffer_printf(out, "%s%u", separator, cpu);
		else if (!cpu_set_has(set, cpu + 1))
			buffer_printf(out, "-%u", cpu);
		separator = ",";
	}
}

int cpu_set_load(struct cpu_set *ret, const char *which, struct error *err)
{
	char path[64];
	snprintf(path, sizeof(path), "/sys/devices/system/cpu/%s", which);

	_cleanup_buffer_ struct buffer text = { 0 };
	int r = file_read(AT_FDCWD, path, 64 * KIB, &text, err);
	if (r < 0)
		return r;
	return cpu_set_parse(ret, buffer_text(&text), err);
}
