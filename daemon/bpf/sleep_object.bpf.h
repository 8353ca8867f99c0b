/*
 * Finds what a sleeping thread waits on, from the kernel's own structs. It reads none of the
 * thread's memory. The functions that loop are global, so that the verifier takes each only once.
 */
#pragma once

#include "common/stacks/object_kind.h"
#include "daemon/bpf/sleep_call.bpf.h"

#define PATH_DEPTH_MAX 24
#define NAME_MAX_BYTES 256
#define UNIX_PATH_BYTES 108
#define POLLED_FILES_MAX 9 /* more do not fit on the kernel's stack */
#define LOCKS_MAX 8
/* Deep enough for select(), below the random gap that a system call's stack begins with. */
#define SEARCHED_WORDS 384

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct nameidata {
	struct path path;
};

struct signal_set {
	unsigned long sig[1];
};

struct sigpending {
	struct signal_set signal;
};

struct signal_struct___object {
	struct sigpending shared_pending;
};

struct task_struct___object {
	struct signal_struct___object *signal;
	struct sigpending pending;
	struct signal_set blocked;
	struct files_struct *files;
	struct nameidata *nameidata;
	void *mm;
};

struct rb_node {
	struct rb_node *rb_left, *rb_right;
};

struct rb_root {
	struct rb_node *rb_node;
};

struct rb_root_cached {
	struct rb_root rb_root;
};

struct eventpoll {
	struct list_head rdllist;
	struct rb_root_cached rbr;
};

struct epoll_filefd {
	struct file *file;
};

struct epitem {
	struct rb_node rbn;
	struct list_head rdllink;
	struct epoll_filefd ffd;
};

struct wait_queue_entry {
	void *private;
	struct list_head entry;
};

struct poll_table_entry {
	struct file *filp;
	struct wait_queue_entry wait;
	void *wait_address;
};

struct poll_wqueues {
	void *polling_task;
	int inline_index;
	struct poll_table_entry inline_entries[1];
};

struct rt_mutex_base {
	void *owner;
};

struct spinlock___rt {
	struct rt_mutex_base lock;
};

struct vm_area_struct {
	unsigned long vm_start, vm_end;
	void *vm_mm;
	struct file *vm_file;
};

struct vm_fault {
	struct vm_area_struct *vma;
	unsigned long address;
};

struct file_lock_core {
	struct list_head flc_list, flc_blocked_requests;
	int flc_pid;
};

/* Before Linux 6.9. */
struct file_lock___old {
	struct list_head fl_list, fl_blocked_requests;
	int fl_pid;
};

#pragma clang attribute pop

#define SLEEP_FRAMES_MAX (2 * (SLEEP_KERNEL_DEPTH + SLEEP_USER_DEPTH))

/* Where a record is put together: too large for a program's stack. */
struct sleep_draft {
	struct sleep_record record;
	__u64 frames[SLEEP_FRAMES_MAX + SLEEP_PATH_MAX_BYTES / 8];

	char path[SLEEP_PATH_MAX_BYTES];
	__u64 task; /* a number, as a global function takes no pointer */
	struct sleep_call call;
	volatile __u32 noted_slots;
	__u64 stack[SEARCHED_WORDS];
};

/* The iterator can be interrupted by a wake-up, so each has its own. */
enum {
	DRAFT_OF_WAKING,
	DRAFT_OF_PENDING,
	DRAFTS
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, DRAFTS);
	__type(key, __u32);
	__type(value, struct sleep_draft);
} sleep_drafts SEC(".maps");

static __always_inline struct sleep_draft *draft_of(__u32 which)
{
	return bpf_map_lookup_elem(&sleep_drafts, &which);
}

/* BPF_CORE_READ() would take `draft->task` itself for a member of the kernel's. */
static __always_inline struct task_struct___object *task_of(const struct sleep_draft *draft)
{
	return (void *)draft->task;
}

