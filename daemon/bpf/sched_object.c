#include "daemon/bpf/sched_object.h"

#include "common/base/clock.h"
#include "common/base/cpu_set.h"
#include "daemon/bpf/abi_witness.h"
#include "daemon/bpf/kernel_facts.h"
#include "daemon/bpf/record_ring.h"
#include "daemon/bpf/refusal.h"
#include "daemon/bpf/sched_skeleton.h"
#include "daemon/core/fd_store.h"

static_assert(SCHED_CPUS_MAX == CPUS_MAX, "the programs have room for every CPU");

#define NAME "sched"
#define EVERY_USE ((1U << SCHED_USES) - 1)
#define KEPT_USES (SCHED_USE_RECORDS | SCHED_USE_NARROWING)
#define EVENT_USES (EVERY_USE & ~SCHED_USE_NARROWING)

struct sched_object {
	struct sched_bpf *skeleton;
	bool sees_context;
	uint32_t usual_ring_blocks;
	unsigned n_users[SCHED_USES];
	struct long_waits *long_waits;

	unsigned n_keepers;
	unsigned kept_links; /* a bit for each row of `programs` */
	bool is_handed_over;
};

#define PROGRAM(name, uses) \
	{ \
#name, offsetof(struct sched_bpf, progs.name), \
			offsetof(struct sched_bpf, links.name), uses \
	}

/* In the order of attaching: the end of a wait is watched before its beginning. The two for
 * sched_waking share a name, since only one is loaded. */
static const struct program {
	const char *name;
	size_t program_offset, link_offset;
	unsigned uses;
} programs[] = {
	PROGRAM(on_fork, SCHED_USE_NARROWING),
	PROGRAM(on_task_free, SCHED_USE_NARROWING),
	PROGRAM(on_new_task, SCHED_USE_NARROWING),
	PROGRAM(on_switch, EVENT_USES),
	{ "on_waking", offsetof(struct sched_bpf, progs.on_waking_cast),
	  offsetof(struct sched_bpf, links.on_waking_cast), EVENT_USES },
	PROGRAM(on_waking, EVENT_USES),
	PROGRAM(on_wakeup_new, EVENT_USES),
	PROGRAM(on_wakeup, SCHED_USE_UNITS),
	PROGRAM(on_cgroup_mkdir, SCHED_USE_UNITS),
	PROGRAM(scan_waits, SCHED_USE_RULES),
};

static struct bpf_link **link_of(const struct sched_object *object, const struct program *row)
{
	return (void *)((char *)object->skeleton + row->link_offset);
}

static struct bpf_program *program_of(const struct sched_object *object, const struct program *row)
{
	return *(struct bpf_program **)(void *)((char *)object->skeleton + row->program_offset);
}

struct sched_object *sched_object_new(void)
{
	return calloc(1, sizeof(struct sched_object));
}

void sched_object_free(struct sched_object *object)
{
	if (object)
		sched_bpf__destroy(object->skeleton);
	free(object);
}

/* Between opening and loading. */
static int fit_to_kernel(struct sched_object *object)
{
	struct sched_bpf *skeleton = object->skeleton;
	int n_cpus = libbpf_num_possible_cpus();
	int r = n_cpus < 0 ? n_cpus
			   : kernel_facts_read(&skeleton->rodata->kernel, &object->sees_context);
	bpf_program__set_autoload(skeleton->progs.on_waking, !skeleton->rodata->kernel.can_cast);
	bpf_program__set_autoload(skeleton->progs.on_waking_cast,
				  skeleton->rodata->kernel.can_cast);
	return r < 0 ? r : bpf_map__set_max_entries(skeleton->maps.turns_by_cpu, (unsigned)n_cpus);
}

/* The kernel wants a sample of an inner map. libbpf 1.1 crashes if asked to resize its own. */
static int load_for_usual_ring(struct sched_object *object)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	_cleanup_close_ int sample =
		bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(uint32_t), RECORD_BLOCK_BYTES,
			       object->usual_ring_blocks ?: 1, &options);
	int r = sample < 0 ? sample
			   : bpf_map__set_inner_map_fd(object->skeleton->maps.usual_rings, sample);
	return r < 0 ? r : sched_bpf__load(object->skeleton);
}

static int load(struct sched_object *object, struct error *err)
{
	bpf_refusal_listen();
	object->skeleton = sched_bpf__open();
	if (!object->skeleton)
		return bpf_refusal(-errno, "opening", NAME, err);

	int r = fit_to_kernel(object);
	/* In milliseconds, it repeats after 49 days at the soonest, and then by chance. */
	object->skeleton->rodata->kernel.generation = (uint32_t)(clock_boot_ns() / NS_PER_MS) ?: 1;
	if (r == 0)
		r = load_for_usual_ring(object);
	if (r < 0) {
		sched_bpf__destroy(take_ptr(object->skeleton));
		return bpf_refusal(r, "loading", NAME, err);
	}
	return 0;
}

