#include "daemon/source/bpf_follower.h"

struct bpf_follower {
	struct task_follower follower;
	const struct source_context *context;
	enum sched_use use;
	struct bpf_task_set *set;
};

static struct bpf_task_set *set_of(struct task_follower *follower)
{
	return container_of(follower, struct bpf_follower, follower)->set;
}

static int add(struct task_follower *follower, const int32_t *tids, size_t n_tids,
	       struct error *err)
{
	bpf_task_set_add(set_of(follower), tids, n_tids);
	return 0;
}

static int replace(struct task_follower *follower, const int32_t *tids, size_t n_tids,
		   struct error *err)
{
	bpf_task_set_clear(set_of(follower));
	return add(follower, tids, n_tids, err);
}

static int list(struct task_follower *follower, struct tid_list *tids, struct error *err)
{
	for (int32_t tid = 0; (tid = bpf_task_set_next(set_of(follower), tid));)
		if (tid_list_add(tids, tid) < 0)
			return error_no_memory(err);
	return 0;
}

int bpf_follower_start(const struct source_context *context, enum sched_use use, int members_fd,
		       struct bpf_follower **ret, struct error *err)
{
	_cleanup_(bpf_follower_freep) struct bpf_follower *follower = calloc(1, sizeof(*follower));
	if (!follower)
		return error_no_memory(err);
	int r = sched_object_acquire(context->daemon->sched, use, err);
	if (r < 0)
		return r;
	*follower = (struct bpf_follower){
		.follower = { .replace = replace, .add = add, .list = list },
		.context = context,
		.use = use,
	};

	bool is_narrowed = context->filter->is_narrowed;
	if (is_narrowed)
		r = source_charge(context, BPF_TASK_SET_BYTES, "the list of its threads", err);
	if (r == 0)
		r = bpf_task_set_new(context->daemon->sched, is_narrowed, members_fd,
				     &follower->set, err);
	if (r == 0)
		r = task_filter_attach(context->filter, &follower->follower, members_fd >= 0, err);
	if (r == 0)
		*ret = take_ptr(follower);
	return r;
}

void bpf_follower_free(struct bpf_follower *follower)
{
	if (follower && follower->context) {
		task_filter_detach(follower->context->filter, &follower->follower);
		bpf_task_set_free(follower->set);
		sched_object_release(follower->context->daemon->sched, follower->use);
	}
	free(follower);
}

unsigned bpf_follower_slot(const struct bpf_follower *follower)
{
	return bpf_task_set_slot(follower->set);
}

struct bpf_task_set *bpf_follower_set(const struct bpf_follower *follower)
{
	return follower->set;
}
