/*
 * The requests that read the spool. Each is a job, which works in short stretches: a spool of any
 * size gets its answer, and one that hangs gets a refusal within SPOOL_READ_MAX_NS.
 */
#include <limits.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/trace/trace_file.h"
#include "daemon/control/connection.h"
#include "daemon/core/apart.h"
#include "daemon/output/queues.h"
#include "daemon/session/policy.h"

enum {
	SAVED_LIST_TRACES = 1
};
#define LISTED_MAX_BYTES (CONTROL_RESPONSE_MAX_BYTES / 2)
#define STRETCH_NS (200 * NS_PER_MS)

struct spool_query {
	struct job job;
	struct connection *connection; /* for `done`, as is `answer` */
	int (*answer)(struct spool_query *query, struct error *err);

	/* Returns 1 if there is more to do. */
	int (*work)(struct spool_query *query, struct error *err);
	struct spool_reader reader;
	uid_t user;
	Tracedd__Request *request;
	int code;
	struct error error;

	struct spool_listing listing;
	size_t n_listed;
	struct buffer traces;
	int fd;
	request_handler *then;
};

static void query_free(struct job *job)
{
	struct spool_query *query = container_of(job, struct spool_query, job);
	message_free(query->request);
	spool_listing_deinit(&query->listing);
	buffer_deinit(&query->traces);
	closep(&query->fd);
	free(query);
}

static void work_a_stretch(void *argument)
{
	struct spool_query *query = argument;
	uint64_t until_ns = clock_boot_ns() + STRETCH_NS;
	do {
		spool_reader_step(&query->reader);
		query->code = query->work(query, &query->error);
	} while (query->code > 0 && clock_boot_ns() < until_ns);
	spool_reader_rest(&query->reader);
}

static void query_run(struct job *job)
{
	run_apart(work_a_stretch, container_of(job, struct spool_query, job));
}

static int refuse_for_hang(const struct connection *connection, struct error *err)
{
	return error_cure(err, spool_hang_error(connection->daemon->spool, err),
			  "try again, or use `tracectl snapshot`, which needs no spool");
}

static void query_done(struct job *job, int code);

/* A new job takes over all that `from` holds. */
static int submit(struct spool_query *from, struct error *err)
{
	struct connection *connection = from->connection;
	if (spool_hangs(from->reader.spool, NULL))
		return refuse_for_hang(connection, err);
	_cleanup_free_ struct spool_query *query = malloc(sizeof(*query));
	if (!query)
		return error_no_memory(err);

	*query = *from;
	query->job = (struct job){ query_run, query_done, query_free,
				   SPOOL_READ_MAX_NS + STRETCH_NS, (uint64_t)from->user + 1 };
	if (!job_queue_add(connection->daemon->output_queues->of[QUEUE_SPOOL_READS], &query->job))
		return error_say(err, -EBUSY, "too many requests wait for the spool; try again");
	connection->waiter.job = &take_ptr(query)->job;
	*from = (struct spool_query){ .fd = -1 };
	return 0;
}

static void query_done(struct job *job, int code)
{
	struct spool_query *query = container_of(job, struct spool_query, job);
	struct connection *connection = query->connection;
	connection->waiter.job = NULL;

	struct error err;
	if (code == 0 && query->code < 0)
		connection_refuse(connection, &query->error);
	else if ((code < 0	    ? refuse_for_hang(connection, &err)
		  : query->code > 0 ? submit(query, &err)
				    : query->answer(query, &err)) < 0)
		connection_refuse(connection, &err);
}

static int begin_query(struct connection *connection, const Tracedd__Request *request,
		       struct spool_query *query, struct error *err)
{
	query->connection = connection;
	query->reader.spool = connection->daemon->spool;
	query->user = connection->user;
	query->fd = -1;
	query->request = message_copy(&request->base);
	int r = query->request ? submit(query, err) : error_no_memory(err);
	message_free(query->request);
	return r;
}

/* Returns a descriptor of a saved trace that the client may read. */
static int open_saved(const struct spool_query *query, const char *id, Tracedd__Header **ret_header,
		      struct error *err)
{
	_cleanup_close_ int fd = spool_open(query->reader.spool, id, err);
	int r = fd < 0 ? fd : trace_file_read_header(fd, ret_header, err);
	if (r < 0)
		return r;
	if (!policy_may_read(*ret_header, query->user))
		return error_say(err, -EPERM, "the trace %s belongs to another user; use sudo", id);
	return take_fd(fd);
}