static int attach(struct sched_object *object, unsigned uses, struct error *err)
{
	bpf_refusal_listen();
	array_foreach(row, programs) {
		struct bpf_link **link = link_of(object, row);
		if (*link || !(row->uses & uses) || !bpf_program__autoload(program_of(object, row)))
			continue;
		*link = bpf_program__attach(program_of(object, row));
		if (!*link)
			return bpf_refusal(-errno, "attaching", NAME, err);
	}
	return 0;
}

struct link_name {
	char text[64];
};

static struct link_name link_name(uint32_t generation, const struct program *row)
{
	struct link_name name;
	snprintf(name.text, sizeof(name.text), SCHED_STORE_PREFIX "%08x.%s", generation, row->name);
	return name;
}

static void store_links(struct sched_object *object)
{
	array_foreach(row, programs) {
		unsigned bit = 1U << (row - programs);
		struct bpf_link *link = *link_of(object, row);
		bool is_wanted = object->n_keepers > 0 && link && (row->uses & KEPT_USES);
		if (is_wanted == !!(object->kept_links & bit))
			continue;
		struct link_name name = link_name(object->skeleton->rodata->kernel.generation, row);
		if (is_wanted)
			fd_store_keep(name.text, bpf_link__fd(link));
		else
			fd_store_forget(name.text);
		object->kept_links ^= bit;
	}
}

void sched_object_keep(struct sched_object *object, bool keep)
{
	object->n_keepers += keep ? 1 : -1U;
	if (!object->is_handed_over)
		store_links(object);
}

bool sched_object_was_kept(const struct fd_store *store, uint32_t generation, bool is_narrowed)
{
	unsigned uses = is_narrowed ? KEPT_USES : SCHED_USE_RECORDS;
	array_foreach(row, programs)
		if ((row->uses & uses) && !fd_store_find(store, link_name(generation, row).text))
			return false;
	return true;
}

void sched_object_hand_over(struct sched_object *object)
{
	object->is_handed_over = true;
	object->skeleton->bss->control.wanted &= KEPT_USES;
}

bool sched_object_is_handed_over(const struct sched_object *object)
{
	return object->is_handed_over;
}

/* Tells the programs what is in use, and lets go of all that is not. */
static void settle(struct sched_object *object)
{
	if (object->is_handed_over)
		return;
	unsigned wanted = 0;
	for (unsigned i = 0; i < SCHED_USES; i++)
		wanted |= object->n_users[i] ? 1U << i : 0;

	struct sched_control *control = &object->skeleton->bss->control;
	if (!(control->wanted & SCHED_USES_OF_WAITS))
		control->waits_since_ns = clock_boot_ns();
	__atomic_store_n(&control->wanted, wanted, __ATOMIC_RELEASE);

	array_foreach(row, programs)
		if (!(row->uses & wanted))
			bpf_link__destroy(take_ptr(*link_of(object, row)));
	store_links(object);
	if (!wanted)
		sched_bpf__destroy(take_ptr(object->skeleton));
}

int sched_object_acquire(struct sched_object *object, enum sched_use use, struct error *err)
{
	int r = object->skeleton ? 0 : load(object, err);
	if (r < 0)
		return r;
	r = attach(object, use, err);
	if (r == 0)
		object->n_users[__builtin_ctz(use)]++;
	settle(object);
	return r;
}

void sched_object_release(struct sched_object *object, enum sched_use use)
{
	assert(object->n_users[__builtin_ctz(use)] > 0);
	object->n_users[__builtin_ctz(use)]--;
	settle(object);
}

struct sched_bpf *sched_object_skeleton(const struct sched_object *object)
{
	return object->skeleton;
}

void sched_object_set_usual_ring(struct sched_object *object, uint32_t n_blocks)
{
	assert(!object->skeleton);
	object->usual_ring_blocks = n_blocks;
}

uint32_t sched_object_usual_ring(const struct sched_object *object)
{
	return object->usual_ring_blocks;
}

bool sched_object_sees_context(const struct sched_object *object)
{
	return object->sees_context;
}

struct long_waits **sched_object_long_waits(struct sched_object *object)
{
	return &object->long_waits;
}

void bpf_iterate(struct bpf_link *link)
{
	_cleanup_close_ int fd = bpf_iter_create(bpf_link__fd(link));
	char nothing;
	/* The kernel pauses with EAGAIN after each million objects. */
	while (fd >= 0 && read(fd, &nothing, 1) < 0 && errno == EAGAIN)
		continue;
}

int sched_object_check(struct error *err)
{
	_cleanup_(sched_object_freep) struct sched_object *object = sched_object_new();
	if (!object)
		return error_no_memory(err);
	int r = load(object, err);
	if (r == 0)
		r = attach(object, EVERY_USE, err);
	return r < 0 ? r : abi_witness_check(err);
}
