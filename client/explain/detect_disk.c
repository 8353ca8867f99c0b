/* Sleeps for a block device: behind its other users, for its own slowness, or under a limit. */
#include "client/explain/detector.h"
#include "client/explain/limits.h"
#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

/* A cgroup that gets through this share of what io.max allows it is being held to that. */
#define AT_LIMIT_PERCENT 40
/* What was dirtied this long before may be what the disk is now writing. */
#define DIRTIED_BEFORE_NS (2 * NS_PER_S)
/* A process kept a disk busy if it asked for this share of all, and for more than a trickle. */
#define BUSY_USER_PERCENT 50
#define BUSY_USER_BYTES (256 * KIB)

static const Tracedd__CgroupIo *io_of(const struct reading *reading, const char *disk)
{
	static const Tracedd__CgroupIo nothing;
	for (size_t i = 0; i < reading->cgroup->n_io; i++)
		if (text_equal(reading->cgroup->io[i]->disk, disk))
			return reading->cgroup->io[i];
	return &nothing;
}

struct io_limit {
	uint64_t used_percent, allowed;
	const char *disk, *unit;
};

static void weigh_limit(struct io_limit *most, struct io_limit limit, uint64_t before,
			uint64_t after, uint64_t ns)
{
	double allowed = (double)limit.allowed * (double)ns / (double)NS_PER_S;
	limit.used_percent = 1 + percent(clock_minus(after, before), (uint64_t)allowed + 1);
	if (limit.allowed && limit.used_percent > most->used_percent)
		*most = limit;
}