static void put_saved(struct spool_query *query, const struct spool_file *file)
{
	_cleanup_message_ Tracedd__Header *header = NULL;
	_cleanup_close_ int fd = open_saved(query, file->id, &header, NULL);
	if (fd < 0 || !header->clocks || !header->spec)
		return;

	char path[PATH_MAX];
	spool_path(query->reader.spool, file->id, path, sizeof(path));
	uint64_t boot_realtime_ns = header->clocks->realtime_ns - header->clocks->boot_ns;

	Tracedd__Saved saved = TRACEDD__SAVED__INIT;
	saved.id = (char *)file->id;
	saved.session = header->spec->name;
	saved.path = path;
	saved.bytes = file->size_bytes;
	saved.start_realtime_ns = boot_realtime_ns + header->start_ns;
	saved.end_realtime_ns = header->end_realtime_ns ?: boot_realtime_ns + header->end_ns;
	saved.start_ns = header->start_ns;
	saved.end_ns = header->end_ns;
	saved.reason = header->reason;
	saved.firings = header->firings;
	saved.n_firings = header->n_firings;

	/* Its header promises more than it has. */
	_cleanup_(trace_file_freep) struct trace_file *part = NULL;
	saved.cut_short = text_ends_with(file->id, SPOOL_CUT_SHORT);
	if (saved.cut_short && trace_file_open_fd(fd, &part, NULL) == 0) {
		saved.end_ns = part->end_ns;
		saved.end_realtime_ns = trace_file_realtime_ns(part, part->end_ns);
	}
	wire_put_message(&query->traces, SAVED_LIST_TRACES, &saved.base);
}

static int list_more(struct spool_query *query, struct error *err)
{
	const char *name = query->request->list->name;
	if (query->listing.n_files > 0) {
		put_saved(query, &query->listing.files[query->n_listed++]);
	} else {
		int r = spool_list(query->reader.spool, name[0] ? name : NULL, &query->listing,
				   err);
		if (r < 0)
			return r;
	}
	return query->n_listed < query->listing.n_files && query->traces.size < LISTED_MAX_BYTES;
}

static int answer_list(struct spool_query *query, struct error *err)
{
	struct connection *connection = query->connection;
	const char *name = query->request->list->name;
	if (name[0] && query->listing.n_files == 0 && !session_find(connection->daemon, name))
		connection_warn(connection, "there is no session '%.64s'", name);
	if (query->n_listed < query->listing.n_files)
		connection_warn(connection, "%zu more traces are not listed; name one session",
				query->listing.n_files - query->n_listed);

	_cleanup_message_ Tracedd__SavedList *list =
		query->traces.failed
			? NULL
			: tracedd__saved_list__unpack(NULL, query->traces.size, query->traces.data);
	if (!list)
		return error_no_memory(err);
	connection_answer(connection, RESPONSE(LIST, list, list), -1);
	return 0;
}

int query_list(struct connection *connection, const Tracedd__Request *request, struct error *err)
{
	return begin_query(connection, request,
			   &(struct spool_query){ .work = list_more, .answer = answer_list }, err);
}

static int open_for_fetch(struct spool_query *query, struct error *err)
{
	_cleanup_message_ Tracedd__Header *header = NULL;
	int fd = open_saved(query, query->request->fetch->id, &header, err);
	if (fd < 0)
		return fd;
	lseek(fd, 0, SEEK_SET);
	query->fd = fd;
	return 0;
}

static int answer_fetch(struct spool_query *query, struct error *err)
{
	struct connection *connection = query->connection;
	log_info("fetch %s by uid %u (pid %d)", query->request->fetch->id, connection->user,
		 connection->pid);
	connection_answer(connection, RESPONSE(DONE, done, &(Tracedd__Empty)TRACEDD__EMPTY__INIT),
			  query->fd);
	return 0;
}

int query_fetch(struct connection *connection, const Tracedd__Request *request, struct error *err)
{
	return begin_query(connection, request,
			   &(struct spool_query){ .work = open_for_fetch, .answer = answer_fetch },
			   err);
}

static int check_folder(struct spool_query *query, struct error *err)
{
	return policy_check_spool_folder(query->reader.spool, query->request->start->spec->name,
					 query->user, err);
}

static int go_on(struct spool_query *query, struct error *err)
{
	if (query->connection->control->is_closing)
		return error_say(err, -ESHUTDOWN, "tracedd is stopping or restarting; try again");
	return query->then(query->connection, query->request, err);
}

int spool_check_start(struct connection *connection, const Tracedd__Request *request,
		      request_handler *then, struct error *err)
{
	return begin_query(
		connection, request,
		&(struct spool_query){ .work = check_folder, .answer = go_on, .then = then }, err);
}
