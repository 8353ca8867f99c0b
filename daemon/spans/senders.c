#include "daemon/spans/senders.h"

#include "common/base/text.h"

/* What an entry costs beside itself: malloc's header and its share of a hash map. */
#define OVERHEAD_BYTES 64
#define MAPS_BYTES 512
#define ENTRY_MAX_BYTES 1024

/* Past three quarters of the whole, only users who hold little get more. */
#define CROWDED_BYTES (TRACKER_MAX_BYTES / 4 * 3)
#define MODEST_BYTES (256 * KIB)

#define USER_BYTES (sizeof(struct sender_user) + OVERHEAD_BYTES)
#define PROCESS_BYTES (sizeof(struct sender_process) + OVERHEAD_BYTES + MAPS_BYTES)
#define THREAD_BYTES (sizeof(struct sender_thread) + OVERHEAD_BYTES)

bool senders_have_room(const struct senders *senders, const struct sender_user *user)
{
	size_t share = senders->size_bytes > CROWDED_BYTES ? MODEST_BYTES : TRACKER_USER_MAX_BYTES;
	return senders->size_bytes + ENTRY_MAX_BYTES <= TRACKER_MAX_BYTES &&
	       (user ? user->size_bytes : 0) + ENTRY_MAX_BYTES <= share;
}

static void bill(struct senders *senders, struct sender_process *process, size_t bytes)
{
	senders->size_bytes += bytes;
	process->user->size_bytes += bytes;
}

static void refund(struct senders *senders, struct sender_process *process, size_t bytes)
{
	senders->size_bytes -= bytes;
	process->user->size_bytes -= bytes;
}

static void *put_new(struct id_map *map, uint64_t id, size_t size)
{
	_cleanup_free_ void *entry = calloc(1, size);
	return entry && id_map_put(map, id, entry) ? take_ptr(entry) : NULL;
}

/* A map never shrinks by itself, and only its entries are billed. */
static void remove_entry(struct id_map *map, uint64_t id)
{
	free(id_map_remove(map, id));
	if (map->n_slots <= 16 || map->n_used * 8 > map->n_slots)
		return;

	struct id_map smaller = { 0 };
	id_map_foreach(slot, map) {
		if (!id_map_put(&smaller, slot->id, slot->value)) {
			id_map_deinit(&smaller);
			return;
		}
	}
	id_map_deinit(map);
	*map = smaller;
}

void **id_map_values(const struct id_map *map)
{
	void **values = calloc(map->n_used + 1, sizeof(*values)), **at = values;
	if (values)
		id_map_foreach(slot, map)
			*at++ = slot->value;
	return values;
}

struct sender_process *senders_add_process(struct senders *senders, int32_t pid, uid_t uid)
{
	struct sender_user *user = id_map_get(&senders->users, uid);
	if (!senders_have_room(senders, user))
		return NULL;
	if (!user) {
		user = put_new(&senders->users, uid, sizeof(*user));
		if (!user)
			return NULL;
		user->uid = uid;
		senders->size_bytes += USER_BYTES;
	}

	struct sender_process *process =
		put_new(&senders->processes, (uint64_t)pid, sizeof(*process));
	if (!process)
		return NULL;
	*process = (struct sender_process){ .user = user, .pid = pid };
	user->n_processes++;
	bill(senders, process, PROCESS_BYTES);
	return process;
}

void senders_remove_process(struct senders *senders, struct sender_process *process)
{
	assert(process->async.n_used == 0);
	id_map_foreach(slot, &process->threads)
		free(slot->value);
	refund(senders, process, process->threads.n_used * THREAD_BYTES);
	id_map_deinit(&process->threads);
	id_map_deinit(&process->async);
	process->user->n_processes--;
	refund(senders, process, PROCESS_BYTES);
	remove_entry(&senders->processes, (uint64_t)process->pid);
}

void senders_forget_users(struct senders *senders, uint64_t idle_since_ns)
{
	_cleanup_free_ void **users = id_map_values(&senders->users);
	for (void **at = users; at && *at; at++) {
		const struct sender_user *user = *at;
		if (user->n_processes == 0 && user->credited_ns <= idle_since_ns) {
			senders->size_bytes -= USER_BYTES;
			remove_entry(&senders->users, user->uid);
		}
	}
}

struct sender_thread *senders_add_thread(struct senders *senders, struct sender_process *process,
					 int32_t own_tid)
{
	if (!senders_have_room(senders, process->user))
		return NULL;
	struct sender_thread *thread =
		put_new(&process->threads, (uint64_t)own_tid, sizeof(*thread));
	if (!thread)
		return NULL;
	thread->own_tid = own_tid;
	bill(senders, process, THREAD_BYTES);
	return thread;
}

void senders_remove_thread(struct senders *senders, struct sender_process *process,
			   struct sender_thread *thread)
{
	assert(!thread->innermost);
	refund(senders, process, THREAD_BYTES);
	remove_entry(&process->threads, (uint64_t)thread->own_tid);
}

static uint64_t async_key(const struct span *span)
{
	return text_hash(span->name, strlen(span->name)) * 31 +
	       text_hash(span->id, strlen(span->id));
}

struct open_span *sender_find_async(const struct sender_process *process, const struct span *span)
{
	return id_map_get(&process->async, async_key(span));
}

static struct open_span *copy_record(const struct span_record *record)
{
	const struct span *from = &record->span;
	size_t size = sizeof(struct open_span) + strlen(from->name) + strlen(from->id) +
		      strlen(from->provider) + strlen(from->version) + 4;
	struct open_span *open = malloc(size);
	if (!open)
		return NULL;

	*open = (struct open_span){ .record = *record, .size_bytes = size + OVERHEAD_BYTES };
	struct span *to = &open->record.span;
	const char **strings[] = { &to->name, &to->id, &to->provider, &to->version };
	char *at = open->strings;
	array_foreach(string, strings) {
		const char *original = **string;
		**string = at;
		at = stpcpy(at, original) + 1;
	}
	return open;
}

struct open_span *senders_add_span(struct senders *senders, struct sender_process *process,
				   struct sender_thread *thread, const struct span_record *record)
{
	struct sender_user *user = process->user;
	_cleanup_free_ struct open_span *open =
		senders_have_room(senders, user) ? copy_record(record) : NULL;
	if (!open)
		return NULL;
	open->process = process;

	if (thread) {
		open->earlier = thread->innermost;
		thread->innermost = open;
		thread->depth++;
	} else {
		open->key = async_key(&record->span);
		assert(!id_map_get(&process->async, open->key));
		if (!id_map_put(&process->async, open->key, open))
			return NULL;
		open->earlier = user->newest;
		*(user->newest ? &user->newest->later : &user->oldest) = open;
		user->newest = open;
	}
	bill(senders, process, open->size_bytes);
	return take_ptr(open);
}

void senders_remove_span(struct senders *senders, struct sender_thread *thread,
			 struct open_span *open)
{
	struct sender_process *process = open->process;
	refund(senders, process, open->size_bytes);
	if (thread) {
		assert(thread->innermost == open);
		thread->innermost = open->earlier;
		thread->depth--;
		free(open);
		return;
	}

	*(open->earlier ? &open->earlier->later : &process->user->oldest) = open->later;
	*(open->later ? &open->later->earlier : &process->user->newest) = open->earlier;
	remove_entry(&process->async, open->key);
}
