#include "client/explain/advice.h"

#include "client/explain/limits.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

enum manager {
	MANAGER_SYSTEMD,
	MANAGER_KUBERNETES,
	MANAGER_DOCKER,
	MANAGER_PODMAN,
	MANAGER_OTHER, /* of a container; the kernel's own names are all that it surely shares */
	N_MANAGERS,
};

/* In a mechanism's advice, {victim:weight} stands for one of these, as the victim's manager has it.
 */
/* clang-format off */
static const struct setting {
	const char *name;
	const char *words[N_MANAGERS];
} settings[] = {
	{ "weight", { "CPUWeight=", "resources.requests.cpu",
		"weight (docker update --cpu-shares)", "weight (podman update --cpu-shares)",
		"cpu.weight" } },
	{ "restraint", { "CPUQuota=, CPUAffinity= or a lower priority", "resources.limits.cpu",
		"docker update --cpus or --cpuset-cpus", "podman update --cpus or --cpuset-cpus",
		"a CPU limit (cpu.max) or CPUs of its own (cpuset.cpus)" } },
	{ "quota", { "CPUQuota=, or cpu.max", "resources.limits.cpu",
		"docker update --cpus", "podman update --cpus", "cpu.max" } },
	{ "affinity", { "CPUAffinity=", "the kubelet's reservedSystemCPUs",
		"docker update --cpuset-cpus", "podman update --cpuset-cpus", "cpuset.cpus" } },
	{ "memory", { "MemoryMax=, or RAM", "resources.limits.memory",
		"docker update --memory", "podman update --memory", "memory.max" } },
	{ "high", { "MemoryHigh= (memory.high)",
		"resources.limits.memory and resources.requests.memory (they set memory.high)",
		"memory.high", "memory.high (podman run --cgroup-conf)", "memory.high" } },
	{ "protection", { "its limit, or protect it with MemoryLow= or MemorySwapMax=0",
		"its resources.limits.memory and resources.requests.memory",
		"its limit, or protect it (docker update --memory, --memory-reservation)",
		"its limit, or protect it (podman update --memory, --memory-reservation)",
		"its memory.max, or protect it with memory.low or memory.swap.max" } },
	{ "io-restraint", { "IOWeight= and IOWriteBandwidthMax= hold back its other users",
		"Kubernetes limits no pod's I/O, so move the busy pod to another disk or node",
		"docker run --blkio-weight and --device-write-bps hold back its other users",
		"podman update --blkio-weight and --device-write-bps hold back its other users",
		"io.weight and io.max hold back its other users" } },
	{ "io-limit", { "IOReadBandwidthMax=, IOWriteIOPSMax= and their like (io.max)",
		"the limits of the runtime's block I/O class (io.max)",
		"docker run's --device-read-bps, --device-write-iops and their like (io.max)",
		"podman update's --device-read-bps, --device-write-iops and their like (io.max)",
		"the limits in io.max" } },
};
/* clang-format on */

/* Someone, or some cgroup, that advice is about. */
struct party {
	struct cgroup_names_storage storage;
	struct cgroup_names names;
	enum manager manager;
};

static enum manager manager_of(const char *path, const struct cgroup_names *names)
{
	if (names->pod)
		return MANAGER_KUBERNETES;
	/* A system container has a systemd of its own, and nspawn's is a unit of the host. */
	if (!names->container || (names->unit && strchr(names->unit, '/')) ||
	    (names->unit && cgroup_path_root(path).kind == ROOT_MACHINE))
		return MANAGER_SYSTEMD;
	if (names->runtime ? text_equal(names->runtime, RUNTIME_DOCKER) : !!strstr(path, "/docker"))
		return MANAGER_DOCKER;
	return strstr(path, "/libpod-") ? MANAGER_PODMAN : MANAGER_OTHER;
}

/* With `cgroup`, that one of the thread's own and those above it. */
static void party_init(struct party *party, const struct thread *thread, uint64_t ts_ns,
		       const char *cgroup)
{
	struct task_label own = task_cgroup_label_at(thread ? thread->task : NULL, ts_ns);
	const char *path = cgroup ?: own.text ?: "";
	bool is_own = cgroup_contains(path, own.text ?: "");
	party->names = cgroup_names_of(path, is_own ? own.container : NULL, &party->storage);
	party->manager = manager_of(path, &party->names);
}

