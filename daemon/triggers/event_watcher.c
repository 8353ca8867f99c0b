/*
 * event: rules, through a filtered perf event and a small ring on each CPU. The rule's filter is
 * then independent of what the session records.
 */
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/host/tracefs_mount.h"
#include "daemon/probes/probes.h"
#include "daemon/triggers/event_record.h"
#include "daemon/triggers/watcher.h"

#define RING_MIN_BYTES (16 * KIB)

struct cpu_ring {
	int fd;
	struct perf_event_mmap_page *page; /* NULL while closed; the data follows it */
};

struct event_watcher {
	struct watch_host *host;
	const struct rule *rule;
	struct format *format;
	size_t page_bytes, data_bytes;
	struct cpu_ring rings[CPUS_MAX];
	struct buffer record;
};

static void on_sample(struct event_watcher *watcher, struct reader sample)
{
	int32_t pid = (int32_t)reader_u32(&sample), tid = (int32_t)reader_u32(&sample);
	uint64_t monotonic_ns = reader_u64(&sample);
	uint32_t size = reader_u32(&sample);
	const uint8_t *record = reader_bytes(&sample, size);
	const struct source_context *context = watcher->host->context;
	if (!record || (context->filter->is_narrowed && !task_filter_has(context->filter, tid)))
		return;

	uint64_t age_ns = clock_minus(clock_monotonic_ns(), monotonic_ns);
	struct firing firing = firing_of(watcher->rule, clock_boot_ns() - age_ns);
	firing.pid = pid;
	firing.tid = tid;
	event_record_describe(watcher->format, record, size, &firing);
	/* Our helpers are the OOM killer's first choice, and must not hide its next. */
	firing.kind = watch_is_ours(watcher->host, firing.tid, firing.ts_ns);
	watcher->host->fire(watcher->host, &firing);
}

static void drain_ring(struct event_watcher *watcher, struct perf_event_mmap_page *page)
{
	uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	size_t size = MIN(head - page->data_tail, watcher->data_bytes);
	if (size == 0)
		return;
	const uint8_t *data = (const uint8_t *)page + watcher->page_bytes;
	size_t at = page->data_tail % watcher->data_bytes;
	size_t to_end = MIN(size, watcher->data_bytes - at);
	buffer_clear(&watcher->record);
	buffer_put(&watcher->record, data + at, to_end);
	buffer_put(&watcher->record, data, size - to_end);
	__atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);

	struct reader records = reader_over(watcher->record.data, watcher->record.size);
	while (reader_left(&records) > 0) {
		uint32_t type = reader_u32(&records);
		reader_u16(&records); /* misc */
		uint64_t body_bytes = reader_u16(&records) - sizeof(struct perf_event_header);
		struct reader body = reader_slice(&records, body_bytes);
		if (type == PERF_RECORD_SAMPLE) {
			on_sample(watcher, body);
		} else if (type == PERF_RECORD_LOST) {
			reader_u64(&body); /* id */
			watcher->host->overflow(watcher->host, reader_u64(&body));
		}
	}
}

static void event_watcher_poll(void *state)
{
	struct event_watcher *watcher = state;
	array_foreach(ring, watcher->rings)
		if (ring->page)
			drain_ring(watcher, ring->page);
}

