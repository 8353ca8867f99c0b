/*
 * psi: rules. For the whole machine, the kernel's pressure trigger says when; the stall total that
 * is sampled on each tick says how much. A cgroup's trigger would need write access to the
 * hierarchy, which the unit does not grant, so there the samples alone decide.
 */
#include <sys/epoll.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/quantity.h"
#include "daemon/cgroups/tree.h"
#include "daemon/containers/containers.h"
#include "daemon/triggers/watcher.h"

#define WINDOW_NS NS_PER_S
#define SAMPLES_MAX 8
#define SAMPLES_APART_NS (400 * NS_PER_MS)

struct sample {
	uint64_t ts_ns, stalled_ns;
};

struct pressure_watcher {
	struct watch_host *host;
	const struct rule *rule;
	int fd;
	sd_event_source *source;

	struct cgroup_tree tree;
	/* Of the containers or pods with the scope's name, the one that started last. */
	struct {
		char path[PATH_MAX], container[CGROUP_LABEL_BYTES], pod[CGROUP_LABEL_BYTES];
		uint64_t came_ns, n_changes_seen;
	} named;
	struct cgroup_place place;

	struct sample samples[SAMPLES_MAX]; /* newest first */
	size_t n_samples;
};

static bool read_sample(int fd, struct sample *ret)
{
	char text[256] = "";
	const char *total =
		fd >= 0 && pread(fd, text, sizeof(text) - 1, 0) > 0 ? strstr(text, "total=") : NULL;
	if (!total)
		return false;
	ret->ts_ns = clock_boot_ns();
	ret->stalled_ns = strtoull(total + strlen("total="), NULL, 10) * NS_PER_US;
	return true;
}

/* How long tasks stalled, and the stretch, at least `length_ns` if known, over which they did. */
static struct sample stall_since(const struct pressure_watcher *watcher, const struct sample *now,
				 uint64_t length_ns)
{
	struct sample change = { 0 };
	for (size_t i = 0; i < watcher->n_samples && change.ts_ns < length_ns; i++) {
		change.ts_ns = now->ts_ns - watcher->samples[i].ts_ns;
		change.stalled_ns = clock_minus(now->stalled_ns, watcher->samples[i].stalled_ns);
	}
	return change;
}

static uint64_t allowance_ns(const struct rule *rule, uint64_t length_ns)
{
	return (uint64_t)(rule->percent / 100 * (double)length_ns);
}

static void fire(struct pressure_watcher *watcher, uint64_t ts_ns, struct sample change)
{
	const struct rule *rule = watcher->rule;
	struct firing firing = firing_of(rule, ts_ns);
	firing.value_ns = change.stalled_ns;
	if (rule->scope[0])
		cgroup_path_unit(watcher->place.path, firing.unit, sizeof(firing.unit));
	text_copy(firing.container, sizeof(firing.container), watcher->named.container);
	text_copy(firing.pod, sizeof(firing.pod), watcher->named.pod);
	snprintf(firing.detail, sizeof(firing.detail), "tasks stalled on %s for %s of the last %s",
		 rule->subject, format_time(change.stalled_ns).text,
		 format_time(change.ts_ns).text);
	watcher->host->fire(watcher->host, &firing);
}

static int on_trigger(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	struct pressure_watcher *watcher = userdata;
	struct sample now;
	if ((events & EPOLLERR) || !read_sample(fd, &now))
		return -EIO; /* turns the source off */

	/*
	 * A new trigger can fire on stalls from before it was made, so the total must bear it out.
	 * The kernel's estimate reaches into the previous window.
	 */
	uint64_t allowed_ns = allowance_ns(watcher->rule, WINDOW_NS);
	struct sample change = stall_since(watcher, &now, WINDOW_NS);
	if (change.stalled_ns < allowed_ns)
		change = stall_since(watcher, &now, 2 * WINDOW_NS);
	if (change.stalled_ns >= allowed_ns)
		fire(watcher, now.ts_ns, change);
	return 0;
}

static void see_cgroup(const struct container_cgroup *cgroup, void *userdata)
{
	struct pressure_watcher *watcher = userdata;
	const char *scope = watcher->rule->scope;
	if (!cgroup_scope_has(scope, cgroup->path, &cgroup->names) ||
	    (text_after(scope, SCOPE_POD) && cgroup->names.container) ||
	    cgroup->came_ns < watcher->named.came_ns)
		return;
	watcher->named.came_ns = cgroup->came_ns;
	text_copy(watcher->named.path, PATH_MAX, cgroup->path);
	watcher->named.container[0] = watcher->named.pod[0] = '\0';
	cgroup_names_container(&cgroup->names, watcher->named.container);
	cgroup_names_pod(&cgroup->names, watcher->named.pod);
}

