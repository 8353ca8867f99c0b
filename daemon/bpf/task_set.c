#include "daemon/bpf/task_set.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "daemon/bpf/sched_skeleton.h"

struct bpf_task_set {
	struct sched_object *object;
	unsigned slot;
	bool follows_forks, is_listed;
	int members_fd;
	uint8_t *members;
};

static int create_members(void)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	return bpf_map_create(BPF_MAP_TYPE_ARRAY, "tracedd_members", sizeof(uint32_t),
			      MEMBERS_PAGE_TIDS, SCHED_TIDS_MAX / MEMBERS_PAGE_TIDS, &options);
}

static int narrow(struct bpf_task_set *set, int members_fd, struct error *err)
{
	int r = sched_object_acquire(set->object, SCHED_USE_NARROWING, err);
	if (r < 0)
		return r;
	set->follows_forks = true;

	set->members_fd =
		members_fd >= 0 ? fcntl(members_fd, F_DUPFD_CLOEXEC, 0) : create_members();
	void *members = set->members_fd < 0 ? MAP_FAILED
					    : mmap(NULL, SCHED_TIDS_MAX, PROT_READ | PROT_WRITE,
						   MAP_SHARED, set->members_fd, 0);
	if (members == MAP_FAILED)
		return error_set(err, -errno, "making the BPF programs' list of threads");
	set->members = members;

	struct sched_bpf *skeleton = sched_object_skeleton(set->object);
	r = bpf_map_update_elem(bpf_map__fd(skeleton->maps.members), &set->slot, &set->members_fd,
				BPF_ANY);
	set->is_listed = r == 0;
	return r < 0 ? error_set(err, r, "giving the BPF programs their list of threads") : 0;
}

static void set_slot(const struct bpf_task_set *set, bool is_taken)
{
	struct sched_control *control = &sched_object_skeleton(set->object)->bss->control;
	uint32_t *mask = set->follows_forks ? &control->narrowed_slots : &control->whole_slots;
	*mask = is_taken ? *mask | 1U << set->slot : *mask & ~(1U << set->slot);
	uint32_t taken = control->whole_slots | control->narrowed_slots;
	control->n_slots = taken ? 32 - (unsigned)__builtin_clz(taken) : 0;
}

int bpf_task_set_new(struct sched_object *object, bool is_narrowed, int members_fd,
		     struct bpf_task_set **ret, struct error *err)
{
	const struct sched_control *control = &sched_object_skeleton(object)->bss->control;
	unsigned slot = (unsigned)__builtin_ctz(~(control->whole_slots | control->narrowed_slots));
	if (slot >= SCHED_SLOTS)
		return error_say(err, -EBUSY,
				 "the BPF programs serve %d sessions already, which is the most; "
				 "stop one",
				 SCHED_SLOTS);

	_cleanup_(bpf_task_set_freep) struct bpf_task_set *set = malloc(sizeof(*set));
	if (!set)
		return error_no_memory(err);
	*set = (struct bpf_task_set){ .object = object, .slot = slot, .members_fd = -1 };
	int r = is_narrowed ? narrow(set, members_fd, err) : 0;
	if (r < 0)
		return r;
	set_slot(set, true);
	*ret = take_ptr(set);
	return 0;
}

void bpf_task_set_free(struct bpf_task_set *set)
{
	if (!set)
		return;
	bool stays = sched_object_is_handed_over(set->object);
	if (!stays)
		set_slot(set, false);
	if (!stays && set->is_listed)
		bpf_map_delete_elem(bpf_map__fd(sched_object_skeleton(set->object)->maps.members),
				    &set->slot);
	if (set->members)
		munmap(set->members, SCHED_TIDS_MAX);
	closep(&set->members_fd);
	if (set->follows_forks)
		sched_object_release(set->object, SCHED_USE_NARROWING);
	free(set);
}

unsigned bpf_task_set_slot(const struct bpf_task_set *set)
{
	return set->slot;
}

int bpf_task_set_fd(const struct bpf_task_set *set)
{
	return set->members_fd;
}

void bpf_task_set_add(struct bpf_task_set *set, const int32_t *tids, size_t n_tids)
{
	for (size_t i = 0; set->members && i < n_tids; i++)
		if (tids[i] > 0 && tids[i] < SCHED_TIDS_MAX)
			set->members[tids[i]] = 1;
}

void bpf_task_set_clear(struct bpf_task_set *set)
{
	if (set->members)
		memset(set->members, 0, SCHED_TIDS_MAX);
}

int32_t bpf_task_set_next(const struct bpf_task_set *set, int32_t tid)
{
	const uint8_t *found =
		set->members ? memchr(set->members + tid + 1, 1, SCHED_TIDS_MAX - 1U - tid) : NULL;
	return found ? (int32_t)(found - set->members) : 0;
}