__noinline int put_path_name(__u32 which, __u64 dentry)
{
	struct sleep_draft *draft = draft_of(which);
	__u64 size = draft ? draft->record.path_bytes : 0;
	if (!draft || size > SLEEP_PATH_MAX_BYTES - NAME_MAX_BYTES)
		return false;
	long added = bpf_probe_read_kernel_str(draft->path + size, NAME_MAX_BYTES,
					       BPF_CORE_READ((struct dentry *)dentry, d_name.name));
	draft->record.path_bytes += added > 0 ? added : 0;
	return added > 0;
}

__noinline int describe_path(__u32 which, __u64 address)
{
	struct sleep_draft *draft = draft_of(which);
	if (!draft)
		return 0;
	struct raw_object *object = &draft->record.object;
	struct dentry *dentry = BPF_CORE_READ((struct path *)address, dentry);
	struct vfsmount *mounted = BPF_CORE_READ((struct path *)address, mnt);
	struct super_block *super = BPF_CORE_READ(dentry, d_inode, i_sb);
	object->id = BPF_CORE_READ(dentry, d_inode, i_ino);
	bpf_probe_read_kernel_str(object->file_system, SLEEP_NAME_BYTES,
				  BPF_CORE_READ(super, s_type, name));
	struct gendisk *disk = BPF_CORE_READ(super, s_bdev, bd_disk);
	bpf_core_read_str(object->disk, SLEEP_NAME_BYTES, &disk->disk_name);

	bool in_first_mount = true;
	for (int depth = 0; depth < PATH_DEPTH_MAX; depth++) {
		if (dentry == BPF_CORE_READ(mounted, mnt_root)) {
			struct mount *mount = CONTAINER_OF(mounted, struct mount, mnt);
			struct mount *parent = BPF_CORE_READ(mount, mnt_parent);
			if (parent == mount)
				return 0;
			in_first_mount = false;
			dentry = BPF_CORE_READ(mount, mnt_mountpoint);
			mounted = (void *)((char *)parent + OFFSET_OF(struct mount, mnt));
			continue;
		}
		if (!put_path_name(which, (__u64)dentry))
			break;
		object->n_names_in_mount += in_first_mount;
		struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
		if (parent == dentry) {
			object->raw_flags |= RAW_OBJECT_HAS_NO_PATH;
			return 0;
		}
		dentry = parent;
	}
	object->raw_flags |= RAW_OBJECT_PATH_IS_CUT;
	return 0;
}

static __always_inline void describe_unix(struct sleep_draft *draft, struct sock *sock)
{
	struct raw_object *object = &draft->record.object;
	if (!(object->flags & OBJECT_LISTENS))
		object->other_pid = BPF_CORE_READ(sock, sk_peer_pid, numbers[0].nr);
	if (!bpf_core_field_exists(((struct unix_sock *)0)->peer))
		return;

	struct sock *peer = BPF_CORE_READ((struct unix_sock *)sock, peer);
	object->peer_id = socket_id(peer);
	struct unix_address *address = BPF_CORE_READ((struct unix_sock *)peer, addr);
	if (!address) {
		address = BPF_CORE_READ((struct unix_sock *)sock, addr);
		if (address && peer && BPF_CORE_READ(sock, sk_type) != SOCK_DGRAM)
			object->flags |= OBJECT_ACCEPTED;
	}
	__u64 size = (__u64)BPF_CORE_READ(address, len) - sizeof(unsigned short);
	char *name = (char *)address + OFFSET_OF(struct unix_address, name);
	barrier_var(size);
	if (size <= UNIX_PATH_BYTES &&
	    bpf_probe_read_kernel(draft->path, size, name + sizeof(unsigned short)) == 0)
		draft->record.path_bytes = size;
}