/* False while no container has had the name. */
static bool follow_name(struct pressure_watcher *watcher)
{
	const struct containers *containers = containers_of(watcher->host->context->daemon);
	if (watcher->named.n_changes_seen != containers_count_changes(containers)) {
		watcher->named.n_changes_seen = containers_count_changes(containers);
		watcher->named.came_ns = 0;
		containers_visit(containers, see_cgroup, watcher);
		watcher->place.scope = watcher->named.path;
		if (!text_equal(watcher->place.path, watcher->named.path))
			watcher->place.id = 0;
	}
	return watcher->named.path[0];
}

static void follow_scope(struct pressure_watcher *watcher)
{
	if ((cgroup_scope_is_named(watcher->rule->scope) && !follow_name(watcher)) ||
	    !cgroup_place_refresh(&watcher->place, &watcher->tree))
		return;
	closep(&watcher->fd);
	watcher->n_samples = 0;
	char file[32];
	snprintf(file, sizeof(file), "%s.pressure", watcher->rule->subject);
	if (watcher->place.id != 0)
		watcher->fd = cgroup_tree_open(&watcher->tree, watcher->place.path, file);
}

static void pressure_watcher_poll(void *state)
{
	struct pressure_watcher *watcher = state;
	bool is_scoped = watcher->rule->scope[0];
	if (is_scoped)
		follow_scope(watcher);
	struct sample now;
	if (!read_sample(watcher->fd, &now) ||
	    (watcher->n_samples > 0 && now.ts_ns - watcher->samples[0].ts_ns < SAMPLES_APART_NS))
		return;

	struct sample change = stall_since(watcher, &now, WINDOW_NS);
	if (is_scoped &&
	    change.stalled_ns >= allowance_ns(watcher->rule, MAX(change.ts_ns, WINDOW_NS)))
		fire(watcher, now.ts_ns, change);

	memmove(watcher->samples + 1, watcher->samples, sizeof(now) * (SAMPLES_MAX - 1));
	watcher->samples[0] = now;
	watcher->n_samples = MIN(watcher->n_samples + 1, SAMPLES_MAX);
}

static int arm_trigger(struct pressure_watcher *watcher, const char *path, struct error *err)
{
	char request[64];
	int length = snprintf(request, sizeof(request), "some %ju %ju",
			      (uintmax_t)(allowance_ns(watcher->rule, WINDOW_NS) / NS_PER_US),
			      (uintmax_t)(WINDOW_NS / NS_PER_US));
	watcher->fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	/* The kernel overwrites the last byte, so the NUL is sent too. */
	if (watcher->fd < 0 || write(watcher->fd, request, (size_t)length + 1) < 0) {
		int r = error_set(err, -errno, "setting a trigger on %s", path);
		return error_cure(err, r, "it takes CAP_SYS_RESOURCE and a writable /proc");
	}
	int r = sd_event_add_io(watcher->host->context->daemon->loop, &watcher->source, watcher->fd,
				EPOLLPRI, on_trigger, watcher);
	return r < 0 ? error_set(err, r, "watching %s", path) : 0;
}

static int pressure_watcher_start(struct watch_host *host, const struct rule *const *rules,
				  size_t n_rules, void **ret_state, struct error *err)
{
	struct pressure_watcher *watcher = *ret_state = calloc(1, sizeof(*watcher));
	if (!watcher)
		return error_no_memory(err);
	const struct rule *rule = watcher->rule = rules[0];
	watcher->host = host;
	watcher->fd = -1;
	watcher->place.scope = rule->scope;

	char path[32];
	snprintf(path, sizeof(path), "/proc/pressure/%s", rule->subject);
	_cleanup_buffer_ struct buffer text = { 0 };
	int r = file_read(AT_FDCWD, path, KIB, &text, err);
	if (r < 0)
		return error_cure(err, r, "the kernel needs CONFIG_PSI, and perhaps psi=1 at boot");

	r = rule->scope[0] ? cgroup_tree_init(&watcher->tree, err)
			   : arm_trigger(watcher, path, err);
	if (r < 0)
		return r;
	pressure_watcher_poll(watcher);
	return 0;
}

static void pressure_watcher_free(void *state)
{
	struct pressure_watcher *watcher = state;
	sd_event_source_disable_unref(watcher->source);
	closep(&watcher->fd);
	cgroup_tree_deinit(&watcher->tree);
	free(watcher);
}

const struct watcher_type pressure_watcher = {
	.start = pressure_watcher_start,
	.poll = pressure_watcher_poll,
	.free = pressure_watcher_free,
};