void advice_put_owner(const struct thread *thread, const struct thread *other, uint64_t ts_ns,
		      struct buffer *out)
{
	struct party party;
	party_init(&party, thread, ts_ns, NULL);
	char own[LABEL_BYTES], others[LABEL_BYTES];
	const char *label = cgroup_names_owner(&party.names, own);
	bool is_shared = label && other && other != thread &&
			 text_equal(label, thread_owner(other, ts_ns, others) ?: "");
	if (label && !is_shared &&
	    (text_ends_with(label, ".service") || cgroup_names_are_known(&party.names)))
		buffer_put_text(out, label);
	else
		buffer_put_text(out, thread_name(thread, ts_ns) ?: "the thread");
}

void advice_put_object(const char *object, const struct thread *thread, uint64_t ts_ns,
		       struct buffer *out)
{
	struct party party;
	party_init(&party, thread, ts_ns, object);
	struct cgroup_root root = cgroup_path_root(object);
	const char *rest = object + root.length;
	/* crun keeps a container's limits one folder further down. */
	if (*object == '/' && cgroup_names_are_known(&party.names) &&
	    (!*rest || text_equal(rest, "/container")))
		cgroup_names_put_place(&party.names, out);
	else
		buffer_put_text(out, object);
}

struct quota_text advice_quota(const char *cgroup, const struct thread *thread, uint64_t ts_ns,
			       uint64_t quota_ns, uint64_t period_ns)
{
	struct party party;
	party_init(&party, thread, ts_ns, cgroup);
	struct quota_text quota;
	double cpus = period_ns ? (double)quota_ns / (double)period_ns : 0;
	if (party.manager == MANAGER_SYSTEMD)
		snprintf(quota.text, sizeof(quota.text), "CPUQuota=%u%%",
			 percent(quota_ns, period_ns));
	else if (party.manager == MANAGER_KUBERNETES)
		snprintf(quota.text, sizeof(quota.text), "resources.limits.cpu: %.0fm",
			 cpus * 1000);
	else
		snprintf(quota.text, sizeof(quota.text),
			 party.manager == MANAGER_OTHER ? "limit of %.3g CPUs" : "--cpus %.3g",
			 cpus);
	return quota;
}

/* `at` follows the colon of {WHO:SETTING}. Gives what follows the brace. */
static const char *put_setting(const char *at, const struct thread *thread, uint64_t ts_ns,
			       const char *cgroup, struct buffer *out)
{
	struct party party;
	party_init(&party, thread, ts_ns, cgroup);
	array_foreach(setting, settings) {
		const char *rest = text_after(at, setting->name);
		if (rest && *rest == '}')
			buffer_put_text(out, setting->words[party.manager]);
	}
	return strchr(at, '}') + 1;
}

void advice_put(const struct finding *verdict, const struct thread *victim, uint64_t ts_ns,
		struct buffer *out)
{
	const struct thread *culprit = verdict->culprit;
	uint64_t culprit_ns = verdict->culprit_ns ?: ts_ns;
	const char *at = verdict->advice ?: mechanisms[verdict->mechanism].advice, *rest;
	for (; at && *at; at = rest ?: at + 1) {
		if ((rest = text_after(at, "{victim}")))
			advice_put_owner(victim, culprit, ts_ns, out);
		else if ((rest = text_after(at, "{culprit}")) && culprit)
			advice_put_owner(culprit, victim, culprit_ns, out);
		else if (rest)
			buffer_put_text(out, "the other program");
		else if ((rest = text_after(at, "{object}")))
			advice_put_object(*verdict->object ? verdict->object : "it", victim, ts_ns,
					  out);
		else if ((rest = text_after(at, "{victim:")))
			rest = put_setting(rest, victim, ts_ns, NULL, out);
		else if ((rest = text_after(at, "{culprit:")))
			rest = put_setting(rest, culprit ?: victim, culprit_ns, NULL, out);
		else if ((rest = text_after(at, "{object:")))
			rest = put_setting(rest, victim, ts_ns, verdict->object, out);
		else
			buffer_put(out, at, 1);
	}
}
