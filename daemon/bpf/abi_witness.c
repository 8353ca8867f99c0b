#include "daemon/bpf/abi_witness.h"

#include <pthread.h>

#include "daemon/bpf/abi_change.h"
#include "daemon/bpf/refusal.h"

#include "daemon/bpf/abi_witness.skel.h"

#define NAME "abi_witness"
/* A call's event is written up to this long after its change was lost. */
#define EVENT_LAG_NS (10 * NS_PER_MS)

struct abi_witness {
	struct abi_history *history;
	struct abi_witness_bpf *skeleton;
	pthread_mutex_t reading;
	struct ring_buffer *ring;
};

static int on_change(void *userdata, void *bytes, size_t size)
{
	const struct abi_witness *witness = userdata;
	const struct abi_change *change = bytes;
	abi_history_tell(witness->history, change->tid, change->ts_ns, change->number,
			 change->is_compat ? SYSCALL_ABI_COMPAT : SYSCALL_ABI_NATIVE);
	return 0;
}

static int load(struct abi_witness *witness, int members_fd, struct error *err)
{
	bpf_refusal_listen();
	witness->skeleton = abi_witness_bpf__open();
	if (!witness->skeleton)
		return bpf_refusal(-errno, "opening", NAME, err);

	witness->skeleton->rodata->is_narrowed = members_fd >= 0;
	int r = members_fd >= 0 ? bpf_map__reuse_fd(witness->skeleton->maps.members, members_fd)
				: 0;
	if (r == 0)
		r = abi_witness_bpf__load(witness->skeleton);
	return r < 0 ? bpf_refusal(r, "loading", NAME, err) : 0;
}

int abi_witness_new(struct abi_history *history, int members_fd, struct abi_witness **ret,
		    struct error *err)
{
	_cleanup_(abi_witness_freep) struct abi_witness *witness = malloc(sizeof(*witness));
	if (!witness)
		return error_no_memory(err);
	*witness = (struct abi_witness){ .history = history, .reading = PTHREAD_MUTEX_INITIALIZER };
	int r = load(witness, members_fd, err);
	if (r < 0)
		return r;

	witness->ring = ring_buffer__new(bpf_map__fd(witness->skeleton->maps.changes), on_change,
					 witness, NULL);
	if (!witness->ring)
		return error_set(err, -errno, "mapping the BPF program's ring");
	r = abi_witness_bpf__attach(witness->skeleton);
	if (r < 0)
		return bpf_refusal(r, "attaching", NAME, err);
	*ret = take_ptr(witness);
	return 0;
}

void abi_witness_free(struct abi_witness *witness)
{
	if (!witness)
		return;
	ring_buffer__free(witness->ring);
	abi_witness_bpf__destroy(witness->skeleton);
	free(witness);
}

void abi_witness_catch_up(struct abi_witness *witness)
{
	struct abi_loss *loss = &witness->skeleton->bss->loss;
	pthread_mutex_lock(&witness->reading);
	ring_buffer__consume(witness->ring);
	uint64_t from_ns = __atomic_exchange_n(&loss->from_ns, 0, __ATOMIC_ACQ_REL);
	if (from_ns)
		abi_history_tell_loss(witness->history, from_ns,
				      __atomic_load_n(&loss->to_ns, __ATOMIC_RELAXED) +
					      EVENT_LAG_NS);
	pthread_mutex_unlock(&witness->reading);
}

int abi_witness_check(struct error *err)
{
	struct abi_witness witness = { 0 };
	int r = load(&witness, -1, err);
	abi_witness_bpf__destroy(witness.skeleton);
	return r;
}