static __always_inline void describe_socket(struct sleep_draft *draft, struct sock *sock)
{
	struct raw_object *object = &draft->record.object;
	read_socket_ends(sock, &object->ends);
	unsigned char state = BPF_CORE_READ(sock, __sk_common.skc_state);
	if (state == TCP_LISTEN)
		object->flags |= OBJECT_LISTENS;
	if (object->ends.family == AF_UNIX)
		return describe_unix(draft, sock);
	if (object->ends.protocol != IPPROTO_TCP || !object->ends.peer_port)
		return;

	/* An accepted socket is a copy of its listener, backlog and all. */
	if (BPF_CORE_READ(sock, sk_max_ack_backlog))
		object->flags |= OBJECT_ACCEPTED;
	struct tcp_sock *tcp = (void *)sock;
	if (state == TCP_SYN_SENT)
		object->flags |= OBJECT_CONNECTING;
	else if (BPF_CORE_READ(tcp, snd_una) != BPF_CORE_READ(tcp, snd_nxt))
		object->flags |= OBJECT_UNACKNOWLEDGED;
}

__noinline int describe_file(__u32 which, __u64 address)
{
	struct sleep_draft *draft = draft_of(which);
	struct file *file = (void *)address;
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	if (!draft || !inode)
		return 0;
	struct raw_object *object = &draft->record.object;
	unsigned type = BPF_CORE_READ(inode, i_mode) & S_IFMT;
	struct socket *socket = BPF_CORE_READ(file, private_data);
	if (type == S_IFSOCK && socket) {
		object->kind = OBJECT_SOCKET;
		object->id = BPF_CORE_READ(inode, i_ino);
		describe_socket(draft, BPF_CORE_READ(socket, sk));
		return 0;
	}

	describe_path(which, address + OFFSET_OF(struct file, f_path));
	object->kind = type == S_IFIFO ? OBJECT_PIPE : OBJECT_FILE;
	if (type == S_IFBLK && bpf_core_type_exists(struct bdev_inode)) {
		struct bdev_inode *device = CONTAINER_OF(BPF_CORE_READ(file, f_mapping, host),
							 struct bdev_inode, vfs_inode);
		struct gendisk *disk = BPF_CORE_READ(device, bdev.bd_disk);
		bpf_core_read_str(object->disk, SLEEP_NAME_BYTES, &disk->disk_name);
		object->kind = OBJECT_BLOCK_DEVICE;
	}
	return 0;
}

static __always_inline struct file *file_of_descriptor(struct sleep_draft *draft)
{
	struct fdtable *table = BPF_CORE_READ(task_of(draft), files, fdt);
	__u32 fd = draft->call.arguments[0];
	if (fd >= BPF_CORE_READ(table, max_fds))
		return NULL;
	return (void *)read_word(BPF_CORE_READ(table, fd) + fd);
}

/* The waker has just put its file at the end of the ready list. Failing that, the only file. */
static __always_inline struct file *file_of_epoll(struct file *file, struct raw_object *object)
{
	struct eventpoll *poll = BPF_CORE_READ(file, private_data);
	struct rb_node *root = BPF_CORE_READ(poll, rbr.rb_root.rb_node);
	struct list_head *last = BPF_CORE_READ(poll, rdllist.prev);
	bool has_many = BPF_CORE_READ(root, rb_left) || BPF_CORE_READ(root, rb_right);
	struct epitem *item;
	if (last && CONTAINER_OF(last, struct eventpoll, rdllist) != poll)
		item = CONTAINER_OF(last, struct epitem, rdllink);
	else if (root && !has_many)
		item = CONTAINER_OF(root, struct epitem, rbn);
	else
		return NULL;
	object->flags |= has_many ? OBJECT_ONE_OF_MANY : 0;
	return BPF_CORE_READ(item, ffd.file);
}

/*
 * A waker holds the lock of the queue that it wakes, and that is the queue's first member.
 * A kernel for one CPU has no such lock.
 */
static __always_inline bool is_being_woken(void *queue)
{
	if (bpf_core_field_exists(((struct spinlock___rt *)0)->lock.owner))
		return ((__u64)BPF_CORE_READ((struct spinlock___rt *)queue, lock.owner) & ~1ULL) ==
		       bpf_get_current_task();
	return bpf_core_type_size(struct spinlock___rt) > 0 && (__u32)read_word(queue) != 0;
}