static int open_ring(struct event_watcher *watcher, unsigned cpu, struct error *err)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(attributes),
		.config = watcher->format->id,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW,
		.disabled = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
	_cleanup_close_ int fd =
		(int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0 && errno == ENODEV)
		return 0; /* the CPU has just gone offline */
	if (fd < 0) {
		int r = error_set(err, -errno, "opening a perf event on CPU %u", cpu);
		return r == -EACCES || r == -EPERM ? error_cure(err, r, "it takes CAP_SYS_ADMIN")
						   : r;
	}

	const struct rule *rule = watcher->rule;
	if (rule->filter[0] && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, rule->filter) < 0) {
		int r = error_say(err, -errno, "the kernel refuses the filter; the fields are");
		for (size_t i = 0; err && i < watcher->format->n_fields; i++) {
			size_t length = strlen(err->text);
			snprintf(err->text + length, sizeof(err->text) - length, "%s %s",
				 i ? "," : "", watcher->format->fields[i].name);
		}
		return r;
	}

	if (ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
		return error_set(err, -errno, "enabling a perf event on CPU %u", cpu);
	void *page = mmap(NULL, watcher->page_bytes + watcher->data_bytes, PROT_READ | PROT_WRITE,
			  MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return error_set(err, -errno, "mapping a perf ring on CPU %u", cpu);
	watcher->rings[cpu] = (struct cpu_ring){ .fd = take_fd(fd), .page = page };
	return 0;
}

static void close_ring(const struct event_watcher *watcher, struct cpu_ring *ring)
{
	if (!ring->page)
		return;
	munmap(take_ptr(ring->page), watcher->page_bytes + watcher->data_bytes);
	closep(&ring->fd);
}

/* A CPU that has been offline has lost its perf events, however briefly, so all are made anew. */
static int open_rings(struct event_watcher *watcher, struct error *err)
{
	const struct source_context *context = watcher->host->context;
	cpu_set_foreach(cpu, &context->cpus) {
		struct cpu_ring old = watcher->rings[cpu];
		watcher->rings[cpu].page = NULL;
		int r = cpu_set_has(&context->daemon->online_cpus, cpu)
				? open_ring(watcher, cpu, err)
				: 0;
		if (old.page)
			drain_ring(watcher, old.page);
		close_ring(watcher, &old);
		if (r < 0)
			return r;
	}
	return 0;
}

static void event_watcher_cpus_changed(void *state)
{
	struct event_watcher *watcher = state;
	struct error err;
	if (open_rings(watcher, &err) < 0)
		source_note(watcher->host->context, "The rule '%s' misses some CPUs: %s.",
			    watcher->rule->text, err.text);
}

static int load_format(struct event_watcher *watcher, struct error *err)
{
	_cleanup_close_ int tracefs = tracefs_open(err);
	if (tracefs < 0)
		return tracefs;

	const char *event = watcher->rule->subject;
	/* The session's policy never sees these, as no session can select another's probes. */
	if (watcher->host->context->owner != 0 && text_after(event, PROBES_GROUP_PREFIX))
		return error_say(err, -EPERM, "probes need root; use sudo");

	char path[RULE_TEXT_BYTES + 16], group[RULE_TEXT_BYTES];
	snprintf(path, sizeof(path), "events/%s/format", event);
	snprintf(group, sizeof(group), "%.*s", (int)strcspn(event, "/"), event);
	_cleanup_buffer_ struct buffer text = { 0 };
	int r = file_read(tracefs, path, FORMAT_MAX_BYTES, &text, err);
	if (r == -ENOENT || r == -ENOTDIR)
		return error_say(err, r, "this kernel has no event %s; see 'tracectl events'",
				 event);
	if (r < 0)
		return r;
	const char *description = buffer_text(&text);
	return format_parse(group, description, text.size, &watcher->format, err);
}

static int event_watcher_start(struct watch_host *host, const struct rule *const *rules,
			       size_t n_rules, void **ret_state, struct error *err)
{
	struct event_watcher *watcher = *ret_state = calloc(1, sizeof(*watcher));
	if (!watcher)
		return error_no_memory(err);
	watcher->host = host;
	watcher->rule = rules[0];
	watcher->page_bytes = (size_t)sysconf(_SC_PAGESIZE);
	watcher->data_bytes = MAX(RING_MIN_BYTES, watcher->page_bytes);

	int r = load_format(watcher, err);
	if (r < 0)
		return r;
	uint64_t ring_bytes = watcher->page_bytes + watcher->data_bytes;
	r = source_charge(host->context,
			  ring_bytes * cpu_set_count(&host->context->daemon->online_cpus),
			  "an event rule's rings", err);
	return r < 0 ? r : open_rings(watcher, err);
}

static void event_watcher_free(void *state)
{
	struct event_watcher *watcher = state;
	array_foreach(ring, watcher->rings)
		close_ring(watcher, ring);
	format_free(watcher->format);
	buffer_deinit(&watcher->record);
	free(watcher);
}

const struct watcher_type event_watcher = {
	.start = event_watcher_start,
	.poll = event_watcher_poll,
	.cpus_changed = event_watcher_cpus_changed,
	.free = event_watcher_free,
};