/* The limit that the cgroup came nearest to, during the part. */
static struct io_limit nearest_limit(struct bracket bracket, const struct part *part)
{
	const char *own_disk = step_object_text(part->timeline, part->longest, OBJECT_DISK);
	uint64_t ns = range_ns(part->range);
	struct io_limit most = { 0 };
	for (const struct reading *item = bracket.first; item <= bracket.last; item++) {
		for (size_t i = 0; i < item->cgroup->n_io; i++) {
			const Tracedd__CgroupIo *max = item->cgroup->io[i];
			if (own_disk && !text_equal(own_disk, max->disk))
				continue;
			const Tracedd__CgroupIo *a = io_of(bracket.first, max->disk);
			const Tracedd__CgroupIo *b = io_of(bracket.last, max->disk);
#define WEIGH(total, text) \
	weigh_limit(&most, (struct io_limit){ 0, max->max_##total, max->disk, text }, a->total, \
		    b->total, ns)
			WEIGH(read_bytes, "bytes read");
			WEIGH(written_bytes, "bytes written");
			WEIGH(reads, "reads");
			WEIGH(writes, "writes");
#undef WEIGH
		}
	}
	return most;
}

static uint64_t score_limit(struct bracket bracket, const void *part)
{
	return nearest_limit(bracket, part).used_percent;
}

static unsigned busy_percent(const struct part *part, const struct series *disk)
{
	struct bracket readings = bracket_of(disk, part->range);
	return MIN(100, percent(bracket_rise(readings, disk->busy_ns), range_ns(part->range)));
}

/* A request waits in the throttle before the disk sees it, so the stack cannot tell. */
int detect_io_limit(struct part *part, struct error *err)
{
	struct bracket limited =
		limits_find(part->timeline, part->thread, part->range, score_limit, part);
	if (!limited.first)
		return 0;
	struct io_limit limit = nearest_limit(limited, part);
	const struct series *disk = series_find(&part->timeline->evidence->disks, limit.disk);
	unsigned busy = busy_percent(part, disk);
	if (limit.used_percent < AT_LIMIT_PERCENT && (!disk || busy >= 50))
		return 0;

	struct finding finding =
		part_describe_sleep(part, MECHANISM_IO_THROTTLED, CONFIDENCE_LIKELY);
	finding.culprit = part->thread;
	finding_set_object(&finding, "%s", limited.last->cgroup->path);
	finding_set_blame(&finding, "That cgroup is allowed %s %s a second on %s.",
			  format_count(limit.allowed).text, limit.unit, limit.disk);
	if (disk)
		finding_cite(&finding, "%s was busy for %u%% of that time.", limit.disk, busy);
	part_claim(part, &finding);
	return 0;
}

static const char *busiest_disk(const struct part *part)
{
	const struct series_list *disks = &part->timeline->evidence->disks;
	const struct series *busiest = NULL;
	items_foreach(disk, disks->items, disks->n)
		if (busy_percent(part, disk) > (busiest ? busy_percent(part, busiest) : 50))
			busiest = disk;
	return busiest ? busiest->name : NULL;
}

static uint64_t bytes_asked(const struct reading *item, struct time_range range, bool dirtied_only)
{
	const Tracedd__DiskUser *user = item->disk_user;
	if (item->previous_ns >= range.to_ns || item->ts_ns + DIRTIED_BEFORE_NS <= range.from_ns)
		return 0;
	if (dirtied_only || item->ts_ns <= range.from_ns)
		return user->dirtied_bytes;
	return user->read_bytes + MAX(user->written_bytes, user->dirtied_bytes);
}

/* A kernel thread only writes what others dirtied, so it is never the one. */
static void blame_busiest_user(const struct part *part, const char *disk, struct finding *finding)
{
	const struct series *users = series_find(&part->timeline->evidence->disk_users, disk);
	bool dirtied_only = finding->mechanism == MECHANISM_DIRTY_THROTTLED;
	struct time_range reach = { clock_minus(part->range.from_ns, DIRTIED_BEFORE_NS),
				    part->range.to_ns };
	const struct reading *first = series_before(users, reach.from_ns), *end = first;
	while (first && end < users->items + users->n && end->previous_ns < reach.to_ns)
		end++;

	const struct thread *busiest = NULL;
	uint64_t all_bytes = 0, most_bytes = 0;
	for (const struct reading *item = first; item < end; item++) {
		const struct thread *user = threads_find(&part->timeline->model->threads,
							 item->disk_user->pid, item->ts_ns);
		if (!user || thread_is_kernel(user))
			continue;
		all_bytes += bytes_asked(item, part->range, dirtied_only);
		/* A script's many short processes are one user. */
		const char *cgroup = thread_cgroup(user, item->ts_ns);
		uint64_t bytes = 0;
		for (const struct reading *other = item; other < MIN(end, item + 1024); other++) {
			const struct task *task =
				task_table_find(part->timeline->model->file->tasks,
						other->disk_user->pid, other->ts_ns);
			const char *its =
				task ? task_history_at(&task->cgroups, other->ts_ns) : NULL;
			if (task && !task->is_kthread && text_equal(its ?: "", cgroup))
				bytes += bytes_asked(other, part->range, dirtied_only);
		}
		if (bytes > most_bytes && bytes_asked(item, part->range, dirtied_only)) {
			most_bytes = bytes;
			busiest = user;
		}
	}
	if (most_bytes < BUSY_USER_BYTES || percent(most_bytes, all_bytes) < BUSY_USER_PERCENT)
		return;
	finding->culprit = busiest;
	finding_set_blame(finding, "%s and its cgroup %s %s, %u%% of all on %s.",
			  thread_describe(busiest, part->range.to_ns).text,
			  dirtied_only ? "dirtied" : "read or wrote", format_size(most_bytes).text,
			  percent(most_bytes, all_bytes), disk);
}

int detect_disk(struct part *part, struct error *err)
{
	enum mechanism mechanism = part->longest->mechanism;
	struct finding finding = part_describe_sleep(part, mechanism, CONFIDENCE_CERTAIN);
	const char *disk =
		step_object_text(part->timeline, part->longest, OBJECT_DISK) ?: busiest_disk(part);
	if (!part->timeline->evidence->has_preset)
		finding.confidence = CONFIDENCE_LIKELY;

	if (mechanism != MECHANISM_PAGE_IN) {
		if (*finding.object)
			finding_cite(&finding, "It was using %s.", finding.object);
		finding_set_object(&finding, "%s", disk ?: "");
	}
	const struct series *readings =
		disk ? series_find(&part->timeline->evidence->disks, disk) : NULL;
	if (readings)
		finding_cite(&finding, "%s was busy for %u%% of that time.", disk,
			     busy_percent(part, readings));
	if (disk && mechanism != MECHANISM_PAGE_IN && part_is_notable(part))
		blame_busiest_user(part, disk, &finding);
	part_claim(part, &finding);
	return 0;
}
