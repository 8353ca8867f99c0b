#include "daemon/perf/sample_event.h"

#include <sys/syscall.h>
#include <time.h>

#include "common/base/cpu_set.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/perf/perf_record.h"

/* Where a generic hardware event's config names its PMU, since Linux 5.13. */
#define PMU_TYPE_SHIFT 32

static const struct sample_event known_events[] = {
	{ "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
	{ "ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES },
	{ "instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS },
	{ "branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS },
	{ "branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES },
	{ "cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES },
	{ "cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES },
	{ "cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, .counts_time = true },
	{ "task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, .counts_time = true },
	{ "page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS },
	{ "minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN },
	{ "major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ },
	{ "context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES },
	{ "cpu-migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS },
};

int sample_event_find(const char *name, struct sample_event *ret, struct error *err)
{
	array_foreach(event, known_events) {
		if (text_equal(name, event->name)) {
			*ret = *event;
			return 0;
		}
	}

	size_t n_digits = name[0] == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;
	if (n_digits > 0 && n_digits <= 16 && !name[1 + n_digits]) {
		*ret = (struct sample_event){ .type = PERF_TYPE_RAW,
					      .config = strtoull(name + 1, NULL, 16) };
		text_copy(ret->name, sizeof(ret->name), name);
		return 0;
	}

	_cleanup_buffer_ struct buffer names = { 0 };
	array_foreach(event, known_events)
		buffer_printf(&names, "%s, ", event->name);
	return error_say(err, -EINVAL, "--sample-event: '%s' is not one of %sor a raw rNNN", name,
			 buffer_text(&names));
}

struct perf_event_attr perf_attributes(uint32_t type, uint64_t config)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = type,
		.config = config,
		.disabled = true,
		.sample_type = PERF_TRAILER_FIELDS,
		.sample_id_all = true,
		/* Hardware events refuse CLOCK_BOOTTIME. */
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
	};
}

static const char *read_pmu_file(DIR *pmus, const char *pmu, const char *name, struct buffer *text)
{
	char path[512];
	snprintf(path, sizeof(path), "%s/%s", pmu, name);
	if (file_read(dirfd(pmus), path, 64 * KIB, text, NULL) < 0 || !*buffer_text(text))
		return "";
	return text_trim((char *)text->data);
}

void perf_attributes_choose_pmu(struct perf_event_attr *attributes, const char *pmu_folder,
				unsigned cpu)
{
	if (attributes->type != PERF_TYPE_HARDWARE && attributes->type != PERF_TYPE_RAW)
		return;

	_cleanup_buffer_ struct buffer text = { 0 };
	_cleanup_(closedirp) DIR *pmus = file_open_dir(AT_FDCWD, pmu_folder);
	for (struct dirent *pmu; pmus && (pmu = readdir(pmus));) {
		struct cpu_set cpus;
		uint64_t type;
		if (!text_after(pmu->d_name, "cpu_") ||
		    cpu_set_parse(&cpus, read_pmu_file(pmus, pmu->d_name, "cpus", &text), NULL) <
			    0 ||
		    !cpu_set_has(&cpus, cpu) ||
		    !text_to_uint(read_pmu_file(pmus, pmu->d_name, "type", &text), UINT32_MAX,
				  &type))
			continue;
		if (attributes->type == PERF_TYPE_RAW)
			attributes->type = (uint32_t)type;
		else
			attributes->config |= type << PMU_TYPE_SHIFT;
		return;
	}
}

int perf_open(struct perf_event_attr *attributes, int target, unsigned cpu, unsigned long flags)
{
	for (;;) {
		long fd = syscall(SYS_perf_event_open, attributes, target, cpu, -1,
				  flags | PERF_FLAG_FD_CLOEXEC);
		if (fd >= 0)
			return (int)fd;
		if (errno != EINVAL || !attributes->build_id)
			return -errno;
		attributes->build_id = false; /* before Linux 5.12 */
	}
}

int perf_explain(int code, const char *what, unsigned cpu, struct error *err)
{
	int r = error_set(err, code, "opening %s on CPU %u", what, cpu);
	switch (code) {
	case -EACCES:
	case -EPERM:
		return error_cure(err, r,
				  "it takes CAP_PERFMON (CAP_SYS_ADMIN where "
				  "kernel.perf_event_paranoid is 3), and a sandbox that allows "
				  "perf_event_open");
	case -ENOENT:
	case -EOPNOTSUPP:
		return error_cure(err, r,
				  "this machine cannot sample that counter; try --sample-event "
				  "cpu-clock");
	case -ENOSYS:
		return error_cure(err, r, "this kernel lacks CONFIG_PERF_EVENTS");
	case -EMFILE:
		return error_cure(err, r, "raise the daemon's limit on open files, or use --unit");
	default:
		return r;
	}
}