/* False unless a table of poll() or select() is in use there. An old one's entries are unlinked. */
__noinline int describe_polled(__u32 which, __u64 address, __u64 polling_task, __u64 task)
{
	if (polling_task != task)
		return false;
	struct sleep_draft *draft = draft_of(which);
	struct poll_wqueues *table = (void *)address;
	char *first = (char *)table + OFFSET_OF(struct poll_wqueues, inline_entries);
	struct poll_table_entry *entry = (void *)first;
	struct list_head *link = BPF_CORE_READ(entry, wait.entry.next, prev);
	if (!draft || BPF_CORE_READ(entry, wait.private) != table ||
	    CONTAINER_OF(link, struct poll_table_entry, wait.entry) != entry)
		return false;

	struct file *file = BPF_CORE_READ(entry, filp);
	__u64 woken = 0, differences = 0;
	int n_entries = BPF_CORE_READ(table, inline_index);
	for (int i = 0; i < POLLED_FILES_MAX && i < n_entries; i++) {
		entry = (void *)(first + i * bpf_core_type_size(struct poll_table_entry));
		differences |= (__u64)BPF_CORE_READ(entry, filp) ^ (__u64)file;
		if (which == DRAFT_OF_WAKING && is_being_woken(BPF_CORE_READ(entry, wait_address)))
			woken = (__u64)BPF_CORE_READ(entry, filp);
	}
	draft->record.object.flags |= differences ? OBJECT_ONE_OF_MANY : 0;
	describe_file(which, differences ? woken : (__u64)file);
	return true;
}

/* False unless a struct vm_fault of the thread's is there. */
__noinline int describe_faulted(__u32 which, __u64 address, __s64 first_word)
{
	if (first_word >= 0) /* no kernel address */
		return false;
	struct sleep_draft *draft = draft_of(which);
	struct vm_area_struct *area = (void *)first_word;
	void *mm = BPF_CORE_READ(area, vm_mm);
	if (!draft || !mm || mm != BPF_CORE_READ(task_of(draft), mm))
		return false;
	__u64 page = BPF_CORE_READ((struct vm_fault *)address, address);
	if (page % 4096 || page < BPF_CORE_READ(area, vm_start) ||
	    page >= BPF_CORE_READ(area, vm_end))
		return false;
	describe_file(which, (__u64)BPF_CORE_READ(area, vm_file));
	if (draft->record.object.kind == OBJECT_FILE)
		draft->record.object.kind = OBJECT_MAPPED_FILE;
	return true;
}

/*
 * poll() and a page fault keep what they wait for only on the thread's kernel stack. The loops have
 * no branch of their own: clang would lay that out in a way that Linux 6.1 takes for a bad loop.
 */
__noinline int search_stack(__u32 which, __u32 for_poll)
{
	struct sleep_draft *draft = draft_of(which);
	if (!draft)
		return 0;
	__u64 base = read_word(&draft->call.registers) - sizeof(draft->stack);
	if (bpf_probe_read_kernel(draft->stack, sizeof(draft->stack), (void *)base) < 0)
		return 0;

	if (for_poll) {
		base -= OFFSET_OF(struct poll_wqueues, polling_task);
		for (__s64 i = SEARCHED_WORDS - 1; i >= 0; i--)
			if (describe_polled(which, base + 8 * i, draft->stack[i], draft->task))
				break;
		return 0;
	}
	base -= OFFSET_OF(struct vm_fault, vma);
	for (__s64 i = SEARCHED_WORDS - 1; i >= SEARCHED_WORDS / 2; i--)
		if (describe_faulted(which, base + 8 * i, draft->stack[i]))
			break;
	return 0;
}

/* Who holds the locks in that list for which somebody waits: 0 for nobody, -1 for several. */
__noinline int find_lock_holder(__u64 head)
{
	int holder = 0;
	struct list_head *at = (void *)head;
	for (int i = 0; i < LOCKS_MAX; i++) {
		at = BPF_CORE_READ(at, next);
		if (!at || at == (void *)head)
			return holder;

		char *waiters;
		int pid;
		if (bpf_core_type_exists(struct file_lock_core)) {
			struct file_lock_core *lock =
				CONTAINER_OF(at, struct file_lock_core, flc_list);
			waiters = (char *)lock +
				  OFFSET_OF(struct file_lock_core, flc_blocked_requests);
			pid = BPF_CORE_READ(lock, flc_pid);
		} else {
			struct file_lock___old *lock =
				CONTAINER_OF(at, struct file_lock___old, fl_list);
			waiters = (char *)lock +
				  OFFSET_OF(struct file_lock___old, fl_blocked_requests);
			pid = BPF_CORE_READ(lock, fl_pid);
		}
		if (read_word(waiters) == (__u64)waiters)
			continue;
		if (holder && holder != pid)
			break;
		holder = pid;
	}
	return -1;
}

static __always_inline bool has_signal(struct task_struct___object *task)
{
	__u64 pending = BPF_CORE_READ(task, pending.signal.sig[0]) |
			BPF_CORE_READ(task, signal, shared_pending.signal.sig[0]);
	return pending & ~BPF_CORE_READ(task, blocked.sig[0]);
}

static __always_inline void describe_lock(struct sleep_draft *draft, struct file *file)
{
	char *locks = (char *)BPF_CORE_READ(file, f_inode, i_flctx);
	if (locks && draft->call.number == __NR_flock)
		locks += OFFSET_OF(struct file_lock_context, flc_flock);
	else if (locks && draft->call.number == __NR_fcntl)
		locks += OFFSET_OF(struct file_lock_context, flc_posix);
	else
		return;
	int holder = find_lock_holder((__u64)locks);
	draft->record.object.other_pid = holder > 0 ? holder : 0;
}

/* Fills in the draft's object and path, from its task and call. */
__noinline int describe_object(__u32 which)
{
	struct sleep_draft *draft = draft_of(which);
	if (!draft || !draft->call.registers)
		return 0;
	struct raw_object *object = &draft->record.object;
	struct nameidata *lookup = BPF_CORE_READ(task_of(draft), nameidata);

	if (draft->call.subject == CALL_ON_DESCRIPTOR) {
		struct file *file = file_of_descriptor(draft);
		describe_file(which, (__u64)file);
		/* At a wake-up the lock that mattered is gone, unless a signal ends the wait. */
		if (which == DRAFT_OF_PENDING || has_signal(task_of(draft)))
			describe_lock(draft, file);
	} else if (draft->call.subject == CALL_ON_EPOLL) {
		describe_file(which, (__u64)file_of_epoll(file_of_descriptor(draft), object));
	} else if (draft->call.subject == CALL_ON_POLL) {
		search_stack(which, true);
	} else if (draft->call.subject == CALL_ON_FUTEX) {
		object->kind = OBJECT_FUTEX;
		object->id = draft->call.arguments[0];
		object->other_pid =
			draft->call.arguments[1] & FUTEX_PRIVATE ? draft->record.pid : 0;
		object->flags = is_mutex_wait(&draft->call) ? OBJECT_MUTEX : 0;
		object->flags |= is_parked((void *)draft->task, &draft->call) ? OBJECT_PARKED : 0;
	} else if (lookup && BPF_CORE_READ(lookup, path.mnt)) {
		/* As far as the kernel has followed the path: usually to the file's folder. */
		describe_path(which, (__u64)lookup + OFFSET_OF(struct nameidata, path));
		object->kind = OBJECT_FILE;
	} else if (draft->call.number < 0 && (draft->record.state & TASK_UNINTERRUPTIBLE)) {
		search_stack(which, false);
	}
	return 0;
}
